/* Which settings there are, and what values each takes. */
#include "conf/definitions.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define NAMED(field) .name = #field, .offset = offsetof(Settings, field)

const SubcommandDefinition subcommand_definitions[SUBCOMMAND_COUNT] = {
    [SUBCOMMAND_STATUS] = {"status", "[--watch]",
                           "show the stream tables, their lag and their dependency tree"},
    [SUBCOMMAND_SQL] = {"sql", "STATEMENT", "run a stream table statement with no proxy running"},
    [SUBCOMMAND_ADVISE] = {"advise", "",
                           "write a script that converts the materialized views, and goes back"},
    [SUBCOMMAND_INSTALL] = {"install", "[--print]",
                            "make the catalog and grants, where the service role cannot"},
    [SUBCOMMAND_UNINSTALL] = {"uninstall", "",
                              "remove Freshet's own objects; stream tables become plain tables"},
};

const Definition definitions[] = {
    {NAMED(upstream), .form = "CONNINFO",
     .help = "the server and the service role, as a libpq connection string or URI"},
    {NAMED(service_upstream), .form = "CONNINFO",
     .help = "a direct connection for refreshes, when the upstream is a transaction pooler"},
    {NAMED(listen), .form = "LIST", .initial = "127.0.0.1:7432",
     .help = "where to listen: HOST:PORT, [IPV6]:PORT, *:PORT or /DIRECTORY:PORT"},
    {NAMED(metrics), .form = "HOST:PORT",
     .help = "where to serve Prometheus metrics at /metrics, and a readiness check at /ready"},
    {NAMED(config), .form = "FILE", .help = "an INI file of settings"},
    {NAMED(takeover), .kind = VALUE_SWITCH,
     .help = "take the listening sockets from a running Freshet, which then drains"},

    {NAMED(tls_cert), .form = "FILE", .help = "the certificate chain shown to clients, in PEM"},
    {NAMED(tls_key), .form = "FILE", .help = "its private key, in PEM"},
    {NAMED(client_tls), .kind = VALUE_CHOICE, .form = "auto|require|allow", .initial = "auto",
     .help = "whether clients must use TLS; auto: remote ones, if either leg has it"},
    {NAMED(auth), .kind = VALUE_CHOICE, .form = "bridge|passthrough", .initial = "bridge",
     .help = "how SCRAM crosses two TLS legs; a bridge asks the client for its password"},
    {NAMED(allow_trust), .kind = VALUE_SWITCH,
     .help = "admit every client that the server admits without a password"},

    {NAMED(threads), .kind = VALUE_NUMBER, .form = "N", .initial = "0", .most = 256,
     .help = "threads that relay; 0 for one per four processors"},
    {NAMED(max_connections), .kind = VALUE_NUMBER, .form = "N", .initial = "10000", .least = 1,
     .most = 1000000, .help = "clients at once"},
    {NAMED(login_timeout), .kind = VALUE_NUMBER, .form = "SECONDS", .initial = "60", .least = 1,
     .most = 3600, .help = "the time that a client has to log in"},
    {NAMED(drain_timeout), .kind = VALUE_NUMBER, .form = "SECONDS", .initial = "30", .most = 86400,
     .help = "the time that transactions have to finish after SIGTERM"},
    {NAMED(log_format), .kind = VALUE_CHOICE, .form = "text|json", .initial = "text",
     .help = "the form of the log on standard error"},

    {NAMED(databases), .form = "LIST",
     .help = "the databases whose stream tables are refreshed; all if not given"},
    {NAMED(workers), .kind = VALUE_NUMBER, .form = "N", .initial = "4", .least = 1, .most = 256,
     .help = "slow refreshes that may run at once"},
    {NAMED(work_mem), .kind = VALUE_MEMORY, .form = "SIZE", .initial = "64MB",
     .help = "the server's work_mem during a scheduled refresh"},
    {NAMED(refresh_timeout), .kind = VALUE_NUMBER, .form = "SECONDS", .initial = "3600",
     .most = 604800, .help = "the time after which a scheduled refresh is ended; 0 for no limit"},
    {NAMED(compare_interval), .kind = VALUE_NUMBER, .form = "SECONDS", .initial = "60", .least = 1,
     .most = 86400, .help = "how often a source that the proxy captures is compared with its copy"},
    {NAMED(idle_disconnect), .kind = VALUE_NUMBER, .form = "SECONDS", .initial = "0", .most = 86400,
     .help = "leave the server alone after this long with no client and no work; 0 for never"},
    {NAMED(verify_percent), .kind = VALUE_NUMBER, .form = "PERCENT", .initial = "1", .least = 0,
     .most = 100, .help = "of one core, for comparing tables with their queries; 0 for none"},
    {NAMED(max_backlog), .kind = VALUE_NUMBER, .form = "ROWS", .initial = "5000000", .least = 1,
     .most = 2000000000,
     .help = "the changes kept for a table or a subscriber that does not take them"},
    {NAMED(history_days), .kind = VALUE_NUMBER, .form = "N", .initial = "7", .most = 3660,
     .help = "how long a refresh stays in freshet.refresh_history"},
    {NAMED(history_rows), .kind = VALUE_NUMBER, .form = "N", .initial = "1000", .most = 100000,
     .help = "the most refreshes kept there for each table"},
    {NAMED(log_durability), .kind = VALUE_CHOICE, .form = "logged|unlogged", .initial = "logged",
     .help = "of new change logs; unlogged: cheaper writes, and a recomputation after a crash"},
    {NAMED(consistency), .kind = VALUE_CHOICE, .form = "application|session|strong|eventual",
     .initial = "application",
     .help = "the default of freshet.consistency; in the INI file, also under [role NAME]"},
    {NAMED(max_wait), .form = "DURATION", .initial = "5s",
     .help = "the default of freshet.max_wait; in the INI file, also under [role NAME]"},
    {NAMED(schedule), .form = "SCHEDULE", .help = "the default of this stream table option"},
    {NAMED(refresh_mode), .form = "auto|differential|full|immediate",
     .help = "the default of this stream table option"},
    {NAMED(capture), .form = "trigger|proxy", .help = "the default of this stream table option"},

    {NAMED(watch), .kind = VALUE_SWITCH, .flag_only = true, .subcommand = SUBCOMMAND_STATUS,
     .help = "with status: show it again every second"},
    {NAMED(print), .kind = VALUE_SWITCH, .flag_only = true, .subcommand = SUBCOMMAND_INSTALL,
     .help = "with install: write the SQL, and connect to no server"},
    {NAMED(service_role), .form = "ROLE", .flag_only = true, .subcommand = SUBCOMMAND_INSTALL,
     .help = "with install: the catalog's owner, if not the user of the connection string"},
    {NAMED(owners), .form = "LIST", .flag_only = true, .subcommand = SUBCOMMAND_INSTALL,
     .help = "with install: the roles whose stream tables the service role is to refresh"},

    {NAMED(help), .kind = VALUE_SWITCH, .flag_only = true, .help = "print this text"},
    {NAMED(version), .kind = VALUE_SWITCH, .flag_only = true, .help = "print the version"},
    {0},
};

