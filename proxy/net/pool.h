/* A bounded set of threads with a queue, for work that computes at length or calls what blocks. */
#ifndef PROXY_NET_POOL_H
#define PROXY_NET_POOL_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Work for another thread. It lives with the caller, at least until `run` is called. */
typedef struct Job {
    void (*run)(void *argument);
    void *argument;
    TAILQ_ENTRY(Job) link;
    bool posted; /* it is in a loop's queue */
} Job;

typedef TAILQ_HEAD(Jobs, Job) Jobs;

typedef struct Pool Pool;

/*
 * Starts one thread, or returns NULL. Up to `most` are started as they are needed. If the system
 * refuses one, jobs wait for those that there are.
 */
Pool *pool_start(int most);

/* Jobs start in order. Safe from any thread. */
void pool_submit(Pool *pool, Job *job);

/* Waits for every job, and frees the pool. It takes NULL. */
void pool_stop(Pool *pool);

/* pthread_create, with a stack of the same size on every system. */
bool thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);

#endif
