/* Runs stream table statements. A call blocks, so it does not belong on an event loop. */
#ifndef DVM_COMMANDS_COMMAND_H
#define DVM_COMMANDS_COMMAND_H

#include "dvm/commands/definition_cache.h"
#include "dvm/commands/statement.h"
#include "dvm/db/db.h"
#include "dvm/db/libpq.h"

/* How SUBSCRIBE hears that its stream table may have changed. */
typedef struct ChangeWaiter ChangeWaiter;
struct ChangeWaiter {
    /* Called once, with the table's OID, which lasts as long as the command's arena. */
    void (*listen)(ChangeWaiter *waiter, const char *table);
    /* Waits at most `seconds`. Returns whether it has heard of a change since the last call. */
    bool (*wait)(ChangeWaiter *waiter, double seconds);
};

/* What is the same for every command of a session. */
typedef struct CommandSettings {
    Service service; /* installs the catalog on first use */
    Options defaults;
    const char *consistency; /* the default of freshet.consistency; it depends on the login */
    const char *max_wait;    /* likewise */
    DefinitionCache *definition_cache; /* or NULL */
    ChangeWaiter *change_waiter;       /* or NULL */
    bool has_scheduler;                /* a scheduler serves the database */
} CommandSettings;

typedef struct CommandResult {
    const char *tag;
    DbRows rows;         /* as many columns as command_columns names */
    bool wake_scheduler; /* the database may have new work for it */
    bool verbatim;       /* the text was run as it is, so an error is the server's own */
} CommandResult;

/* The names of the columns that a statement returns, all of type text, ended by NULL. */
const char *const *command_columns(StatementKind kind);

/*
 * Runs one statement that statement_classify recognised, as the role and in the session of `db`.
 * On failure db->error has the cause, with any position counted from the start of `text`, and the
 * caller must abort the surrounding transaction, if there is one. Notices come from the server.
 */
bool command_run(const CommandSettings *settings, Db *db, const char *text, CommandResult *result);

#endif
