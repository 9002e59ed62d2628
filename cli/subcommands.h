/* The things that the program can be asked to do, and what they share. */
#ifndef CLI_SUBCOMMANDS_H
#define CLI_SUBCOMMANDS_H

#include "conf/settings.h"
#include "dvm/commands/command.h"

enum {
    EXIT_CANNOT_START = 2 /* a wrong setting, or for a subcommand no connection */
};

/* Returns the exit status. */
int run_proxy(const Settings *settings, const CommandSettings *commands, Error *error);

typedef struct Invocation {
    const Settings *settings;
    const CommandSettings *commands;
    Db *db; /* to the upstream, with its role's own settings; NULL with --print */
    Arena *arena;
    Error *error;
} Invocation;

typedef bool SubcommandRunner(Invocation *invocation);
SubcommandRunner status_run, sql_run, advise_run, install_run, uninstall_run;

/* While it is connected, SIGINT and SIGTERM cancel the statement. A second one ends the process. */
bool subcommand_connect(Invocation *invocation);
void subcommand_disconnect(Invocation *invocation);

bool subcommand_is_interrupted(void);

/* Fails if it is interrupted. */
bool subcommand_sleep(double seconds, Error *error);

/* Begins a transaction for fixed SQL, which db_end ends. Names are printed with their schemas. */
bool subcommand_begin(Db *db) DB_CHECKED;

#endif
