/* Tells the catalog, and the log, which tables are not keeping up and why. */
#include <math.h>

#include "base/log.h"
#include "base/sql.h"
#include "dvm/refresh/database.h"
#include "dvm/refresh/pipeline.h"

static const double LOOK_SECONDS = 0.5;
static const double REPORT_SECONDS = 2; /* who holds a lock may change */

static const char *const KINDS[] = {
    [DELAY_BLOCKED] = "blocked",         [DELAY_DISCONNECTED] = "disconnected",
    [DELAY_INTERRUPTED] = "interrupted", [DELAY_SLOW] = "slow",
    [DELAY_QUEUED] = "queued",           [DELAY_FAILING] = "failing"};

static const char NO_CONNECTION[] = "it gets no connection for refreshes";

typedef struct Report {
    List oids;
    List kinds;
    List new_oids; /* of those whose delay is news */
    DbRows problems;
} Report;

static double
due(const Database *database, double now)
{
    (void)now;
    return database->standby || !database->stamp
               ? INFINITY
               : database->chores[CHORE_DELAYS].started + LOOK_SECONDS;
}

/* Returns whether the entry's delay has changed. */
static bool
add_entry(Job *job, Report *report, Entry *entry)
{
    Delay delay = policy_delay(entry, job->started);
    bool changed = delay != entry->state.delay;
    entry->state.delay = delay;
    if (changed && !delay && !entry->state.failures && !entry->frozen)
        log_write(LOG_INFO, "stream table %s in database %s is no longer delayed",
                  entry->definition.name, job->database->name);
    if (!delay)
        return changed;
    const char *oid = arena_strdup(job->arena, entry->definition.oid);
    list_add(job->arena, &report->oids, oid);
    list_add(job->arena, &report->kinds, KINDS[delay]);
    if (changed)
        list_add(job->arena, &report->new_oids, oid);
    return changed;
}

static bool
prepare(Job *job)
{
    Database *database = job->database;
    Report *report = job->data = arena_make(job->arena, Report);
    bool changed = !database->delays_reported;
    bool disconnected = false;
    for (int i = 0; i < database->list->attended.count; i++) {
        Entry *entry = database->list->attended.items[i];
        changed |= add_entry(job, report, entry);
        changed |= entry->state.delay == DELAY_BLOCKED &&
                   job->started > database->delays_reported + REPORT_SECONDS;
        disconnected |= entry->state.delay == DELAY_DISCONNECTED;
    }
    if (disconnected && !database->problem)
        database_set_problem(database, NO_CONNECTION, NULL, job->started);
    else if (!disconnected)
        database_clear_problem(database, NO_CONNECTION);
    return changed;
}

static bool
run(Job *job, Db *db)
{
    Report *report = job->data;
    return db_query(db,
                    sql_format(db->arena, "SELECT * FROM freshet.report_delays('{%s}', '{%s}')",
                               list_join(db->arena, &report->oids, ","),
                               list_join(db->arena, &report->kinds, ",")),
                    &report->problems);
}

static void
finish(Job *job, double now)
{
    Database *database = job->database;
    const Report *report = job->data;
    database->delays_reported = job->succeeded ? job->started : 0;
    database->health_changed = now;
    for (int i = 0, news = 0; news < report->new_oids.count; i++) {
        if (report->oids.items[i] != report->new_oids.items[news])
            continue;
        const Entry *entry = pipeline_find(database->list, report->new_oids.items[news++]);
        if (entry)
            log_write(LOG_WARNING, "stream table %s in database %s is %s. %s",
                      entry->definition.name, database->name, (const char *)report->kinds.items[i],
                      i < report->problems.count ? db_cell(&report->problems, i, 0) : "");
    }
}

const Chore delays_chore = {due, prepare, run, finish, .may_be_slow = false};
