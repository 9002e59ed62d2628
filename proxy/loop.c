/* An event loop that relays sessions. */
#include "proxy/loop.h"

#include <event2/event.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/message.h"
#include "proxy/session/relay.h"
#include "proxy/statements/held.h"

enum {
    LARGEST_SPARE = 256 * 1024
};

/* A client that has only just connected gets to run what it came for, even during a drain. */
static const double GRACE_SECONDS = 1;
static const struct timeval DRAIN_INTERVAL = {.tv_usec = 50000};

typedef struct Interest {
    struct event *event;
    bool active;
} Interest;

/* A session's place in a loop. */
typedef struct Link {
    Loop *loop;
    Session *session;
    Interest client_read, client_write, server_read, server_write;
    double grace_end;
    Job job;
    LIST_ENTRY(Link) entry; /* among the links or the arrivals; in neither while it is lent */
} Link;

typedef LIST_HEAD(Links, Link) Links;

struct Loop {
    Pool *pool;
    pthread_t thread;
    struct event_base *base;
    Links links;
    Buffer spare; /* lent to a stream for each read, so that idle ones hold no memory */
    struct event *drain_timer;

    int bell_fd; /* other threads ring it after changing what follows */
    struct event *bell;
    pthread_mutex_t mutex;
    Links arrivals;
    atomic_bool draining;
    atomic_bool stopping;
};

static void
set_interest(Interest *interest, bool active)
{
    if (active && !interest->active)
        event_add(interest->event, NULL);
    else if (!active && interest->active)
        event_del(interest->event);
    interest->active = active;
}

static void
watch_sockets(Link *link, bool watched)
{
    const Session *session = link->session;
    set_interest(&link->client_read,
                 watched && !session->server.ended && relay_wants_requests(session));
    set_interest(&link->server_read, watched && relay_wants_replies(session));
    set_interest(&link->client_write, watched && stream_is_backed_up(&session->client));
    set_interest(&link->server_write, watched && stream_is_backed_up(&session->server));
}

static void
close_link(Link *link)
{
    LIST_REMOVE(link, entry);
    event_free(link->client_read.event);
    event_free(link->client_write.event);
    event_free(link->server_read.event);
    event_free(link->server_write.event);
    session_free(link->session);
    free(link);
}

static void
post_link(Link *link)
{
    Loop *loop = link->loop;
    pthread_mutex_lock(&loop->mutex);
    LIST_INSERT_HEAD(&loop->arrivals, link, entry);
    pthread_mutex_unlock(&loop->mutex);
    eventfd_write(loop->bell_fd, 1);
}

static void
run_lent(void *argument)
{
    Link *link = argument;
    held_run(link->session);
    post_link(link);
}

static void
lend(Link *link)
{
    static const Error no_thread = {.sqlstate = SQLSTATE_TOO_MANY_CONNECTIONS,
                                    .message = "Freshet could not start a thread for a statement"};
    watch_sockets(link, false);
    LIST_REMOVE(link, entry);
    atomic_store(&link->session->cancelled, false);
    link->job = (Job){.run = run_lent, .argument = link};
    if (pool_run(link->loop->pool, &link->job))
        return;
    log_write(LOG_WARNING, "%s", no_thread.message);
    session_send_fatal(link->session, &no_thread);
    LIST_INSERT_HEAD(&link->loop->links, link, entry);
    close_link(link);
}

static void
release_input(Loop *loop, Buffer *input)
{
    if (!input->capacity || buffer_length(input))
        return;
    if (!loop->spare.capacity && input->capacity <= LARGEST_SPARE)
        buffer_swap(input, &loop->spare);
    else
        buffer_free(input);
}

static bool
is_drained(const Link *link)
{
    return atomic_load_explicit(&link->loop->draining, memory_order_relaxed) &&
           session_is_idle(link->session) && clock_now() >= link->grace_end;
}

/* Relays what has arrived, and then lends the session, closes it, or waits for more. */
static void
advance(Link *link)
{
    Session *session = link->session;
    relay_replies(session);
    if (!session->server.ended && !session->client.broken && relay_requests(session)) {
        lend(link);
        return;
    }
    release_input(link->loop, &session->client.in);
    release_input(link->loop, &session->server.in);
    if (is_drained(link))
        session_terminate(session);
    if (session->client.ended) /* a client that has only stopped sending still gets its results */
        stream_finish(&session->server);

    if (session->client.broken || (session->server.ended && !stream_is_backed_up(&session->client)))
        close_link(link);
    else
        watch_sockets(link, true);
}

