/* The freshet schema of a database. The .sql files beside this one are its text. */
#ifndef DVM_CATALOG_CATALOG_H
#define DVM_CATALOG_CATALOG_H

#include "dvm/db/libpq.h"

enum {
    CATALOG_FORMAT = 2
};

/*
 * Finds out whether the database has a catalog. One that cannot be used as it is gets upgraded
 * (upgrade.h), and if it may not be, that is an error.
 */
bool catalog_check(Db *db, const Service *service, bool *present) DB_CHECKED;

/* The same, and in the same round trip the value of an expression that needs no catalog. */
bool catalog_check_with(Db *db, const Service *service, bool *present, const char *expression,
                        const char **value) DB_CHECKED;

/* Whether it has this release's format, and its grants. None of these runs anything in it. */
bool catalog_is_usable(Db *db, bool *usable) DB_CHECKED;
bool catalog_is_restoring(Db *db, bool *restoring) DB_CHECKED;
bool catalog_exists_by_any_name(Db *db, bool *exists) DB_CHECKED;

/* Like catalog_check, but has the service role install a catalog that is missing. */
bool catalog_require(Db *db, const Service *service) DB_CHECKED;

/*
 * All the SQL that installs one. It needs standard_conforming_strings, and pg_catalog first in the
 * path.
 */
const char *catalog_script(Arena *arena);

/* What defines a stream table. */
typedef struct Definition {
    const char *oid;
    const char *name;  /* quoted and qualified */
    const char *title; /* its own name, for messages */
    const char *owner; /* an OID */
    const char *owner_schema;
    const char *prefix;
    const char *schedule;
    const char *refresh_mode;
    const char *capture;
    bool is_own; /* the connection is its owner's, and needs no runner */
    bool suspended;
    bool has_parents;   /* as far as is known */
    bool is_member;     /* the connection's role has its owner's rights */
    bool has_new_owner; /* ALTER TABLE gave it another owner, to whom that role can hand the rest */
} Definition;

/* Reads a row that starts with the columns of freshet.summarize(). */
enum {
    CATALOG_DEFINITION_WIDTH = 14
};
Definition catalog_definition(Arena *arena, const DbRows *rows, int row);
Definition catalog_copy(Arena *arena, const Definition *definition);

/* Reads a definition again, by its OID. */
bool catalog_reread(Db *db, Definition *definition) DB_CHECKED;

/* One of a stream table's objects, quoted and qualified. */
const char *catalog_object(Arena *arena, const Definition *definition, const char *part);

#endif
