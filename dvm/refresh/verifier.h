/* Decides when each stream table of a database is compared with its query. */
#ifndef DVM_REFRESH_VERIFIER_H
#define DVM_REFRESH_VERIFIER_H

#include "dvm/refresh/agenda.h"
#include "dvm/refresh/job.h"

/* The zero value, with its watcher, is a new one. */
typedef struct Verifier {
    Watcher *watcher;
    Worker *worker;        /* its own, beside those that refresh */
    Comparison comparison; /* the one in progress, if it has an arena */
    double started;
    double next; /* it has nothing to do before this */

    /* Preparing a connection is a write, which calls for more comparisons. So it is kept open. */
    Arena *arena;
    List owners; /* those for which its connection is prepared */
} Verifier;

/* `active` is when a transaction that wrote was last seen to end. It fails only if `db` does. */
bool verifier_step(Verifier *verifier, Db *db, Agenda *agenda, double active,
                   double now) DB_CHECKED;

/* Adds a comparison to a refresh that is about to start, if its table is waiting for one. */
void verifier_join_refresh(Verifier *verifier, const Entry *entry, Task *task, double now);

/* Called for every job that has ended, to go on with a comparison that it began. */
void verifier_follow_refresh(Verifier *verifier, const Worker *worker);

/* The workers that refresh must have been stopped. */
void verifier_stop(Verifier *verifier);

#endif
