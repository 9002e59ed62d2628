/* Answers /metrics and /ready over HTTP. */
#include "proxy/metrics/metrics.h"

#include <libpq-fe.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "proxy/metrics/cache.h"
#include "proxy/metrics/exposition.h"
#include "proxy/metrics/samples.h"

enum {
    MOST_SCRAPERS = 64,
    IDLE_SECONDS = 5,
};

static const double PING_SECONDS = 2;       /* a server that takes longer counts as down */
static const double SCRAPE_SECONDS = 3;     /* then the previous samples are served */
static const double OVERDUE_SECONDS = 30;   /* and after this, none */
static const double HANDOVER_SECONDS = 0.1; /* for the library to count a socket it was given */

struct Metrics {
    const Context *context;
    const Arrivals *arrivals;
    struct MHD_Daemon *daemon;
    Cache *ping;
    Cache *samples;
    double started_at;
    double adopted_at;
    atomic_int scrapers;
};

/* Some text if the server accepts connections, and otherwise none. */
static const char *
ping_server(void *argument, Arena *arena)
{
    const Metrics *metrics = argument;
    const char *const keys[] = {"fallback_application_name", "dbname", "connect_timeout", NULL};
    const char *const values[] = {"freshet", metrics->context->settings->upstream.text, "2", NULL};
    return PQpingParams(keys, values, true) == PQPING_OK ? arena_strdup(arena, "up") : NULL;
}

static const char *
collect_samples(void *argument, Arena *arena)
{
    return samples_collect(((const Metrics *)argument)->context, arena);
}

static bool
server_is_up(Metrics *metrics, Arena *arena)
{
    double overdue;
    return scheduler_is_idle(metrics->context->scheduler) ||
           (cache_read(metrics->ping, arena, clock_now() + PING_SECONDS, &overdue) && overdue == 0);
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
scrape(Metrics *metrics, Arena *arena)
{
    double deadline = clock_now() + SCRAPE_SECONDS;
    double overdue = 0;
    bool up = server_is_up(metrics, arena);
    bool asks = up && !scheduler_is_idle(metrics->context->scheduler);
    const char *samples = asks ? cache_read(metrics->samples, arena, deadline, &overdue) : NULL;
    List lines = {0};
    add_own_metrics(metrics, up, arena, &lines);
    if (samples && overdue < OVERDUE_SECONDS)
        list_add(arena, &lines, samples);
    return list_join(arena, &lines, "");
}

/* No connection is kept, so that after a takeover the next request reaches the successor. */
static enum MHD_Result
reply(struct MHD_Connection *connection, unsigned status, const char *text)
{
    struct MHD_Response *response = memory_checked(
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result queued = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result
route(Metrics *metrics, struct MHD_Connection *connection, const char *path, Arena *arena)
{
    if (strcmp(path, "/metrics") == 0)
        return reply(connection, MHD_HTTP_OK, scrape(metrics, arena));
    if (strcmp(path, "/ready/scheduler") == 0) {
        const char *problem = scheduler_problem(metrics->context->scheduler, arena);
        return reply(connection, problem ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK,
                     arena_printf(arena, "%s\n", problem ? problem : "ready"));
    }
    if (strcmp(path, "/ready") != 0)
        return reply(connection, MHD_HTTP_NOT_FOUND,
                     "There are /metrics, /ready and /ready/scheduler.\n");
    if (server_is_up(metrics, arena))
        return reply(connection, MHD_HTTP_OK, "ready\n");
    return reply(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                 "The upstream server does not accept connections.\n");
}

static enum MHD_Result
on_request(void *argument, struct MHD_Connection *connection, const char *path, const char *method,
           const char *version, const char *upload, size_t *upload_size, void **request)
{
    (void)version, (void)upload, (void)upload_size, (void)request;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
    Arena *arena = arena_new();
    enum MHD_Result result = route(argument, connection, path, arena);
    arena_free(arena);
    return result;
}

static void
on_connection(void *argument, struct MHD_Connection *connection, void **state,
              enum MHD_ConnectionNotificationCode event)
{
    (void)connection, (void)state;
    atomic_fetch_add(&((Metrics *)argument)->scrapers,
                     event == MHD_CONNECTION_NOTIFY_STARTED ? 1 : -1);
}

Metrics *
metrics_start(const Context *context, const Arrivals *arrivals, Error *error)
{
    Metrics *metrics = memory_checked(malloc(sizeof *metrics));
    *metrics = (Metrics){.context = context, .arrivals = arrivals, .started_at = clock_wall()};
    metrics->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_NO_LISTEN_SOCKET |
            MHD_USE_ITC,
        0, NULL, NULL, on_request, metrics, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_SCRAPERS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, metrics, MHD_OPTION_END);
    if (!metrics->daemon) {
        free(metrics);
        error_set(error, SQLSTATE_CONFIGURATION, "could not start the server of metrics");
        return NULL;
    }
    metrics->ping = cache_start(ping_server, metrics);
    metrics->samples = cache_start(collect_samples, metrics);
    return metrics;
}

void
metrics_adopt(Metrics *metrics, int fd, const Address *peer)
{
    metrics->adopted_at = clock_now();
    MHD_add_connection(metrics->daemon, fd, (const struct sockaddr *)&peer->storage, peer->length);
}

bool
metrics_is_busy(Metrics *metrics)
{
    return atomic_load(&metrics->scrapers) || clock_now() < metrics->adopted_at + HANDOVER_SECONDS;
}

void
metrics_stop(Metrics *metrics)
{
    MHD_stop_daemon(metrics->daemon);
    cache_stop(metrics->samples);
    cache_stop(metrics->ping);
    free(metrics);
}
