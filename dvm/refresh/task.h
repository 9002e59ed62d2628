/* What a job does: refresh a stream table and what it reads, tidy a home, or verify a table. */
#ifndef DVM_REFRESH_TASK_H
#define DVM_REFRESH_TASK_H

#include "dvm/catalog/catalog.h"
#include "dvm/freshness/freshness.h"
#include "dvm/refresh/comparison.h"
#include "dvm/refresh/scheduler.h"

/* One of the tables to refresh. */
typedef struct Part {
    Definition definition;
    int slot;
    bool trusts_keys; /* no source is compared with its shadow, unless a doubt arises meanwhile */
    bool periodic;    /* they are compared, although nothing is in doubt */
    double compared;  /* when they last were */

    bool done;
    bool changed;
} Part;

typedef struct Task {
    Definition definition;
    List parts;       /* the table itself comes last */
    bool apart;       /* it may be refreshed after the others, in a transaction of its own */
    bool hurried;     /* whoever holds its lock is doing its work */
    double basis;     /* the moment that they reach */
    bool misinformed; /* the agenda turned out to be out of date */
    long rows;        /* in the largest delta that it applied */

    bool tidies; /* trims the logs of the tables in `stems` */
    List stems;
    List swamped; /* OIDs of those among them whose logs seem to be past the limit */
    bool sweeps;  /* and does the rest of upkeep_run() */

    Comparison *comparison; /* one that its refresh begins, or with no parts one to run; or NULL */
} Task;

bool task_run(Db *db, const SchedulerSettings *settings, Freshness *freshness,
              Task *task) DB_CHECKED;

/* After a failure: whether the table has been altered or dropped since the task was made. */
bool task_is_outdated(Db *db, Task *task);

#endif
