/* Answers /metrics and /ready over HTTP, on threads of its own. */
#ifndef PROXY_METRICS_METRICS_H
#define PROXY_METRICS_METRICS_H

#include "proxy/net/address.h"
#include "proxy/session/context.h"

/* What the thread that accepts clients has counted. */
typedef struct Arrivals {
    atomic_long accepted;
    atomic_long shortages;
} Arrivals;

typedef struct Metrics Metrics;

/* Both must outlive it. It has no listening socket, so that those can be taken over as one. */
Metrics *metrics_start(const Context *context, const Arrivals *arrivals, Error *error);

/* Takes over an accepted socket, answers one request on it, and closes it. */
void metrics_adopt(Metrics *metrics, int fd, const Address *peer);

/* Whether any such socket is still open. */
bool metrics_is_busy(Metrics *metrics);

void metrics_stop(Metrics *metrics);

#endif
