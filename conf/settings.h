/* The program's settings. A flag overrides a FRESHET_* variable, which overrides the INI file. */
#ifndef CONF_SETTINGS_H
#define CONF_SETTINGS_H

#include "base/error.h"
#include "base/list.h"

typedef struct Setting {
    const char *name;
    const char *text;   /* NULL if it has no default and was not given */
    int number;         /* the value of a number or a switch; the index of a choice */
    const char *origin; /* the flag, variable, or file and line that gave it */
} Setting;

/* The choices of each setting that has some, in their order. */
typedef enum {
    CLIENT_TLS_AUTO,
    CLIENT_TLS_REQUIRE,
    CLIENT_TLS_ALLOW,
} ClientTls;

typedef enum {
    AUTH_BRIDGE,
    AUTH_PASSTHROUGH,
} AuthMode;

typedef enum {
    CONSISTENCY_APPLICATION,
    CONSISTENCY_SESSION,
    CONSISTENCY_STRONG,
    CONSISTENCY_EVENTUAL,
} Consistency;

typedef enum {
    SUBCOMMAND_NONE, /* run the proxy */
    SUBCOMMAND_STATUS,
    SUBCOMMAND_SQL,
    SUBCOMMAND_ADVISE,
    SUBCOMMAND_INSTALL,
    SUBCOMMAND_UNINSTALL,
    SUBCOMMAND_COUNT,
} Subcommand;

/* What the INI file says under [role NAME]. */
typedef struct RoleSettings {
    const char *role;
    Setting consistency, max_wait;
} RoleSettings;

typedef struct Settings {
    Subcommand subcommand;
    const char *statement;                      /* of the subcommand sql */
    Setting watch, print, service_role, owners; /* each for one subcommand */

    Setting help, version, config;
    Setting upstream, service_upstream, listen, metrics, takeover;
    Setting tls_cert, tls_key, client_tls, auth, allow_trust;
    Setting threads, max_connections, login_timeout, drain_timeout, log_format;
    Setting databases, workers, work_mem, refresh_timeout, compare_interval, idle_disconnect;
    Setting consistency, max_wait; /* the caller checks the second, also for each role */
    Setting verify_percent, max_backlog, history_days, history_rows, log_durability;
    Setting schedule, refresh_mode, capture; /* defaults of options; the caller checks them */

    List roles;             /* of RoleSettings */
    List unknown_variables; /* names of FRESHET_* variables that are no setting */
} Settings;

/* The result lives in error->arena. With --help or --version, only flags are read. */
bool settings_load(Settings *settings, int argc, char *const *argv, char *const *environment,
                   Error *error);

/* The connection string of the service role. */
const Setting *settings_service(const Settings *settings);

/* The items of a value with commas. */
List settings_list(Arena *arena, const Setting *setting);

/* The defaults of Freshet's parameters for a login: its own, or else everyone's. */
RoleSettings settings_for_role(const Settings *settings, const char *role);

/* Begins the error's message with where the setting was given. Returns false. */
bool settings_blame(const Setting *setting, Error *error);

#endif
