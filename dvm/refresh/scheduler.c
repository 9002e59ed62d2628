/*
 * The scheduler's event loop. It owns all of the scheduler's state and never waits for the server:
 * each step collects the jobs that have ended, asks the policy what to do, and starts further jobs.
 */
#include "dvm/refresh/scheduler.h"

#include <event2/event.h>
#include <event2/thread.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "dvm/refresh/database.h"
#include "dvm/refresh/round.h"
#include "dvm/refresh/table_list.h"
#include "dvm/refresh/watchdog.h"

/* Stream tables made through this process wake it at once. Others are found this often. */
static const double SURVEY_SECONDS = 30;
static const double TICK_SECONDS = 1;
static const double SPARE_CONNECTION_SECONDS = 30;
/* A login has a database looked at again after this, if it had no stream table or refused us. */
static const double KNOWN_SECONDS = 2;
static const double REFUSED_SECONDS = 30;
static const double PROBLEM_SECONDS = 2; /* a shorter one is only logged */

struct Scheduler {
    Arena *arena;
    const SchedulerSettings *settings;
    struct event_base *base;
    struct event *wake_up; /* other threads activate it */
    struct event *timer;
    pthread_t thread;
    Workers *workers;
    Lanes lanes;

    Job *survey; /* the one in progress, or NULL */
    double surveyed;
    double unreachable_since; /* or INFINITY, as is the next */
    double threadless_since;
    double next_tick;
    double needed_at; /* when there last was a client or a refresh */

    pthread_mutex_t mutex; /* guards the rest, and each database's status */
    Database *databases;   /* others only add to the front */
    const char *problem;
    int running;
    bool joined;
    bool idle;
    bool stopping;
};

typedef struct Survey {
    Scheduler *scheduler;
    DbRows rows;
} Survey;

static void
wake(void *context)
{
    event_active(((Scheduler *)context)->wake_up, EV_TIMEOUT, 0);
}

/* Called with the mutex held. */
static Database *
find_database(Scheduler *scheduler, const char *name)
{
    const List *served = &scheduler->settings->databases;
    if (served->count && list_find(served, name) < 0)
        return NULL;
    for (Database *database = scheduler->databases; database; database = database->next)
        if (strcmp(database->name, name) == 0)
            return database;
    Database *database =
        database_new(name, scheduler->settings, scheduler->workers, wake, scheduler);
    database->next = scheduler->databases;
    scheduler->databases = database;
    return database;
}

/* Templates are left alone, as a connection to one would keep it from being copied. */
static bool
run_survey(Job *job, Db *db)
{
    job->connection->is_spent = true;
    return db_query(db,
                    "SELECT datname, datallowconn AND has_database_privilege(oid, 'CONNECT')"
                    " FROM pg_database WHERE NOT datistemplate",
                    &((Survey *)job->data)->rows);
}

static void
note_databases(Scheduler *scheduler, const DbRows *rows)
{
    pthread_mutex_lock(&scheduler->mutex);
    for (Database *database = scheduler->databases; database; database = database->next)
        database->listed = false;
    for (int i = 0; i < rows->count; i++) {
        Database *database = find_database(scheduler, db_cell(rows, i, 0));
        if (!database)
            continue;
        database->listed = true;
        database->status.woken |=
            !database_is_serving(database) &&
            (db_cell_true(rows, i, 1) || scheduler->settings->databases.count);
    }
    pthread_mutex_unlock(&scheduler->mutex);
}

static void
finish_survey(Job *job, double now)
{
    const Survey *survey = job->data;
    Scheduler *scheduler = survey->scheduler;
    scheduler->survey = NULL;
    scheduler->surveyed = now;
    if (job->succeeded) {
        if (!isinf(scheduler->unreachable_since))
            log_write(LOG_INFO, "scheduler has reached the server");
        scheduler->unreachable_since = INFINITY;
        note_databases(scheduler, &survey->rows);
    } else if (isinf(scheduler->unreachable_since) && job->stop != STOP_ABANDONED) {
        log_write(LOG_WARNING, "scheduler cannot reach the server, and keeps trying: %s",
                  job->error.message);
        scheduler->unreachable_since = now;
    }
    arena_free(job->arena);
}