static bool
is_spelling(const char *name, const char *given, size_t length)
{
    if (strlen(name) != length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (name[i] != (given[i] == '-' ? '_' : tolower((unsigned char)given[i])))
            return false;
    return true;
}

const Definition *
definition_find(const char *name, size_t length)
{
    for (const Definition *definition = definitions; definition->name; definition++)
        if (is_spelling(definition->name, name, length))
            return definition;
    return NULL;
}

Setting *
definition_setting(const Definition *definition, Settings *settings)
{
    return (Setting *)((char *)settings + definition->offset);
}

static int
find_choice(const char *choices, const char *text)
{
    return text_find_any_case(choices, text, strlen(text));
}

static bool
read_switch(Setting *setting, Error *error)
{
    int index = find_choice("off|on|false|true|no|yes|0|1", setting->text);
    setting->number = index % 2;
    return index >= 0 ||
           error_set(error, SQLSTATE_CONFIGURATION, "%s must be on or off, not \"%s\"",
                     setting->name, setting->text);
}

static bool
read_choice(const Definition *definition, Setting *setting, Error *error)
{
    setting->number = find_choice(definition->form, setting->text);
    return setting->number >= 0 ||
           error_set(error, SQLSTATE_CONFIGURATION, "%s must be one of %s, not \"%s\"",
                     setting->name, definition->form, setting->text);
}

static bool
read_number(const Definition *definition, Setting *setting, Error *error)
{
    char *end;
    long number = strtol(setting->text, &end, 10);
    if (end == setting->text || *end || number < definition->least || number > definition->most)
        return error_set(error, SQLSTATE_CONFIGURATION,
                         "%s must be a whole number from %d to %d, not \"%s\"", setting->name,
                         definition->least, definition->most, setting->text);
    setting->number = (int)number;
    return true;
}

/* Stores the amount as the server spells it. */
static bool
read_memory(Setting *setting, Error *error)
{
    static const char units[] = "kB|MB|GB";
    char *end;
    long amount = strtol(setting->text, &end, 10);
    int unit = find_choice(units, end + strspn(end, " "));
    double kilobytes = unit < 0 ? 0 : (double)amount * (1 << 10 * unit);
    if (unit < 0 || kilobytes < 64 || kilobytes > 1024.0 * 1024 * 1024)
        return error_set(error, SQLSTATE_CONFIGURATION,
                         "%s must be a size from 64kB to 1024GB, such as 256MB, not \"%s\"",
                         setting->name, setting->text);
    setting->text = arena_printf(error->arena, "%ld%.2s", amount, &units[3 * unit]);
    return true;
}

static bool
read_value(const Definition *definition, Setting *setting, Error *error)
{
    switch (definition->kind) {
    case VALUE_SWITCH:
        return read_switch(setting, error);
    case VALUE_NUMBER:
        return read_number(definition, setting, error);
    case VALUE_CHOICE:
        return read_choice(definition, setting, error);
    case VALUE_MEMORY:
        return read_memory(setting, error);
    case VALUE_TEXT:
        break;
    }
    return true;
}

bool
definition_apply(const Definition *definition, Settings *settings, const char *text,
                 const char *origin, Error *error)
{
    Setting *setting = definition_setting(definition, settings);
    *setting = (Setting){
        .name = definition->name, .text = arena_strdup(error->arena, text), .origin = origin};
    return !text || read_value(definition, setting, error) || settings_blame(setting, error);
}
