/* Gathers the settings from flags, the environment and the INI file. */
#include "conf/settings.h"

#include <string.h>

#include "base/text.h"
#include "conf/arguments.h"
#include "conf/definitions.h"
#include "conf/file.h"

#define VARIABLE_PREFIX "FRESHET_"

bool
settings_blame(const Setting *setting, Error *error)
{
    error->message = arena_printf(error->arena, "%s: %s", setting->origin, error->message);
    return false;
}

static bool
apply_flags(Settings *settings, const List *flags, Error *error)
{
    for (int i = 0; i < flags->count; i++) {
        const Flag *flag = flags->items[i];
        if (!definition_apply(flag->definition, settings, flag->value, flag->spelling, error))
            return false;
    }
    return true;
}

/* An unknown name is no error: Kubernetes sets FRESHET_PORT for a service called freshet. */
static bool
load_variables(Settings *settings, char *const *environment, Error *error)
{
    size_t prefix = strlen(VARIABLE_PREFIX);
    settings->unknown_variables = (List){0};
    for (; *environment; environment++) {
        const char *entry = *environment;
        size_t length = strcspn(entry, "=");
        if (strncmp(entry, VARIABLE_PREFIX, prefix) != 0 || !entry[length] || !entry[length + 1] ||
            strncmp(entry + prefix, "TEST_", 5) == 0)
            continue;
        const char *name = arena_strndup(error->arena, entry, length);
        const Definition *definition = definition_find(entry + prefix, length - prefix);
        if (!definition || definition->flag_only)
            list_add(error->arena, &settings->unknown_variables, name);
        else if (!definition_apply(definition, settings, entry + length + 1, name, error))
            return false;
    }
    return true;
}

static bool
check_subcommand(Settings *settings, Error *error)
{
    for (const Definition *definition = definitions; definition->name; definition++) {
        const Setting *setting = definition_setting(definition, settings);
        if (setting->text && definition->subcommand &&
            definition->subcommand != settings->subcommand)
            return error_set(error, SQLSTATE_CONFIGURATION, "%s is only for freshet %s",
                             setting->origin, subcommand_definitions[definition->subcommand].name);
    }
    if (settings->subcommand != SUBCOMMAND_SQL || settings->statement)
        return true;
    error_set(error, SQLSTATE_CONFIGURATION, "no statement is given");
    return error_hint(error, "Put it in quotes: freshet sql \"SHOW STREAM TABLES\".");
}

/* Whether libpq's own variables say where to connect. */
static bool
names_server(char *const *environment)
{
    static const char *const starts[] = {
        "PGHOST=", "PGHOSTADDR=", "PGPORT=", "PGDATABASE=", "PGSERVICE="};
    for (; *environment; environment++)
        for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
            if (strncmp(*environment, starts[i], strlen(starts[i])) == 0 &&
                (*environment)[strlen(starts[i])])
                return true;
    return false;
}

static bool
check_together(const Settings *settings, Error *error)
{
    if (!settings->upstream.text) {
        error_set(error, SQLSTATE_CONFIGURATION, "no upstream server is given");
        return error_hint(error, "Use --upstream \"host=... user=...\", or see freshet --help.");
    }
    if (!settings->tls_cert.text != !settings->tls_key.text) {
        error_set(error, SQLSTATE_CONFIGURATION, "tls_cert and tls_key must be given together");
        return settings_blame(settings->tls_cert.text ? &settings->tls_cert : &settings->tls_key,
                              error);
    }
    if (settings->client_tls.number == CLIENT_TLS_REQUIRE && !settings->tls_cert.text) {
        error_set(error, SQLSTATE_CONFIGURATION, "requiring TLS needs tls_cert and tls_key");
        return settings_blame(&settings->client_tls, error);
    }
    return true;
}

bool
settings_load(Settings *settings, int argc, char *const *argv, char *const *environment,
              Error *error)
{
    *settings = (Settings){0};
    for (const Definition *definition = definitions; definition->name; definition++)
        if (!definition_apply(definition, settings, definition->initial, definition->name, error))
            return false;
    List flags = {0};
    if (!arguments_read(settings, argc, argv, &flags, error) ||
        !apply_flags(settings, &flags, error))
        return false;
    if (settings->help.number || settings->version.number)
        return true;

    /* Flags and variables are applied once to find the file, and again to override it. */
    if (!load_variables(settings, environment, error) || !apply_flags(settings, &flags, error))
        return false;
    if (settings->config.text &&
        !(file_load(settings, settings->config.text, error) &&
          load_variables(settings, environment, error) && apply_flags(settings, &flags, error)))
        return false;
    if (!settings->upstream.text && settings->subcommand &&
        (settings->print.number || names_server(environment)))
        settings->upstream.text = "";
    return check_subcommand(settings, error) && check_together(settings, error);
}

const Setting *
settings_service(const Settings *settings)
{
    return settings->service_upstream.text ? &settings->service_upstream : &settings->upstream;
}

List
settings_list(Arena *arena, const Setting *setting)
{
    List items = {0};
    char *rest = arena_strdup(arena, setting->text);
    for (const char *item; (item = strsep(&rest, ","));) {
        item = text_trimmed(arena, item);
        if (*item)
            list_add(arena, &items, item);
    }
    return items;
}

RoleSettings
settings_for_role(const Settings *settings, const char *role)
{
    RoleSettings found = {role, settings->consistency, settings->max_wait};
    for (int i = 0; i < settings->roles.count; i++) {
        const RoleSettings *own = settings->roles.items[i];
        if (strcmp(own->role, role) != 0)
            continue;
        found.consistency = own->consistency.text ? own->consistency : found.consistency;
        found.max_wait = own->max_wait.text ? own->max_wait : found.max_wait;
    }
    return found;
}
