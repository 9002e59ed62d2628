/* A text that is slow to get. A thread of its own gets it on demand, and rests in between. */
#ifndef PROXY_METRICS_CACHE_H
#define PROXY_METRICS_CACHE_H

#include "base/arena.h"

typedef struct Cache Cache;
typedef const char *CacheSource(void *argument, Arena *arena);

Cache *cache_start(CacheSource *source, void *argument);

/*
 * The text, or NULL if there is none yet. Waits for a new one until `deadline` at most. `overdue`
 * gets the seconds for which a new one has been awaited in vain, or 0.
 */
const char *cache_read(Cache *cache, Arena *arena, double deadline, double *overdue);

/* Waits for the source to return. No read may be under way. */
void cache_stop(Cache *cache);

#endif
