/* Answers /metrics, /ready and /ready/scheduler over HTTP. */
#ifndef PROXY_METRICS_METRICS_H
#define PROXY_METRICS_METRICS_H

#include <event2/event.h>

#include "proxy/net/listener.h"
#include "proxy/session/context.h"

/* What the thread that accepts clients has counted. */
typedef struct Arrivals {
    atomic_long accepted;
    atomic_long shortages;
} Arrivals;

typedef struct Metrics Metrics;

/*
 * Serves each Listener of `listeners` on `base`, which it never blocks, and which must have locks.
 * The first three arguments must outlive it. All of these are for the thread that runs `base`.
 */
Metrics *metrics_start(const Context *context, const Arrivals *arrivals, struct event_base *base,
                       const List *listeners, Error *error);

/* Call it before a listener is closed. It may be called again. */
void metrics_stop_listening(Metrics *metrics, const Listener *listener);

/* Whether any connection is still open. */
bool metrics_is_busy(const Metrics *metrics);

/* Call it once the context is stopping. It may wait for a login to time out. */
void metrics_stop(Metrics *metrics);

#endif
