/* One piece of scheduled work, on a thread and a connection of its own. */
#ifndef DVM_REFRESH_JOB_H
#define DVM_REFRESH_JOB_H

#include "dvm/refresh/task.h"
#include "dvm/refresh/watcher.h"

typedef enum {
    JOB_SUCCEEDED,
    JOB_POSTPONED,
    JOB_FAILED
} JobOutcome;

/* A connection serves one owner only, lest what one's code leaves in it reach another's. */
typedef struct Worker {
    struct Worker *next;
    Watcher *watcher;
    char owner[16];
    bool extra; /* it only verifies, and does not count against the limit */
    Db *db;
    Db *ended;           /* one that was given up, and is yet to be closed */
    atomic_int backend;  /* the process id of that connection */
    atomic_bool overran; /* the watchdog has ended it */

    pthread_t thread;
    bool busy;
    bool done; /* guarded by the scheduler's mutex, as `db` is while it is busy */
    double idle_since;

    /* The job at hand, or the last one. Its texts live in error.arena. */
    Error error;
    Task task;
    JobOutcome outcome;
    double started;
    double seconds;
} Worker;

/* Reserves an idle worker of an owner's, or a new one. Returns NULL if too many run. */
Worker *job_reserve(Watcher *watcher, Worker **workers, const char *owner);

/* Makes the extra worker ready for a job, and first creates it if it is NULL. */
void job_reserve_extra(Watcher *watcher, Worker **worker);

/* Starts worker->task, which was decided on at `now`. The freshness tracker is rung when it is
 * done. */
void job_start(Worker *worker, double now);

/* A worker whose job is done, which is now idle again; or NULL. */
Worker *job_collect(Worker *workers);

/* The watchdog: ends the connections of jobs that started before a moment. */
bool job_end_overruns(Db *db, Worker *workers, double started_before) DB_CHECKED;

/* Cancels the jobs that keep a migration waiting. They are tried again later. */
bool job_yield(Db *db, const Worker *workers, double started_before) DB_CHECKED;

/* Closes the connections that have been idle since before a moment. */
void job_dismiss(Worker **workers, double idle_before);

/* Cancels what is running, and closes every connection. */
void job_stop_all(Worker **workers);

#endif
