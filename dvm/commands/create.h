/* What CREATE shares with CREATE OR REPLACE. */
#ifndef DVM_COMMANDS_CREATE_H
#define DVM_COMMANDS_CREATE_H

#include "dvm/commands/definition.h"

/* Where the statement's table goes. */
typedef struct Place {
    const char *schema;
    bool taken;
    bool lacks_query; /* by a stream table of the caller's whose query was dropped */
} Place;

/*
 * Makes the statement's query and table, in the caller's owner schema, as `definition`. With
 * `trial` the table goes there too. It is neither compiled nor filled.
 */
bool create_define(Command *command, const Place *place, bool trial,
                   Definition *definition) DB_CHECKED;

/* Drops a trial. */
bool create_discard(Db *db, const Definition *definition) DB_CHECKED;

/* replace.c. `wanted` is as create_define takes it. */
bool replace_run(Command *command, const Place *place, const Definition *wanted) DB_CHECKED;

#endif
