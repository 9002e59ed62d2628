/* The metrics that come from the catalogs of the databases. */
#ifndef PROXY_METRICS_SAMPLES_H
#define PROXY_METRICS_SAMPLES_H

#include "proxy/session/context.h"

/* Visits each database that has stream tables, and so blocks. Returns text for Prometheus. */
const char *samples_collect(const Context *context, Arena *arena);

#endif
