/* Runs a database's chores, and carries events between its sessions and the policy. */
#include "dvm/refresh/database.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "dvm/refresh/pipeline.h"
#include "dvm/refresh/round.h"
#include "dvm/refresh/table_list.h"

static const double SLOW_CHORE_SECONDS = 0.05;
static const double FIRST_RETRY = 0.01;
static const double LONGEST_RETRY = 1;

static const char CANNOT_CONNECT[] = "it cannot connect";

static const Chore *const CHORES[CHORE_COUNT] = {[CHORE_CATALOG] = &catalog_chore,
                                                 [CHORE_WATCHDOG] = &watchdog_chore,
                                                 [CHORE_POLL] = &poll_chore,
                                                 [CHORE_PROBE] = &probe_chore,
                                                 [CHORE_PROGRESS] = &progress_chore,
                                                 [CHORE_DELAYS] = &delays_chore,
                                                 [CHORE_HOUSEKEEPING] = &housekeeping_chore};

Database *
database_new(const char *name, const SchedulerSettings *settings, Workers *workers,
             void (*wake)(void *context), void *context)
{
    Database *database = memory_checked(malloc(sizeof *database));
    *database = (Database){.name = memory_checked(strdup(name)),
                           .freshness = freshness_new(wake, context),
                           .settings = settings,
                           .workers = workers,
                           .listed = true,
                           .list = table_list_new(),
                           .catalog_wanted = INFINITY};
    database->list->compare_interval = settings->compare_interval;
    return database;
}

void
database_free(Database *database)
{
    for (Job *job; (job = database->unconfirmed); arena_free(job->arena))
        database->unconfirmed = job->next;
    table_list_free(database->list);
    freshness_release(database->freshness);
    free(database->snapshot);
    free(database->stamp);
    free(database->name);
    free(database);
}

bool
database_remember(char **text, const char *value)
{
    if (*text && value ? strcmp(*text, value) == 0 : *text == value)
        return false;
    free(*text);
    *text = value ? memory_checked(strdup(value)) : NULL;
    return true;
}

bool
database_is_serving(const Database *database)
{
    return database->list->tables.count || database->list->schemas.count || database->restoring;
}

bool
database_can_refresh(const Database *database, double now)
{
    return database->monitored && !database->standby && now >= database->paused_until;
}

void
database_set_problem(Database *database, const char *problem, const char *detail, double now)
{
    if (database->problem != problem)
        log_write(LOG_WARNING, "scheduler skips database %s for now: %s", database->name,
                  detail ? detail : problem);
    if (!database->problem)
        database->problem_since = now;
    database->problem = problem;
    database->problem_matters = problem != CANNOT_CONNECT || database_is_serving(database) ||
                                database->settings->databases.count;
}

void
database_clear_problem(Database *database, const char *problem)
{
    if (database->problem != problem)
        return;
    log_write(LOG_INFO, "scheduler serves database %s again", database->name);
    database->problem = NULL;
}

void
database_want_catalog(Database *database, double now)
{
    database->catalog_wanted = fmin(database->catalog_wanted, now);
}

void
database_distrust(Database *database, double now)
{
    if (database->monitored)
        freshness_post_change(database->freshness, NULL);
    database->monitored = false;
    database->outdated = true;
    database->heartbeat = database->delays_reported = 0;
    database_remember(&database->snapshot, NULL);
    database_remember(&database->stamp, NULL);
    policy_distrust(database->list, now);
}

void
database_pause(Database *database, double seconds, double now)
{
    workers_disconnect(database->workers, database->name);
    database_distrust(database, now);
    database->paused_until = now + seconds;
}

void
database_take_events(Database *database, double now)
{
    TableList *list = database->list;
    Events events = freshness_take_events(database->freshness);
    /* The last reading may do, even if it is still under way. */
    const ChoreState *reading = &database->chores[CHORE_CATALOG];
    if (events.map_wanted > (reading->failures ? 0 : reading->started))
        database_want_catalog(database, now);
    if (!database_is_serving(database))
        return;
    list->epoch = clock_wall() - clock_now();
    database->outdated |= events.defines;
    if (events.defines)
        policy_note_migration(list);
    policy_note_writes(list, &events.written, now);
    policy_note_uncaptured(list, &events.uncaptured, now);
    EACH_SLOT(slot, &events.wanted)
        policy_note_reader(list, slot, freshness_wanted(database->freshness, slot));
    policy_tick(list, now);
}

void
database_publish(Database *database)
{
    TableList *list = database->list;
    EACH_SLOT(slot, &list->advanced)
        freshness_post_progress(database->freshness, slot, policy_slot_fresh(list, slot), false);
    EACH_SLOT(slot, &list->abandoned)
        freshness_post_progress(database->freshness, slot, list->abandoned_at, true);
    list->advanced = list->abandoned = (Tables){0};
}

static int
count_dropped(const TableList *old, const TableList *list)
{
    int dropped = 0;
    for (int i = 0; i < old->tables.count; i++)
        dropped += !pipeline_find(list, ((Entry *)old->tables.items[i])->definition.oid);
    return dropped;
}

