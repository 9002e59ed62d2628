/*
 * Compares a stream table with its query, by their digests in one snapshot. The query runs on a
 * connection of its own that takes no lock but a reader's, so refreshes and writers go on.
 */
#ifndef DVM_REFRESH_COMPARISON_H
#define DVM_REFRESH_COMPARISON_H

#include "base/list.h"
#include "dvm/catalog/catalog.h"

typedef enum {
    COMPARISON_FAILED,
    COMPARISON_PENDING,   /* the table has changes to apply, so this must go with a refresh */
    COMPARISON_UNDECIDED, /* it must be done inside a refresh's own transaction */
    COMPARISON_EQUAL,
    COMPARISON_DIFFERENT, /* and the table's next refresh will recompute it */
} ComparisonResult;

typedef struct Comparison {
    Arena *arena;
    Definition definition;
    bool prepared; /* the connection has a function through which to act as the owner */

    /* For one that goes with a refresh. */
    bool follows_refresh;
    Db *reader;       /* the connection that takes over its snapshot; NULL to do all inside it */
    bool approximate; /* that one sees a later clock, or parents as they were before */
    double seconds;   /* that the refresh spent on it */

    const char *basis; /* see freshet.digest() */
    const char *table_digest;
    const char *query_digest;
    ComparisonResult result;
} Comparison;

/* Called in a refresh's transaction, just before its commit. It does not make that fail. */
void comparison_begin(Db *db, Comparison *comparison);

/* Does all that remains, and leaves `db` outside a transaction. */
bool comparison_run(Db *db, Comparison *comparison) DB_CHECKED;

#endif
