/* Answers /metrics, /ready and /ready/scheduler. Whatever asks the server does so on a thread. */
#include "proxy/metrics/metrics.h"

#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "proxy/metrics/cache.h"
#include "proxy/metrics/exposition.h"
#include "proxy/metrics/http.h"
#include "proxy/metrics/samples.h"

enum {
    PING_SECONDS = 2,     /* a server that takes longer counts as down */
    SCRAPE_SECONDS = 3,   /* then the previous samples are served */
    SILENT_SECONDS = 6,   /* past its statement_timeout, a connection is given up */
    OVERDUE_SECONDS = 30, /* after this, no samples are served */
};

struct Metrics {
    const Context *context;
    const Arrivals *arrivals;
    Http *http;
    Cache *ping;
    Cache *samples;
    Sampler sampler;
    double started_at;
};

static const HttpReply LATER = {.status = HTTP_STATUS_LATER};

/* Some text if the server accepts connections, and otherwise none. */
static const char *
ping_server(void *metrics, Arena *arena)
{
    const char *upstream = ((const Metrics *)metrics)->context->settings->upstream.text;
    const char *const keys[] = {"fallback_application_name", "dbname", "connect_timeout", NULL};
    const char *const values[] = {"freshet", upstream, arena_printf(arena, "%d", PING_SECONDS),
                                  NULL};
    return PQpingParams(keys, values, true) == PQPING_OK ? "up" : NULL;
}

static const char *
collect_samples(void *metrics, Arena *arena)
{
    return samples_collect(&((Metrics *)metrics)->sampler, arena);
}

static void
on_renewed(void *metrics)
{
    http_retry(((Metrics *)metrics)->http);
}

static const CacheSource PING = {ping_server, on_renewed, .patience = PING_SECONDS, .most_rest = 1};
static const CacheSource SAMPLES = {collect_samples, on_renewed, .patience = SCRAPE_SECONDS,
                                    .most_rest = 10};

typedef enum {
    SERVER_UNKNOWN, /* as yet */
    SERVER_DOWN,
    SERVER_UP,
    SERVER_LEFT_ALONE, /* so that it can sleep; a client would wake it */
} ServerState;

static ServerState
server_state(Metrics *metrics, const HttpRequest *request)
{
    if (scheduler_is_idle(metrics->context->scheduler))
        return SERVER_LEFT_ALONE;
    if (cache_ask(metrics->ping, request->arrived_at))
        return SERVER_UNKNOWN;
    return cache_text(metrics->ping) && cache_waited(metrics->ping) < PING_SECONDS ? SERVER_UP
                                                                                   : SERVER_DOWN;
}

static void
add_own_metrics(const Metrics *metrics, bool up, Arena *arena, List *lines)
{
    const Context *context = metrics->context;
    const struct {
        Family family;
        long value;
    } own[] = {
        {{"build_info", "The release of Freshet.", {"version"}}, 1},
        {{"start_time_seconds", .help = "When this process started, in seconds since 1970."},
         (long)metrics->started_at},
        {{"server_up", .help = "Whether the upstream server accepts connections."}, up},
        {{"scheduler_up", .help = "Whether the scheduler can refresh the stream tables."},
         !scheduler_problem(context->scheduler, arena)},
        {{"scheduler_idle", .help = "Whether Freshet has disconnected, to let the server sleep."},
         scheduler_is_idle(context->scheduler)},
        {{"client_connections", .help = "Clients that are connected."},
         atomic_load(&context->sessions)},
        {{"client_connections_limit", .help = "The setting max_connections."},
         context->settings->max_connections.number},
        {{"client_connections_accepted_total", .help = "Clients that have connected."},
         atomic_load(&metrics->arrivals->accepted)},
        {{"accept_failures_total", .help = "Times that files, memory or threads ran short."},
         atomic_load(&metrics->arrivals->shortages)},
        {{"workers_busy", .help = "Scheduled refreshes that are running."},
         scheduler_running(context->scheduler)},
        {{"workers_limit", .help = "The setting workers."}, context->settings->workers.number},
    };
    const char *const labels[MOST_LABELS] = {FRESHET_VERSION};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++) {
        list_add(arena, lines, exposition_heading(arena, &own[i].family));
        list_add(arena, lines,
                 exposition_sample(arena, &own[i].family, labels,
                                   arena_printf(arena, "%ld", own[i].value)));
    }
}

