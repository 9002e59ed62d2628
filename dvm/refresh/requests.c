/* Where other threads meet the scheduler: what they ask of it, and what it tells them. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "dvm/refresh/scheduler_state.h"

/* A login has a database looked at again after this, if it had no stream table or refused us. */
static const double KNOWN_SECONDS = 2;
static const double REFUSED_SECONDS = 30;
static const double PROBLEM_SECONDS = 2; /* a shorter one is only logged */

void
requests_notify(void *context)
{
    event_active(((Scheduler *)context)->wake_up, EV_TIMEOUT, 0);
}

Database *
requests_find_database(Scheduler *scheduler, const char *name)
{
    const List *served = &scheduler->settings->databases;
    if (served->count && list_find(served, name) < 0)
        return NULL;
    for (Database *database = scheduler->databases; database; database = database->next)
        if (strcmp(database->name, name) == 0)
            return database;
    Database *database =
        database_new(name, scheduler->settings, scheduler->workers, requests_notify, scheduler);
    database->next = scheduler->databases;
    scheduler->databases = database;
    return database;
}

Database *
requests_take(Scheduler *scheduler, bool *stopping, double now)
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

void
requests_post_status(Scheduler *scheduler, bool idle, double now)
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

void
scheduler_wake(Scheduler *scheduler, const char *name)
{
    pthread_mutex_lock(&scheduler->mutex);
    Database *database = requests_find_database(scheduler, name);
    if (database)
        database->status.woken = true;
    pthread_mutex_unlock(&scheduler->mutex);
    requests_notify(scheduler);
}

Freshness *
scheduler_join(Scheduler *scheduler, const char *name, bool *unknown)
{
    pthread_mutex_lock(&scheduler->mutex);
    Database *database = requests_find_database(scheduler, name);
    Freshness *freshness = database ? freshness_hold(database->freshness) : NULL;
    bool outdated = database && clock_now() >= database->status.known_until;
    *unknown = outdated && !database->status.failing;
    if (outdated)
        database->status.woken = true;
    scheduler->joined = true;
    pthread_mutex_unlock(&scheduler->mutex);
    if (outdated)
        requests_notify(scheduler);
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
