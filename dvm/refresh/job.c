/* Workers: their threads, their connections, and the watchdog. */
#include "dvm/refresh/job.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sql.h"
#include "dvm/commands/refresh.h"
#include "dvm/embedded.h"

enum {
    CANCEL_MICROSECONDS = 20000
};

/*
 * A refresh gives up a lock long before the server would look for a deadlock, so that a migration
 * is never the victim. Its commit need not wait for the disk: a refresh that is lost in a crash is
 * lost with its frontier, and is done again.
 */
static bool
connect_worker(Worker *worker)
{
    Scheduler *scheduler = worker->watcher->scheduler;
    Db *db =
        libpq_connect(&scheduler->settings->service, worker->watcher->database, &worker->error);
    pthread_mutex_lock(&scheduler->mutex);
    worker->db = db;
    pthread_mutex_unlock(&scheduler->mutex);
    DbRows backend = {0};
    if (!db ||
        !db_query(db,
                  sql_format(db->arena,
                             "SET lock_timeout = '250ms'; SET synchronous_commit = off;"
                             " SET client_connection_check_interval = '1s'; SET work_mem = %L;"
                             " SELECT pg_backend_pid()",
                             scheduler->settings->work_mem),
                  &backend))
        return false;
    atomic_store(&worker->backend, db_cell_int(&backend, 0, 0));
    return true;
}

static bool
explain_overrun(Worker *worker)
{
    Scheduler *scheduler = worker->watcher->scheduler;
    worker->ended = worker->db;
    bool connected = connect_worker(worker);
    error_set(&worker->error, SQLSTATE_QUERY_CANCELED,
              "the refresh was ended after refresh_timeout, which is %.0f seconds",
              scheduler->settings->refresh_timeout);
    return connected;
}

static JobOutcome
work(Worker *worker)
{
    const Error *error = &worker->error;
    Watcher *watcher = worker->watcher;
    bool is_new = !worker->db;
    if (is_new && !connect_worker(worker))
        return JOB_POSTPONED;
    if (task_run(worker->db, watcher->scheduler->settings, watcher->freshness, &worker->task))
        return JOB_SUCCEEDED;
    if (worker->extra)
        return JOB_POSTPONED;
    /* A connection cannot forget a custom setting that another table's refresh has set. */
    if (!is_new && error_is(error, SQLSTATE_NOT_IN_PREREQUISITE_STATE)) {
        pthread_mutex_lock(&watcher->scheduler->mutex);
        worker->ended = worker->db;
        worker->db = NULL;
        pthread_mutex_unlock(&watcher->scheduler->mutex);
        return JOB_POSTPONED;
    }
    if (atomic_load(&worker->overran)
            ? !explain_overrun(worker)
            : !libpq_is_connected(worker->db) || refresh_is_transient(error) ||
                  task_is_outdated(worker->db, &worker->task))
        return JOB_POSTPONED;
    if (!worker->task.tidies)
        refresh_record_failure(worker->db, &worker->task.definition, clock_now() - worker->started);
    return JOB_FAILED;
}

static void *
run(void *argument)
{
    Worker *worker = argument;
    Scheduler *scheduler = worker->watcher->scheduler;
    worker->outcome = work(worker);
    worker->seconds = clock_now() - worker->started;
    pthread_mutex_lock(&scheduler->mutex);
    worker->done = true;
    scheduler->running -= !worker->extra;
    pthread_mutex_unlock(&scheduler->mutex);
    freshness_notify(worker->watcher->freshness);
    return NULL;
}

static Worker *
idle_worker(Watcher *watcher, Worker **workers, const char *owner)
{
    for (Worker *worker = *workers; worker; worker = worker->next)
        if (!worker->busy && strcmp(worker->owner, owner) == 0)
            return worker;
    while (*workers)
        workers = &(*workers)->next;
    *workers = memory_checked(malloc(sizeof **workers));
    **workers = (Worker){.watcher = watcher, .error.arena = arena_new()};
    (void)snprintf((*workers)->owner, sizeof(*workers)->owner, "%s", owner);
    return *workers;
}

