/* The scheduler's work on an owner schema as a whole. */
#ifndef DVM_REFRESH_UPKEEP_H
#define DVM_REFRESH_UPKEEP_H

#include "dvm/refresh/policy.h"
#include "dvm/refresh/scheduler.h"

/* Trims its logs. If the round cleans up, it also does what the catalog's changes call for. */
bool upkeep_run(Db *db, const SchedulerSettings *settings, const Round *round) DB_CHECKED;

#endif
