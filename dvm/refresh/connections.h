/*
 * The scheduler's server connections, of which there is a bounded number for each purpose. A job
 * has one to itself. Except where it says otherwise, only the scheduler's thread calls this.
 */
#ifndef DVM_REFRESH_CONNECTIONS_H
#define DVM_REFRESH_CONNECTIONS_H

#include <pthread.h>

#include "dvm/refresh/scheduler.h"

typedef enum {
    PURPOSE_MONITOR, /* quick questions; one for each database that has stream tables */
    PURPOSE_CATALOG, /* slow ones, and first looks into databases */
    PURPOSE_REFRESH,
    PURPOSE_VERIFY, /* one for each database, and one job at a time among them all */
} Purpose;

typedef struct Job Job;

typedef struct Connection {
    struct Connection *next;
    const SchedulerSettings *settings;
    Purpose purpose;
    Job *job; /* or NULL while it is idle */
    double idle_since;

    /*
     * One that refreshes serves one owner only, lest what one's code leaves in it reach another's.
     */
    Arena *arena;
    const char *database;
    const char *owner;
    List prepared;   /* the owners for which it has a temporary function */
    bool is_patient; /* its lock_timeout is the longer one */
    bool is_new;     /* it was opened for its present job */
    bool is_spent;   /* it must not be used again */
    int dropped;     /* the stream tables that its database has lost since it was opened */
    bool is_due;     /* to be replaced before its next job, because of those */

    pthread_mutex_t mutex; /* guards the rest while it has a job */
    Db *db;
    Db *replaced; /* is to be closed before `db` is opened */
    int backend;  /* the server's process id, or 0 */
    bool aborted;
} Connection;

typedef struct Connections {
    const SchedulerSettings *settings;
    Connection *all;
} Connections;

/* Whether a job could have one now. */
bool connections_available(const Connections *connections, Purpose purpose, const char *database);
/* Gives the job one, which may be yet to open. `database` is NULL for the conninfo's own. */
void connections_take(Connections *connections, Job *job, Purpose purpose, const char *database,
                      const char *owner);
void connections_return(Connections *connections, Connection *connection, double now);
/* Closes those of a database, or with NULL of any, that have been idle since before a moment. */
void connections_close_idle(Connections *connections, const char *database, double before);
/* The same for those that the scheduler can do without while it serves a database. */
void connections_close_spare(Connections *connections, double before);
/*
 * A server process keeps the plans of a dropped stream table until it ends. So a database's
 * connections are replaced once the `dropped` tables are many beside the `remaining` ones.
 */
void connections_note_drops(Connections *connections, const char *database, int dropped,
                            int remaining);

/* Breaks one that has a job, which then fails soon. */
void connection_abort(Connection *connection);
int connection_backend(Connection *connection);
/* Since when its job has been waiting for an answer, or INFINITY. */
double connection_waiting_since(Connection *connection);

/* For the job's thread: returns the connection ready for use, or NULL. */
Db *connection_open(Connection *connection, Error *error);
/* The same with a new one in its place. */
Db *connection_reopen(Connection *connection, Error *error);
/* Sets how long it waits for a lock. */
bool connection_set_patient(Connection *connection, bool patient) DB_CHECKED;

#endif