static Worker *
clear_job(Worker *worker)
{
    arena_free(worker->error.arena);
    worker->error = (Error){.arena = arena_new()};
    if (worker->db)
        worker->db->arena = worker->error.arena;
    return worker;
}

Worker *
job_reserve(Watcher *watcher, Worker **workers, const char *owner)
{
    Scheduler *scheduler = watcher->scheduler;
    pthread_mutex_lock(&scheduler->mutex);
    bool room = scheduler->running < scheduler->settings->workers;
    scheduler->running += room;
    pthread_mutex_unlock(&scheduler->mutex);
    if (!room)
        return NULL;

    return clear_job(idle_worker(watcher, workers, owner));
}

void
job_reserve_extra(Watcher *watcher, Worker **worker)
{
    clear_job(idle_worker(watcher, worker, ""))->extra = true;
}

void
job_start(Worker *worker, double now)
{
    worker->busy = true;
    worker->started = now;
    atomic_store(&worker->overran, false);
    if (pthread_create(&worker->thread, NULL, run, worker) != 0)
        abort();
}

Worker *
job_collect(Worker *workers)
{
    for (Worker *worker = workers; worker; worker = worker->next) {
        pthread_mutex_lock(&worker->watcher->scheduler->mutex);
        bool done = worker->done;
        worker->done = false;
        pthread_mutex_unlock(&worker->watcher->scheduler->mutex);
        if (!done)
            continue;
        pthread_join(worker->thread, NULL);
        libpq_close(worker->ended);
        worker->ended = NULL;
        worker->busy = false;
        worker->idle_since = clock_now();
        if (worker->db && !libpq_is_connected(worker->db)) {
            libpq_close(worker->db);
            worker->db = NULL;
        }
        return worker;
    }
    return NULL;
}

/* An owner's code can swallow a cancel, so the whole connection goes. */
bool
job_end_overruns(Db *db, Worker *workers, double started_before)
{
    for (Worker *worker = workers; worker; worker = worker->next)
        if (worker->busy && worker->started < started_before &&
            !atomic_exchange(&worker->overran, true) &&
            !db_execute(db, sql_format(db->arena,
                                       "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                                       " WHERE pid = %d AND usename = session_user",
                                       atomic_load(&worker->backend))))
            return false;
    return true;
}

bool
job_yield(Db *db, const Worker *workers, double started_before)
{
    List backends = {0};
    for (const Worker *worker = workers; worker; worker = worker->next)
        if (worker->busy && worker->started < started_before)
            list_add(db->arena, &backends,
                     sql_format(db->arena, "%d", atomic_load(&worker->backend)));
    return !backends.count ||
           db_execute(db, sql_fill(db->arena, yield_sql,
                                   {"backends", list_join(db->arena, &backends, ",")}));
}

void
job_dismiss(Worker **workers, double idle_before)
{
    while (*workers) {
        Worker *worker = *workers;
        if (worker->busy || worker->idle_since >= idle_before) {
            workers = &worker->next;
            continue;
        }
        *workers = worker->next;
        libpq_close(worker->db);
        arena_free(worker->error.arena);
        free(worker);
    }
}

/* A cancel that arrives between two statements does nothing, so it is sent until the job ends. */
void
job_stop_all(Worker **workers)
{
    for (job_dismiss(workers, INFINITY); *workers; job_dismiss(workers, INFINITY)) {
        for (Worker *worker = *workers; worker; worker = worker->next) {
            Scheduler *scheduler = worker->watcher->scheduler;
            pthread_mutex_lock(&scheduler->mutex);
            Db *db = worker->done ? NULL : worker->db;
            pthread_mutex_unlock(&scheduler->mutex);
            if (db)
                libpq_cancel(db);
        }
        usleep(CANCEL_MICROSECONDS);
        while (job_collect(*workers))
            continue;
    }
}
