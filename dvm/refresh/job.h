/* One piece of scheduled work, on a thread and a connection of its own. */
#ifndef DVM_REFRESH_JOB_H
#define DVM_REFRESH_JOB_H

#include "dvm/refresh/watcher.h"

typedef enum {
    JOB_REFRESH,
    JOB_TIDY, /* trims a home's logs, and sweeps up after what was dropped */
} JobKind;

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
    Db *db;

    pthread_t thread;
    bool busy;
    bool done; /* guarded by the scheduler's mutex, as `db` is while it is busy */
    double idle_since;

    /* The job at hand, or the last one. Its texts live in error.arena. */
    Error error;
    JobKind kind;
    Definition definition; /* to tidy, only the owner and the home count */
    bool sweeps;
    JobOutcome outcome;
    double seconds;
} Worker;

/* Gives a job to an idle worker of its owner, or to a new one. Returns NULL if too many run. */
Worker *job_start(Watcher *watcher, Worker **workers, JobKind kind, const Definition *definition,
                  bool sweeps);

/* A worker whose job is done, which is now idle again; or NULL. */
Worker *job_collect(Worker *workers);

/* Closes the connections that have been idle since before a moment. */
void job_dismiss(Worker **workers, double idle_before);

/* Cancels what is running, and closes every connection. */
void job_stop_all(Worker **workers);

#endif
