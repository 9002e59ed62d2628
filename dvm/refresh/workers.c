/* A pool that grows to as many threads as there are jobs at once, which their purposes bound. */
#include "dvm/refresh/workers.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"

enum {
    MONITOR_JOBS = 4,
    STACK_SIZE = 8 << 20 /* the compiler recurses, and some platforms' default is small */
};

struct Workers {
    Arena *arena;
    Connections connections;
    void (*wake)(void *context);
    void *context;
    List threads;
    int jobs; /* submitted, and not yet collected */

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t has_job;
    Job *queued;
    Job *ended;
    bool stopping;
};

Workers *
workers_new(const SchedulerSettings *settings, void (*wake)(void *context), void *context)
{
    Arena *arena = arena_new();
    Workers *workers = arena_make(arena, Workers);
    *workers = (Workers){arena,
                         {settings, NULL},
                         wake,
                         context,
                         .mutex = PTHREAD_MUTEX_INITIALIZER,
                         .has_job = PTHREAD_COND_INITIALIZER};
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
append(Job **queue, Job *job)
{
    while (*queue)
        queue = &(*queue)->next;
    job->next = NULL;
    *queue = job;
}

static void
run(Job *job)
{
    Connection *connection = job->connection;
    Db *db = job->stop == STOP_ABANDONED ? NULL : connection_open(connection, &job->error);
    double start = clock_now();
    job->succeeded = db && job->run(job, db);
    job->seconds = clock_now() - start;
    job->disconnected = !db || !connection->db || !libpq_is_connected(connection->db);
}

static void *
work(void *argument)
{
    Workers *workers = argument;
    pthread_mutex_lock(&workers->mutex);
    while (workers->queued || !workers->stopping) {
        Job *job = workers->queued;
        if (!job) {
            pthread_cond_wait(&workers->has_job, &workers->mutex);
            continue;
        }
        workers->queued = job->next;
        pthread_mutex_unlock(&workers->mutex);
        run(job);
        pthread_mutex_lock(&workers->mutex);
        append(&workers->ended, job);
        pthread_mutex_unlock(&workers->mutex);
        workers->wake(workers->context);
        pthread_mutex_lock(&workers->mutex);
    }
    pthread_mutex_unlock(&workers->mutex);
    return NULL;
}

bool
workers_lack_threads(const Workers *workers)
{
    return workers->threads.count < workers->jobs;
}

/* If that fails, the jobs wait for the threads that there are, or for the next try. */
static void
add_threads(Workers *workers)
{
    for (bool added = true; added && !workers->stopping && workers_lack_threads(workers);) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, STACK_SIZE);
        added = pthread_create(&thread, &attributes, work, workers) == 0;
        pthread_attr_destroy(&attributes);
        if (added) {
            pthread_t *kept = arena_make(workers->arena, pthread_t);
            *kept = thread;
            list_add(workers->arena, &workers->threads, kept);
        }
    }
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
    workers->jobs++;
    pthread_mutex_lock(&workers->mutex);
    append(&workers->queued, job);
    pthread_mutex_unlock(&workers->mutex);
    pthread_cond_signal(&workers->has_job);
    add_threads(workers);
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
        workers->jobs--;
        connections_return(&workers->connections, job->connection, now);
        job->connection = NULL;
        job->finish(job, now);
    }
    add_threads(workers);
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
    workers_disconnect(workers, NULL);
    pthread_mutex_lock(&workers->mutex);
    workers->stopping = true;
    pthread_mutex_unlock(&workers->mutex);
    pthread_cond_broadcast(&workers->has_job);
    for (int i = 0; i < workers->threads.count; i++)
        pthread_join(*(pthread_t *)workers->threads.items[i], NULL);
    workers_collect(workers, clock_now());
    while (workers->connections.all)
        workers_discard(workers, workers->connections.all->job, 0);
    arena_free(workers->arena);
}