/* A database that cannot be reached may have been dropped, which only a survey tells. */
static void
start_survey(Scheduler *scheduler, const Database *databases, double now)
{
    bool troubled = !isinf(scheduler->unreachable_since);
    for (const Database *database = databases; database; database = database->next)
        troubled |= database->problem && database_is_serving(database) && !database->monitored;
    if (scheduler->survey ||
        now < scheduler->surveyed + (troubled ? TICK_SECONDS / 2 : SURVEY_SECONDS) ||
        !workers_available(scheduler->workers, PURPOSE_CATALOG, NULL))
        return;
    Job *job = scheduler->survey = workers_new_job(NULL, now);
    Survey *survey = job->data = arena_make(job->arena, Survey);
    survey->scheduler = scheduler;
    job->run = run_survey;
    job->finish = finish_survey;
    connections_take(workers_connections(scheduler->workers), job, PURPOSE_CATALOG, NULL, NULL);
    workers_submit(scheduler->workers, job);
}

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

/* What a dropped database had must not be taken for that of a later one with its name. */
static void
forget_unlisted(Scheduler *scheduler, Database *databases, double now)
{
    for (Database *database = databases; database; database = database->next) {
        if (database->listed || database->monitored || database->jobs)
            continue;
        if (database_is_serving(database))
            database_install(database, table_list_new(), NULL, now, now);
        database->restoring = false;
        database->problem = NULL;
    }
    pthread_mutex_lock(&scheduler->mutex);
    for (Database **link = &scheduler->databases, *database; (database = *link);) {
        if (database->listed || database->jobs || database->status.woken ||
            database_is_serving(database) || freshness_is_shared(database->freshness)) {
            link = &database->next;
            continue;
        }
        *link = database->next;
        database_free(database);
    }
    pthread_mutex_unlock(&scheduler->mutex);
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
    forget_unlisted(scheduler, databases, now);
}

/* Takes what other threads have asked for. Returns the databases, or sets `stopping`. */
static Database *
take_requests(Scheduler *scheduler, bool *stopping, double now)
{
    pthread_mutex_lock(&scheduler->mutex);
    Database *databases = scheduler->databases;
    int serving = 0;
    for (Database *database = databases; database; database = database->next) {
        if (database->status.woken)
            database_want_catalog(database, now);
        database->status.woken = false;
        serving += database_is_serving(database);
    }
    for (Database *database = databases; database; database = database->next)
        database->neighbours = serving;
    scheduler->needed_at = scheduler->joined ? now : scheduler->needed_at;
    scheduler->joined = false;
    *stopping = scheduler->stopping;
    pthread_mutex_unlock(&scheduler->mutex);
    return databases;
}

static DatabaseStatus
status_of(const Database *database, bool idle, double now)
{
    double looked = database->chores[CHORE_CATALOG].finished;
    bool serving = database_is_serving(database);
    bool lasts = database->problem && database->problem_matters &&
                 now >= database->problem_since + PROBLEM_SECONDS;
    double known_until = looked + (database->problem ? REFUSED_SECONDS : KNOWN_SECONDS);
    if (serving)
        known_until = database->restoring || !database->monitored ? 0 : INFINITY;
    return (DatabaseStatus){.woken = database->status.woken,
                            .known_until = idle || !looked ? 0 : known_until,
                            .serving = serving,
                            .failing = database->problem,
                            .problem = lasts ? database->problem : NULL};
}

static void
post_status(Scheduler *scheduler, bool idle, double now)
{
    pthread_mutex_lock(&scheduler->mutex);
    for (Database *database = scheduler->databases; database; database = database->next)
        database->status = status_of(database, idle, now);
    scheduler->idle = idle;
    scheduler->running = scheduler->lanes.count;
    scheduler->problem =
        now >= scheduler->unreachable_since + PROBLEM_SECONDS  ? "it cannot reach the server"
        : now >= scheduler->threadless_since + PROBLEM_SECONDS ? "it cannot start a thread"
                                                               : NULL;
    pthread_mutex_unlock(&scheduler->mutex);
}