/* A slot that has passed to a new table must be reset before sessions learn of that table. */
void
database_install(Database *database, TableList *list, DependencyMap *map, double as_of, double now)
{
    connections_note_drops(workers_connections(database->workers), database->name,
                           count_dropped(database->list, list), list->tables.count);
    database_publish(database);
    policy_adopt(list, database->list, now);
    table_list_free(database->list);
    database->list = list;
    database_publish(database);

    Tables uncaptured = {0};
    tables_join(&uncaptured, map ? map->anything.uncaptured : NULL);
    if (freshness_post_map(database->freshness, map, true, as_of))
        policy_note_uncaptured(list, &uncaptured, now);
    freshness_post_change(database->freshness, NULL);
}

/*
 * Only the monitor notices that DROP DATABASE or CREATE DATABASE waits for us to leave, and it
 * cannot connect while one does.
 */
void
database_release_unmonitored(Database *database)
{
    if (!database->monitored)
        connections_close_idle(workers_connections(database->workers), database->name, INFINITY);
}

static void
note_disconnection(Database *database, const Job *job, bool was_monitor, double now)
{
    if (was_monitor) {
        bool was_working = database->monitored;
        database_distrust(database, now);
        if (was_working && job->stop != STOP_SILENT)
            return;
    }
    if (database->monitored)
        return;
    database_set_problem(
        database, CANNOT_CONNECT,
        job->stop == STOP_SILENT ? "the server has stopped answering" : job->error.message, now);
    freshness_post_no_map(database->freshness, now);
}

static void
finish_chore(Job *job, bool was_monitor, double now)
{
    Database *database = job->database;
    ChoreKind kind = 0;
    while (database->chores[kind].job != job)
        kind++;
    ChoreState *state = &database->chores[kind];
    state->job = NULL;
    state->finished = now;
    state->seconds = job->disconnected ? state->seconds : job->seconds;
    state->failures = job->succeeded ? 0 : state->failures + (state->failures < 16);
    state->retry_after =
        job->succeeded ? 0 : now + fmin(LONGEST_RETRY, ldexp(FIRST_RETRY, state->failures - 1));
    if (job->disconnected && job->stop != STOP_ABANDONED)
        note_disconnection(database, job, was_monitor, now);
    else if (!job->disconnected && (was_monitor || !database_is_serving(database)))
        database_clear_problem(database, CANNOT_CONNECT);
    CHORES[kind]->finish(job, now);
    database->jobs--;
    arena_free(job->arena);

    if (!database_is_serving(database)) {
        database->monitored = false;
        database->heartbeat = database->delays_reported = 0;
    }
    database_release_unmonitored(database);
}

static void
finish_on_monitor(Job *job, double now)
{
    finish_chore(job, true, now);
}

static void
finish_elsewhere(Job *job, double now)
{
    finish_chore(job, false, now);
}

static Purpose
purpose_of(const Database *database, ChoreKind kind)
{
    return CHORES[kind]->may_be_slow && (!database_is_serving(database) ||
                                         database->chores[kind].seconds > SLOW_CHORE_SECONDS)
               ? PURPOSE_CATALOG
               : PURPOSE_MONITOR;
}

/* The watchdog's first answer says that the monitor connection works, and what the server is. */
static double
chore_time(const Database *database, ChoreKind kind, double now)
{
    const ChoreState *state = &database->chores[kind];
    bool allowed = !database_is_serving(database) ? kind == CHORE_CATALOG
                                                  : database->monitored || kind == CHORE_WATCHDOG;
    if (!allowed || state->job ||
        !workers_available(database->workers, purpose_of(database, kind), database->name))
        return INFINITY;
    return fmax(fmax(CHORES[kind]->due(database, now), state->finished),
                fmax(state->retry_after, database->paused_until));
}

static void
start_chore(Database *database, ChoreKind kind, double now)
{
    Job *job = workers_new_job(database, now);
    ChoreState *state = &database->chores[kind];
    state->started = now;
    if (!CHORES[kind]->prepare(job)) {
        state->finished = nextafter(now, INFINITY);
        workers_discard(database->workers, job, now);
        return;
    }
    Purpose purpose = purpose_of(database, kind);
    job->run = CHORES[kind]->run;
    job->finish = purpose == PURPOSE_MONITOR ? finish_on_monitor : finish_elsewhere;
    state->job = job;
    database->jobs++;
    connections_take(workers_connections(database->workers), job, purpose, database->name, NULL);
    /* The heartbeat and the delays are tied to the monitor's server process. */
    if (purpose == PURPOSE_MONITOR && job->connection->is_new && database->monitored)
        database->heartbeat = database->delays_reported = 0;
    workers_submit(database->workers, job);
}

/* The one that has waited longest goes first. */
double
database_start_chores(Database *database, double now)
{
    for (;;) {
        ChoreKind first = CHORE_CATALOG;
        double earliest = INFINITY;
        for (ChoreKind kind = 0; kind < CHORE_COUNT; kind++) {
            double time = chore_time(database, kind, now);
            first = time < earliest ? kind : first;
            earliest = fmin(time, earliest);
        }
        if (earliest > now)
            return earliest;
        start_chore(database, first, now);
    }
}
