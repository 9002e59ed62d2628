/* A bounded set of threads with a queue, for work that computes at length or calls what blocks. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Work for another thread. It lives with the caller, at least until `run` is called. */
typedef struct Work {
    void (*run)(void *argument);
    void *argument;
    TAILQ_ENTRY(Work) link;
    bool posted; /* it is in a loop's queue */
} Work;

typedef TAILQ_HEAD(WorkQueue, Work) WorkQueue;

typedef struct Pool Pool;

/*
 * Starts one thread, or returns NULL. Up to `most` are started as they are needed. If the system
 * refuses one, jobs wait for those that there are.
 */
Pool *pool_start(int most);

/* Jobs start in order. Safe from any thread. */
void pool_submit(Pool *pool, Work *job);

/* Tries again for the threads that the system has refused. Returns whether it still lacks any. */
bool pool_is_short(Pool *pool);

/* Waits for every job, and frees the pool. It takes NULL. */
void pool_stop(Pool *pool);

/* pthread_create, with a stack of the same size on every system. */
bool thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);

#endif
