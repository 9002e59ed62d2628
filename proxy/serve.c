/* The main thread of a running proxy. */
#include "proxy/serve.h"

#include <event2/event_struct.h>
#include <event2/thread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "proxy/connections.h"
#include "proxy/metrics/metrics.h"
#include "proxy/net/acceptor.h"

static const int SIGNALS[] = {SIGHUP, SIGINT, SIGTERM};

enum {
    SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS,
    MOST_UNIDENTIFIED = 1000, /* clients yet to send a startup packet; more wait in the backlog */
    PROCESSORS_PER_LOOP = 4,
    POOL_THREADS = 8,
};

static const double SHORTAGE_SECONDS = 1;
static const double RECHECK_SECONDS = 0.02; /* while accepting is paused, and during a drain */

typedef enum {
    PHASE_SERVING,
    PHASE_DRAINING,
    PHASE_STOPPING,
} Phase;

typedef struct Server {
    Context *context;
    Listeners *listeners;
    Metrics *metrics; /* or NULL */
    Arrivals arrivals;
    List loops; /* of Connections */
    int next_loop;

    struct event_base *base;
    List acceptors; /* those for clients, and then those for scrapers, in the listeners' order */
    struct event signals[SIGNAL_COUNT];
    struct event recheck;
    Phase phase;
    double starved_until; /* nothing is accepted before then */
} Server;

static void
mask_signals(int how)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (int i = 0; i < SIGNAL_COUNT; i++)
        sigaddset(&signals, SIGNALS[i]);
    pthread_sigmask(how, &signals, NULL);
}

void
serve_block_signals(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    mask_signals(SIG_BLOCK);
}

static void
enter_phase(Server *server, Phase phase)
{
    if (phase > server->phase)
        server->phase = phase;
    event_base_loopbreak(server->base);
}

static bool
is_crowded(const Context *context)
{
    return atomic_load(&context->sessions) - atomic_load(&context->admitted) >= MOST_UNIDENTIFIED;
}

static void
pause_or_resume(Server *server)
{
    bool starved = clock_now() < server->starved_until;
    bool paused = starved || is_crowded(server->context);
    for (int i = 0; i < server->acceptors.count; i++)
        acceptor_pause(server->acceptors.items[i], paused, starved);
    struct timeval interval = clock_duration(RECHECK_SECONDS);
    if (paused)
        event_add(&server->recheck, &interval);
}

static void
on_recheck(evutil_socket_t fd, short what, void *server)
{
    (void)fd, (void)what;
    pause_or_resume(server);
}

static void
on_starved(void *argument, int cause)
{
    Server *server = argument;
    log_write(LOG_WARNING, "could not accept a client: %s", strerror(cause));
    server->starved_until = clock_now() + SHORTAGE_SECONDS;
    atomic_fetch_add(&server->arrivals.shortages, 1);
    pause_or_resume(server);
}

static void
on_client(void *argument, const Listener *listener, int fd, const Address *peer)
{
    Server *server = argument;
    atomic_fetch_add(&server->arrivals.accepted, 1);
    server->next_loop = (server->next_loop + 1) % server->loops.count;
    connections_adopt(server->loops.items[server->next_loop], session_new(server->context, fd),
                      &listener->address, peer);
    if (is_crowded(server->context))
        pause_or_resume(server);
}

