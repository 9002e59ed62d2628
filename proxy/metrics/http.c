/* An HTTP server on libevent's evhttp, which itself bounds neither connections nor their time. */
#include "proxy/metrics/http.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "proxy/net/loop.h"

enum {
    MOST_CONNECTIONS = 64,
    LARGEST_REQUEST = 8192, /* its headers, and also its body */
};

static const double CONNECTION_SECONDS = 10;
static const double RETRY_SECONDS = 0.05;
static const double FULL_SECONDS = 0.1; /* then connections with no request yet make room */
static const double SHORTAGE_SECONDS = 1;

typedef struct Connection {
    Http *http;
    struct bufferevent *stream;
    struct evhttp_connection *evhttp; /* NULL until evhttp has taken the stream */
    struct evhttp_request *waiting;   /* or NULL */
    double asked_at;                  /* 0 until its request is complete */
    struct event *deadline;
    TAILQ_ENTRY(Connection) link;
} Connection;

typedef struct Port {
    const Listener *listener;
    struct evhttp_bound_socket *socket; /* NULL once it is given up */
} Port;

struct Http {
    struct event_base *base;
    struct evhttp *evhttp;
    HttpHandler *handler;
    void *context;
    Arena *arena;
    List ports;
    TAILQ_HEAD(, Connection) connections;
    int count;
    struct event *retry, *resume;
};

/* evhttp takes the argument of a listener's callbacks for itself. */
static Http *the_server;

static void
set_timer(struct event *timer, double seconds)
{
    struct timeval duration = clock_duration(seconds);
    event_add(timer, &duration);
}

static void
set_accepting(const Http *http, bool accepting)
{
    for (int i = 0; i < http->ports.count; i++) {
        const Port *port = http->ports.items[i];
        if (port->socket)
            (accepting ? evconnlistener_enable
                       : evconnlistener_disable)(evhttp_bound_socket_get_listener(port->socket));
    }
}

static void
on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *argument)
{
    (void)change;
    /* evhttp's own limits leave out the lines of a chunked body. */
    if (evbuffer_get_length(input) > 4 * (size_t)LARGEST_REQUEST)
        event_active(((Connection *)argument)->deadline, EV_TIMEOUT, 0);
}

static void
on_close(struct evhttp_connection *closed, void *argument)
{
    (void)closed;
    Connection *connection = argument;
    Http *http = connection->http;
    evbuffer_remove_cb(bufferevent_get_input(connection->stream), on_input, connection);
    TAILQ_REMOVE(&http->connections, connection, link);
    event_free(connection->deadline);
    free(connection);
    if (http->count-- == MOST_CONNECTIONS)
        set_accepting(http, true);
}

/* evhttp 2.1 announces no new connection, but makes it the argument of the stream's callbacks. */
static void
attach(Connection *connection)
{
    struct bufferevent *stream = connection->stream;
    void *evhttp = NULL;
    bufferevent_getcb(stream, NULL, NULL, NULL, &evhttp);
    connection->evhttp = evhttp;
    if (evhttp) {
        evhttp_connection_set_closecb(evhttp, on_close, connection);
        set_timer(connection->deadline, CONNECTION_SECONDS);
    } else {
        on_close(NULL, connection);
    }
    bufferevent_decref(stream);
}

/* It is first called when evhttp has taken the stream, before anything is read. */
static void
on_deadline(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    Connection *connection = argument;
    if (connection->evhttp)
        evhttp_connection_free(connection->evhttp);
    else
        attach(connection);
}

static struct bufferevent *
on_accept(struct event_base *base, void *argument)
{
    Http *http = argument;
    Connection *connection = memory_checked(malloc(sizeof *connection));
    *connection =
        (Connection){.http = http,
                     .stream = memory_checked(bufferevent_socket_new(base, -1, 0)),
                     .deadline = memory_checked(evtimer_new(base, on_deadline, connection))};
    bufferevent_incref(connection->stream);
    memory_checked(
        evbuffer_add_cb(bufferevent_get_input(connection->stream), on_input, connection));
    event_active(connection->deadline, EV_TIMEOUT, 0);
    TAILQ_INSERT_TAIL(&http->connections, connection, link);
    if (++http->count == MOST_CONNECTIONS) {
        set_accepting(http, false);
        set_timer(http->resume, FULL_SECONDS);
    }
    return connection->stream;
}

static void
on_resume(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    Http *http = argument;
    Connection *connection;
    if (http->count < MOST_CONNECTIONS)
        set_accepting(http, true);
    else
        TAILQ_FOREACH(connection, &http->connections, link)
    if (connection->asked_at == 0)
        event_active(connection->deadline, EV_TIMEOUT, 0);
}

/* Without a pause, a lack of descriptors would make the loop spin. */
static void
on_accept_error(struct evconnlistener *source, void *evhttp)
{
    (void)source, (void)evhttp;
    log_write(LOG_WARNING, "could not accept a request for metrics: %s", strerror(errno));
    set_accepting(the_server, false);
    set_timer(the_server->resume, SHORTAGE_SECONDS);
}

