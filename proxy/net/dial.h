/* Connects to the server as libpq would, up to the point where a login begins. */
#ifndef PROXY_NET_DIAL_H
#define PROXY_NET_DIAL_H

#include "proxy/net/address.h"
#include "proxy/net/route.h"
#include "proxy/net/stream_wait.h"
#include "proxy/net/tls.h"

typedef struct Upstream {
    const Conninfo *conninfo;
    Tls *tls;
    Route *route;
} Upstream;

/* One address of one host. */
typedef struct Target {
    const Host *host; /* NULL for none yet */
    Address address;
} Target;

typedef struct Dial {
    const Upstream *upstream;
    const char *packet; /* a startup packet or a cancel request, sent once the way is secure */
    size_t size;
    bool answered; /* a login, so the server's first answer is awaited, and left in `stream` */
    Deadline deadline;
    Pool *pool; /* for the library calls that block */
    Error *error;

    Stream *stream;
    Target target; /* if given, the only one to try; afterwards the one that was reached */
} Dial;

/* It waits, so it belongs in a task. */
bool dial_server(Dial *dial);

#endif
