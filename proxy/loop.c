/*
 * An event loop that relays sessions. It uses epoll itself: edge-triggered events save 3% of the
 * CPU time, and libevent does not tell of a reset that comes in the same edge as the last data.
 */
#include "proxy/loop.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/message.h"
#include "proxy/session/relay.h"
#include "proxy/statements/held.h"

enum {
    LARGEST_SPARE = 256 * 1024,
    MOST_EVENTS = 256,
    DRAIN_MILLISECONDS = 50,
};

/* A client that has only just connected gets to run what it came for, even during a drain. */
static const double GRACE_SECONDS = 1;

/* One of a session's two sockets. */
typedef struct Side {
    struct Link *link;
    Stream *stream;
    uint32_t interests; /* 0 while it is not registered */
    bool more;          /* the last read may have left something, of which no new edge will tell */
} Side;

/* A session's place in a loop. */
typedef struct Link {
    Loop *loop;
    Session *session;
    Side client, server;
    double grace_end;
    Job job;
    LIST_ENTRY(Link) entry; /* among the links or the arrivals; in neither while it is lent */
} Link;

typedef LIST_HEAD(Links, Link) Links;

struct Loop {
    Pool *pool;
    pthread_t thread;
    int epoll_fd;
    struct epoll_event events[MOST_EVENTS]; /* of one wait; the bell has no Side */
    int event_count;
    Links links;
    double next_sweep; /* for idle sessions, during a drain */
    Buffer spare;      /* lent to a stream for each read, so that idle ones hold no memory */

    int bell_fd; /* other threads ring it after changing what follows */
    pthread_mutex_t mutex;
    Links arrivals;
    atomic_bool draining;
    atomic_bool stopping;
};

/* Registering again reports whatever is ready, edge or not. */
static void
watch_side(Side *side, bool reads)
{
    uint32_t interests = EPOLLET | (reads ? EPOLLIN | EPOLLRDHUP : 0) |
                         (stream_is_backed_up(side->stream) ? EPOLLOUT : 0);
    if (interests == side->interests && !side->more)
        return;
    struct epoll_event event = {.events = interests, .data.ptr = side};
    if (epoll_ctl(side->link->loop->epoll_fd, side->interests ? EPOLL_CTL_MOD : EPOLL_CTL_ADD,
                  side->stream->fd, &event) != 0)
        side->link->session->client.broken = true;
    side->interests = interests;
    side->more = false;
}

static void
forget_side(Loop *loop, Side *side)
{
    if (side->interests)
        epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, side->stream->fd, NULL);
    side->interests = 0;
    for (int i = 0; i < loop->event_count; i++)
        if (loop->events[i].data.ptr == side)
            loop->events[i].events = 0;
}

static void
detach(Link *link)
{
    forget_side(link->loop, &link->client);
    forget_side(link->loop, &link->server);
    LIST_REMOVE(link, entry);
}

static void
close_link(Link *link)
{
    detach(link);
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
    detach(link);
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

    watch_side(&link->client, !session->server.ended && relay_wants_requests(session));
    watch_side(&link->server, relay_wants_replies(session));
    if (session->client.broken || (session->server.ended && !stream_is_backed_up(&session->client)))
        close_link(link);
}

static void
serve_side(Side *side, uint32_t events)
{
    Stream *stream = side->stream;
    if (events != EPOLLIN)
        stream_flush(stream);
    if (events != EPOLLOUT && side->interests & EPOLLIN) {
        if (!stream->in.capacity)
            buffer_swap(&stream->in, &side->link->loop->spare);
        side->more = stream_read(stream) || events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR);
    }
    advance(side->link);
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
        LIST_INSERT_HEAD(&loop->links, link, entry);
    return link;
}

static void
close_drained(Loop *loop)
{
    for (Link *link = LIST_FIRST(&loop->links), *next; link; link = next) {
        next = LIST_NEXT(link, entry);
        if (is_drained(link))
            advance(link);
    }
}

static void
answer_bell(Loop *loop)
{
    eventfd_t rings;
    eventfd_read(loop->bell_fd, &rings);
    for (Link *link; !atomic_load(&loop->stopping) && (link = next_arrival(loop));)
        advance(link);
}

static void
run_once(Loop *loop)
{
    bool draining = atomic_load(&loop->draining);
    loop->event_count =
        epoll_wait(loop->epoll_fd, loop->events, MOST_EVENTS, draining ? DRAIN_MILLISECONDS : -1);
    for (int i = 0; i < loop->event_count; i++) {
        struct epoll_event event = loop->events[i];
        if (!event.data.ptr)
            answer_bell(loop);
        else if (event.events)
            serve_side(event.data.ptr, event.events);
    }
    loop->event_count = 0;
    if (draining && clock_now() >= loop->next_sweep) {
        loop->next_sweep = clock_now() + DRAIN_MILLISECONDS / 1000.0;
        close_drained(loop);
    }
}

static void *
run_loop(void *argument)
{
    Loop *loop = argument;
    while (!atomic_load(&loop->stopping))
        run_once(loop);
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
    if (loop->epoll_fd >= 0)
        close(loop->epoll_fd);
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
                   .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                   .bell_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                   .mutex = PTHREAD_MUTEX_INITIALIZER};
    struct epoll_event bell = {.events = EPOLLIN};
    if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->bell_fd, &bell) == 0 &&
        pthread_create(&loop->thread, NULL, run_loop, loop) == 0)
        return loop;
    free_loop(loop);
    error_set(error, SQLSTATE_CONFIGURATION, "could not start an event loop");
    return NULL;
}

void
loop_adopt(Loop *loop, Session *session)
{
    Link *link = memory_checked(calloc(1, sizeof *link));
    *link = (Link){.loop = loop,
                   .session = session,
                   .client = {.link = link, .stream = &session->client},
                   .server = {.link = link, .stream = &session->server},
                   .grace_end = clock_now() + GRACE_SECONDS};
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
