/* Puts the proxy and the scheduler together. */
#include <stdlib.h>
#include <sys/resource.h>

#include "base/log.h"
#include "cli/subcommands.h"
#include "dvm/db/pooler.h"
#include "proxy/serve.h"

enum {
    SPARE_FILES = 100
};

static bool
configure(Context *context, Conninfo *conninfo, Error *error)
{
    const Settings *settings = context->settings;
    if (!conninfo_read(settings->upstream.text, conninfo, error))
        return settings_blame(&settings->upstream, error);
    if (!pooler_check(context->commands.service.conninfo, error))
        return settings_blame(settings_service(settings), error);
    context->upstream = (Upstream){.conninfo = conninfo, .tls = tls_new(settings, conninfo, error)};
    return context->upstream.tls;
}

/*
 * Each client takes two descriptors, and the usual soft limit is 1024 or less. macOS refuses a soft
 * limit as high as its hard one, so lower ones are tried too.
 */
static void
raise_file_limit(const Settings *settings)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    for (rlim_t wanted = limit.rlim_max; wanted > limit.rlim_cur; wanted /= 2)
        if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, limit.rlim_max}) == 0)
            limit.rlim_cur = wanted;
    if (limit.rlim_cur < 2 * (rlim_t)settings->max_connections.number + SPARE_FILES)
        log_write(LOG_INFO,
                  "the limit of %llu open files allows fewer clients than max_connections",
                  (unsigned long long)limit.rlim_cur);
}

static bool
schedule_and_serve(Context *context, Listeners *listeners, Error *error)
{
    const Settings *settings = context->settings;
    SchedulerSettings scheduling = {.service = context->commands.service,
                                    .databases = settings_list(error->arena, &settings->databases),
                                    .workers = settings->workers.number,
                                    .work_mem = settings->work_mem.text,
                                    .compare_interval = settings->compare_interval.number,
                                    .refresh_timeout = settings->refresh_timeout.number,
                                    .max_backlog = settings->max_backlog.number,
                                    .verify_percent = settings->verify_percent.number,
                                    .history_days = settings->history_days.number,
                                    .history_rows = settings->history_rows.number,
                                    .idle_disconnect = settings->idle_disconnect.number};
    raise_file_limit(settings);
    context->only_local = listeners_are_local(&listeners->clients);
    context->keys = keys_new();
    context->upstream.route = route_new(context->upstream.conninfo);
    context->scheduler = scheduler_start(&scheduling, error);
    bool served = context->scheduler && serve(context, listeners, error);
    if (context->scheduler)
        scheduler_stop(context->scheduler);
    route_free(context->upstream.route);
    keys_free(context->keys);
    return served;
}

static bool
open_all_listeners(const Settings *settings, Listeners *listeners, Error *error)
{
    bool take_over = settings->takeover.number;
    return listeners_open(&settings->listen, take_over, &listeners->clients, error) &&
           (!settings->metrics.text ||
            listeners_open(&settings->metrics, take_over, &listeners->scrapers, error));
}

int
run_proxy(const Settings *settings, const CommandSettings *commands, Error *error)
{
    serve_block_signals();
    Conninfo conninfo;
    Context context = {.settings = settings, .commands = *commands};
    if (!configure(&context, &conninfo, error))
        return EXIT_CANNOT_START;
    Listeners listeners = {0};
    bool opened = open_all_listeners(settings, &listeners, error);
    bool served = opened && schedule_and_serve(&context, &listeners, error);
    listeners_close(&listeners.clients);
    listeners_close(&listeners.scrapers);
    tls_free(context.upstream.tls);
    if (!opened && !error_is(error, SQLSTATE_OBJECT_IN_USE))
        return EXIT_CANNOT_START;
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
