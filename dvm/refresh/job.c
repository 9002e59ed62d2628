/* Runs refreshes and housekeeping. */
#include "dvm/refresh/job.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/commands/compile.h"
#include "dvm/commands/refresh.h"
#include "dvm/embedded.h"

/*
 * A refresh gives up a lock long before the server would look for a deadlock, so that a migration
 * is never the victim. One that is lost in a crash is lost with its frontier, and simply done
 * again.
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
    return db &&
           db_execute(db,
                      sql_format(db->arena,
                                 "SET lock_timeout = '250ms'; SET synchronous_commit = off;"
                                 " SET client_connection_check_interval = '1s'; SET work_mem = %L",
                                 scheduler->settings->work_mem));
}

static bool
tidy(Db *db, const Definition *definition, bool sweeps)
{
    const char *home = definition->home;
    Db *owner = compile_home_db(db, definition->owner, home);
    if (!db_execute(owner, sql_format(db->arena, "SELECT freshet.trim(%L, NULL)", home)))
        return false;
    const char *sweep = sql_format(db->arena,
                                   "SELECT freshet.demolish(home, stem, is_dropped) FROM (%s) l"
                                   " WHERE home = %L AND pg_get_userbyid(owner) = current_user",
                                   leftovers_sql, home);
    return !sweeps || (db_execute(owner, sweep) && db_begin(db) &&
                       db_end(db, capture_release(owner, home, RELEASE_OLD)));
}

/* The message can quote rows, so it goes to the owner and not to the log. */
static void
record_failure(Db *db, const Definition *definition)
{
    Error cause = *db->error;
    const char *message = arena_printf(db->arena, "%s%s%s", cause.message, cause.detail ? ": " : "",
                                       cause.detail ? cause.detail : "");
    (void)!db_execute(compile_home_db(db, definition->owner, definition->home),
                      sql_format(db->arena,
                                 "SELECT freshet.record_failure(freshet.definition(%L), %L, %L)",
                                 definition->oid, cause.sqlstate, message));
    *db->error = cause;
}

static JobOutcome
work(Worker *worker)
{
    const Error *error = &worker->error;
    if (!worker->db && !connect_worker(worker))
        return JOB_POSTPONED;
    Db *db = worker->db;
    db->arena = error->arena;
    Refresh refresh = {.scheduled = true};
    if (worker->kind == JOB_TIDY ? tidy(db, &worker->definition, worker->sweeps)
                                 : refresh_table(db, &worker->definition, &refresh))
        return JOB_SUCCEEDED;
    if (!libpq_is_connected(db) || error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE) ||
        error_is(error, SQLSTATE_QUERY_CANCELED) ||
        error_is(error, SQLSTATE_SERIALIZATION_FAILURE) ||
        error_is(error, SQLSTATE_DEADLOCK_DETECTED))
        return JOB_POSTPONED;
    if (worker->kind == JOB_REFRESH)
        record_failure(db, &worker->definition);
    return JOB_FAILED;
}

static void *
run(void *argument)
{
    Worker *worker = argument;
    Scheduler *scheduler = worker->watcher->scheduler;
    double start = clock_now();
    worker->outcome = work(worker);
    worker->seconds = clock_now() - start;
    pthread_mutex_lock(&scheduler->mutex);
    worker->done = true;
    scheduler->running--;
    pthread_cond_broadcast(&scheduler->changed);
    pthread_mutex_unlock(&scheduler->mutex);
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

Worker *
job_start(Watcher *watcher, Worker **workers, JobKind kind, const Definition *definition,
          bool sweeps)
{
    Scheduler *scheduler = watcher->scheduler;
    pthread_mutex_lock(&scheduler->mutex);
    bool room = scheduler->running < scheduler->settings->workers;
    scheduler->running += room;
    pthread_mutex_unlock(&scheduler->mutex);
    if (!room)
        return NULL;

    Worker *worker = idle_worker(watcher, workers, definition->owner);
    arena_free(worker->error.arena);
    worker->error = (Error){.arena = arena_new()};
    worker->definition = catalog_copy(worker->error.arena, definition);
    worker->kind = kind;
    worker->sweeps = sweeps;
    worker->busy = true;
    if (pthread_create(&worker->thread, NULL, run, worker) != 0)
        abort();
    return worker;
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
        Worker *worker = *workers;
        Scheduler *scheduler = worker->watcher->scheduler;
        pthread_mutex_lock(&scheduler->mutex);
        Db *db = worker->done ? NULL : worker->db;
        pthread_mutex_unlock(&scheduler->mutex);
        if (db)
            libpq_cancel(db);
        pthread_mutex_lock(&scheduler->mutex);
        if (!worker->done)
            clock_wait(&scheduler->changed, &scheduler->mutex, clock_now() + 0.1);
        pthread_mutex_unlock(&scheduler->mutex);
        while (job_collect(*workers))
            continue;
    }
}
