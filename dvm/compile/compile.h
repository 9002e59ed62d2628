/* Compiles a stream table's query, and stores the program in the database. */
#ifndef DVM_COMPILE_COMPILE_H
#define DVM_COMPILE_COMPILE_H

#include "base/list.h"
#include "dvm/catalog/catalog.h"

typedef enum {
    COMPILE_ALONE,  /* in a transaction of our own, which began by locking owner_schema.creating */
    COMPILE_INSIDE, /* in the client's, so that capture must be installed there and then */
    COMPILE_ONLY,   /* to be looked at and thrown away; the sources are not touched */
} CompileSetting;

typedef struct Compilation {
    const char *reason; /* why it can only be recomputed, or NULL */
    int sources;
    List missing; /* of Capture: what was lacking. Alone, nothing is stored if any was. */
} Compilation;

/* `db` is a connection of the owner or of a member, inside a transaction. */
bool compile_table(Db *db, const Definition *definition, CompileSetting setting,
                   Compilation *compilation) DB_CHECKED;

/* Hands a table that has a new owner over to it, and reads the definition again. */
bool compile_follow_owner(Db *db, Definition *definition) DB_CHECKED;

/* A statement that fails if the table reads itself. */
const char *compile_cycle_check(Arena *arena, const Definition *definition);

/*
 * Drops the table's own indexes that its program has no use for, unless readers keep it locked for
 * a second. `db` must stand alone, so that they wait no longer than that.
 */
bool compile_drop_obsolete_indexes(Db *db, const Definition *definition) DB_CHECKED;

/* Installs missing capture, one source to a transaction, on a connection that stands alone. */
bool compile_install_missing(Db *db, const Definition *definition, const List *missing) DB_CHECKED;

/* The owner's connection for work on one table. */
Db *compile_table_db(Db *db, const Definition *definition);

#endif
