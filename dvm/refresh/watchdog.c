/* The watchdog is a chore, which also tells the server each second that the scheduler is alive. */
#include "dvm/refresh/watchdog.h"

#include <math.h>
#include <string.h>

#include "base/sql.h"
#include "dvm/embedded.h"
#include "dvm/refresh/database.h"

enum {
    SILENT_SECONDS = 3 /* that we wait for a server process which says that it waits for us */
};

static const double HEARTBEAT_SECONDS = 1;
static const double YOUNG_SECONDS = 0.5; /* a younger job is not looked at */
static const double URGENT_SECONDS = 0.1;
static const double CANCEL_SECONDS = 1; /* an owner's code can swallow a cancel */
static const double LEAVE_SECONDS = 1;
/* Each is a little more than the statement_timeout of such a connection. */
static const double MONITOR_DEADLINE = 6;
static const double CATALOG_DEADLINE = 125;
static const double TERMINATE_DEADLINE = 3;

/* A job that is looked at. It may have ended by the time of the answer. */
typedef struct Suspect {
    int backend;
    double waiting_since;
    bool terminates;
} Suspect;

typedef struct Check {
    bool beats;
    bool works; /* it can read the catalog, and so knows of every table */
    List suspects;
    List backends;
    List actions;
    DbRows server;
    DbRows verdicts;
} Check;

void
watchdog_stop(Job *job, Stop stop, double now)
{
    if (job->stop >= stop)
        return;
    job->stop = stop;
    job->stopped_at = now;
}

void
watchdog_enforce_deadlines(const Connections *connections, double now)
{
    double timeout = connections->settings->refresh_timeout;
    for (Connection *each = connections->all; each; each = each->next) {
        Job *job = each->job;
        if (!job)
            continue;
        bool refreshes = each->purpose == PURPOSE_REFRESH || each->purpose == PURPOSE_VERIFY;
        double waited = now - connection_waiting_since(each);
        /* Until a connection has told its process id, it has only been sent settings. */
        bool is_quick = each->purpose == PURPOSE_MONITOR || !connection_backend(each);
        if (refreshes && timeout > 0 && now > job->started + timeout)
            watchdog_stop(job, STOP_OVERRAN, now);
        if (waited > (is_quick ? MONITOR_DEADLINE : refreshes ? INFINITY : CATALOG_DEADLINE)) {
            watchdog_stop(job, STOP_SILENT, now);
            connection_abort(each);
        } else if (job->stop >= STOP_OVERRAN &&
                   fmin(waited, now - job->stopped_at) > TERMINATE_DEADLINE) {
            connection_abort(each);
        }
    }
}

static Job *
job_in(const Database *database, const Connection *connection)
{
    Job *job = connection->job;
    return job && job->database == database && connection->purpose != PURPOSE_MONITOR &&
                   job->stop != STOP_ABANDONED
               ? job
               : NULL;
}

/* A cancel that arrives between two statements does nothing, so it is sent until the job ends. */
static double
due(const Database *database, double now)
{
    (void)now;
    double last = database->chores[CHORE_WATCHDOG].started;
    double next = database->heartbeat + HEARTBEAT_SECONDS;
    for (const Connection *each = workers_connections(database->workers)->all; each;
         each = each->next) {
        const Job *job = job_in(database, each);
        if (job && job->stop && job->stopped_at > last)
            next = fmin(next, job->stopped_at);
        else if (job && (job->stop || each->purpose == PURPOSE_VERIFY))
            next = fmin(next, fmax(last, job->started) + URGENT_SECONDS);
    }
    return next;
}

static const char *
action_for(const Job *job, double now)
{
    if (job->stop)
        return job->stop > STOP_PREEMPTED || now > job->stopped_at + CANCEL_SECONDS ? "terminate"
                                                                                    : "cancel";
    if (job->connection->purpose == PURPOSE_VERIFY)
        return "defer";
    if (now < job->started + YOUNG_SECONDS)
        return NULL;
    return job->connection->purpose == PURPOSE_REFRESH ? "yield" : "watch";
}

static bool
prepare(Job *job)
{
    Arena *arena = job->arena;
    Database *database = job->database;
    Check *check = job->data = arena_make(arena, Check);
    check->beats = job->started >= database->heartbeat + HEARTBEAT_SECONDS;
    check->works =
        database->stamp || !database->problem || !database->chores[CHORE_CATALOG].failures;
    for (Connection *each = workers_connections(database->workers)->all; each; each = each->next) {
        const char *action = job_in(database, each) ? action_for(each->job, job->started) : NULL;
        int backend = action ? connection_backend(each) : 0;
        double waiting_since = backend ? connection_waiting_since(each) : INFINITY;
        /* One that was terminated may have connected again, to record that. */
        if (!backend || (each->job->stop == STOP_OVERRAN && each->job->terminated))
            continue;
        Suspect *suspect = arena_make(arena, Suspect);
        *suspect = (Suspect){backend, waiting_since, strcmp(action, "terminate") == 0};
        each->job->terminated = suspect->terminates;
        list_add(arena, &check->suspects, suspect);
        list_add(arena, &check->backends, sql_format(arena, "%d", backend));
        list_add(arena, &check->actions, action);
    }
    return check->beats || check->suspects.count;
}

static bool
run(Job *job, Db *db)
{
    Check *check = job->data;
    Arena *arena = db->arena;
    return (!check->beats ||
            db_query(db, sql_fill(arena, heartbeat_sql, {"works", check->works ? "true" : "false"}),
                     &check->server)) &&
           (!check->suspects.count ||
            db_query(db,
                     sql_fill(arena, watchdog_sql,
                              {"silence", sql_format(arena, "%d", SILENT_SECONDS)},
                              {"backends", list_join(arena, &check->backends, ",")},
                              {"actions", list_join(arena, &check->actions, ",")}),
                     &check->verdicts));
}

/* A process that is frozen, or cut off, does not answer even when it is terminated. */
static void
judge(Database *database, const Suspect *suspect, bool is_idle, double now)
{
    Connections *connections = workers_connections(database->workers);
    Connection *connection = connections->all;
    while (connection && !(connection->job && connection_backend(connection) == suspect->backend))
        connection = connection->next;
    if (!connection || connection_waiting_since(connection) != suspect->waiting_since)
        return;
    if (suspect->terminates && connection->job->stop == STOP_SILENT) {
        connection_abort(connection);
    } else if (is_idle && now > suspect->waiting_since + SILENT_SECONDS) {
        watchdog_stop(connection->job, STOP_SILENT, now);
        connections_close_spare(connections, INFINITY);
    }
}

static void
finish(Job *job, double now)
{
    Database *database = job->database;
    const Check *check = job->data;
    if (!job->succeeded || job->stop)
        return;
    for (int i = 0; i < check->verdicts.count; i++)
        judge(database, list_at(&check->suspects, i), db_cell_true(&check->verdicts, i, 0), now);
    if (!check->beats)
        return;
    database->heartbeat = job->started;
    database->standby = db_cell_true(&check->server, 0, 0);
    database->monitored = true;
    if (db_cell_true(&check->server, 0, 1))
        database_pause(database, LEAVE_SECONDS, now);
}

const Chore watchdog_chore = {due, prepare, run, finish, .may_be_slow = false};