static const char *
latest_samples(const Metrics *metrics, Arena *arena)
{
    return cache_waited(metrics->samples) < OVERDUE_SECONDS
               ? cache_text(metrics->samples)
               : samples_unavailable(&metrics->sampler, arena);
}

/* In a crowd, scrapes that wait could take every connection from the readiness checks. */
static HttpReply
scrape(Metrics *metrics, const HttpRequest *request, Arena *arena)
{
    samples_abort_after(&metrics->sampler, SILENT_SECONDS);
    ServerState server = server_state(metrics, request);
    if (server == SERVER_UNKNOWN ||
        (server == SERVER_UP && cache_ask(metrics->samples, request->arrived_at) &&
         !request->is_crowded && clock_now() < request->arrived_at + SCRAPE_SECONDS))
        return LATER;
    List lines = {0};
    add_own_metrics(metrics, server != SERVER_DOWN, arena, &lines);
    const char *samples = server == SERVER_UP ? latest_samples(metrics, arena) : NULL;
    if (samples)
        list_add(arena, &lines, samples);
    return (HttpReply){HTTP_STATUS_OK, list_join(arena, &lines, "")};
}

static HttpReply
readiness(const char *problem, Arena *arena)
{
    return (HttpReply){problem ? HTTP_STATUS_UNAVAILABLE : HTTP_STATUS_OK,
                       arena_printf(arena, "%s\n", problem ? problem : "ready")};
}

static HttpReply
route(void *argument, const HttpRequest *request, Arena *arena)
{
    Metrics *metrics = argument;
    if (strcmp(request->path, "/metrics") == 0)
        return scrape(metrics, request, arena);
    if (strcmp(request->path, "/ready/scheduler") == 0)
        return readiness(scheduler_problem(metrics->context->scheduler, arena), arena);
    if (strcmp(request->path, "/ready") != 0)
        return (HttpReply){HTTP_STATUS_NOT_FOUND,
                           "There are /metrics, /ready and /ready/scheduler.\n"};
    ServerState server = server_state(metrics, request);
    if (server == SERVER_UNKNOWN)
        return LATER;
    return readiness(
        server == SERVER_DOWN ? "The upstream server does not accept connections." : NULL, arena);
}

Metrics *
metrics_start(const Context *context, const Arrivals *arrivals, struct event_base *base,
              const List *listeners, Error *error)
{
    Metrics *metrics = memory_checked(malloc(sizeof *metrics));
    *metrics = (Metrics){.context = context,
                         .arrivals = arrivals,
                         .http = http_start(base, route, metrics),
                         .ping = cache_start(base, &PING, metrics),
                         .samples = cache_start(base, &SAMPLES, metrics),
                         .sampler = {context, .mutex = PTHREAD_MUTEX_INITIALIZER},
                         .started_at = clock_wall()};
    bool started = (metrics->ping && metrics->samples) ||
                   error_set(error, SQLSTATE_CONFIGURATION, "could not start a thread");
    for (int i = 0; started && i < listeners->count; i++)
        started = http_listen(metrics->http, listeners->items[i], error);
    if (started)
        return metrics;
    metrics_stop(metrics);
    return NULL;
}

void
metrics_stop_listening(Metrics *metrics, const Listener *listener)
{
    http_stop_listening(metrics->http, listener);
}

bool
metrics_is_busy(const Metrics *metrics)
{
    return http_is_busy(metrics->http);
}

void
metrics_stop(Metrics *metrics)
{
    http_stop(metrics->http);
    samples_abort_after(&metrics->sampler, 0);
    cache_stop(metrics->samples);
    cache_stop(metrics->ping);
    free(metrics);
}
