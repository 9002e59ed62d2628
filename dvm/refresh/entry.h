/*
 * What the scheduling policy works on: a database's stream tables and owner schemas, how they
 * depend on each other, and the run state of each. Times are seconds on a monotonic clock.
 */
#ifndef DVM_REFRESH_ENTRY_H
#define DVM_REFRESH_ENTRY_H

#include "base/list.h"
#include "dvm/catalog/catalog.h"
#include "dvm/freshness/tables.h"

enum {
    HIGHEST_RISK = 2
};

/* How a round ended. After any but the first two it is simply tried again. */
typedef enum {
    OUTCOME_SUCCEEDED,
    OUTCOME_FAILED,
    OUTCOME_BLOCKED,      /* it gave up waiting for a lock */
    OUTCOME_DISCONNECTED, /* it got no connection, or lost it */
    OUTCOME_INTERRUPTED,  /* by a migration, or by a concurrent refresh */
    OUTCOME_PREEMPTED,    /* it was cancelled to make way for a quick one */
} Outcome;

/* Why a table is not keeping up. */
typedef enum {
    DELAY_NONE,
    DELAY_BLOCKED,
    DELAY_DISCONNECTED,
    DELAY_INTERRUPTED,
    DELAY_SLOW,
    DELAY_QUEUED,
    DELAY_FAILING, /* only where the refresh could not record that itself */
} Delay;

/* A table's last comparison with its query. */
typedef struct Verification {
    double time;         /* when it began; before the first, when the table was first seen */
    double seconds;      /* what one costs, or 0 before the first */
    int setbacks;        /* how many in a row failed, or found a difference */
    bool awaits_refresh; /* the next must go with a refresh */
    bool undecided;      /* and be made wholly inside its transaction */
} Verification;

/* What outlives a reading of the catalog. */
typedef struct RunState {
    /* When it runs. */
    double due;          /* since or from when it has work, or INFINITY */
    double rest_until;   /* it does not run before this */
    double retry_after;  /* or before this, if a reader waits for it */
    bool running;        /* it has a round of its own */
    int locked;          /* by so many rounds of its dependents */
    double started;      /* when a round last took it up */
    double finished;     /* and when its own last ended */
    double behind_since; /* when the work that is being tried fell due */

    /* How its rounds have gone. */
    Outcome outcome;
    int failures;  /* in a row */
    bool recorded; /* one of them is in the catalog */
    int retries;   /* rounds in a row that neither succeeded nor failed */
    bool preempted;
    double last_seconds;
    double cost;         /* what the next is expected to take */
    double full_seconds; /* what its last recomputation took */
    bool was_fast;       /* its last refresh took the fast path, so the next may share a round */
    bool had_no_work;
    double active; /* when it last had some */

    /* Whether it has work. */
    bool written;          /* a session has said that it wrote to a source */
    bool parent_changed;   /* another's round has refreshed a parent */
    double probed;         /* when its logs were last looked at */
    bool unchecked;        /* the catalog has changed since its fingerprint was */
    double checked;        /* when that and the clock last were */
    bool probes_alone;     /* it was in a probe that failed */
    double unprobed_until; /* its own probe failed, so until then a refresh finds out instead */
    double compared; /* when this process last began to compare its sources with their copies */
    double compare_after; /* and when that is next due */

    /* What readers wait for. */
    double fresh;  /* it has all that was committed before this */
    double wanted; /* the latest such moment that one waits for */
    double goal;   /* and the one that is being worked towards */

    int version;           /* a hash that changes with each refresh, whoever made it */
    bool untrimmed;        /* it has changed since its logs were trimmed */
    bool backlog_exceeded; /* one of them seems to be past the limit */
    Delay delay;           /* as last reported */
    Verification verification;
} RunState;

/*
 * A stream table, or an owner schema. Of the latter's definition, only the owner and schema count.
 */
typedef struct Entry {
    RunState state;
    Definition definition;
    bool is_schema;
    bool needs_cleanup; /* a schema needs more than trimming */
    bool attended;      /* it is in the list of that name */

    /* From the catalog. */
    int risk; /* as freshet.risk() gives it, or -1 */
    bool immediate;
    bool incremental;
    bool polled;             /* nothing tells when its inputs change */
    bool keeps_own_schedule; /* its dependents read it as it stands */
    bool broken;
    bool compiled;
    bool uses_clock;
    bool by_proxy; /* some source is captured by the proxy */
    bool stopped;  /* it is suspended, or cannot be refreshed */
    List sources;  /* OIDs */

    /* Set by pipeline_link(). */
    int slot;
    struct Entry *next_in_slot;
    struct Entry *schema; /* or NULL */
    bool follows;         /* it is refreshed when its sources change */
    bool frozen;          /* it, or something that it reads, is stopped */
    bool awaited;         /* reads of it wait */
    bool derived;         /* it reads nothing but its parents */
    List parents;         /* the tables that it reads and that are refreshed with it */
    List children;        /* all that read it */
    List ancestors;       /* those to refresh before it, in order */
    List suppliers;   /* what it or those read that keeps up by itself, and that reads wait for */
    Tables followers; /* itself, and all that a change to it changes */
} Entry;

typedef struct TableList {
    Arena *arena;
    List tables; /* in order of OID */
    List schemas;
    Entry *slots[TABLE_SLOTS];
    bool any_follows;
    Tables indifferent; /* the slots for which a write never starts anything */

    /* The entries that may need something soon, so that the others cost nothing. */
    List attended;
    double next_sweep;

    double epoch;            /* added to a time, it gives the time of day */
    double compare_interval; /* the setting */
    double last_commit;      /* when any transaction was last seen to have ended */
    double valid_from;       /* a crash of the server may have undone what was done before this */
    int probe_cursor;        /* how far the probing of the quiet tables has come */
    double next_quiet_probe; /* and when it goes on */

    /* What readers are yet to be told. */
    Tables advanced;
    Tables abandoned;    /* it cannot be brought as far as they want */
    double abandoned_at; /* by an attempt that began then */
} TableList;

#endif
