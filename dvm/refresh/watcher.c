/* Watches one database: notices commits, finds what they made due, and starts the jobs. */
#include "dvm/refresh/watcher.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/sql.h"
#include "dvm/catalog/catalog.h"
#include "dvm/embedded.h"
#include "dvm/refresh/pacing.h"
#include "dvm/refresh/probe.h"
#include "dvm/refresh/verifier.h"

enum {
    CHECKS_PER_RELOAD = 64
};

static const double SHORTEST_POLL = 0.005;
static const double LONGEST_POLL = 0.1;
static const double LOOK_SECONDS = 1;
static const double LOOK_REST_PER_SECOND = 50; /* a large catalog is looked at less often */
static const double RELOAD_SECONDS = 60;
static const double STATISTICS_SECONDS = 12; /* the server's counts can lag a commit by ten */
static const double HOUSE_REST_PER_SECOND = 200;
/* A login has a database looked at again after this, if it had no stream table or refused us. */
static const double KNOWN_SECONDS = 2;
static const double REFUSED_SECONDS = 30;
static const double IDLE_WORKER_SECONDS = 30;

/* DROP DATABASE, and CREATE DATABASE with it as the template, wait briefly for us to leave. */
static const char WANTED_ALONE[] =
    "SELECT pg_is_in_recovery(),"
    " EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.objid"
    " WHERE l.classid = d.tableoid AND datname = current_database() AND l.granted"
    " AND l.mode IN ('ShareLock', 'AccessExclusiveLock'))";

typedef struct Watch {
    Watcher *watcher;
    Freshness *freshness;
    const SchedulerSettings *settings;
    Db *db;
    Error error;
    Agenda agenda;
    Prober prober;
    Verifier verifier;
    Worker *workers;

    Arena *texts;         /* holds the next two */
    const char *snapshot; /* its text changes whenever a transaction that wrote ends */
    const char *stamp;    /* and this whenever the catalog changes */
    double active;        /* when the snapshot last changed */
    double next_poll;
    double next_look;
    double next_stamp;
    double next_house;
    double housed;
    double loaded;
    int last_checked;
    bool unstamped; /* something has committed since the stamp was read */
    bool unread;    /* and since the tables' progress was */
    bool eventful;  /* or since health was looked at */
    bool outdated;  /* the catalog is known to have changed */
    bool restoring;
    bool standby;
    bool leaving;
} Watch;

/* Asks for a text that is remembered, and says whether it has changed. */
static bool
has_changed(Watch *watch, const char *question, const char **text, bool *changed)
{
    const char *answer = NULL;
    if (!db_value(watch->db, question, &answer))
        return false;
    *changed = !*text || strcmp(answer, *text) != 0;
    if (!*changed)
        return true;
    Arena *texts = arena_new();
    *text = answer;
    watch->snapshot = arena_strdup(texts, watch->snapshot);
    watch->stamp = arena_strdup(texts, watch->stamp);
    arena_free(watch->texts);
    watch->texts = texts;
    return true;
}

/* For writes that bypass the proxy. It polls quickly just after a commit, then ever more slowly. */
static bool
notice_commits(Watch *watch, double now)
{
    bool changed = false;
    if (now < watch->next_poll)
        return true;
    if (!has_changed(watch, "SELECT pg_current_snapshot()", &watch->snapshot, &changed))
        return false;
    bool follows = false;
    for (int i = 0; i < watch->agenda.tables.count; i++) {
        Entry *entry = watch->agenda.tables.items[i];
        entry->is.unprobed |= changed;
        follows |= entry->follows;
    }
    watch->active = changed ? now : watch->active;
    if (changed)
        freshness_post_change(watch->freshness, NULL);
    watch->unstamped |= changed;
    watch->unread |= changed;
    watch->eventful |= changed;
    watch->next_poll =
        now + (!follows || watch->standby
                   ? LOOK_SECONDS
                   : fmin(LONGEST_POLL, fmax(SHORTEST_POLL, (now - watch->active) / 10)));
    return true;
}

