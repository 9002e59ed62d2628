/* Making and changing what defines a stream table. CREATE and ALTER share this. */
#ifndef DVM_COMMANDS_DEFINITION_H
#define DVM_COMMANDS_DEFINITION_H

#include "dvm/commands/commands.h"
#include "dvm/compile/compile.h"

/*
 * The statement that makes the objects beside a table and its query, under the session's settings.
 */
const char *definition_objects(Arena *arena, const Definition *definition);

/* The statement that stores its options. */
const char *definition_options(Arena *arena, const Definition *definition);

typedef struct Change Change;
struct Change {
    Command *command;
    Definition definition;
    bool (*make)(Change *change); /* alters the catalog; it may be undone and called again */
    void *context;
    const char *lock; /* a statement to start with, or NULL */
    bool fills;
    bool skips_compiling; /* `make` may set this, to keep the transaction short */
    Compilation compilation;
};

/*
 * Makes a change, compiles the table and fills it, all or nothing. Where the connection stands
 * alone, that is from one snapshot, and no source is locked for longer than a moment.
 */
bool definition_change(Change *change) DB_CHECKED;

/* Tells the user what follows from a definition: modes, locks, indexes, and busier parents. */
bool definition_report(Change *change) DB_CHECKED;
bool definition_report_parents(Command *command, const Definition *definition) DB_CHECKED;

/* Fails unless the service role can refresh a role's tables, or this one needs no scheduler. */
bool definition_require_service(Db *db, const Definition *definition) DB_CHECKED;

#endif
