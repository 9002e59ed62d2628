/* Watches a Listener on an event loop. */
#include "proxy/net/acceptor.h"

#include <errno.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>

struct Acceptor {
    Listener *listener;
    const AcceptorHandlers *handlers;
    void *context;
    struct evconnlistener *connections, *control; /* each of these three may be NULL */
    struct event *successor;
};

static void
on_connection(struct evconnlistener *source, evutil_socket_t fd, struct sockaddr *name, int length,
              void *argument)
{
    (void)source;
    const Acceptor *acceptor = argument;
    Address peer = {.length = (socklen_t)length};
    memcpy(&peer.storage, name, peer.length);
    acceptor->handlers->accepted(acceptor->context, acceptor->listener, fd, &peer);
}

/* Any other error concerns one connection only. */
static void
on_error(struct evconnlistener *source, void *argument)
{
    (void)source;
    const Acceptor *acceptor = argument;
    if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
        acceptor->handlers->starved(acceptor->context, errno);
}

static void
forget_successor(Acceptor *acceptor)
{
    if (acceptor->successor)
        event_free(acceptor->successor);
    acceptor->successor = NULL;
}

static void
on_successor_reply(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    Acceptor *acceptor = argument;
    forget_successor(acceptor);
    if (takeover_is_complete(&acceptor->listener->sockets))
        acceptor->handlers->taken_over(acceptor->context, acceptor->listener);
}

static void
on_successor(struct evconnlistener *source, evutil_socket_t fd, struct sockaddr *name, int length,
             void *argument)
{
    (void)name, (void)length;
    Acceptor *acceptor = argument;
    Takeover *sockets = &acceptor->listener->sockets;
    forget_successor(acceptor);
    takeover_answer(sockets, fd);
    if (sockets->peer < 0)
        return;
    acceptor->successor = memory_checked(event_new(evconnlistener_get_base(source), sockets->peer,
                                                   EV_READ, on_successor_reply, acceptor));
    event_add(acceptor->successor, NULL);
}

static struct evconnlistener *
watch_socket(struct event_base *base, int fd, evconnlistener_cb accepted, Acceptor *acceptor)
{
    if (fd < 0)
        return NULL;
    struct evconnlistener *watched =
        memory_checked(evconnlistener_new(base, accepted, acceptor, LEV_OPT_CLOSE_ON_EXEC, 0, fd));
    evconnlistener_set_error_cb(watched, on_error);
    return watched;
}

Acceptor *
acceptor_start(struct event_base *base, Listener *listener, const AcceptorHandlers *handlers,
               void *context)
{
    Acceptor *acceptor = memory_checked(malloc(sizeof *acceptor));
    *acceptor = (Acceptor){.listener = listener, .handlers = handlers, .context = context};
    if (handlers->accepted)
        acceptor->connections =
            watch_socket(base, listener->sockets.listening, on_connection, acceptor);
    acceptor->control = watch_socket(base, listener->sockets.control, on_successor, acceptor);
    return acceptor;
}

static void
pause_socket(struct evconnlistener *watched, bool paused)
{
    if (watched)
        (paused ? evconnlistener_disable : evconnlistener_enable)(watched);
}

void
acceptor_pause(Acceptor *acceptor, bool connections, bool successors)
{
    pause_socket(acceptor->connections, connections);
    pause_socket(acceptor->control, successors);
}

void
acceptor_stop(Acceptor *acceptor)
{
    forget_successor(acceptor);
    if (acceptor->connections)
        evconnlistener_free(acceptor->connections);
    if (acceptor->control)
        evconnlistener_free(acceptor->control);
    acceptor->connections = acceptor->control = NULL;
}

void
acceptor_free(Acceptor *acceptor)
{
    acceptor_stop(acceptor);
    free(acceptor);
}