/* The stamp misses rare changes, such as to a role. So without one, tables are checked in turn. */
static void
ask_for_checks(Watch *watch, bool changed)
{
    const List *tables = &watch->agenda.tables;
    for (int i = 0; i < tables->count && (changed || i < CHECKS_PER_RELOAD); i++) {
        watch->last_checked = (watch->last_checked + 1) % tables->count;
        ((Entry *)tables->items[watch->last_checked])->is.unchecked = true;
    }
}

static bool
load(Watch *watch, bool changed, double now)
{
    if (!agenda_load(watch->db, watch->freshness, &watch->agenda))
        return false;
    ask_for_checks(watch, changed);
    DependencyMap *map =
        watch->agenda.tables.count ? agenda_load_map(watch->db, &watch->agenda) : NULL;
    if (watch->agenda.tables.count && !map)
        return false;
    Events uncaptured = {.time = now};
    tables_join(&uncaptured.uncaptured_at, map ? map->anything.uncaptured : NULL);
    if (freshness_post_map(watch->freshness, map, true, now))
        pacing_take_events(&watch->agenda, watch->freshness, &uncaptured);
    watch->loaded = now;
    watch->unread = true;
    watch->next_look = watch->next_poll = 0;
    /* With no table left the watcher ends, so its chores cannot wait. */
    watch->next_house =
        watch->agenda.tables.count ? fmin(watch->next_house, watch->housed + 2 * LOOK_SECONDS) : 0;
    return true;
}

static bool
read_catalog(Watch *watch, double now)
{
    bool present = false;
    bool changed = false;
    /* Once there are tables to refresh, a restore into the same database is no reason to stop. */
    if (!watch->agenda.tables.count && !catalog_is_restoring(watch->db, &watch->restoring))
        return false;
    if (!watch->restoring && !catalog_check(watch->db, &watch->settings->service, &present)) {
        watch->restoring = error_is(&watch->error, SQLSTATE_OBJECT_IN_USE);
        if (!watch->restoring)
            return false;
    }
    /* A catalog that has gone may only have been renamed. */
    if (!present && !watch->restoring && watch->agenda.tables.count &&
        !catalog_is_restoring(watch->db, &watch->restoring))
        return false;
    if (!present || watch->restoring) {
        watch->agenda.tables.count = watch->agenda.homes.count = 0;
        freshness_post_map(watch->freshness, NULL, true, now);
        return true;
    }
    if (!has_changed(watch, catalog_stamp_sql, &watch->stamp, &changed))
        return false;
    if (changed || now >= watch->loaded + RELOAD_SECONDS)
        return load(watch, changed, now);
    freshness_post_map(watch->freshness, NULL, false, now);
    return true;
}

static bool
follow_catalog(Watch *watch, bool at_once, double now)
{
    bool wanted = watch->outdated || (watch->unstamped && now >= watch->next_look) ||
                  now >= watch->loaded + RELOAD_SECONDS;
    if (!at_once && !(wanted && now >= watch->next_stamp))
        return true;
    now = clock_now();
    bool read = read_catalog(watch, now);
    watch->next_stamp =
        clock_now() + fmin(RELOAD_SECONDS / 10, (clock_now() - now) * LOOK_REST_PER_SECOND);
    watch->unstamped = false;
    watch->outdated = !read || watch->restoring;
    if (watch->restoring)
        watch->next_stamp = now + LONGEST_POLL;
    if (read)
        return true;
    /* A table may have been dropped just then, which is no reason to cancel the running jobs. */
    watch->stamp = NULL;
    watch->next_stamp = now + SHORTEST_POLL;
    return watch->agenda.tables.count && libpq_is_connected(watch->db);
}

