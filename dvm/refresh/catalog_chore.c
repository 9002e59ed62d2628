/* Notices changes to a database's catalog, and reads its stream tables and dependency map again. */
#include <math.h>
#include <string.h>

#include "dvm/embedded.h"
#include "dvm/refresh/database.h"
#include "dvm/refresh/housekeeping.h"
#include "dvm/refresh/round.h"
#include "dvm/refresh/table_list.h"

enum {
    CHECKS_PER_RELOAD = 64,
    TOLERATED_FAILURES = 5 /* a table may be dropped, or a lock taken, during a reading */
};

static const double LOOK_SECONDS = 1;
static const double RESTORE_LOOK_SECONDS = 0.1;
static const double RELOAD_SECONDS = 60;
/* A large catalog is looked at less often. */
static const double REST_PER_SECOND = 50;
static const double RELOAD_REST_PER_SECOND = 200;
static const double LONGEST_REST = 5;

static const char UNREADABLE[] = "its catalog cannot be used";
static const char RESTORING[] = "its catalog is being restored or upgraded, or was renamed";

typedef struct Reading {
    const SchedulerSettings *settings;
    const TableList *old;
    bool standby;
    bool reloads;  /* even if the stamp is the same */
    double wanted; /* as in the database, before the reading */
    const char *stamp;

    bool changed;
    bool restoring;
    TableList *list; /* or NULL, if the old one stands */
    DependencyMap *map;
} Reading;

static double
due(const Database *database, double now)
{
    (void)now;
    const ChoreState *last = &database->chores[CHORE_CATALOG];
    if (!database_is_serving(database))
        return database->catalog_wanted;
    double wanted = database->reload_at;
    if (database->restoring)
        return fmin(database->catalog_wanted, last->started + RESTORE_LOOK_SECONDS);
    if (database->outdated)
        wanted = last->started;
    else if (database->list->last_commit >= last->started)
        wanted = last->started + LOOK_SECONDS;
    double rest = database->stamp ? fmin(LONGEST_REST, last->seconds * REST_PER_SECOND) : 0;
    return fmin(database->catalog_wanted, fmax(wanted, last->finished + rest));
}

static bool
prepare(Job *job)
{
    Database *database = job->database;
    Reading *reading = job->data = arena_make(job->arena, Reading);
    *reading =
        (Reading){database->settings,       database->list,
                  database->standby,        job->started >= database->reload_at,
                  database->catalog_wanted, .stamp = arena_strdup(job->arena, database->stamp)};
    database->catalog_wanted = INFINITY;
    database->outdated = false;
    return true;
}

/* Once there are tables to refresh, a restore into the same database is no reason to stop. */
static bool
find_catalog(Db *db, Reading *reading, bool *present)
{
    bool had_tables = reading->old->tables.count;
    if (!had_tables && !catalog_is_restoring(db, &reading->restoring))
        return false;
    if (!reading->restoring && !catalog_check(db, &reading->settings->service, present)) {
        reading->restoring = error_is(db->error, SQLSTATE_OBJECT_IN_USE);
        return reading->restoring;
    }
    /* A catalog that has gone may only have been renamed, and may even be back by now. */
    return *present || reading->restoring || catalog_exists_by_any_name(db, &reading->restoring);
}

static bool
load(Db *db, Reading *reading)
{
    TableList *list = reading->list;
    if (!table_list_load(db, list, reading->old))
        return false;
    /* With nothing left the database is let go of, so its housekeeping cannot wait. */
    bool ignored = false;
    if (!list->tables.count && !list->schemas.count && !reading->standby)
        (void)!housekeeping_run(db, reading->settings, &ignored);
    return !list->tables.count || (reading->map = table_list_load_map(db, list));
}

static bool
run(Job *job, Db *db)
{
    Reading *reading = job->data;
    bool present = false;
    if (!find_catalog(db, reading, &present))
        return false;
    const char *stamp = NULL;
    if (present && !reading->restoring && !db_value(db, catalog_stamp_sql, &stamp))
        return false;
    reading->changed = !stamp || !reading->stamp || strcmp(stamp, reading->stamp) != 0;
    reading->stamp = stamp;
    if (!reading->changed && !reading->reloads)
        return true;
    reading->list = table_list_new();
    bool loaded = !stamp || load(db, reading);
    if (loaded && job->stop != STOP_ABANDONED)
        return true;
    table_list_free(reading->list);
    dependency_map_release(reading->map);
    return false;
}

/* The stamp misses rare changes, such as to a role. So without one, tables are checked in turn. */
static void
ask_for_checks(Database *database, bool changed)
{
    const List *tables = &database->list->tables;
    if (changed)
        policy_note_migration(database->list);
    for (int i = 0; i < tables->count && i < CHECKS_PER_RELOAD; i++) {
        database->last_checked = (database->last_checked + 1) % tables->count;
        ((Entry *)tables->items[database->last_checked])->state.unchecked = true;
    }
}

static void
note_failure(const Job *job, double now)
{
    Database *database = job->database;
    const Reading *reading = job->data;
    bool lasting = database->chores[CHORE_CATALOG].failures > TOLERATED_FAILURES;
    database->outdated = true;
    /* Want of a connection is no reason to doubt the catalog, in which that has to be reported. */
    if (!job->disconnected)
        database_remember(&database->stamp, NULL);
    if (!job->disconnected && lasting) {
        database_set_problem(database, UNREADABLE, job->error.message, now);
        freshness_post_no_map(database->freshness, now);
    }
    /* One that is not known to have stream tables is left until the next survey or login. */
    if (database_is_serving(database) || !(job->disconnected || lasting))
        database_want_catalog(database, fmin(now, reading->wanted));
    if (lasting)
        round_confirm(database, job->started, now);
}

static void
finish(Job *job, double now)
{
    Database *database = job->database;
    const Reading *reading = job->data;
    if (!job->succeeded) {
        note_failure(job, now);
        return;
    }
    database_clear_problem(database, UNREADABLE);
    if (reading->restoring && reading->old->tables.count)
        database_set_problem(database, RESTORING, NULL, now);
    else if (!reading->restoring)
        database_clear_problem(database, RESTORING);
    database->restoring = reading->restoring;
    database_remember(&database->stamp, reading->stamp);
    if (reading->list) {
        database_install(database, reading->list, reading->map, job->started, now);
        ask_for_checks(database, reading->changed);
        database->loaded = database->health_changed = now;
        database->reload_at = now + fmax(RELOAD_SECONDS, job->seconds * RELOAD_REST_PER_SECOND);
    } else {
        freshness_post_map(database->freshness, NULL, false, job->started);
    }
    round_confirm(database, job->started, now);
}

const Chore catalog_chore = {due, prepare, run, finish, .may_be_slow = true};
