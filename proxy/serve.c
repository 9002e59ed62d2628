/* The main thread of a running proxy. */
#include "proxy/serve.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "proxy/login/login.h"
#include "proxy/loop.h"
#include "proxy/metrics/metrics.h"

enum {
    MOST_GREETINGS = 1000, /* clients yet to send a startup packet; more wait in the backlog */
    PAUSE_MILLISECONDS = 20,
    PROCESSORS_PER_LOOP = 4,
    POLLED_PER_LISTENER = 3,
};

static const double SHORTAGE_SECONDS = 1;

typedef enum {
    PHASE_SERVING,
    PHASE_DRAINING,
    PHASE_STOPPING,
} Phase;

typedef struct Server {
    Context *context;
    Entrances *entrances;
    List listeners;   /* of both kinds, the clients' first */
    Metrics *metrics; /* or NULL */
    Arrivals arrivals;
    Pool *pool;
    List loops;
    int next_loop;
    int signal_fd;
    Phase phase;
    double paused_until; /* no client is accepted before then */
} Server;

typedef struct Arrival {
    Job job;
    Session *session;
    Loop *loop;
    const Address *listener;
    Address peer;
} Arrival;

static sigset_t
handled_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

void
serve_block_signals(void)
{
    sigset_t signals = handled_signals();
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

static void
run_login(void *argument)
{
    Arrival *arrival = argument;
    if (login_run(arrival->session, arrival->listener, &arrival->peer))
        loop_adopt(arrival->loop, arrival->session);
    else
        session_free(arrival->session);
    free(arrival);
}

static void
pause_for_shortage(Server *server, const char *cause)
{
    log_write(LOG_WARNING, "could not accept a client: %s", cause);
    server->paused_until = clock_now() + SHORTAGE_SECONDS;
    atomic_fetch_add(&server->arrivals.shortages, 1);
}

static void
accept_client(Server *server, const Listener *listener, bool is_scraper)
{
    Address peer = {.length = sizeof peer.storage};
    int fd = accept4(listener->sockets.listening, (struct sockaddr *)&peer.storage, &peer.length,
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
            pause_for_shortage(server, strerror(errno));
        return;
    }
    if (is_scraper) {
        metrics_adopt(server->metrics, fd, &peer);
        return;
    }
    atomic_fetch_add(&server->arrivals.accepted, 1);
    server->next_loop = (server->next_loop + 1) % server->loops.count;
    Arrival *arrival = memory_checked(malloc(sizeof *arrival));
    *arrival = (Arrival){.job = {.run = run_login, .argument = arrival},
                         .session = session_new(server->context, fd),
                         .loop = server->loops.items[server->next_loop],
                         .listener = &listener->address,
                         .peer = peer};
    if (pool_run(server->pool, &arrival->job))
        return;
    session_free(arrival->session);
    free(arrival);
    pause_for_shortage(server, "no thread can be started");
}

static void
reload_certificates(const Server *server)
{
    Error error = {.arena = arena_new()};
    if (tls_reload(server->context->upstream.tls, &error))
        log_write(LOG_INFO, "reloaded the certificates");
    else
        log_write(LOG_ERROR, "kept the old certificates: %s", error.message);
    arena_free(error.arena);
}

static void
read_signal(Server *server)
{
    struct signalfd_siginfo signal;
    if (read(server->signal_fd, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP)
        reload_certificates(server);
    else
        server->phase = signal.ssi_signo == SIGTERM ? PHASE_DRAINING : PHASE_STOPPING;
}

static void
serve_listener(Server *server, Listener *listener, const struct pollfd *polled)
{
    bool is_scraper = list_index(&server->entrances->scrapers, listener) >= 0;
    if (polled[0].revents)
        accept_client(server, listener, is_scraper);
    if (polled[2].revents && takeover_hear(&listener->sockets)) {
        log_write(LOG_INFO, "another process has taken over %s", listener->text);
        listener->shared = true;
        if (is_scraper)
            takeover_close(&listener->sockets);
        else
            server->phase = PHASE_DRAINING;
    } else if (polled[1].revents) {
        takeover_answer(&listener->sockets);
    }
}

static void
serve_once(Server *server, struct pollfd *polled)
{
    const Context *context = server->context;
    bool starved = clock_now() < server->paused_until;
    bool paused = starved || atomic_load(&context->sessions) - atomic_load(&context->admitted) >=
                                 MOST_GREETINGS;
    nfds_t count = 0;
    for (int i = 0; i < server->listeners.count; i++) {
        const Takeover *sockets = &((const Listener *)server->listeners.items[i])->sockets;
        bool waits = i < server->entrances->clients.count ? paused : starved;
        polled[count++] = (struct pollfd){.fd = waits ? -1 : sockets->listening, .events = POLLIN};
        polled[count++] = (struct pollfd){.fd = sockets->door, .events = POLLIN};
        polled[count++] = (struct pollfd){.fd = sockets->peer, .events = POLLIN};
    }
    polled[count] = (struct pollfd){.fd = server->signal_fd, .events = POLLIN};
    if (poll(polled, count + 1, paused ? PAUSE_MILLISECONDS : -1) <= 0)
        return;
    for (int i = 0; i < server->listeners.count; i++)
        serve_listener(server, server->listeners.items[i],
                       polled + (ptrdiff_t)i * POLLED_PER_LISTENER);
    if (polled[count].revents)
        read_signal(server);
}

static void
drain(Server *server)
{
    const Context *context = server->context;
    log_write(LOG_INFO, "draining %d connections", atomic_load(&context->sessions));
    for (int i = 0; i < server->loops.count; i++)
        loop_drain(server->loops.items[i]);
    double deadline = clock_now() + context->settings->drain_timeout.number;
    while (server->phase == PHASE_DRAINING && clock_now() < deadline &&
           (atomic_load(&context->sessions) ||
            (server->metrics && metrics_is_busy(server->metrics)))) {
        struct pollfd polled = {.fd = server->signal_fd, .events = POLLIN};
        if (poll(&polled, 1, PAUSE_MILLISECONDS) > 0)
            read_signal(server);
    }
}

static void
run_server(Server *server, Arena *arena)
{
    Entrances *entrances = server->entrances;
    list_extend(arena, &server->listeners, &entrances->clients);
    list_extend(arena, &server->listeners, &entrances->scrapers);
    size_t count = (size_t)server->listeners.count * POLLED_PER_LISTENER + 1;
    struct pollfd *polled = arena_alloc(arena, count * sizeof *polled);
    listeners_announce(&entrances->scrapers, "serving metrics");
    listeners_announce(&entrances->clients, "listening");
    while (server->phase == PHASE_SERVING)
        serve_once(server, polled);
    listeners_close(&entrances->clients);
    listeners_close(&entrances->scrapers);
    if (server->phase == PHASE_DRAINING)
        drain(server);
    log_write(LOG_INFO, "stopping with %d connections open",
              atomic_load(&server->context->sessions));
}

/* Each loop batches less than one would, so they are added only where one might not keep up. */
static bool
start_loops(Server *server, Error *error)
{
    long count = server->context->settings->threads.number;
    if (!count)
        count = sysconf(_SC_NPROCESSORS_ONLN) / PROCESSORS_PER_LOOP;
    do {
        Loop *loop = loop_start(server->pool, error);
        if (!loop)
            return false;
        list_add(error->arena, &server->loops, loop);
    } while (server->loops.count < count);
    return true;
}

bool
serve(Context *context, Entrances *entrances, Error *error)
{
    sigset_t signals = handled_signals();
    Server server = {.context = context,
                     .entrances = entrances,
                     .signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC)};
    context->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (server.signal_fd < 0 || context->stop_fd < 0)
        return error_set(error, SQLSTATE_CONFIGURATION, "could not start: %s", strerror(errno));
    server.pool = pool_new();
    bool started = start_loops(&server, error) &&
                   (!entrances->scrapers.count ||
                    (server.metrics = metrics_start(context, &server.arrivals, error)));
    if (started)
        run_server(&server, error->arena);

    eventfd_write(context->stop_fd, 1);
    pool_stop(server.pool);
    for (int i = 0; i < server.loops.count; i++)
        loop_stop(server.loops.items[i]);
    pool_free(server.pool);
    if (server.metrics)
        metrics_stop(server.metrics);
    close(context->stop_fd);
    close(server.signal_fd);
    return started;
}
