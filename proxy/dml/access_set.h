/* What a client's statement may do to the stream tables of its database. */
#ifndef PROXY_DML_ACCESS_SET_H
#define PROXY_DML_ACCESS_SET_H

#include "dvm/freshness/dependency_map.h"
#include "proxy/dml/prepared.h"
#include "proxy/dml/splitter.h"

typedef struct AccessSet {
    Verb verb;
    Tables reads;
    Tables broken;   /* the broken tables that it may read */
    bool indirectly; /* some of them other than through the tables and views that it names */
    bool dynamic;    /* it may also read any other table */
    Tables writes;
    Tables uncaptured; /* the tables whose key logs will lack what it writes */

    /* Whatever the map says: */
    bool executes; /* it has EXECUTE, whose effect depends on the session */
    bool looks;    /* it names something to read or call */
    bool changes;  /* it names something to write to */

    bool defines;          /* it may change what a stream table's query means */
    bool invalidates_map;  /* or what the map should say */
    bool configures;       /* it may change Freshet's settings */
    bool sets_consistency; /* by SET, so that SHOW can tell the value */
    bool sets_max_wait;
    bool sets_default_isolation;
    bool sets_timeout; /* statement_timeout */
    bool repeatable;   /* it asks for a transaction with one snapshot */
    bool committed;    /* or for READ COMMITTED */
    bool undoes;       /* it is a ROLLBACK, perhaps to a savepoint */
    bool chains;       /* it ends a transaction and starts another like it */
} AccessSet;

/* How a session's statements are to be read. */
typedef struct Reading {
    const DependencyMap *map; /* or NULL */
    TextRules rules;
    const char *login;
    const Registry *registry;
} Reading;

/* From its words alone. It errs towards too much. */
void access_scan(const Reading *reading, Piece piece, AccessSet *access);

/* Likewise for a client's own bytes, which have not been through the splitter. */
void access_scan_text(const Reading *reading, Piece piece, AccessSet *access);

/*
 * Whether that of a query or a write also holds with other constants, and in other sessions. Its
 * strings are read only if it runs dynamic SQL or calls set_config().
 */
bool access_is_reusable(const AccessSet *access);

/* Of a statement of which nothing is known. */
void access_assume(const DependencyMap *map, AccessSet *access);

/*
 * Parses a statement of `text` that has uncaptured writes, to rule some of them out. If
 * `insertions` is given and the statement can be made to log its keys, adds those that do so.
 * Returns whether it has RETURNING.
 */
bool access_refine(Arena *arena, const Reading *reading, const char *text, Piece piece,
                   AccessSet *access, List *insertions);

/*
 * As access_scan, but parses the statement, to leave out the tables that only share a name with
 * a column. Adds to `names` those of its tables and views, as literals.
 */
void access_narrow(Arena *arena, const Reading *reading, Piece piece, AccessSet *access,
                   List *names);

/* What the map knows of a name in a client's text, or NULL. */
const Word *access_find(const Reading *reading, Token name);

#endif
