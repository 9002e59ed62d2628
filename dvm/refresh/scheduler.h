/* Keeps the stream tables of every database fresh, on threads of its own. */
#ifndef DVM_REFRESH_SCHEDULER_H
#define DVM_REFRESH_SCHEDULER_H

#include "base/list.h"
#include "dvm/db/libpq.h"
#include "dvm/freshness/freshness.h"

typedef struct SchedulerSettings {
    Service service;
    List databases;          /* the names to serve; empty for all */
    int workers;             /* slow refreshes that may run at once */
    const char *work_mem;    /* the memory a refresh may use, as the server spells it: "64MB" */
    double compare_interval; /* seconds between comparisons of a source with its copy */
    double refresh_timeout;  /* and for one refresh; 0 for no limit */
    double idle_disconnect;  /* and without a client or work, until it disconnects; 0 for never */
    int verify_percent;      /* of a core, for comparing tables with their queries */
    int max_backlog;         /* rows */
    int history_days;
    int history_rows;
} SchedulerSettings;

typedef struct Scheduler Scheduler;

/*
 * Returns at once, whether or not the server can be reached; NULL if it gets no thread or
 * descriptor. `settings` must outlive it.
 */
Scheduler *scheduler_start(const SchedulerSettings *settings, Error *error);

/* Ends the running refreshes, waits for the threads, and frees the scheduler. */
void scheduler_stop(Scheduler *scheduler);

/* The rest are safe from any thread, and never wait for the server. */

/* Says that a database's catalog may have changed. */
void scheduler_wake(Scheduler *scheduler, const char *name);

/*
 * The freshness tracker of a database, which the caller must release; NULL if it is not served.
 * `unknown` is set if nothing is known of its stream tables yet: a map that is no older than this
 * call is then on its way, and is worth a short wait.
 */
Freshness *scheduler_join(Scheduler *scheduler, const char *name, bool *unknown);

/* The names of the databases in which it has found stream tables, or has failed to look. */
List scheduler_databases(Scheduler *scheduler, Arena *arena);

/* Why it cannot refresh some database's tables, or NULL if it can. */
const char *scheduler_problem(Scheduler *scheduler, Arena *arena);

/* Whether it has closed its connections, so that the server can sleep. */
bool scheduler_is_idle(Scheduler *scheduler);

/* How many refreshes are running now. */
int scheduler_running(Scheduler *scheduler);

#endif
