/* The program: reads its settings, and runs the proxy or a subcommand. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/print.h"
#include "cli/subcommands.h"
#include "conf/help.h"
#include "dvm/capture/log.h"
#include "dvm/commands/parameters.h"
#include "proxy/net/conninfo.h"

static bool
read_option(Options *options, const Setting *setting, Error *error)
{
    return !setting->text || options_set(options, setting->name, setting->text, error) ||
           settings_blame(setting, error);
}

static bool
check_max_wait(const Setting *setting, Error *error)
{
    return !setting->text || parameters_read_max_wait(setting->text, &(double){0}, error) ||
           settings_blame(setting, error);
}

static bool
read_command_settings(const Settings *settings, CommandSettings *commands, Error *error)
{
    const Setting *service = settings_service(settings);
    log_skip_wal(settings->log_durability.number);
    *commands = (CommandSettings){.service = {service->text},
                                  .defaults = options_default,
                                  .consistency = settings->consistency.text,
                                  .max_wait = settings->max_wait.text};
    for (int i = 0; i < settings->roles.count; i++)
        if (!check_max_wait(&((RoleSettings *)settings->roles.items[i])->max_wait, error))
            return false;
    return check_max_wait(&settings->max_wait, error) &&
           (conninfo_check(service->text, error) || settings_blame(service, error)) &&
           read_option(&commands->defaults, &settings->schedule, error) &&
           read_option(&commands->defaults, &settings->refresh_mode, error) &&
           read_option(&commands->defaults, &settings->capture, error);
}

static int
run_subcommand(const Settings *settings, const CommandSettings *commands, Error *error)
{
    static SubcommandRunner *const runners[SUBCOMMAND_COUNT] = {
        [SUBCOMMAND_STATUS] = status_run,       [SUBCOMMAND_SQL] = sql_run,
        [SUBCOMMAND_ADVISE] = advise_run,       [SUBCOMMAND_INSTALL] = install_run,
        [SUBCOMMAND_UNINSTALL] = uninstall_run,
    };
    Invocation invocation = {settings, commands, .arena = error->arena, .error = error};
    if (!conninfo_check(settings->upstream.text, error)) {
        settings_blame(&settings->upstream, error);
        return EXIT_CANNOT_START;
    }
    if (!settings->print.number && !subcommand_connect(&invocation))
        return EXIT_CANNOT_START;
    bool succeeded = runners[settings->subcommand](&invocation);
    subcommand_disconnect(&invocation);
    if (!succeeded && !settings->service_upstream.text &&
        strstr(error->message, "neither the service role"))
        error_hint(
            error,
            "If its owner is the service role, give that role's connection string in --service-upstream.");
    if ((fflush(stdout) != 0 || ferror(stdout)) && succeeded)
        succeeded = error_set(error, SQLSTATE_CONFIGURATION, "could not write the output: %s",
                              strerror(errno));
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int
run(const Settings *settings, Error *error)
{
    if (settings->help.number || settings->version.number) {
        if (settings->help.number)
            help_print(stdout);
        else
            (void)puts("freshet " FRESHET_VERSION);
        return EXIT_SUCCESS;
    }
    log_set_format((LogFormat)settings->log_format.number);
    for (int i = 0; i < settings->unknown_variables.count; i++)
        log_write(LOG_WARNING, "the variable %s is not a setting, and is ignored",
                  (const char *)settings->unknown_variables.items[i]);
    CommandSettings commands;
    if (!read_command_settings(settings, &commands, error))
        return EXIT_CANNOT_START;
    return (settings->subcommand ? run_subcommand : run_proxy)(settings, &commands, error);
}

static void
report(const Error *error)
{
    log_write(LOG_ERROR, "%s%s%s", error->message, error->hint ? ". " : "",
              error->hint ? error->hint : "");
}

int
main(int argc, char **argv, char **environment)
{
    Error error = {.arena = arena_new()};
    Settings settings;
    int status = settings_load(&settings, argc, argv, environment, &error) ? run(&settings, &error)
                                                                           : EXIT_CANNOT_START;
    if (status != EXIT_SUCCESS && settings.subcommand)
        print_error(&error, settings.statement);
    else if (status != EXIT_SUCCESS)
        report(&error);
    arena_free(error.arena);
    return status;
}
