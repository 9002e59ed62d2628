/* Ends the jobs that run too long, are in the way, or get no answer from the server. */
#ifndef DVM_REFRESH_WATCHDOG_H
#define DVM_REFRESH_WATCHDOG_H

#include "dvm/refresh/job.h"

/* Asks for a job to be ended. It does nothing if that was already asked for as forcefully. */
void watchdog_stop(Job *job, Stop stop, double now);

/* Breaks the connections that the server cannot be asked about. Call it about once a second. */
void watchdog_enforce_deadlines(const Connections *connections, double now);

#endif
