/*
 * The threads that run the scheduler's jobs, so that the scheduler's own never waits for the
 * server. Only that thread calls this.
 */
#ifndef DVM_REFRESH_WORKERS_H
#define DVM_REFRESH_WORKERS_H

#include "dvm/refresh/job.h"

/* `wake` is called, from another thread, when a job has ended. NULL if there is no thread. */
Workers *workers_new(const SchedulerSettings *settings, void (*wake)(void *context), void *context);
/* Abandons every job, waits for the threads, and closes every connection. It takes NULL. */
void workers_free(Workers *workers);

Connections *workers_connections(Workers *workers);

/* Whether a job for that purpose could start now. */
bool workers_available(Workers *workers, Purpose purpose, const char *database);

/* A job with an arena of its own, to be given a connection and then submitted or discarded. */
Job *workers_new_job(Database *database, double now);
void workers_submit(Workers *workers, Job *job);
/* Returns its connection, if it has one, and frees it. */
void workers_discard(Workers *workers, Job *job, double now);

/* Takes back the connection of each job that has ended, and calls its `finish` to dispose of it. */
void workers_collect(Workers *workers, double now);

/* Breaks the connections of a database's jobs, or with NULL of all, and closes its idle ones. */
void workers_disconnect(Workers *workers, const char *database);

/* Whether jobs are waiting because the system still refuses another thread. */
bool workers_lack_threads(const Workers *workers);

#endif
