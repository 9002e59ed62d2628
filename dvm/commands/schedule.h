/* Schedules by the clock: durations, and cron lines in UTC. */
#ifndef DVM_COMMANDS_SCHEDULE_H
#define DVM_COMMANDS_SCHEDULE_H

#include <stdbool.h>

/* Reads a duration of up to a year, such as "30s", "1h30m" or "5 minutes". */
bool schedule_duration(const char *text, double *seconds);
/* The same, or zero. A bare number is in milliseconds, as in the server's own settings. */
bool schedule_timeout(const char *text, double *seconds);

/* When a refresh is due that follows one at `last`, in seconds since 1970. INFINITY for never. */
double schedule_next(const char *schedule, double last);

/*
 * The shortest gap between refreshes if `pick` is fmin, and the longest if it is fmax. It is 0 for
 * continuous, and INFINITY for manual.
 */
double schedule_period(const char *schedule, double (*pick)(double, double));

#endif
