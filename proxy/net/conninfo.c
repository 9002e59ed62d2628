/* What a libpq connection string says about reaching the server. */
#include "proxy/net/conninfo.h"

#include <libpq-fe.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_CONNECT_TIMEOUT = 5 /* libpq's own, none, would never get past a dead first host */
};

typedef struct Parameters {
    const PQconninfoOption *options;
    Error *error;
} Parameters;

static bool
fail_as_libpq(const char *message, Error *error)
{
    return error_set(error, SQLSTATE_CONFIGURATION, "%.*s", (int)strcspn(message, "\n"), message);
}

bool
conninfo_check(const char *text, Error *error)
{
    char *message = NULL;
    PQconninfoOption *options = PQconninfoParse(text, &message);
    PQconninfoFree(options);
    if (options)
        return true;
    memory_checked(message);
    if (strstr(message, "invalid connection option") == message)
        fail_as_libpq(message, error);
    else
        error_set(error, SQLSTATE_CONFIGURATION,
                  "not a connection string such as \"host=db user=me\" or \"postgres://me@db\"");
    PQfreemem(message);
    return false;
}

static char *
parameter(const Parameters *parameters, const char *keyword)
{
    for (const PQconninfoOption *option = parameters->options; option->keyword; option++)
        if (strcmp(option->keyword, keyword) == 0 && option->val && *option->val)
            return arena_strdup(parameters->error->arena, option->val);
    return NULL;
}

static bool
parameter_is(const Parameters *parameters, const char *keyword, const char *value)
{
    const char *given = parameter(parameters, keyword);
    return given && strcmp(given, value) == 0;
}

static List
parameter_list(const Parameters *parameters, const char *keyword)
{
    List items = {0};
    char *rest = parameter(parameters, keyword);
    for (const char *item; (item = strsep(&rest, ","));)
        list_add(parameters->error->arena, &items, item);
    return items;
}

static const char *
item_or(const List *items, int index, const char *otherwise)
{
    const char *item = index < items->count ? items->items[index] : "";
    return *item ? item : otherwise;
}

/* A parameter's file, or else libpq's default for it if that exists. */
static const char *
parameter_file(const Parameters *parameters, const char *keyword, const char *usual_name)
{
    const char *given = parameter(parameters, keyword);
    const struct passwd *account = getpwuid(geteuid());
    const char *home = getenv("HOME");
    if (!home || !*home)
        home = account ? account->pw_dir : NULL;
    if (given || !home)
        return given;
    const char *usual =
        arena_printf(parameters->error->arena, "%s/.postgresql/%s", home, usual_name);
    return access(usual, F_OK) == 0 ? usual : NULL;
}

static bool
read_hosts(const Parameters *parameters, const char *usual_host, Conninfo *conninfo)
{
    Error *error = parameters->error;
    List names = parameter_list(parameters, "host");
    List numbers = parameter_list(parameters, "hostaddr");
    List ports = parameter_list(parameters, "port");
    int count = numbers.count ? numbers.count : names.count ? names.count : 1;
    if ((names.count && names.count != count) || (ports.count > 1 && ports.count != count))
        return error_set(error, SQLSTATE_CONFIGURATION,
                         "host, hostaddr and port must have the same number of items");
    for (int i = 0; i < count; i++) {
        Host *host = arena_make(error->arena, Host);
        host->location = item_or(&numbers, i, item_or(&names, i, count == 1 ? usual_host : NULL));
        host->name = item_or(&names, i, host->location);
        host->port = item_or(&ports, ports.count == 1 ? 0 : i, "5432");
        if (!host->location)
            return error_set(error, SQLSTATE_CONFIGURATION, "the list of hosts has an empty item");
        long port = strtol(host->port, NULL, 10);
        if (host->port[strspn(host->port, "0123456789")] || port < 1 || port > 65535)
            return error_set(error, SQLSTATE_CONFIGURATION, "invalid port number");
        list_add(error->arena, &conninfo->hosts, host);
    }
    return true;
}

/* The index of the parameter's value among `choices`, 0 if it has none, or -1. */
static int
read_choice(const Parameters *parameters, const char *keyword, const char *const *choices)
{
    const char *given = parameter(parameters, keyword);
    for (int i = 0; choices[i]; i++)
        if (!given || strcmp(given, choices[i]) == 0)
            return i;
    error_set(parameters->error, SQLSTATE_CONFIGURATION, "invalid %s value: \"%s\"", keyword,
              given);
    return -1;
}

static bool
read_protection(const Parameters *parameters, Conninfo *conninfo)
{
    static const char *const modes[] = {"disable",   "allow",       "prefer", "require",
                                        "verify-ca", "verify-full", NULL};
    static const char *const wishes[] = {"disable", "prefer", "require", NULL};
    int mode = read_choice(parameters, "sslmode", modes);
    if (mode < 0 || read_choice(parameters, "channel_binding", wishes) < 0 ||
        read_choice(parameters, "gssencmode", wishes) < 0)
        return false;
    if (parameter_is(parameters, "gssencmode", "require")) {
        error_set(parameters->error, SQLSTATE_CONFIGURATION, "gssencmode=require is not supported");
        return error_hint(parameters->error, "Use sslmode=verify-full.");
    }
    conninfo->sslmode = (SslMode)mode;
    conninfo->binding_required = parameter_is(parameters, "channel_binding", "require");
    conninfo->sends_name = !parameter_is(parameters, "sslsni", "0");
    conninfo->root_file = parameter_file(parameters, "sslrootcert", "root.crt");
    conninfo->revocation_file = parameter_file(parameters, "sslcrl", "root.crl");
    conninfo->revocation_directory = parameter(parameters, "sslcrldir");
    conninfo->oldest_tls = parameter(parameters, "ssl_min_protocol_version");
    conninfo->newest_tls = parameter(parameters, "ssl_max_protocol_version");
    conninfo->peer_user = parameter(parameters, "requirepeer");
    return true;
}

static bool
read_choosing(const Parameters *parameters, Conninfo *conninfo)
{
    static const char *const wanted[] = {"any",     "read-write",     "read-only", "primary",
                                         "standby", "prefer-standby", NULL};
    int choice = read_choice(parameters, "target_session_attrs", wanted);
    conninfo->selective = choice > 0 && conninfo->hosts.count > 1;
    const char *timeout = parameter(parameters, "connect_timeout");
    long seconds = timeout ? strtol(timeout, NULL, 10) : 0;
    conninfo->connect_timeout =
        seconds > 0 && seconds <= 3600 ? (int)seconds : DEFAULT_CONNECT_TIMEOUT;
    return choice >= 0;
}

bool
conninfo_read(const char *text, Conninfo *conninfo, Error *error)
{
    if (!conninfo_check(text, error))
        return false;
    *conninfo = (Conninfo){.text = text};

    /* libpq applies service files only to a connection. This one is dropped before it is made. */
    PGconn *connection = memory_checked(PQconnectStart(text));
    PQconninfoOption *options = memory_checked(PQconninfo(connection));
    Parameters parameters = {options, error};
    bool read;
    if (!parameter(&parameters, "sslmode")) /* it has a default, so libpq stopped short of those */
        read = fail_as_libpq(PQerrorMessage(connection), error);
    else
        read = read_protection(&parameters, conninfo) &&
               read_hosts(&parameters, arena_strdup(error->arena, PQhost(connection)), conninfo) &&
               read_choosing(&parameters, conninfo);
    PQconninfoFree(options);
    PQfinish(connection);
    return read;
}
