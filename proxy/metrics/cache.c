/* A text that is slow to get. */
#include "proxy/metrics/cache.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "proxy/net/loop.h"

/* A text is kept for some times as long as it took to get, within bounds. */
static const double LEAST_REST_SECONDS = 1;
static const double REST_FACTOR = 4;

static const double STOP_SECONDS = 6; /* more than a server that works may take */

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
    const void *prepared;
    Text next;
    Pool *pool;
    Job job;
    atomic_bool stopping;
    pthread_mutex_t mutex; /* for the thread's use of `fetched` */
    struct event *fetched; /* NULL once the fetch is abandoned */
};

static void
fetch(void *argument)
{
    Cache *cache = argument;
    cache->next.text = cache->source->fetch(cache->prepared, &cache->stopping, cache->next.arena);
    pthread_mutex_lock(&cache->mutex);
    if (cache->fetched)
        event_active(cache->fetched, EV_READ, 0);
    pthread_mutex_unlock(&cache->mutex);
}

static void
on_fetched(evutil_socket_t fd, short what, void *argument)
{
    (void)fd;
    Cache *cache = argument;
    if (what & EV_READ) {
        double rest = fmax(REST_FACTOR * cache_waited(cache), LEAST_REST_SECONDS);
        arena_free(cache->latest.arena);
        cache->latest = cache->next;
        cache->good_until = clock_now() + fmin(rest, cache->source->most_rest);
        cache->fetching = false;
    }
    if (atomic_load(&cache->stopping))
        event_base_loopbreak(event_get_base(cache->fetched));
    else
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
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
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
        cache->prepared = cache->source->prepare(cache->context, cache->next.arena);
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
    atomic_store(&cache->stopping, true);
    for (double end = clock_now() + STOP_SECONDS; cache->fetching && clock_now() < end;) {
        struct timeval left = loop_duration(fmax(end - clock_now(), 0));
        event_add(cache->fetched, &left);
        event_base_dispatch(event_get_base(cache->fetched));
    }
    pthread_mutex_lock(&cache->mutex);
    event_free(cache->fetched);
    cache->fetched = NULL;
    pthread_mutex_unlock(&cache->mutex);
    if (cache->fetching)
        return; /* its thread still has all this, until the process ends */
    pool_stop(cache->pool);
    arena_free(cache->latest.arena);
    free(cache);
}
