/* Connects to the server as libpq would, up to the point where a login begins. It blocks. */
#ifndef PROXY_NET_DIAL_H
#define PROXY_NET_DIAL_H

#include "proxy/net/address.h"
#include "proxy/net/route.h"
#include "proxy/net/tls.h"
#include "proxy/net/wait.h"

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
    Patience patience;
    Error *error;

    Stream *stream;
    Target target; /* if given, the only one to try; afterwards the one that was reached */
} Dial;

bool dial_server(Dial *dial);

#endif