/* Readers are let go before anything else is done, and rounds start before any question is asked.
 */
static void
step(evutil_socket_t unused, short what, void *context)
{
    (void)unused;
    (void)what;
    Scheduler *scheduler = context;
    bool stopping = false;
    workers_collect(scheduler->workers, clock_now());
    Database *databases = take_requests(scheduler, &stopping, clock_now());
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
        start_survey(scheduler, databases, now);
    }
    for (Database *database = databases; database; database = database->next) {
        Tables muted = policy_indifferent(database->list);
        freshness_mute(database->freshness, &muted);
    }
    if (now >= scheduler->next_tick)
        tick(scheduler, databases, now);
    post_status(scheduler, idle, now);

    double wait = fmax(0, fmin(next, scheduler->next_tick) - clock_now());
    struct timeval timeout = {(time_t)wait, (suseconds_t)ceil(fmod(wait, 1) * 999999)};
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
                             .workers = workers_new(settings, wake, scheduler),
                             .lanes = lanes_new(arena, settings->workers),
                             .surveyed = -INFINITY,
                             .unreachable_since = INFINITY,
                             .threadless_since = INFINITY,
                             .needed_at = clock_now(),
                             .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (scheduler->base) {
        scheduler->wake_up = memory_checked(evtimer_new(scheduler->base, step, scheduler));
        scheduler->timer = memory_checked(evtimer_new(scheduler->base, step, scheduler));
        wake(scheduler);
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
    wake(scheduler);
    pthread_join(scheduler->thread, NULL);
    destroy(scheduler);
}

void
scheduler_wake(Scheduler *scheduler, const char *name)
{
    pthread_mutex_lock(&scheduler->mutex);
    Database *database = find_database(scheduler, name);
    if (database)
        database->status.woken = true;
    pthread_mutex_unlock(&scheduler->mutex);
    wake(scheduler);
}

Freshness *
scheduler_join(Scheduler *scheduler, const char *name, bool *unknown)
{
    pthread_mutex_lock(&scheduler->mutex);
    Database *database = find_database(scheduler, name);
    Freshness *freshness = database ? freshness_hold(database->freshness) : NULL;
    bool outdated = database && clock_now() >= database->status.known_until;
    *unknown = outdated && !database->status.failing;
    if (outdated)
        database->status.woken = true;
    scheduler->joined = true;
    pthread_mutex_unlock(&scheduler->mutex);
    if (outdated)
        wake(scheduler);
    return freshness;
}

List
scheduler_databases(Scheduler *scheduler, Arena *arena)
{
    List names = {0};
    pthread_mutex_lock(&scheduler->mutex);
    for (const Database *database = scheduler->databases; database; database = database->next)
        if (database->status.serving || database->status.failing)
            list_add(arena, &names, arena_strdup(arena, database->name));
    pthread_mutex_unlock(&scheduler->mutex);
    return names;
}

const char *
scheduler_problem(Scheduler *scheduler, Arena *arena)
{
    pthread_mutex_lock(&scheduler->mutex);
    const char *problem = scheduler->problem;
    for (const Database *database = scheduler->databases; database && !problem;
         database = database->next)
        if (database->status.problem)
            problem =
                arena_printf(arena, "database %s: %s", database->name, database->status.problem);
    problem = scheduler->idle ? NULL : problem;
    pthread_mutex_unlock(&scheduler->mutex);
    return problem;
}

bool
scheduler_is_idle(Scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    bool idle = scheduler->idle;
    pthread_mutex_unlock(&scheduler->mutex);
    return idle;
}

int
scheduler_running(Scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    int running = scheduler->running;
    pthread_mutex_unlock(&scheduler->mutex);
    return running;
}
