/*
 * The sessions that one event loop serves. Each is either being relayed, on persistent events that
 * change only under back-pressure, or is in the hands of its task.
 */
#include "proxy/connections.h"

#include <event2/event_struct.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "proxy/login/login.h"
#include "proxy/session/relay.h"
#include "proxy/statements/deferred.h"

#define SQLSTATE_OUT_OF_MEMORY "53200"

enum {
    LARGEST_SPARE = 256 * 1024
};

/* A client that has only just connected gets to run what it came for, even during a drain. */
static const double GRACE_SECONDS = 1;
static const double DRAIN_SWEEP_SECONDS = 0.05;

/* One of a session's two sockets. */
typedef struct Side {
    struct Connection *connection;
    Stream *stream;
    short watched; /* EV_READ and EV_WRITE; with neither, the event is not added */
    struct event event;
} Side;

typedef struct Connection {
    Connections *connections;
    Session *session;
    Side client, server;
    bool logged_in;
    double grace_end;
    const Address *listener;
    Address peer;
    Work arrival;
    LIST_ENTRY(Connection) link;
} Connection;

/* Only the loop's thread uses it, apart from posting the jobs. */
struct Connections {
    Loop *loop;
    LIST_HEAD(, Connection) all;
    Buffer spare; /* given to a stream for each read, so that idle ones hold no memory */
    ScanCache *scan_cache;
    bool draining, stopping;
    Work drain, stop;
    struct event sweep;
};

static void advance(Connection *connection);

static void
on_ready(evutil_socket_t fd, short what, void *argument)
{
    (void)fd;
    Side *side = argument;
    Stream *stream = side->stream;
    if (what & EV_WRITE)
        stream_flush(stream);
    if (what & EV_READ) {
        if (!stream->in.capacity)
            buffer_swap(&stream->in, &side->connection->connections->spare);
        stream_read(stream);
    }
    advance(side->connection);
}

static void
set_events(Side *side, short events)
{
    if (side->watched)
        event_del(&side->event);
    side->watched = events;
    if (!events)
        return;
    event_assign(&side->event, loop_base(side->connection->connections->loop), side->stream->fd,
                 (short)(events | EV_PERSIST), on_ready, side);
    if (event_add(&side->event, NULL) != 0)
        side->connection->session->client.broken = true;
}

static void
watch(Side *side, bool reads)
{
    short events =
        (short)((reads ? EV_READ : 0) | (stream_is_backed_up(side->stream) ? EV_WRITE : 0));
    if (events != side->watched)
        set_events(side, events);
}

static void
stop_relaying(Connection *connection)
{
    set_events(&connection->client, 0);
    set_events(&connection->server, 0);
}

static void
exit_if_stopped(const Connections *connections)
{
    if (connections->stopping && LIST_EMPTY(&connections->all))
        event_base_loopbreak(loop_base(connections->loop));
}

static void
close_connection(Connection *connection)
{
    stop_relaying(connection);
    LIST_REMOVE(connection, link);
    session_free(connection->session);
    exit_if_stopped(connection->connections);
    free(connection);
}

static void
start_task(Connection *connection, void (*run)(void *argument))
{
    static const Error no_stack = {.sqlstate = SQLSTATE_OUT_OF_MEMORY,
                                   .message = "Freshet is out of memory for waiting sessions"};
    stop_relaying(connection);
    if (task_start(&connection->session->task, run))
        return;
    log_write(LOG_WARNING, "%s", no_stack.message);
    session_send_fatal(connection->session, &no_stack);
    close_connection(connection);
}

static void
run_login(void *argument)
{
    Connection *connection = argument;
    connection->logged_in = login_run(connection->session, connection->listener, &connection->peer);
    connection->grace_end = clock_now() + GRACE_SECONDS;
}

static void
run_deferred(void *argument)
{
    deferred_run(((Connection *)argument)->session);
}

static void
finish_task(void *argument)
{
    Connection *connection = argument;
    if (connection->logged_in && !connection->connections->stopping) {
        advance(connection);
        return;
    }
    if (connection->logged_in)
        session_terminate(connection->session);
    close_connection(connection);
}

