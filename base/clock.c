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

double
clock_wall(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct timeval
clock_duration(double seconds)
{
    long long microseconds = (long long)(seconds * 1e6) + 1;
    return (struct timeval){(time_t)(microseconds / 1000000),
                            (suseconds_t)(microseconds % 1000000)};
}
