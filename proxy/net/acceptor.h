/* Watches a Listener on an event loop: for new connections, and for a successor that wants it. */
#ifndef PROXY_NET_ACCEPTOR_H
#define PROXY_NET_ACCEPTOR_H

#include <event2/event.h>

#include "proxy/net/listener.h"

typedef struct Acceptor Acceptor;

typedef struct AcceptorHandlers {
    /* Takes over a non-blocking socket. NULL if something else accepts the connections. */
    void (*accepted)(void *context, const Listener *listener, int fd, const Address *peer);
    /* There are no descriptors or no memory. Unless it is paused now, it tries again at once. */
    void (*starved)(void *context, int cause);
    /* Another process serves the socket too. */
    void (*taken_over)(void *context, Listener *listener);
} AcceptorHandlers;

Acceptor *acceptor_start(struct event_base *base, Listener *listener,
                         const AcceptorHandlers *handlers, void *context);

/* Leaves new connections, and successors, waiting in the kernel's queues, or takes them again. */
void acceptor_pause(Acceptor *acceptor, bool connections, bool successors);

/* Stops watching for good. It may be called again, and from a handler. */
void acceptor_stop(Acceptor *acceptor);

void acceptor_free(Acceptor *acceptor);

#endif
