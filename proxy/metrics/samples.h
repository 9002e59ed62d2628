/* The metrics that come from the catalogs of the databases. */
#ifndef PROXY_METRICS_SAMPLES_H
#define PROXY_METRICS_SAMPLES_H

#include <stdatomic.h>

#include "base/list.h"
#include "dvm/db/libpq.h"

/* Visits the named databases one at a time, and so blocks. Returns text for Prometheus. */
const char *samples_collect(const Service *service, const List *databases,
                            const atomic_bool *stopping, Arena *arena);

/* The text which says that these could not be read. */
const char *samples_unavailable(const List *databases, Arena *arena);

#endif
