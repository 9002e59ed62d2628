/* Which of the upstream's hosts new clients go to. Safe from any thread. */
#ifndef PROXY_NET_ROUTE_H
#define PROXY_NET_ROUTE_H

#include "proxy/net/conninfo.h"

typedef struct Route Route;

/* `conninfo` must outlive it. */
Route *route_new(const Conninfo *conninfo);
void route_free(Route *route);

/*
 * The hosts to try, in order. Under target_session_attrs that is the one which libpq chooses for
 * the service role, or none: a client's own connection cannot be asked before it has logged in.
 * Only then can this, or the next function, block.
 */
List route_hosts(Route *route, Arena *arena);

/* Says that the hosts could not be reached. Returns whether asking again may give others. */
bool route_invalidate(Route *route);

#endif
