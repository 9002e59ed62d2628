/* A text that is slow to get. */
#include "proxy/metrics/cache.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/pool.h"

/* A text is kept for some times as long as it took to get, within bounds. */
static const double LEAST_REST_SECONDS = 1;
static const double REST_FACTOR = 4;

typedef struct Text {
    Arena *arena;
    const char *text;
} Text;

struct Cache {
    const CacheSource *source;
    void *context;
    Text latest;
    double good_until;

    /* While a fetch runs, only its thread touches `next`. */
    bool fetching;
    double started_at;
    Text next;
    Pool *pool;
    Work job;
    struct event *fetched;
};

static void
fetch(void *argument)
{
    Cache *cache = argument;
    cache->next.text = cache->source->fetch(cache->context, cache->next.arena);
    event_active(cache->fetched, EV_TIMEOUT, 0);
}

static void
on_fetched(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    Cache *cache = argument;
    double rest = fmax(REST_FACTOR * cache_waited(cache), LEAST_REST_SECONDS);
    arena_free(cache->latest.arena);
    cache->latest = cache->next;
    cache->good_until = clock_now() + fmin(rest, cache->source->most_rest);
    cache->fetching = false;
    cache->source->renewed(cache->context);
}

Cache *
cache_start(struct event_base *base, const CacheSource *source, void *context)
{
    Pool *pool = pool_start(1);
    if (!pool)
        return NULL;
    Cache *cache = memory_checked(malloc(sizeof *cache));
    *cache = (Cache){.source = source,
                     .context = context,
                     .latest.arena = arena_new(),
                     .pool = pool,
                     .job = {.run = fetch, .argument = cache},
                     .fetched = memory_checked(evtimer_new(base, on_fetched, cache))};
    return cache;
}

bool
cache_ask(Cache *cache, double asked_at)
{
    if (asked_at < cache->good_until)
        return false;
    if (!cache->fetching) {
        cache->fetching = true;
        cache->started_at = clock_now();
        cache->next = (Text){.arena = arena_new()};
        pool_submit(cache->pool, &cache->job);
    }
    return cache_waited(cache) < cache->source->patience;
}

const char *
cache_text(const Cache *cache)
{
    return cache->latest.text;
}

double
cache_waited(const Cache *cache)
{
    return cache->fetching ? clock_now() - cache->started_at : 0;
}

void
cache_stop(Cache *cache)
{
    if (!cache)
        return;
    pool_stop(cache->pool);
    event_free(cache->fetched);
    if (cache->fetching)
        arena_free(cache->next.arena);
    arena_free(cache->latest.arena);
    free(cache);
}
