/* Keeps the stream tables of every database fresh, on threads of its own. */
#ifndef DVM_REFRESH_SCHEDULER_H
#define DVM_REFRESH_SCHEDULER_H

#include "base/list.h"
#include "dvm/db/libpq.h"
#include "dvm/freshness/freshness.h"

typedef struct SchedulerSettings {
    Service service;
    List databases;          /* the names to serve; empty for all */
    int workers;             /* refreshes that may run at once */
    const char *work_mem;    /* the memory a refresh may use, as the server spells it: "64MB" */
    double compare_interval; /* seconds between comparisons of a source with its shadow */
    double refresh_timeout;  /* and for one job; 0 for no limit */
    int verify_percent;      /* of a core, for comparing tables with their queries */
    int max_backlog;         /* rows */
    int history_days;
    int history_rows;
    double idle_disconnect; /* seconds without a client or work, before it leaves the server alone;
                               0 for never */
} SchedulerSettings;

typedef struct Scheduler Scheduler;

/* Returns at once, whether or not the server can be reached. `settings` must outlive it. */
Scheduler *scheduler_start(const SchedulerSettings *settings);

/* Says that a database may have new work. Safe from any thread, and never waits for the server. */
void scheduler_wake(Scheduler *scheduler, const char *database);

/*
 * The freshness tracker of a database, which the caller must release; NULL if it is not served.
 * `unknown` is set if nothing is known of its stream tables yet: a map that is no older than this
 * call is then on its way, and is worth a short wait. It never blocks.
 */
Freshness *scheduler_join(Scheduler *scheduler, const char *database, bool *unknown);

/* The names of the databases in which it has found stream tables, or is looking for some. */
List scheduler_databases(Scheduler *scheduler, Arena *arena);

/* Why it cannot refresh some database's tables, or NULL if it can. It never waits for the server.
 */
const char *scheduler_problem(Scheduler *scheduler, Arena *arena);

/* Whether it has closed its connections, so that the server can sleep. */
bool scheduler_is_idle(Scheduler *scheduler);

/* How many jobs are running now. */
int scheduler_running(Scheduler *scheduler);

/* Cancels running refreshes, waits for the threads, and frees the scheduler. */
void scheduler_stop(Scheduler *scheduler);

#endif
