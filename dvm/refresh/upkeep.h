/* The scheduler's work on a home as a whole. */
#ifndef DVM_REFRESH_UPKEEP_H
#define DVM_REFRESH_UPKEEP_H

#include "dvm/refresh/task.h"

/* Trims the home's logs. If the task sweeps, it also does what the catalog's changes call for. */
bool upkeep_run(Db *db, const SchedulerSettings *settings, const Task *task) DB_CHECKED;

#endif
