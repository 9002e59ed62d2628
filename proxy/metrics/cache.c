/* A text that is slow to get. */
#include "proxy/metrics/cache.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/clock.h"

/* A text is kept for some times as long as it took to get, within bounds. */
static const double LEAST_SECONDS = 1;
static const double MOST_SECONDS = 10;
static const double REST_FACTOR = 4;

struct Cache {
    CacheSource *source;
    void *argument;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    Arena *arena; /* holds the text */
    const char *text;
    double good_until;
    double wanted_at;
    bool wanted;
    bool stopping;
};

/* Called with the mutex held. */
static void
renew(Cache *cache)
{
    pthread_mutex_unlock(&cache->mutex);
    double start = clock_now();
    Arena *arena = arena_new();
    const char *text = cache->source(cache->argument, arena);
    double rest = REST_FACTOR * (clock_now() - start);
    pthread_mutex_lock(&cache->mutex);
    arena_free(cache->arena);
    cache->arena = arena;
    cache->text = text;
    cache->good_until = clock_now() + fmin(fmax(rest, LEAST_SECONDS), MOST_SECONDS);
    cache->wanted = false;
    pthread_cond_broadcast(&cache->changed);
}

static void *
keep(void *argument)
{
    Cache *cache = argument;
    pthread_mutex_lock(&cache->mutex);
    while (!cache->stopping) {
        if (cache->wanted)
            renew(cache);
        else
            pthread_cond_wait(&cache->changed, &cache->mutex);
    }
    pthread_mutex_unlock(&cache->mutex);
    return NULL;
}

Cache *
cache_start(CacheSource *source, void *argument)
{
    Cache *cache = memory_checked(malloc(sizeof *cache));
    *cache = (Cache){.source = source,
                     .argument = argument,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER,
                     .arena = arena_new()};
    if (pthread_create(&cache->thread, NULL, keep, cache) != 0)
        abort();
    return cache;
}

const char *
cache_read(Cache *cache, Arena *arena, double deadline, double *overdue)
{
    pthread_mutex_lock(&cache->mutex);
    if (!cache->wanted && clock_now() >= cache->good_until) {
        cache->wanted = true;
        cache->wanted_at = clock_now();
        pthread_cond_broadcast(&cache->changed);
    }
    while (cache->wanted && clock_now() < deadline)
        clock_wait(&cache->changed, &cache->mutex, deadline);
    *overdue = cache->wanted ? clock_now() - cache->wanted_at : 0;
    const char *text = arena_strdup(arena, cache->text);
    pthread_mutex_unlock(&cache->mutex);
    return text;
}

void
cache_stop(Cache *cache)
{
    pthread_mutex_lock(&cache->mutex);
    cache->stopping = true;
    pthread_cond_broadcast(&cache->changed);
    pthread_mutex_unlock(&cache->mutex);
    pthread_join(cache->thread, NULL);
    arena_free(cache->arena);
    free(cache);
}
