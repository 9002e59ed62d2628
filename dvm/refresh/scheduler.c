/* Finds the databases, and keeps a watcher running in each that has stream tables. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "dvm/refresh/watcher.h"

/* Stream tables made through this process wake it at once. Others are found this often. */
static const double SURVEY_SECONDS = 30;
static const double RETRY_SECONDS = 1;

static Watcher *
find_watcher(Scheduler *scheduler, const char *database)
{
    const List *served = &scheduler->settings->databases;
    if (served->count && list_find(served, database) < 0)
        return NULL;
    for (Watcher *watcher = scheduler->watchers; watcher; watcher = watcher->next)
        if (strcmp(watcher->database, database) == 0)
            return watcher;
    Watcher *watcher = memory_checked(malloc(sizeof *watcher));
    *watcher =
        (Watcher){scheduler->watchers, scheduler, .database = memory_checked(strdup(database)),
                  .freshness = freshness_new(), .listed = true};
    scheduler->watchers = watcher;
    return watcher;
}

static void
wake(Watcher *watcher)
{
    watcher->woken = true;
    freshness_notify(watcher->freshness);
    pthread_cond_broadcast(&watcher->scheduler->changed);
}

void
scheduler_wake(Scheduler *scheduler, const char *database)
{
    pthread_mutex_lock(&scheduler->mutex);
    Watcher *watcher = find_watcher(scheduler, database);
    if (watcher)
        wake(watcher);
    pthread_mutex_unlock(&scheduler->mutex);
}

Freshness *
scheduler_join(Scheduler *scheduler, const char *database, bool *unknown)
{
    double now = clock_now();
    pthread_mutex_lock(&scheduler->mutex);
    Watcher *watcher = find_watcher(scheduler, database);
    Freshness *freshness = watcher ? freshness_hold(watcher->freshness) : NULL;
    *unknown = watcher && now >= watcher->known_until;
    if (*unknown)
        wake(watcher);
    *unknown = *unknown && !watcher->reported;
    pthread_mutex_unlock(&scheduler->mutex);
    return freshness;
}

List
scheduler_databases(Scheduler *scheduler, Arena *arena)
{
    List names = {0};
    pthread_mutex_lock(&scheduler->mutex);
    for (const Watcher *watcher = scheduler->watchers; watcher; watcher = watcher->next)
        if (watcher->interrupted || watcher->reported || (watcher->started && !watcher->finished))
            list_add(arena, &names, arena_strdup(arena, watcher->database));
    pthread_mutex_unlock(&scheduler->mutex);
    return names;
}

const char *
scheduler_problem(Scheduler *scheduler, Arena *arena)
{
    const char *problem = NULL;
    pthread_mutex_lock(&scheduler->mutex);
    for (const Watcher *watcher = scheduler->watchers; watcher; watcher = watcher->next)
        if (watcher->reported)
            problem = arena_printf(arena, "database %s cannot be reached", watcher->database);
    pthread_mutex_unlock(&scheduler->mutex);
    return problem;
}

bool
scheduler_is_idle(Scheduler *scheduler)
{
    return scheduler->settings->idle_disconnect > 0 && !scheduler->watchers;
}

int
scheduler_running(Scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    int running = scheduler->running;
    pthread_mutex_unlock(&scheduler->mutex);
    return running;
}

static void
note_databases(Scheduler *scheduler, const DbRows *rows)
{
    pthread_mutex_lock(&scheduler->mutex);
    for (Watcher *watcher = scheduler->watchers; watcher; watcher = watcher->next)
        watcher->listed = false;
    for (int i = 0; i < rows->count; i++) {
        Watcher *watcher = find_watcher(scheduler, db_cell(rows, i, 0));
        if (watcher)
            watcher->listed = true;
        if (watcher && (!watcher->started || watcher->finished))
            wake(watcher);
    }
    pthread_mutex_unlock(&scheduler->mutex);
}

/* Templates are left alone, as a connection to one would keep it from being copied. */
static bool
survey(Scheduler *scheduler, bool was_reached)
{
    Error error = {.arena = arena_new()};
    DbRows rows = {0};
    Db *db = libpq_connect(&scheduler->settings->service, NULL, &error);
    bool reached =
        db && db_query(db,
                       "SELECT datname FROM pg_database WHERE datallowconn AND NOT datistemplate"
                       " AND has_database_privilege(oid, 'CONNECT')",
                       &rows);
    libpq_close(db);
    if (!reached && was_reached)
        log_write(LOG_WARNING, "scheduler cannot reach the server, and keeps trying: %s",
                  error.message);
    if (reached)
        note_databases(scheduler, &rows);
    arena_free(error.arena);
    return reached;
}

/* Called with the mutex held. Returns whether a watcher ended for want of a connection. */
static bool
tend_watchers(Scheduler *scheduler)
{
    bool interrupted = false;
    int looking = 0;
    for (Watcher **link = &scheduler->watchers; *link;) {
        Watcher *watcher = *link;
        if (watcher->finished) {
            pthread_join(watcher->thread, NULL);
            interrupted |= watcher->interrupted;
            watcher->started = watcher->finished = false;
        }
        looking += watcher->started && !watcher->settled;
        if (watcher->started ||
            (!scheduler->stopping &&
             (watcher->woken || watcher->listed || freshness_is_shared(watcher->freshness)))) {
            link = &watcher->next;
            continue;
        }
        *link = watcher->next;
        freshness_release(watcher->freshness);
        free(watcher->database);
        free(watcher);
    }
    /* A server may have many databases, and few connections to spare for a look at each. */
    for (Watcher *watcher = scheduler->watchers; watcher && looking < 2; watcher = watcher->next) {
        if (watcher->woken && !watcher->started) {
            watcher->settled = watcher->interrupted = false;
            watcher->started = pthread_create(&watcher->thread, NULL, watcher_run, watcher) == 0;
            looking++;
        }
    }
    return interrupted;
}

static void *
supervise(void *argument)
{
    Scheduler *scheduler = argument;
    double next_survey = 0;
    bool reached = true;
    pthread_mutex_lock(&scheduler->mutex);
    while (!scheduler->stopping || scheduler->watchers) {
        if (!scheduler->stopping && clock_now() >= next_survey) {
            pthread_mutex_unlock(&scheduler->mutex);
            reached = survey(scheduler, reached);
            pthread_mutex_lock(&scheduler->mutex);
            next_survey = clock_now() + (reached ? SURVEY_SECONDS : RETRY_SECONDS);
        }
        if (tend_watchers(scheduler) && next_survey > clock_now() + RETRY_SECONDS)
            next_survey = clock_now() + RETRY_SECONDS;
        if (!scheduler->stopping || scheduler->watchers)
            clock_wait(&scheduler->changed, &scheduler->mutex,
                       scheduler->stopping ? clock_now() + RETRY_SECONDS : next_survey);
    }
    pthread_mutex_unlock(&scheduler->mutex);
    return NULL;
}

Scheduler *
scheduler_start(const SchedulerSettings *settings)
{
    Scheduler *scheduler = memory_checked(malloc(sizeof *scheduler));
    *scheduler = (Scheduler){.settings = settings,
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&scheduler->supervisor, NULL, supervise, scheduler) != 0)
        abort();
    return scheduler;
}

void
scheduler_stop(Scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->stopping = true;
    for (Watcher *watcher = scheduler->watchers; watcher; watcher = watcher->next)
        freshness_notify(watcher->freshness);
    pthread_cond_broadcast(&scheduler->changed);
    pthread_mutex_unlock(&scheduler->mutex);
    pthread_join(scheduler->supervisor, NULL);
    free(scheduler);
}