/* It writes only if there is something to announce or delete. If it fails, it is tried later. */
static void
keep_house(Watch *watch, double now)
{
    const SchedulerSettings *settings = watch->settings;
    DbRows waiting = {0};
    if (watch->standby || watch->leaving || !watch->stamp || watch->restoring ||
        now < watch->next_house ||
        (now > watch->active + STATISTICS_SECONDS && !watch->eventful &&
         now < watch->housed + RELOAD_SECONDS))
        return;
    double start = clock_now();
    watch->eventful =
        !db_query(watch->db,
                  sql_format(watch->db->arena, "SELECT freshet.keeper(%d, %d, %d)",
                             settings->history_days, settings->history_rows, settings->max_backlog),
                  &waiting) ||
        db_cell_true(&waiting, 0, 0);
    watch->housed = now;
    watch->next_house = now + fmin(RELOAD_SECONDS, (clock_now() - start) * HOUSE_REST_PER_SECOND);
}

static bool
look_around(Watch *watch, double now)
{
    DbRows rows = {0};
    if (now < watch->next_look)
        return true;
    if (!db_query(watch->db, WANTED_ALONE, &rows))
        return false;
    watch->next_look = now + LOOK_SECONDS;
    watch->standby = db_cell_true(&rows, 0, 0);
    watch->leaving = db_cell_true(&rows, 0, 1);
    job_dismiss(&watch->workers, now - IDLE_WORKER_SECONDS);
    double timeout = watch->settings->refresh_timeout;
    if ((timeout > 0 && !job_end_overruns(watch->db, watch->workers, now - timeout)) ||
        !job_yield(watch->db, watch->workers, now - LOOK_SECONDS / 2))
        return false;
    if (watch->unread && watch->agenda.tables.count)
        watch->unread = !agenda_read_progress(watch->db, &watch->agenda, watch->settings) ||
                        now < watch->active + STATISTICS_SECONDS;
    keep_house(watch, now);
    return libpq_is_connected(watch->db);
}

/* Returns false if it stopped for want of a worker. */
static bool
start_jobs(Watch *watch, double now)
{
    for (Entry *entry; !watch->standby && (entry = pacing_next(&watch->agenda, now));) {
        Worker *worker = job_reserve(watch->watcher, &watch->workers, entry->definition.owner);
        if (!worker)
            return false;
        worker->task =
            pacing_start(worker->error.arena, &watch->agenda, watch->freshness, entry, now);
        verifier_join_refresh(&watch->verifier, entry, &worker->task, now);
        job_start(worker, clock_now());
    }
    return true;
}

/* Jobs are started before anything is asked of the server, and again after. */
static bool
step(Watch *watch, const Events *events, bool woken, bool *crowded)
{
    double now = events->time;
    for (const Worker *worker; (worker = job_collect(watch->workers));) {
        /* Sessions must know what a table now reads before they are told that it is fresh. */
        if (worker->task.misinformed && !follow_catalog(watch, true, now))
            return false;
        pacing_finish(&watch->agenda, watch->freshness, worker);
        verifier_follow_refresh(&watch->verifier, worker);
        if (worker->outcome == JOB_FAILED)
            watch->next_house = fmin(watch->next_house, watch->housed + LOOK_SECONDS);
    }
    watch->outdated |= events->defines;
    bool at_once = woken || events->map_wanted;
    if (at_once && !follow_catalog(watch, true, now))
        return false;
    pacing_take_events(&watch->agenda, watch->freshness, events);
    if (!at_once)
        start_jobs(watch, now);
    if (!notice_commits(watch, now) || !follow_catalog(watch, false, now) ||
        !look_around(watch, now))
        return false;
    if (watch->standby || watch->leaving)
        return true;
    if (!probe_agenda(watch->db, &watch->prober, &watch->agenda, watch->freshness, now) ||
        !verifier_step(&watch->verifier, watch->db, &watch->agenda, watch->active, now))
        return false;
    *crowded = !start_jobs(watch, now);
    return true;
}

