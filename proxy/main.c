/* The program: reads its settings, and puts the proxy and the scheduler together. */
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "dvm/db/pooler.h"
#include "proxy/serve.h"

enum {
    EXIT_BAD_SETTINGS = 2,
    SPARE_FILES = 100,
};

static bool
read_option(Options *options, const Setting *setting, Error *error)
{
    return !setting->text || options_set(options, setting->name, setting->text, error) ||
           settings_blame(setting, error);
}

static const Setting *
service_setting(const Settings *settings)
{
    return settings->service_upstream.text ? &settings->service_upstream : &settings->upstream;
}

static bool
read_command_settings(const Settings *settings, CommandSettings *commands, Error *error)
{
    const Setting *service = service_setting(settings);
    *commands = (CommandSettings){.service = {service->text, settings->log_durability.number},
                                  .defaults = options_default,
                                  .consistency = settings->consistency.text};
    return (conninfo_check(service->text, error) || settings_blame(service, error)) &&
           read_option(&commands->defaults, &settings->schedule, error) &&
           read_option(&commands->defaults, &settings->refresh_mode, error) &&
           read_option(&commands->defaults, &settings->capture, error);
}

static bool
configure(Context *context, Conninfo *conninfo, Error *error)
{
    const Settings *settings = context->settings;
    log_set_format((LogFormat)settings->log_format.number);
    for (int i = 0; i < settings->unknown_variables.count; i++)
        log_write(LOG_WARNING, "the variable %s is not a setting, and is ignored",
                  (const char *)settings->unknown_variables.items[i]);
    if (!read_command_settings(settings, &context->commands, error))
        return false;
    if (!conninfo_read(settings->upstream.text, conninfo, error))
        return settings_blame(&settings->upstream, error);
    if (!pooler_check(context->commands.service.conninfo, error))
        return settings_blame(service_setting(settings), error);
    context->upstream = (Upstream){.conninfo = conninfo, .tls = tls_new(settings, conninfo, error)};
    return context->upstream.tls;
}

/* Each client takes two descriptors, and the usual soft limit is 1024. */
static void
raise_file_limit(const Settings *settings)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max < 2 * (rlim_t)settings->max_connections.number + SPARE_FILES)
        log_write(LOG_INFO,
                  "the limit of %llu open files allows fewer clients than max_connections",
                  (unsigned long long)limit.rlim_max);
}

static bool
run_proxy(Context *context, List *listeners, Error *error)
{
    const Settings *settings = context->settings;
    SchedulerSettings scheduling = {.service = context->commands.service,
                                    .databases = settings_list(error->arena, &settings->databases),
                                    .workers = settings->workers.number,
                                    .work_mem = settings->work_mem.text,
                                    .compare_interval = settings->compare_interval.number,
                                    .refresh_timeout = settings->refresh_timeout.number,
                                    .max_backlog = settings->max_backlog.number,
                                    .history_days = settings->history_days.number,
                                    .history_rows = settings->history_rows.number};
    raise_file_limit(settings);
    context->only_local = listeners_are_local(listeners);
    context->keys = keys_new();
    context->upstream.route = route_new(context->upstream.conninfo);
    context->scheduler = scheduler_start(&scheduling);
    bool served = serve(context, listeners, error);
    scheduler_stop(context->scheduler);
    route_free(context->upstream.route);
    keys_free(context->keys);
    return served;
}

static int
run(const Settings *settings, Error *error)
{
    if (settings->help.number || settings->version.number) {
        if (settings->help.number)
            settings_print_help(stdout);
        else
            (void)puts("freshet " FRESHET_VERSION);
        return EXIT_SUCCESS;
    }
    serve_block_signals();
    Conninfo conninfo;
    Context context = {.settings = settings};
    if (!configure(&context, &conninfo, error))
        return EXIT_BAD_SETTINGS;
    List listeners = {0};
    bool served =
        listeners_open(settings, &listeners, error) && run_proxy(&context, &listeners, error);
    listeners_close(&listeners);
    tls_free(context.upstream.tls);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void
report(const Error *error)
{
    log_write(LOG_ERROR, "%s%s%s", error->message, error->hint ? ". " : "",
              error->hint ? error->hint : "");
}

int
main(int argc, char **argv)
{
    Error error = {.arena = arena_new()};
    Settings settings;
    int status = settings_load(&settings, argc, argv, environ, &error) ? run(&settings, &error)
                                                                       : EXIT_BAD_SETTINGS;
    if (status != EXIT_SUCCESS)
        report(&error);
    arena_free(error.arena);
    return status;
}