static void
on_ready(evutil_socket_t fd, short what, void *argument)
{
    Link *link = argument;
    Session *session = link->session;
    Stream *stream = fd == session->client.fd ? &session->client : &session->server;
    if (what & EV_WRITE) {
        stream_flush(stream);
    } else {
        if (!stream->in.capacity)
            buffer_swap(&stream->in, &link->loop->spare);
        stream_read(stream);
    }
    advance(link);
}

static Interest
new_interest(Link *link, const Stream *stream, short what)
{
    return (Interest){memory_checked(event_new(link->loop->base, stream->fd,
                                               (short)(what | EV_PERSIST), on_ready, link)),
                      false};
}

static void
receive_link(Link *link)
{
    const Session *session = link->session;
    LIST_INSERT_HEAD(&link->loop->links, link, entry);
    if (link->client_read.event)
        return;
    link->client_read = new_interest(link, &session->client, EV_READ);
    link->client_write = new_interest(link, &session->client, EV_WRITE);
    link->server_read = new_interest(link, &session->server, EV_READ);
    link->server_write = new_interest(link, &session->server, EV_WRITE);
}

static Link *
next_arrival(Loop *loop)
{
    pthread_mutex_lock(&loop->mutex);
    Link *link = LIST_FIRST(&loop->arrivals);
    if (link)
        LIST_REMOVE(link, entry);
    pthread_mutex_unlock(&loop->mutex);
    if (link)
        receive_link(link);
    return link;
}

static void
on_drain_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    Loop *loop = argument;
    for (Link *link = LIST_FIRST(&loop->links), *next; link; link = next) {
        next = LIST_NEXT(link, entry);
        if (is_drained(link))
            advance(link);
    }
}

static void
on_bell(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    Loop *loop = argument;
    eventfd_t rings;
    eventfd_read(fd, &rings);
    if (atomic_load(&loop->stopping)) {
        event_base_loopbreak(loop->base);
        return;
    }
    for (Link *link; (link = next_arrival(loop));)
        advance(link);
    if (atomic_load(&loop->draining) && !evtimer_pending(loop->drain_timer, NULL))
        event_add(loop->drain_timer, &DRAIN_INTERVAL);
}

static void *
run_loop(void *argument)
{
    Loop *loop = argument;
    event_base_dispatch(loop->base);
    while (next_arrival(loop))
        continue;
    for (Link *link = LIST_FIRST(&loop->links), *next; link; link = next) {
        next = LIST_NEXT(link, entry);
        session_terminate(link->session);
        close_link(link);
    }
    return NULL;
}

static void
free_loop(Loop *loop)
{
    if (loop->bell) {
        event_free(loop->bell);
        event_free(loop->drain_timer);
    }
    if (loop->base)
        event_base_free(loop->base);
    if (loop->bell_fd >= 0)
        close(loop->bell_fd);
    buffer_free(&loop->spare);
    free(loop);
}

Loop *
loop_start(Pool *pool, Error *error)
{
    Loop *loop = memory_checked(calloc(1, sizeof *loop));
    *loop = (Loop){.pool = pool,
                   .base = event_base_new(),
                   .bell_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                   .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (loop->base && loop->bell_fd >= 0) {
        loop->bell = memory_checked(
            event_new(loop->base, loop->bell_fd, EV_READ | EV_PERSIST, on_bell, loop));
        loop->drain_timer =
            memory_checked(event_new(loop->base, -1, EV_PERSIST, on_drain_timer, loop));
        if (event_add(loop->bell, NULL) == 0 &&
            pthread_create(&loop->thread, NULL, run_loop, loop) == 0)
            return loop;
    }
    free_loop(loop);
    error_set(error, SQLSTATE_CONFIGURATION, "could not start an event loop");
    return NULL;
}

void
loop_adopt(Loop *loop, Session *session)
{
    Link *link = memory_checked(calloc(1, sizeof *link));
    *link = (Link){.loop = loop, .session = session, .grace_end = clock_now() + GRACE_SECONDS};
    post_link(link);
}

void
loop_drain(Loop *loop)
{
    atomic_store(&loop->draining, true);
    eventfd_write(loop->bell_fd, 1);
}

void
loop_stop(Loop *loop)
{
    atomic_store(&loop->stopping, true);
    eventfd_write(loop->bell_fd, 1);
    pthread_join(loop->thread, NULL);
    free_loop(loop);
}
