/* A bounded set of threads with a queue. */
#include "base/pool.h"

#include <stdlib.h>

#include "base/arena.h"

enum {
    STACK_SIZE = 8 * 1024 * 1024 /* the compiler and libpg_query recurse */
};

struct Pool {
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    WorkQueue jobs;
    int unfinished; /* jobs that are queued or running */
    bool stopping;
    int most, count;
    pthread_t threads[];
};

bool
thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = pthread_create(thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static void *
work(void *argument)
{
    Pool *pool = argument;
    pthread_mutex_lock(&pool->mutex);
    for (;;) {
        while (TAILQ_EMPTY(&pool->jobs) && !pool->stopping)
            pthread_cond_wait(&pool->has_work, &pool->mutex);
        Work *job = TAILQ_FIRST(&pool->jobs);
        if (!job)
            break;
        TAILQ_REMOVE(&pool->jobs, job, link);
        pthread_mutex_unlock(&pool->mutex);
        job->run(job->argument);
        pthread_mutex_lock(&pool->mutex);
        pool->unfinished--;
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

static void
add_thread(Pool *pool)
{
    if (pool->count < pool->most && thread_start(&pool->threads[pool->count], work, pool))
        pool->count++;
}

Pool *
pool_start(int most)
{
    Pool *pool = memory_checked(calloc(1, sizeof *pool + (size_t)most * sizeof(pthread_t)));
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    TAILQ_INIT(&pool->jobs);
    pool->most = most;
    add_thread(pool);
    if (pool->count)
        return pool;
    free(pool);
    return NULL;
}

void
pool_submit(Pool *pool, Work *job)
{
    pthread_mutex_lock(&pool->mutex);
    TAILQ_INSERT_TAIL(&pool->jobs, job, link);
    if (++pool->unfinished > pool->count)
        add_thread(pool);
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_signal(&pool->has_work);
}

bool
pool_is_short(Pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    int wanted = pool->unfinished < pool->most ? pool->unfinished : pool->most;
    for (int missing = wanted - pool->count; missing > 0; missing--)
        add_thread(pool);
    bool is_short = pool->count < wanted;
    pthread_mutex_unlock(&pool->mutex);
    return is_short;
}

void
pool_stop(Pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->mutex);
    for (int i = 0; i < pool->count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}
