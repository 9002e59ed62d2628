/* Threads for work that blocks. No job waits for another: a thread is started if none is free. */
#ifndef PROXY_POOL_H
#define PROXY_POOL_H

#include <stdbool.h>

typedef struct Pool Pool;

/* Lives with the caller, at least until `run` is called. */
typedef struct Job {
    void (*run)(void *argument);
    void *argument;
    struct Job *next;
} Job;

Pool *pool_new(void);

/* False if the pool has stopped or no thread can be started. Safe from any thread. */
bool pool_run(Pool *pool, Job *job);

/* Waits for every job, and refuses further ones. */
void pool_stop(Pool *pool);
void pool_free(Pool *pool);

#endif
