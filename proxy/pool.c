/* Threads for work that blocks. */
#include "proxy/pool.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/arena.h"

enum {
    MOST_IDLE = 8,
    STACK_SIZE = 8 * 1024 * 1024, /* the compiler recurses, so it cannot be left to ulimit */
};

struct Pool {
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    pthread_cond_t emptied;
    Job *jobs;
    int threads;
    int free; /* threads that are waiting or starting, less the jobs that are queued for them */
    bool stopping;
    bool has_retired;
    pthread_t retired; /* the last thread to exit, which the next one joins */
};

Pool *
pool_new(void)
{
    Pool *pool = memory_checked(calloc(1, sizeof *pool));
    *pool = (Pool){.mutex = PTHREAD_MUTEX_INITIALIZER,
                   .wake = PTHREAD_COND_INITIALIZER,
                   .emptied = PTHREAD_COND_INITIALIZER};
    return pool;
}

/* Called with the mutex held, which it releases. */
static void
retire(Pool *pool)
{
    bool joins = pool->has_retired;
    pthread_t previous = pool->retired;
    pool->retired = pthread_self();
    pool->has_retired = true;
    pool->threads--;
    pthread_cond_signal(&pool->emptied);
    pthread_mutex_unlock(&pool->mutex);
    if (joins)
        pthread_join(previous, NULL);
}

static void *
work(void *argument)
{
    Pool *pool = argument;
    pthread_mutex_lock(&pool->mutex);
    for (;;) {
        while (!pool->jobs && !pool->stopping)
            pthread_cond_wait(&pool->wake, &pool->mutex);
        Job *job = pool->jobs;
        if (!job)
            break;
        pool->jobs = job->next;
        pthread_mutex_unlock(&pool->mutex);
        job->run(job->argument);
        pthread_mutex_lock(&pool->mutex);
        if (pool->free >= MOST_IDLE)
            break;
        pool->free++;
    }
    retire(pool);
    return NULL;
}

static bool
start_thread(Pool *pool)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, work, pool) == 0;
    pthread_attr_destroy(&attributes);
    pool->threads += started;
    pool->free += started;
    return started;
}

bool
pool_run(Pool *pool, Job *job)
{
    pthread_mutex_lock(&pool->mutex);
    bool taken = !pool->stopping && (pool->free > 0 || start_thread(pool));
    if (taken) {
        pool->free--;
        job->next = pool->jobs;
        pool->jobs = job;
    }
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_signal(&pool->wake);
    return taken;
}

void
pool_stop(Pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->wake);
    while (pool->threads)
        pthread_cond_wait(&pool->emptied, &pool->mutex);
    pthread_mutex_unlock(&pool->mutex);
    if (pool->has_retired)
        pthread_join(pool->retired, NULL);
}

void
pool_free(Pool *pool)
{
    free(pool);
}
