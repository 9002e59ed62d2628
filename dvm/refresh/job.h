/* A piece of the scheduler's work that needs the server. It runs on a thread of the pool. */
#ifndef DVM_REFRESH_JOB_H
#define DVM_REFRESH_JOB_H

#include "base/pool.h"
#include "dvm/refresh/connections.h"

/* Why a job is being ended, in rising order of force. */
typedef enum {
    STOP_NONE,
    STOP_PREEMPTED, /* it is cancelled */
    STOP_OVERRAN,   /* its server process is terminated, as for the next */
    STOP_SILENT,
    STOP_ABANDONED, /* its connection has been broken */
} Stop;

typedef struct Database Database;
typedef struct Workers Workers;

struct Job {
    Job *next;
    Work work;
    Workers *workers;
    Arena *arena; /* holds the job itself, and all that it needs */
    Error error;
    Database *database; /* or NULL */
    Connection *connection;
    bool (*run)(Job *job,
                Db *db); /* on the pool's thread. It is not called without a connection. */
    void (*finish)(Job *job, double now); /* on the scheduler's */
    void *data;

    double started;
    double seconds; /* that `run` took */
    bool succeeded;
    bool disconnected; /* it got no connection, or lost it */

    _Atomic Stop stop;
    double stopped_at;
    bool terminated; /* the server has been asked to end its process */
};

#endif
