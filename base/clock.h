/* The monotonic clock, for pacing and deadlines, and the time of day. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <pthread.h>

/* Seconds since an arbitrary moment. */
double clock_now(void);

/* Seconds since 1970, for schedules that name a time of day. */
double clock_wall(void);

/* Waits on `condition` until it is signalled or clock_now() reaches `deadline`. */
void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline);

#endif
