/* A text that is slow to get. A thread of its own gets it on demand, and rests in between. */
#ifndef PROXY_METRICS_CACHE_H
#define PROXY_METRICS_CACHE_H

#include <event2/event.h>
#include <stdbool.h>

#include "base/arena.h"

typedef struct Cache Cache;

typedef struct CacheSource {
    /* On the thread. */
    const char *(*fetch)(void *context, Arena *arena);
    /* On the loop, when there is a new text. */
    void (*renewed)(void *context);
    double patience;  /* the seconds for which a fetch is worth waiting for */
    double most_rest; /* and for which its text may be reused */
} CacheSource;

/* NULL if no thread can be started. All of these are for the thread that runs `base`. */
Cache *cache_start(struct event_base *base, const CacheSource *source, void *context);

/*
 * Starts a fetch, unless the text is good enough for a request of that moment. Returns whether
 * the request should wait for it.
 */
bool cache_ask(Cache *cache, double asked_at);

/* The latest text, or NULL. It lasts until the loop runs again. */
const char *cache_text(const Cache *cache);

/* The seconds for which the present fetch has run, or 0. */
double cache_waited(const Cache *cache);

/* Waits for a fetch to return. It takes NULL. */
void cache_stop(Cache *cache);

#endif
