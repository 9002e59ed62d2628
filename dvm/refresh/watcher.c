/* Watches one database: notices commits, finds what they made due, and starts the jobs. */
#include "dvm/refresh/watcher.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "dvm/refresh/probe.h"

static const double SHORTEST_POLL = 0.005;
static const double LONGEST_POLL = 0.1;
static const double LOAD_SECONDS = 1;
static const double IDLE_LOAD_SECONDS = 30;
static const double IDLE_WORKER_SECONDS = 30;

/* DROP DATABASE, and CREATE DATABASE with it as the template, wait briefly for us to leave. */
static const char WANTED_ALONE[] =
    "SELECT pg_is_in_recovery(), EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.objid"
    " WHERE l.classid = d.tableoid AND datname = current_database() AND l.granted"
    " AND l.mode IN ('ShareLock', 'AccessExclusiveLock'))";

typedef struct Watch {
    Watcher *watcher;
    Db *db;
    Error error;
    Agenda agenda;
    Prober prober;
    Worker *workers;
    const char *snapshot; /* its text changes whenever a transaction that wrote ends */
    Arena *snapshot_arena;
    double active; /* when it last did */
    double looked;
    double loaded;
    bool unloaded;
    bool standby;
    bool leaving;
} Watch;

static bool
notice_commits(Watch *watch, double now)
{
    const char *snapshot = NULL;
    if (!db_value(watch->db, "SELECT pg_current_snapshot()", &snapshot))
        return false;
    if (watch->snapshot && strcmp(snapshot, watch->snapshot) == 0)
        return true;
    arena_free(watch->snapshot_arena);
    watch->snapshot_arena = arena_new();
    watch->snapshot = arena_strdup(watch->snapshot_arena, snapshot);
    watch->active = now;
    watch->unloaded = true;
    for (int i = 0; i < watch->agenda.entries.count; i++) {
        Entry *entry = watch->agenda.entries.items[i];
        entry->unprobed = entry->unchecked = true;
    }
    return true;
}

static bool
look_around(Watch *watch, bool woken, double now)
{
    if (!woken && now < watch->looked + LOAD_SECONDS)
        return true;
    DbRows rows = {0};
    if (!db_query(watch->db, WANTED_ALONE, &rows))
        return false;
    watch->looked = now;
    watch->standby = db_cell_true(&rows, 0, 0);
    watch->leaving = db_cell_true(&rows, 0, 1);
    job_dismiss(&watch->workers, now - IDLE_WORKER_SECONDS);
    if (!woken && !watch->unloaded && now < watch->loaded + IDLE_LOAD_SECONDS)
        return true;
    bool present = false;
    watch->unloaded = false;
    watch->loaded = now;
    if (!catalog_check(watch->db, &watch->watcher->scheduler->settings->service, &present))
        return false;
    if (!present)
        watch->agenda.entries.count = 0;
    if (!present || agenda_load(watch->db, &watch->agenda))
        return true;
    /* A table may have been dropped just then, which is no reason to cancel the running jobs. */
    watch->unloaded = true;
    return watch->agenda.entries.count && libpq_is_connected(watch->db);
}

static bool
step(Watch *watch, bool woken)
{
    double now = clock_now();
    for (const Worker *worker; (worker = job_collect(watch->workers));)
        agenda_note(&watch->agenda, worker);
    if (!notice_commits(watch, now) || !look_around(watch, woken, now))
        return false;
    if (watch->standby || watch->leaving)
        return true;
    if (!probe_agenda(watch->db, &watch->prober, &watch->agenda, now))
        return false;
    for (Entry *entry; (entry = agenda_next(&watch->agenda, clock_now())) &&
                       job_start(watch->watcher, &watch->workers, entry->kind, &entry->definition,
                                 entry->sweeps);) {
        entry->running = true;
        entry->due = INFINITY;
    }
    return true;
}

/* Polls quickly just after a commit, and ever more slowly while nothing happens. */
static double
next_step(const Watch *watch)
{
    double now = clock_now();
    bool follows = false;
    for (int i = 0; i < watch->agenda.entries.count; i++) {
        const Entry *entry = watch->agenda.entries.items[i];
        follows |= entry->kind == JOB_REFRESH && !isinf(entry->period);
    }
    if (!follows || watch->standby)
        return now + LOAD_SECONDS;
    return now + fmin(LONGEST_POLL, fmax(SHORTEST_POLL, (now - watch->active) / 10));
}

/* Returns false when it is time to stop. */
static bool
wait_for_step(Watch *watch, double deadline, bool *woken)
{
    Watcher *watcher = watch->watcher;
    Scheduler *scheduler = watcher->scheduler;
    pthread_mutex_lock(&scheduler->mutex);
    if (watch->snapshot && !watcher->settled) {
        watcher->settled = true;
        watcher->reported = false;
        pthread_cond_broadcast(&scheduler->changed);
    }
    while (!scheduler->stopping && !watcher->woken && clock_now() < deadline)
        clock_wait(&scheduler->changed, &scheduler->mutex, deadline);
    *woken = watcher->woken;
    watcher->woken = false;
    bool going = !scheduler->stopping;
    pthread_mutex_unlock(&scheduler->mutex);
    return going;
}

static bool
watch_database(Watch *watch)
{
    bool woken = false;
    if (!db_execute(watch->db,
                    "SET lock_timeout = '50ms'; SET statement_timeout = '10s'; SET jit = off"))
        return false;
    while (wait_for_step(watch, watch->snapshot ? next_step(watch) : 0, &woken)) {
        arena_free(watch->error.arena);
        watch->db->arena = watch->error.arena = arena_new();
        if (!step(watch, woken))
            return false;
        if (watch->leaving || !watch->agenda.entries.count)
            break;
    }
    return true;
}

void *
watcher_run(void *argument)
{
    Watcher *watcher = argument;
    Scheduler *scheduler = watcher->scheduler;
    Watch watch = {watcher, .error.arena = arena_new(), .agenda.arena = arena_new(),
                   .prober.arena = arena_new(), .snapshot_arena = arena_new()};
    watch.db = libpq_connect(&scheduler->settings->service, watcher->database, &watch.error);
    bool well = watch.db && watch_database(&watch);
    job_stop_all(&watch.workers);
    libpq_close(watch.db);

    pthread_mutex_lock(&scheduler->mutex);
    if (!well && !watcher->reported)
        log_write(LOG_WARNING, "scheduler skips database %s for now: %s", watcher->database,
                  watch.error.message);
    watcher->reported = !well;
    watcher->woken &= watch.snapshot != NULL;
    watcher->interrupted = watch.agenda.entries.count > 0;
    watcher->finished = true;
    pthread_cond_broadcast(&scheduler->changed);
    pthread_mutex_unlock(&scheduler->mutex);

    arena_free(watch.error.arena);
    arena_free(watch.agenda.arena);
    arena_free(watch.prober.arena);
    arena_free(watch.snapshot_arena);
    return NULL;
}
