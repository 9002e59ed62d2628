/* The monotonic clock and the time of day. */
#include "base/clock.h"

#include <time.h>

double
clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void
clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline)
{
    /* Only the time of day is portable here. If that is set back, the wait is longer. */
    double moment = clock_wall() + (deadline - clock_now());
    struct timespec until = {.tv_sec = (time_t)moment};
    until.tv_nsec = (long)((moment - (double)until.tv_sec) * 1e9);
    pthread_cond_timedwait(condition, mutex, &until);
}

double
clock_wall(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
