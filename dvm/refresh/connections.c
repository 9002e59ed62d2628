/* Opens, reuses and closes the scheduler's connections. */
#include "dvm/refresh/connections.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "dvm/refresh/job.h"

enum {
    CATALOG_CONNECTIONS = 2,
    /* Beyond `workers`: one for quick rounds, and two so that a change of owner finds one ready. */
    EXTRA_REFRESH_CONNECTIONS = 3,
    TOLERATED_DROPS = 16
};

static bool
is_same(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

bool
connections_available(const Connections *connections, Purpose purpose, const char *database)
{
    int busy = 0;
    for (const Connection *each = connections->all; each; each = each->next)
        busy += each->job && each->purpose == purpose &&
                (purpose != PURPOSE_MONITOR || is_same(each->database, database));
    return busy < (purpose == PURPOSE_REFRESH   ? connections->settings->workers + 1
                   : purpose == PURPOSE_CATALOG ? CATALOG_CONNECTIONS
                                                : 1);
}

static void
assign(Connection *connection, const char *database, const char *owner)
{
    Arena *arena = arena_new();
    connection->database = arena_strdup(arena, database);
    connection->owner = arena_strdup(arena, owner);
    connection->prepared = (List){0};
    if (connection->arena)
        arena_free(connection->arena);
    connection->arena = arena;
    connection->replaced = connection->db;
    connection->db = NULL;
    connection->backend = connection->dropped = 0;
    connection->is_due = false;
}

/* An idle one that fits; failing that a new one, or at the limit the one that has idled longest. */
static Connection *
choose(Connections *connections, Purpose purpose, const char *database, const char *owner)
{
    Connection *fitting = NULL;
    Connection *oldest = NULL;
    int count = 0;
    for (Connection *each = connections->all; each; each = each->next) {
        count += each->purpose == purpose;
        if (each->purpose != purpose || each->job)
            continue;
        if (is_same(each->database, database) && is_same(each->owner, owner))
            fitting = each;
        if (!oldest || each->idle_since < oldest->idle_since)
            oldest = each;
    }
    if (fitting && fitting->is_due)
        assign(fitting, database, owner);
    if (fitting)
        return fitting;
    bool full = purpose == PURPOSE_REFRESH
                    ? count >= connections->settings->workers + EXTRA_REFRESH_CONNECTIONS
                    : purpose == PURPOSE_CATALOG && count >= CATALOG_CONNECTIONS;
    Connection *chosen = full ? oldest : NULL;
    if (!chosen) {
        chosen = memory_checked(malloc(sizeof *chosen));
        *chosen = (Connection){connections->all, connections->settings, purpose,
                               .mutex = PTHREAD_MUTEX_INITIALIZER};
        connections->all = chosen;
    }
    assign(chosen, database, owner);
    return chosen;
}

void
connections_take(Connections *connections, Job *job, Purpose purpose, const char *database,
                 const char *owner)
{
    Connection *connection = job->connection = choose(connections, purpose, database, owner);
    connection->job = job;
    connection->is_new = !connection->db;
    if (connection->db) {
        connection->db->arena = job->arena;
        connection->db->error = &job->error;
    }
}

static void
discard(Connections *connections, Connection *connection)
{
    Connection **link = &connections->all;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    libpq_close(connection->db);
    libpq_close(connection->replaced);
    arena_free(connection->arena);
    pthread_mutex_destroy(&connection->mutex);
    free(connection);
}

void
connections_return(Connections *connections, Connection *connection, double now)
{
    Db *db = connection->db;
    connection->job = NULL;
    connection->idle_since = now;
    if (!db || connection->aborted || connection->is_spent || !libpq_is_connected(db) ||
        libpq_in_transaction(db))
        discard(connections, connection);
}

void
connections_close_idle(Connections *connections, const char *database, double before)
{
    for (Connection *each = connections->all, *next; each; each = next) {
        next = each->next;
        if (!each->job && each->idle_since < before &&
            (!database || is_same(each->database, database)))
            discard(connections, each);
    }
}

/*
 * The others have temporary functions. Dropping and making those are writes, which call for more.
 */
void
connections_close_spare(Connections *connections, double before)
{
    for (Connection *each = connections->all, *next; each; each = next) {
        next = each->next;
        if (!each->job && each->idle_since < before &&
            (each->purpose == PURPOSE_REFRESH || each->purpose == PURPOSE_CATALOG))
            discard(connections, each);
    }
}

void
connections_note_drops(Connections *connections, const char *database, int dropped, int remaining)
{
    for (Connection *each = connections->all; each; each = each->next) {
        if (!is_same(each->database, database))
            continue;
        each->dropped += dropped;
        each->is_due = each->dropped > TOLERATED_DROPS + remaining / 4;
    }
}

void
connection_abort(Connection *connection)
{
    pthread_mutex_lock(&connection->mutex);
    connection->aborted = true;
    if (connection->db)
        libpq_abort(connection->db);
    pthread_mutex_unlock(&connection->mutex);
}

int
connection_backend(Connection *connection)
{
    pthread_mutex_lock(&connection->mutex);
    int backend = connection->backend;
    pthread_mutex_unlock(&connection->mutex);
    return backend;
}

double
connection_waiting_since(Connection *connection)
{
    pthread_mutex_lock(&connection->mutex);
    double since = connection->db ? libpq_waiting_since(connection->db) : INFINITY;
    pthread_mutex_unlock(&connection->mutex);
    return since;
}

/* Returns the one that it had. */
static Db *
exchange(Connection *connection, Db *db, int backend)
{
    pthread_mutex_lock(&connection->mutex);
    Db *old = connection->db;
    connection->db = db;
    connection->backend = backend;
    if (db && connection->aborted)
        libpq_abort(db);
    pthread_mutex_unlock(&connection->mutex);
    return old;
}

/*
 * A lock is given up long before the server would look for a deadlock, so that a migration is never
 * the victim. A commit need not wait for the disk: a refresh that is lost in a crash is lost with
 * its frontier, and is done again.
 */
static const char *
settings_for(const Connection *connection, Arena *arena)
{
    const char *own = connection->purpose == PURPOSE_MONITOR
                          ? "SET jit = off; SET statement_timeout = '5s'"
                      : connection->purpose == PURPOSE_CATALOG
                          ? "SET jit = off; SET statement_timeout = '2min'"
                          : sql_format(arena, "SET work_mem = %L", connection->settings->work_mem);
    return sql_format(arena,
                      "SET lock_timeout = '50ms'; SET synchronous_commit = off; %s;"
                      " SELECT pg_backend_pid()",
                      own);
}

bool
connection_set_patient(Connection *connection, bool patient)
{
    if (patient == connection->is_patient)
        return true;
    connection->is_patient = patient;
    connection->is_spent |= !db_execute(connection->db, patient ? "SET lock_timeout = '250ms'"
                                                                : "SET lock_timeout = '50ms'");
    return !connection->is_spent;
}

Db *
connection_open(Connection *connection, Error *error)
{
    if (connection->db)
        return connection->db;
    if (connection->replaced)
        libpq_close_and_wait(connection->replaced);
    connection->replaced = NULL;
    connection->is_patient = false;
    Db *db = libpq_log_in(&connection->settings->service, connection->database, error);
    exchange(connection, db, 0);
    DbRows backend = {0};
    if (!db || !libpq_reset_settings(db) ||
        !db_query(db, settings_for(connection, db->arena), &backend)) {
        libpq_close(exchange(connection, NULL, 0));
        return NULL;
    }
    exchange(connection, db, db_cell_int(&backend, 0, 0));
    /* This ends the work of a connection that is aborted. Some platforms' servers refuse it. */
    (void)!db_execute(db, "SET client_connection_check_interval = '250ms'");
    return db;
}

Db *
connection_reopen(Connection *connection, Error *error)
{
    pthread_mutex_lock(&connection->mutex);
    connection->aborted &= connection->job->stop == STOP_ABANDONED;
    pthread_mutex_unlock(&connection->mutex);
    connection->replaced = exchange(connection, NULL, 0);
    return connection_open(connection, error);
}
