/* Prunes a database's history and change feeds, and announces the problems in freshet.health. */
#ifndef DVM_REFRESH_HOUSEKEEPING_H
#define DVM_REFRESH_HOUSEKEEPING_H

#include "dvm/refresh/scheduler.h"

/* It writes only if there is something to announce or delete. `unfinished` asks for another run. */
bool housekeeping_run(Db *db, const SchedulerSettings *settings, bool *unfinished) DB_CHECKED;

#endif
