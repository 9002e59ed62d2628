/*
 * The scheduler's event loop. It owns all of the scheduler's state and never waits for the server:
 * each step collects the jobs that have ended, asks the policy what to do, and starts further jobs.
 */
#include "dvm/refresh/scheduler.h"

#include <event2/thread.h>
#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "dvm/refresh/round.h"
#include "dvm/refresh/scheduler_state.h"
#include "dvm/refresh/watchdog.h"

static const double TICK_SECONDS = 1;
static const double SPARE_CONNECTION_SECONDS = 30;

static void
start_rounds(Scheduler *scheduler, Database *databases, double now)
{
    Lanes *lanes = &scheduler->lanes;
    for (;;) {
        Entry *best = NULL;
        Database *chosen = NULL;
        for (Database *database = databases; database; database = database->next) {
            Entry *entry = database_can_refresh(database, now)
                               ? lanes_choose(lanes, database->list, best, now)
                               : best;
            chosen = entry == best ? chosen : database;
            best = entry;
        }
        if (!best)
            break;
        round_start(chosen, lanes, best, now);
        scheduler->needed_at = best->is_schema ? scheduler->needed_at : now;
    }
    Job *victim = lanes_victim(lanes, now);
    for (Database *database = databases; database; database = database->next) {
        if (!database_can_refresh(database, now))
            continue;
        if (victim && lanes_has_quick(database->list, now))
            watchdog_stop(victim, STOP_PREEMPTED, now);
        round_release_ancestors(database, lanes, now);
    }
}

/* Those that a reader waits for go first, since a first look into each of many takes a while. */
static double
start_chores(Database *databases, double now)
{
    double next = INFINITY;
    for (int pass = 0; pass < 2; pass++) {
        for (Database *database = databases; database; database = database->next) {
            bool matters =
                database_is_serving(database) || freshness_is_shared(database->freshness);
            if (matters != (pass == 0))
                continue;
            next = fmin(next, database_start_chores(database, now));
            if (database_can_refresh(database, now))
                next = fmin(next, fmin(verifier_step(database, now),
                                       policy_next_time(database->list, now)));
        }
    }
    return next;
}

static bool
has_refresh_due(const Database *database, double now)
{
    const List *attended = &database->list->attended;
    for (int i = 0; !database->standby && i < attended->count; i++) {
        const Entry *entry = attended->items[i];
        if (!entry->is_schema && !entry->frozen &&
            (entry->state.running || entry->state.due <= now))
            return true;
    }
    return false;
}

/* Returns whether the server is to be left alone. */
static bool
follow_idleness(Scheduler *scheduler, Database *databases, bool was_idle, double now)
{
    double seconds = scheduler->settings->idle_disconnect;
    if (seconds <= 0)
        return false;
    for (const Database *database = databases; database; database = database->next)
        if (freshness_is_shared(database->freshness) || has_refresh_due(database, now))
            scheduler->needed_at = now;
    bool idle = now > scheduler->needed_at + seconds;
    if (idle == was_idle)
        return idle;
    log_write(LOG_INFO,
              idle ? "scheduler is idle, and has disconnected" : "scheduler connects again");
    if (idle)
        workers_disconnect(scheduler->workers, NULL);
    for (Database *database = databases; database; database = database->next) {
        database->monitored = false;
        if (!idle) {
            database_distrust(database, now);
            freshness_post_gap(database->freshness);
        }
    }
    return idle;
}

static void
tick(Scheduler *scheduler, Database *databases, double now)
{
    Connections *connections = workers_connections(scheduler->workers);
    scheduler->next_tick = now + TICK_SECONDS;
    watchdog_enforce_deadlines(connections, now);
    connections_close_spare(connections, now - SPARE_CONNECTION_SECONDS);
    bool threadless = workers_lack_threads(scheduler->workers);
    if (threadless && isinf(scheduler->threadless_since))
        log_write(LOG_WARNING, "scheduler cannot start a thread, and keeps trying");
    scheduler->threadless_since = threadless ? fmin(scheduler->threadless_since, now) : INFINITY;
    survey_forget_unlisted(scheduler, databases, now);
}

/*
 * Readers are let go before anything else is done, and rounds start before any question is asked.
 */
static void
step(evutil_socket_t unused, short what, void *context)
{
    (void)unused;
    (void)what;
    Scheduler *scheduler = context;
    bool stopping = false;
    workers_collect(scheduler->workers, clock_now());
    Database *databases = requests_take(scheduler, &stopping, clock_now());
    if (stopping) {
        event_base_loopbreak(scheduler->base);
        return;
    }
    double now = clock_now();
    for (Database *database = databases; database; database = database->next) {
        database_take_events(database, now);
        database_publish(database);
    }

    double next = INFINITY;
    bool idle = follow_idleness(scheduler, databases, scheduler->idle, now);
    if (!idle) {
        start_rounds(scheduler, databases, now);
        next = fmin(start_chores(databases, now), lanes_next_time(&scheduler->lanes, now));
        survey_start(scheduler, databases, now);
    }
    for (Database *database = databases; database; database = database->next) {
        Tables muted = policy_indifferent(database->list);
        freshness_mute(database->freshness, &muted);
    }
    if (now >= scheduler->next_tick)
        tick(scheduler, databases, now);
    requests_post_status(scheduler, idle, now);

    double wait = fmax(0, fmin(next, scheduler->next_tick) - clock_now());
    struct timeval timeout = clock_duration(wait);
    event_add(scheduler->timer, &timeout);
}

static void *
run_loop(void *argument)
{
    event_base_loop(((Scheduler *)argument)->base, EVLOOP_NO_EXIT_ON_EMPTY);
    return NULL;
}

static void
destroy(Scheduler *scheduler)
{
    workers_free(scheduler->workers);
    for (Database *database; (database = scheduler->databases); database_free(database))
        scheduler->databases = database->next;
    if (scheduler->base) {
        event_free(scheduler->wake_up);
        event_free(scheduler->timer);
        event_base_free(scheduler->base);
    }
    arena_free(scheduler->arena);
}

/* By default libevent's timers are only as fine as the kernel's tick. */
static struct event_base *
new_base(void)
{
    evthread_use_pthreads();
    struct event_config *config = memory_checked(event_config_new());
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

Scheduler *
scheduler_start(const SchedulerSettings *settings, Error *error)
{
    Arena *arena = arena_new();
    Scheduler *scheduler = arena_make(arena, Scheduler);
    *scheduler = (Scheduler){arena,
                             settings,
                             new_base(),
                             .workers = workers_new(settings, requests_notify, scheduler),
                             .lanes = lanes_new(arena, settings->workers),
                             .surveyed = -INFINITY,
                             .unreachable_since = INFINITY,
                             .threadless_since = INFINITY,
                             .needed_at = clock_now(),
                             .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (scheduler->base) {
        scheduler->wake_up = memory_checked(evtimer_new(scheduler->base, step, scheduler));
        scheduler->timer = memory_checked(evtimer_new(scheduler->base, step, scheduler));
        requests_notify(scheduler);
        if (scheduler->workers && thread_start(&scheduler->thread, run_loop, scheduler))
            return scheduler;
    }
    destroy(scheduler);
    error_set(error, SQLSTATE_PROGRAM_LIMIT_EXCEEDED,
              "the system has no thread or descriptor for the scheduler");
    return NULL;
}

void
scheduler_stop(Scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->stopping = true;
    pthread_mutex_unlock(&scheduler->mutex);
    requests_notify(scheduler);
    pthread_join(scheduler->thread, NULL);
    destroy(scheduler);
}