static void
release_input(Connections *connections, Buffer *input)
{
    if (!input->capacity || buffer_length(input))
        return;
    if (!connections->spare.capacity && input->capacity <= LARGEST_SPARE)
        buffer_swap(input, &connections->spare);
    else
        buffer_free(input);
}

static bool
is_drained(const Connection *connection)
{
    return connection->connections->draining && session_is_idle(connection->session) &&
           clock_now() >= connection->grace_end;
}

/* Relays what has arrived, and then starts the session's task, closes it, or waits for more. */
static void
advance(Connection *connection)
{
    Session *session = connection->session;
    relay_replies(session);
    if (!session->server.ended && !session->client.broken && relay_requests(session)) {
        atomic_store(&session->cancels.pending, false);
        start_task(connection, run_deferred);
        return;
    }
    release_input(connection->connections, &session->client.in);
    release_input(connection->connections, &session->server.in);
    if (is_drained(connection))
        session_terminate(session);
    if (session->client.ended) /* a client that has only stopped sending still gets its results */
        stream_finish(&session->server);

    watch(&connection->client, !session->server.ended && relay_wants_requests(session));
    watch(&connection->server, relay_wants_replies(session));
    if (session->client.broken || (session->server.ended && !stream_is_backed_up(&session->client)))
        close_connection(connection);
}

static void
arrive(void *argument)
{
    Connection *connection = argument;
    LIST_INSERT_HEAD(&connection->connections->all, connection, link);
    start_task(connection, run_login);
}

static void
close_drained(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    Connections *connections = argument;
    for (Connection *each = LIST_FIRST(&connections->all), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!task_is_running(&each->session->task) && is_drained(each))
            advance(each);
    }
}

static void
start_draining(void *argument)
{
    Connections *connections = argument;
    struct timeval interval = clock_duration(DRAIN_SWEEP_SECONDS);
    connections->draining = true;
    event_assign(&connections->sweep, loop_base(connections->loop), -1, EV_PERSIST, close_drained,
                 connections);
    event_add(&connections->sweep, &interval);
}

/* A session whose task is running is closed when that has ended. */
static void
start_stopping(void *argument)
{
    Connections *connections = argument;
    connections->stopping = true;
    if (connections->draining)
        event_del(&connections->sweep);
    for (Connection *each = LIST_FIRST(&connections->all), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (task_is_running(&each->session->task))
            task_interrupt(&each->session->task);
        else
            finish_task(each);
    }
    exit_if_stopped(connections);
}

Connections *
connections_start(void)
{
    Loop *loop = loop_start();
    if (!loop)
        return NULL;
    Connections *connections = memory_checked(malloc(sizeof *connections));
    *connections = (Connections){.loop = loop,
                                 .scan_cache = scan_cache_new(),
                                 .drain = {.run = start_draining, .argument = connections},
                                 .stop = {.run = start_stopping, .argument = connections}};
    return connections;
}

void
connections_adopt(Connections *connections, Session *session, const Address *listener,
                  const Address *peer)
{
    Connection *connection = memory_checked(malloc(sizeof *connection));
    *connection = (Connection){.connections = connections,
                               .session = session,
                               .client = {.connection = connection, .stream = &session->client},
                               .server = {.connection = connection, .stream = &session->server},
                               .listener = listener,
                               .peer = *peer,
                               .arrival = {.run = arrive, .argument = connection}};
    session->scan_cache = connections->scan_cache;
    task_init(&session->task, connections->loop, finish_task, connection);
    loop_post(connections->loop, &connection->arrival);
}

void
connections_drain(Connections *connections)
{
    loop_post(connections->loop, &connections->drain);
}

void
connections_stop(Connections *connections)
{
    loop_post(connections->loop, &connections->stop);
    loop_join(connections->loop);
    buffer_free(&connections->spare);
    scan_cache_free(connections->scan_cache);
    free(connections);
}
