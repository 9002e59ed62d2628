/* What a client's statement may do to the stream tables of its database. */
#ifndef PROXY_DML_FOOTPRINT_H
#define PROXY_DML_FOOTPRINT_H

#include "dvm/freshness/dependency_map.h"
#include "proxy/dml/prepared.h"
#include "proxy/dml/splitter.h"

/* What kind of statement it is, by its first words. */
typedef enum {
    VERB_QUERY,
    VERB_WRITE, /* INSERT, UPDATE or DELETE, or WITH */
    VERB_RUN,   /* anything else that may read or write rows */
    VERB_DEFINE,
    VERB_PREPARE,
    /* These take no snapshot. */
    VERB_DEALLOCATE, /* or DISCARD */
    VERB_BEGIN,
    VERB_END,
    VERB_QUIET,
} Verb;

typedef struct Footprint {
    Verb verb;
    Tables reads;
    Tables broken;   /* the broken tables that it may read */
    bool indirectly; /* some of them other than through the tables and views that it names */
    bool dynamic;    /* it may also read any other table */
    Tables writes;
    Tables uncaptured; /* the tables whose key logs will lack what it writes */

    /* Whatever the map says: */
    bool looks;   /* it names something to read or call */
    bool changes; /* it names something to write to */

    bool defines;          /* it may change what a stream table's query means */
    bool unsettles;        /* or what the map should say */
    bool configures;       /* it may change Freshet's settings */
    bool sets_consistency; /* by SET, so that SHOW can tell the value */
    bool sets_max_wait;
    bool sets_default_isolation;
    bool repeatable; /* it asks for a transaction with one snapshot */
    bool committed;  /* or for READ COMMITTED */
    bool chains;     /* it ends a transaction and starts another like it */
} Footprint;

/* How a session's statements are to be read. */
typedef struct Reading {
    const DependencyMap *map; /* or NULL */
    TextRules rules;
    const char *login;
    const Registry *registry;
} Reading;

Verb footprint_verb(Piece piece);

/* Whether it is a GRANT or REVOKE of a role, CREATE ROLE or ALTER ROLE. */
bool footprint_alters_roles(Piece piece);

/* From its words alone. It errs towards too much. */
void footprint_skim(const Reading *reading, Piece piece, Footprint *footprint);

/* Of a statement of which nothing is known. */
void footprint_assume(const DependencyMap *map, Footprint *footprint);

/*
 * Parses a statement of `text` that has doubts, and lessens them. If `insertions` is given and the
 * statement can be made to log its keys, adds those that do so. Returns whether it has RETURNING.
 */
bool footprint_refine(Arena *arena, const Reading *reading, const char *text, Piece piece,
                      Footprint *footprint, List *insertions);

/*
 * As footprint_skim, but parses the statement, to leave out the tables that only share a name with
 * a column. Adds to `names` those of its tables and views, as literals.
 */
void footprint_narrow(Arena *arena, const Reading *reading, Piece piece, Footprint *footprint,
                      List *names);

/* What the map knows of a name in a client's text, or NULL. */
const Word *footprint_find(const Reading *reading, Token name);

#endif