/* Also sets the tables of whose commits there is no need to hear before then. */
static double
next_step(const Watch *watch, bool crowded, Tables *absorbed)
{
    const Agenda *agenda = &watch->agenda;
    double now = clock_now();
    double next = fmin(watch->next_poll, watch->next_look);
    if (watch->outdated)
        next = fmin(next, watch->next_stamp);
    if (!watch->standby)
        next = fmin(next, watch->verifier.next);
    if (!watch->standby && !crowded)
        next = fmin(next, probe_next_time(&watch->prober, agenda));
    for (int i = 0; i < agenda->tables.count; i++) {
        const Entry *entry = agenda->tables.items[i];
        const Standing *is = &entry->is;
        if (!entry->follows || entry->derived || is->running || is->hinted || !isinf(is->due))
            tables_add(absorbed, entry->slot);
        if (!watch->standby)
            next = fmin(next, fmax(pacing_start_time(entry), crowded ? now + SHORTEST_POLL : 0));
        if (is->wanted > is->fresh && is->goal <= is->fresh)
            next = now;
    }
    return next;
}

/* Returns false when it is time to stop. */
static bool
report_in(Watch *watch, bool *woken)
{
    Watcher *watcher = watch->watcher;
    Scheduler *scheduler = watcher->scheduler;
    pthread_mutex_lock(&scheduler->mutex);
    if (watch->snapshot && !watcher->settled) {
        watcher->settled = true;
        watcher->reported = false;
        pthread_cond_broadcast(&scheduler->changed);
    }
    if (watcher->settled)
        watcher->known_until = watch->restoring ? 0 : INFINITY;
    *woken = watcher->woken;
    watcher->woken = false;
    bool going = !scheduler->stopping;
    pthread_mutex_unlock(&scheduler->mutex);
    return going;
}

static bool
watch_database(Watch *watch)
{
    if (!db_execute(watch->db,
                    "SET lock_timeout = '50ms'; SET statement_timeout = '10s'; SET jit = off"))
        return false;
    for (bool crowded = false, woken;;) {
        Tables absorbed = {0};
        Events events;
        freshness_await_events(watch->freshness, &absorbed, next_step(watch, crowded, &absorbed),
                               &events);
        if (!report_in(watch, &woken))
            return true;
        arena_free(watch->error.arena);
        watch->db->arena = watch->error.arena = arena_new();
        if (!step(watch, &events, woken || !watch->snapshot, &crowded))
            return false;
        if (watch->leaving ||
            !(watch->agenda.tables.count + watch->agenda.homes.count + watch->restoring))
            return true;
    }
}

void *
watcher_run(void *argument)
{
    Watcher *watcher = argument;
    Scheduler *scheduler = watcher->scheduler;
    Watch watch = {watcher,
                   watcher->freshness,
                   scheduler->settings,
                   .error.arena = arena_new(),
                   .agenda.arena = arena_new(),
                   .prober.arena = arena_new(),
                   .verifier.watcher = watcher,
                   .texts = arena_new()};
    watch.db = libpq_connect(&scheduler->settings->service, watcher->database, &watch.error);
    bool well = watch.db && watch_database(&watch);
    /* A worker that is connecting waits for whoever wants the database alone, who waits for us. */
    libpq_close(watch.db);
    job_stop_all(&watch.workers);
    verifier_stop(&watch.verifier);
    /* Nobody is to wait for a look that failed. */
    if (!well)
        freshness_post_map(watcher->freshness, NULL, false, clock_now());

    pthread_mutex_lock(&scheduler->mutex);
    if (!well && !watcher->reported)
        log_write(LOG_WARNING, "scheduler skips database %s for now: %s", watcher->database,
                  watch.error.message);
    watcher->reported = !well;
    watcher->woken &= watch.snapshot != NULL;
    watcher->interrupted = watch.agenda.tables.count > 0;
    watcher->known_until =
        watcher->interrupted ? 0 : clock_now() + (well ? KNOWN_SECONDS : REFUSED_SECONDS);
    watcher->finished = true;
    pthread_cond_broadcast(&scheduler->changed);
    pthread_mutex_unlock(&scheduler->mutex);

    arena_free(watch.error.arena);
    arena_free(watch.agenda.arena);
    arena_free(watch.prober.arena);
    arena_free(watch.texts);
    return NULL;
}
