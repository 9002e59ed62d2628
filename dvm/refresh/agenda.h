/* A database's stream tables and homes: how they depend on each other, and how each stands. */
#ifndef DVM_REFRESH_AGENDA_H
#define DVM_REFRESH_AGENDA_H

#include "base/list.h"
#include "dvm/catalog/catalog.h"
#include "dvm/refresh/scheduler.h"

enum {
    AGENDA_HIGHEST_RISK = 2
};

/* A table's last comparison with its query. */
typedef struct Verification {
    double time;         /* when it began; before the first, when the table was first seen */
    double seconds;      /* what one costs, or 0 before the first */
    int setbacks;        /* how many in a row failed, or found a difference */
    bool awaits_refresh; /* the next must go with a refresh */
    bool undecided;      /* and be made wholly inside its transaction */
} Verification;

/* What outlives a reading of the catalog. Times are clock_now()'s. */
typedef struct Standing {
    bool running;
    double due;    /* when it is to run, or INFINITY */
    double rested; /* it does not run before this */
    double cooled; /* or before this, if someone waits for it */
    int failures;

    bool hinted;    /* a session has said that it wrote to a source */
    bool unprobed;  /* something has committed since it was last found to be up to date */
    bool unchecked; /* the catalog has changed since its fingerprint was looked at */
    bool in_vain;   /* its last refresh found nothing to do */

    double checked;   /* when that and the clock last were */
    double active;    /* when it last had work */
    double fresh;     /* it has all that was committed before this */
    double wanted;    /* the latest such moment that a reader waits for */
    double goal;      /* and the one that is being worked towards */
    double compared;  /* when this process last began to compare its sources with their shadows */
    double recompare; /* when that is next due */

    int turn;       /* a hash that changes with each refresh, whoever made it */
    bool untrimmed; /* it has since its logs were trimmed */
    bool swamped;   /* one of them seems to be past the limit */

    double full_seconds; /* what its last recomputation took */
    Verification verification;
} Standing;

/* A stream table. For a home, only the owner and the home of its definition count. */
typedef struct Entry {
    Definition definition;
    Standing is;
    bool is_home;
    bool sweeps; /* a home needs more than trimming */

    int slot;
    int risk;     /* as freshet.risk() gives it, or -1 */
    bool follows; /* it is refreshed when its sources change */
    bool polled;  /* it should be, but that cannot be told */
    bool frozen;  /* it, or something that it reads, is suspended or cannot be refreshed */
    bool awaited; /* reads of it wait */
    bool immediate;
    bool broken;
    bool compiled;
    bool uses_clock;
    bool by_proxy; /* some source is captured by the proxy */
    bool derived;  /* it reads nothing but its parents */

    List parents;     /* of Entry */
    List children;    /* among them those of other owners, to which it is only a source */
    List ancestors;   /* those to refresh before it, in order */
    List suppliers;   /* the awaited tables of other owners that it or those read */
    Tables followers; /* itself, and all that a change to it changes */
} Entry;

typedef struct Agenda {
    Arena *arena;
    List tables; /* in order of OID */
    List homes;
} Agenda;

/* Reads the catalog again, and keeps the standing and the slots of the entries that remain. */
bool agenda_load(Db *db, Freshness *freshness, Agenda *agenda) DB_CHECKED;

/* Reads when each table was last refreshed: by a client, by another proxy, or before a restart. */
bool agenda_read_progress(Db *db, Agenda *agenda, const SchedulerSettings *settings) DB_CHECKED;

/* NULL on failure. */
DependencyMap *agenda_load_map(Db *db, const Agenda *agenda);

/* Each returns NULL if there is none. */
Entry *agenda_find(const Agenda *agenda, const char *oid);
Entry *agenda_find_home(const Agenda *agenda, const Definition *definition);

/* Sets when a table that goes by the clock is next due, given the age of its last refresh. */
void agenda_schedule(Entry *entry, double age);

#endif