/* No connection is kept, so that after a takeover the next request reaches the successor. */
static void
send_reply(Connection *connection, HttpReply reply)
{
    struct evhttp_request *request = connection->waiting;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    evhttp_add_header(headers, "Connection", "close");
    evhttp_add_header(headers, "Allow", "GET, HEAD");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), reply.text, strlen(reply.text));
    connection->waiting = NULL;
    evhttp_send_reply(request, (int)reply.status, NULL, NULL);
    /* A client that has closed its own side still gets the reply. */
    bufferevent_disable(connection->stream, EV_READ);
}

static void
answer(Connection *connection)
{
    Http *http = connection->http;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(connection->waiting));
    HttpRequest request = {path ? path : "", connection->asked_at,
                           .is_crowded = http->count > MOST_CONNECTIONS / 2};
    Arena *arena = arena_new();
    HttpReply reply = {HTTP_STATUS_WRONG_METHOD, "Use GET.\n"};
    if (evhttp_request_get_command(connection->waiting) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))
        reply = http->handler(http->context, &request, arena);
    if (reply.status != HTTP_STATUS_LATER)
        send_reply(connection, reply);
    else if (!evtimer_pending(http->retry, NULL))
        set_timer(http->retry, RETRY_SECONDS);
    arena_free(arena);
}

static void
on_request(struct evhttp_request *request, void *argument)
{
    Connection *connection = TAILQ_FIRST(&((Http *)argument)->connections);
    while (connection->evhttp != evhttp_request_get_connection(request))
        connection = TAILQ_NEXT(connection, link);
    connection->waiting = request;
    connection->asked_at = clock_now();
    answer(connection);
}

void
http_retry(Http *http)
{
    Connection *connection;
    TAILQ_FOREACH(connection, &http->connections, link)
    if (connection->waiting)
        answer(connection);
}

static void
on_retry(evutil_socket_t fd, short what, void *http)
{
    (void)fd, (void)what;
    http_retry(http);
}

Http *
http_start(struct event_base *base, HttpHandler *handler, void *context)
{
    Http *http = memory_checked(malloc(sizeof *http));
    *http = (Http){.base = base,
                   .evhttp = memory_checked(evhttp_new(base)),
                   .handler = handler,
                   .context = context,
                   .arena = arena_new(),
                   .retry = memory_checked(evtimer_new(base, on_retry, http)),
                   .resume = memory_checked(evtimer_new(base, on_resume, http))};
    TAILQ_INIT(&http->connections);
    the_server = http;
    evhttp_set_max_headers_size(http->evhttp, LARGEST_REQUEST);
    evhttp_set_max_body_size(http->evhttp, LARGEST_REQUEST);
    evhttp_set_bevcb(http->evhttp, on_accept, http);
    evhttp_set_gencb(http->evhttp, on_request, http);
    return http;
}

bool
http_listen(Http *http, const Listener *listener, Error *error)
{
    /* evhttp ends the process if it cannot name a peer, as on a Unix socket of macOS. */
    char host[NI_MAXHOST];
    const Address *address = &listener->address;
    if (getnameinfo((const struct sockaddr *)&address->storage, address->length, host, sizeof host,
                    NULL, 0, NI_NUMERICHOST) != 0)
        return error_set(error, SQLSTATE_CONFIGURATION,
                         "this system cannot serve HTTP on %s; give HOST:PORT", listener->text);
    struct evconnlistener *source = memory_checked(evconnlistener_new(
        http->base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, listener->sockets.listening));
    evconnlistener_set_error_cb(source, on_accept_error);
    Port *port = arena_make(http->arena, Port);
    *port = (Port){listener, memory_checked(evhttp_bind_listener(http->evhttp, source))};
    list_add(http->arena, &http->ports, port);
    return true;
}

void
http_stop_listening(Http *http, const Listener *listener)
{
    for (int i = 0; i < http->ports.count; i++) {
        Port *port = http->ports.items[i];
        if (port->listener != listener || !port->socket)
            continue;
        evhttp_del_accept_socket(http->evhttp, port->socket);
        port->socket = NULL;
    }
}

bool
http_is_busy(const Http *http)
{
    return http->count;
}

void
http_stop(Http *http)
{
    for (int i = 0; i < http->ports.count; i++)
        http_stop_listening(http, ((Port *)http->ports.items[i])->listener);
    for (Connection *connection = TAILQ_FIRST(&http->connections), *next; connection;
         connection = next) {
        next = TAILQ_NEXT(connection, link);
        if (!connection->evhttp)
            attach(connection);
    }
    evhttp_free(http->evhttp);
    event_free(http->retry);
    event_free(http->resume);
    arena_free(http->arena);
    free(http);
}
