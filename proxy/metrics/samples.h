/* The metrics that come from the catalogs of the databases. */
#ifndef PROXY_METRICS_SAMPLES_H
#define PROXY_METRICS_SAMPLES_H

#include <pthread.h>

#include "proxy/session/context.h"

typedef struct Sampler {
    const Context *context;
    pthread_mutex_t mutex;
    Db *db; /* the one connection, while there is one */
} Sampler;

/* Visits each database that has stream tables, and so blocks. Returns text for Prometheus. */
const char *samples_collect(Sampler *sampler, Arena *arena);

/* Breaks the connection if it has gone unanswered that long, or with 0 at once. From any thread. */
void samples_abort_after(Sampler *sampler, double seconds);

/* The text which says that no database could be read. */
const char *samples_unavailable(const Sampler *sampler, Arena *arena);

#endif
