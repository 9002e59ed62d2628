/* The monotonic clock, for pacing and deadlines, and the time of day. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <sys/time.h>

/* Seconds since an arbitrary moment. */
double clock_now(void);

/* Seconds since 1970, for schedules that name a time of day. */
double clock_wall(void);

/* A timeout for libevent that is never shorter than asked. */
struct timeval clock_duration(double seconds);

#endif
