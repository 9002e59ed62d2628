/* Schedules by the clock: durations, and cron lines in UTC. */
#ifndef DVM_COMMANDS_SCHEDULE_H
#define DVM_COMMANDS_SCHEDULE_H

#include <stdbool.h>

/* Reads a duration of up to a year, such as "30s", "1h30m" or "5 minutes". */
bool schedule_duration(const char *text, double *seconds);

/* When a refresh is due that follows one at `last`, in seconds since 1970. INFINITY for never. */
double schedule_next(const char *schedule, double last);

/* By fmin or fmax, the shortest or longest gap between refreshes: 0 if continuous, INFINITY if
 * manual. */
double schedule_period(const char *schedule, double (*pick)(double, double));

#endif
