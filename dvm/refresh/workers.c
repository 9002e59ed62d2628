/* Hands jobs to a pool that has a thread for each that may run at once, and takes them back. */
#include "dvm/refresh/workers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

enum {
    MONITOR_JOBS = 4,
    OTHER_JOBS =
        MONITOR_JOBS + 4 /* beyond `workers`: a quick round, two on catalogs, a comparison */
};

struct Workers {
    Pool *pool;
    Connections connections;
    void (*wake)(void *context);
    void *context;
    pthread_mutex_t mutex; /* guards the next */
    Job *ended;
};

Workers *
workers_new(const SchedulerSettings *settings, void (*wake)(void *context), void *context)
{
    Pool *pool = pool_start(settings->workers + OTHER_JOBS);
    if (!pool)
        return NULL;
    Workers *workers = memory_checked(malloc(sizeof *workers));
    *workers = (Workers){pool, {settings, NULL}, wake, context, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return workers;
}

Connections *
workers_connections(Workers *workers)
{
    return &workers->connections;
}

bool
workers_available(Workers *workers, Purpose purpose, const char *database)
{
    int monitoring = 0;
    for (const Connection *each = workers->connections.all; each; each = each->next)
        monitoring += each->job && each->purpose == PURPOSE_MONITOR;
    return (purpose != PURPOSE_MONITOR || monitoring < MONITOR_JOBS) &&
           connections_available(&workers->connections, purpose, database);
}

static void
run(void *argument)
{
    Job *job = argument;
    Workers *workers = job->workers;
    Connection *connection = job->connection;
    Db *db = job->stop == STOP_ABANDONED ? NULL : connection_open(connection, &job->error);
    double start = clock_now();
    job->succeeded = db && job->run(job, db);
    job->seconds = clock_now() - start;
    job->disconnected = !db || !connection->db || !libpq_is_connected(connection->db);

    pthread_mutex_lock(&workers->mutex);
    Job **end = &workers->ended;
    while (*end)
        end = &(*end)->next;
    *end = job;
    pthread_mutex_unlock(&workers->mutex);
    workers->wake(workers->context);
}

bool
workers_lack_threads(const Workers *workers)
{
    return pool_is_short(workers->pool);
}

Job *
workers_new_job(Database *database, double now)
{
    Arena *arena = arena_new();
    Job *job = arena_make(arena, Job);
    job->arena = job->error.arena = arena;
    job->database = database;
    job->started = now;
    error_set(&job->error, SQLSTATE_CONNECTION_FAILURE, "the connection was closed");
    return job;
}

void
workers_submit(Workers *workers, Job *job)
{
    job->workers = workers;
    job->work = (Work){.run = run, .argument = job};
    if (workers->pool)
        pool_submit(workers->pool, &job->work);
}

void
workers_discard(Workers *workers, Job *job, double now)
{
    if (job->connection)
        connections_return(&workers->connections, job->connection, now);
    arena_free(job->arena);
}

void
workers_collect(Workers *workers, double now)
{
    pthread_mutex_lock(&workers->mutex);
    Job *ended = workers->ended;
    workers->ended = NULL;
    pthread_mutex_unlock(&workers->mutex);
    for (Job *job; (job = ended);) {
        ended = job->next;
        connections_return(&workers->connections, job->connection, now);
        job->connection = NULL;
        job->finish(job, now);
    }
}

void
workers_disconnect(Workers *workers, const char *database)
{
    for (Connection *each = workers->connections.all; each; each = each->next) {
        if (each->job && (!database || (each->database && strcmp(each->database, database) == 0))) {
            each->job->stop = STOP_ABANDONED;
            connection_abort(each);
        }
    }
    connections_close_idle(&workers->connections, database, INFINITY);
}

void
workers_free(Workers *workers)
{
    if (!workers)
        return;
    workers_disconnect(workers, NULL);
    pool_stop(workers->pool);
    workers->pool = NULL;
    workers_collect(workers, clock_now());
    /* What that submitted was never started. */
    while (workers->connections.all)
        workers_discard(workers, workers->connections.all->job, 0);
    free(workers);
}
