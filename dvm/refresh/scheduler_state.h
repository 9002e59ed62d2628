/* What the files of the scheduler's loop share. */
#ifndef DVM_REFRESH_SCHEDULER_STATE_H
#define DVM_REFRESH_SCHEDULER_STATE_H

#include <event2/event.h>

#include "dvm/refresh/database.h"

struct Scheduler {
    Arena *arena;
    const SchedulerSettings *settings;
    struct event_base *base;
    struct event *wake_up; /* other threads activate it */
    struct event *timer;
    pthread_t thread;
    Workers *workers;
    Lanes lanes;

    Job *survey; /* the one in progress, or NULL */
    double surveyed;
    double unreachable_since; /* or INFINITY, as is the next */
    double threadless_since;
    double next_tick;
    double needed_at; /* when there last was a client or a refresh */

    pthread_mutex_t mutex; /* guards the rest, and each database's status */
    Database *databases;   /* others only add to the front */
    const char *problem;
    int running;
    bool joined;
    bool idle;
    bool stopping;
};

/* Makes the loop take a step. `context` is the scheduler. Safe from any thread. */
void requests_notify(void *context);
/* Adds it if it is new; NULL if it is not served. The mutex must be held. */
Database *requests_find_database(Scheduler *scheduler, const char *name);
/* Takes what other threads have asked for. Returns the databases, or sets `stopping`. */
Database *requests_take(Scheduler *scheduler, bool *stopping, double now);
void requests_post_status(Scheduler *scheduler, bool idle, double now);

/* Starts listing the databases, if that is due. */
void survey_start(Scheduler *scheduler, const Database *databases, double now);
void survey_forget_unlisted(Scheduler *scheduler, Database *databases, double now);

#endif
