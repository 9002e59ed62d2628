/* What the statements share. */
#ifndef DVM_COMMANDS_COMMANDS_H
#define DVM_COMMANDS_COMMANDS_H

#include "dvm/catalog/catalog.h"
#include "dvm/commands/command.h"

typedef struct Command {
    const CommandSettings *settings;
    Db *db;
    Arena *arena;
    const char *text;
    Statement statement;
    Dialect dialect;
    int position; /* of the error in the user's text, or 0 */
    CommandResult *result;
} Command;

typedef bool Runner(Command *command);
Runner create_run, create_explain, drop_run, refresh_run, explain_run, verify_run, parameters_show,
    alter_run, refresh_view_run, subscribe_run;

/* Finds a stream table that the caller may act on. With `optional`, a missing one has no oid. */
bool command_find(Command *command, const TableName *name, bool optional,
                  Definition *definition) DB_CHECKED;

/* Finds one whoever owns it. */
bool command_find_any(Command *command, const TableName *name, Definition *definition) DB_CHECKED;
/* The expression that gives the OID of a name, or NULL. */
const char *command_lookup(Arena *arena, const TableName *name);
bool command_is_stream_table(Command *command, const TableName *name, bool *found) DB_CHECKED;

/* alter.c: gives a table the options of `wanted`. */
bool alter_options(Command *command, const Definition *old, const Definition *wanted) DB_CHECKED;

/* Needs the catalog. `detail` and `hint` may be NULL, but a hint needs a detail. */
bool command_notify(Command *command, const char *message, const char *detail,
                    const char *hint) DB_CHECKED;

/* Adds a row of one column for each line of `text`. */
void command_add_lines(Command *command, const char *text);

/* explain.c: the CREATE INDEX for each lookup that would scan. The query is deferred. */
const DbRows *explain_advice(Command *command, const Definition *definition);
bool explain_program(Command *command, const Definition *definition, const char *sizes) DB_CHECKED;

#endif
