/* Reads when tables were last refreshed: by a client, by another proxy, or before a restart. */
#ifndef DVM_REFRESH_PROGRESS_H
#define DVM_REFRESH_PROGRESS_H

#include "dvm/refresh/job.h"

/* The server's counts of rows can lag a commit by ten seconds. */
static const double STATISTICS_SECONDS = 12;

typedef struct ProgressReport {
    DbRows rows;
    double received;
} ProgressReport;

/* For a job's thread. `oids` is NULL for every table. */
bool progress_read(Job *job, Db *db, const List *oids, ProgressReport *report) DB_CHECKED;

/* Tells the policy, and the subscribers of the tables that have changed. */
void progress_apply(const Job *job, const ProgressReport *report);

#endif