static void
on_takeover(void *argument, Listener *listener)
{
    Server *server = argument;
    log_write(LOG_INFO, "another process has taken over %s", listener->text);
    listener->shared = true;
    int scraper = list_index(&server->listeners->scrapers, listener);
    if (scraper < 0) {
        enter_phase(server, PHASE_DRAINING);
        return;
    }
    acceptor_stop(server->acceptors.items[server->listeners->clients.count + scraper]);
    metrics_stop_listening(server->metrics, listener);
    takeover_close(&listener->sockets);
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
on_signal(evutil_socket_t number, short what, void *server)
{
    (void)what;
    if (number == SIGHUP)
        reload_certificates(server);
    else
        enter_phase(server, number == SIGTERM ? PHASE_DRAINING : PHASE_STOPPING);
}

static void
start_acceptors(Server *server, const List *listeners, const AcceptorHandlers *handlers,
                Arena *arena)
{
    for (int i = 0; i < listeners->count; i++)
        list_add(arena, &server->acceptors,
                 acceptor_start(server->base, listeners->items[i], handlers, server));
}

static void
accept_clients(Server *server, Arena *arena)
{
    static const AcceptorHandlers for_clients = {on_client, on_starved, on_takeover};
    static const AcceptorHandlers for_scrapers = {NULL, on_starved, on_takeover};
    Listeners *listeners = server->listeners;
    start_acceptors(server, &listeners->clients, &for_clients, arena);
    start_acceptors(server, &listeners->scrapers, &for_scrapers, arena);
    evtimer_assign(&server->recheck, server->base, on_recheck, server);
    listeners_announce(&listeners->scrapers, "serving metrics");
    listeners_announce(&listeners->clients, "listening");

    event_base_dispatch(server->base);

    event_del(&server->recheck);
    for (int i = 0; i < server->acceptors.count; i++)
        acceptor_free(server->acceptors.items[i]);
    for (int i = 0; i < listeners->scrapers.count; i++)
        metrics_stop_listening(server->metrics, listeners->scrapers.items[i]);
    listeners_close(&listeners->clients);
    listeners_close(&listeners->scrapers);
}

static void
drain(Server *server)
{
    const Context *context = server->context;
    log_write(LOG_INFO, "draining %d connections", atomic_load(&context->sessions));
    for (int i = 0; i < server->loops.count; i++)
        connections_drain(server->loops.items[i]);
    double deadline = clock_now() + context->settings->drain_timeout.number;
    struct timeval interval = clock_duration(RECHECK_SECONDS);
    while (server->phase == PHASE_DRAINING && clock_now() < deadline &&
           (atomic_load(&context->sessions) ||
            (server->metrics && metrics_is_busy(server->metrics)))) {
        event_base_loopexit(server->base, &interval);
        event_base_dispatch(server->base);
    }
}

static void
run_server(Server *server, Arena *arena)
{
    for (int i = 0; i < SIGNAL_COUNT; i++) {
        evsignal_assign(&server->signals[i], server->base, SIGNALS[i], on_signal, server);
        event_add(&server->signals[i], NULL);
    }
    mask_signals(SIG_UNBLOCK);
    accept_clients(server, arena);
    if (server->phase == PHASE_DRAINING)
        drain(server);
    log_write(LOG_INFO, "stopping with %d connections open",
              atomic_load(&server->context->sessions));
    mask_signals(SIG_BLOCK);
    for (int i = 0; i < SIGNAL_COUNT; i++)
        event_del(&server->signals[i]);
}

/* Each loop batches less than one would, so they are added only where one might not keep up. */
static bool
start_threads(Server *server, Error *error)
{
    Context *context = server->context;
    long count = context->settings->threads.number;
    if (!count)
        count = sysconf(_SC_NPROCESSORS_ONLN) / PROCESSORS_PER_LOOP;
    do {
        Connections *connections = connections_start();
        if (!connections)
            return error_set(error, SQLSTATE_CONFIGURATION, "could not start an event loop");
        list_add(error->arena, &server->loops, connections);
    } while (server->loops.count < count);
    context->login_pool = pool_start(POOL_THREADS);
    context->command_pool = pool_start(POOL_THREADS);
    return (context->login_pool && context->command_pool) ||
           error_set(error, SQLSTATE_CONFIGURATION, "could not start a thread");
}

static void
log_for_libevent(int severity, const char *message)
{
    log_write(severity >= EVENT_LOG_WARN ? LOG_WARNING : LOG_INFO, "libevent: %s", message);
}

bool
serve(Context *context, Listeners *listeners, Error *error)
{
    evthread_use_pthreads();
    event_set_log_callback(log_for_libevent);
    Server server = {.context = context, .listeners = listeners, .base = event_base_new()};
    if (!server.base)
        return error_set(error, SQLSTATE_CONFIGURATION, "could not start an event loop");
    bool started = start_threads(&server, error) &&
                   (!listeners->scrapers.count ||
                    (server.metrics = metrics_start(context, &server.arrivals, server.base,
                                                    &listeners->scrapers, error)));
    if (started)
        run_server(&server, error->arena);

    atomic_store(&context->stopping, true);
    for (int i = 0; i < server.loops.count; i++)
        connections_stop(server.loops.items[i]);
    pool_stop(context->login_pool);
    pool_stop(context->command_pool);
    if (server.metrics)
        metrics_stop(server.metrics);
    event_base_free(server.base);
    return started;
}
