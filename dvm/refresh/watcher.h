/* What the scheduler's threads share: a watcher for each database, and a thread for each job. */
#ifndef DVM_REFRESH_WATCHER_H
#define DVM_REFRESH_WATCHER_H

#include <pthread.h>

#include "dvm/refresh/scheduler.h"

/* The mutex guards whatever two of its threads can see, other than a freshness tracker. */
struct Scheduler {
    const SchedulerSettings *settings;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t supervisor;
    struct Watcher *watchers;
    int running; /* jobs */
    bool stopping;
};

typedef struct Watcher {
    struct Watcher *next;
    Scheduler *scheduler;
    char *database;
    Freshness *freshness;
    pthread_t thread;
    bool started;
    bool settled; /* it has found work, and stays */
    bool finished;
    bool interrupted; /* it had work when it ended */
    bool woken;
    bool listed;        /* the last survey found the database */
    double known_until; /* its freshness tracker tells the truth, even if only that there is no
                           stream table */
    bool reported;      /* its last failure is in the log */
} Watcher;

/*
 * A thread's body, given a Watcher. It ends once the database has no work, cannot be reached, or is
 * wanted alone by DROP DATABASE or CREATE DATABASE.
 */
void *watcher_run(void *argument);

#endif
