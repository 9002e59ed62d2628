/* Refreshes stream tables, for a client or for the scheduler. */
#ifndef DVM_COMMANDS_REFRESH_H
#define DVM_COMMANDS_REFRESH_H

#include "base/list.h"
#include "dvm/catalog/catalog.h"

/* What a refresh is asked to do. freshet.maintain() describes each. */
typedef enum RefreshOption {
    REFRESH_FULL = 1 << 0,
    REFRESH_APART = 1 << 1,
    REFRESH_SCHEDULED = 1 << 2,
    REFRESH_KEYS_ONLY = 1 << 3,
    REFRESH_PERIODIC = 1 << 4,
    REFRESH_SCHEDULER_TRIMS = 1 << 5,
    REFRESH_OPTIMIZE = 1 << 6 /* only for refresh_together, where `db` stands alone */
} RefreshOption;
typedef unsigned RefreshOptions; /* a set of them */

/* One table's part in a refresh. */
typedef struct Refresh {
    Definition definition;
    RefreshOptions options;

    const char *action; /* set to what was done; NULL if it was not reached */
    const char *sizes;  /* and to the rows in each stage's delta, as a JSON array; or NULL */
    bool wants_trim;
    bool was_fast; /* it took the fast path: see schema_fast_path.sql */
    bool compiled;
} Refresh;

/* Tables of one owner that are refreshed in one transaction, each after those that it reads. */
typedef struct Group {
    List refreshes;
    bool nowait;   /* it fails rather than wait for another refresh */
    bool is_joint; /* none reads another, and those that cannot take the fast path are left out */
    RefreshOptions options; /* for all of them, beside each one's own */
    const char *check;      /* if given, a statement that must succeed first */

    /* If given, it runs last in a transaction of the group's own, and may fail the refresh. */
    bool (*before_commit)(Db *db, const struct Group *group);
    void *context;
} Group;

/* The table, preceded by all that it needs refreshed. */
bool refresh_gather(Db *db, const Definition *definition, RefreshOptions options,
                    Group *group) DB_CHECKED;
Refresh *refresh_add(Arena *arena, Group *group, const Definition *definition,
                     RefreshOptions options);

/* The statement that locks a group. It takes no snapshot. */
const char *refresh_lock(Arena *arena, const Group *group);
/* The same for a statement that alters or drops a table, to which a scheduled refresh gives way. */
const char *refresh_lock_one(Arena *arena, const Definition *definition);

/* Locks and compiles a table, after handing it over if it has a new owner. It refreshes nothing. */
bool refresh_compile(Db *db, Definition *definition, bool nowait) DB_CHECKED;

/* Calls the programs, which must fit, in the transaction that is open. */
bool refresh_call(Db *db, const Group *group) DB_CHECKED;

/*
 * Takes the locks, compiles again if need be, and where `db` stands alone chooses transactions.
 * If the group turns out to lack a parent, it succeeds with refresh_is_unaligned.
 */
bool refresh_together(Db *db, const Group *group) DB_CHECKED;
bool refresh_is_unaligned(const Group *group);
/* Whether the last call brought every table up to date. */
bool refresh_is_complete(const Group *group);
Refresh *refresh_last(const Group *group);

/*
 * All of the above for one table, and then trims its logs. `model` is a group with no tables.
 * Returns NULL on failure.
 */
const Refresh *refresh_table(Db *db, const Definition *definition, RefreshOptions options,
                             Group model) DB_CHECKED;

/* Stores db->error as the reason why a table is failing. Returns whether it could. */
bool refresh_record_failure(Db *db, const Definition *definition, double seconds);

/* Whether an error only says that someone else was in the way. */
bool refresh_is_transient(const Error *error);

#endif
