/* Finds the server's databases, and forgets those that have gone. */
#include <math.h>

#include "base/log.h"
#include "dvm/refresh/scheduler_state.h"
#include "dvm/refresh/table_list.h"

enum {
    RETRIED_LOOKS = 4 /* a database that refuses more often is left until the next survey */
};

/* Stream tables made through this process wake it at once. Others are found this often. */
static const double SURVEY_SECONDS = 30;
static const double RETRY_SECONDS = 0.5;

typedef struct Survey {
    Scheduler *scheduler;
    DbRows rows;
} Survey;

/* Templates are left alone, as a connection to one would keep it from being copied. */
static bool
run_survey(Job *job, Db *db)
{
    job->connection->is_spent = true;
    return db_query(db,
                    "SELECT datname, datallowconn AND has_database_privilege(oid, 'CONNECT')"
                    " FROM pg_database WHERE NOT datistemplate",
                    &((Survey *)job->data)->rows);
}

static void
note_databases(Scheduler *scheduler, const DbRows *rows)
{
    pthread_mutex_lock(&scheduler->mutex);
    for (Database *database = scheduler->databases; database; database = database->next)
        database->listed = false;
    for (int i = 0; i < rows->count; i++) {
        Database *database = requests_find_database(scheduler, db_cell(rows, i, 0));
        if (!database)
            continue;
        database->listed = true;
        database->status.woken |=
            !database_is_serving(database) &&
            (db_cell_true(rows, i, 1) || scheduler->settings->databases.count);
    }
    pthread_mutex_unlock(&scheduler->mutex);
}

static void
finish_survey(Job *job, double now)
{
    const Survey *survey = job->data;
    Scheduler *scheduler = survey->scheduler;
    scheduler->survey = NULL;
    scheduler->surveyed = now;
    if (job->succeeded) {
        if (!isinf(scheduler->unreachable_since))
            log_write(LOG_INFO, "scheduler has reached the server");
        scheduler->unreachable_since = INFINITY;
        note_databases(scheduler, &survey->rows);
    } else if (isinf(scheduler->unreachable_since) && job->stop != STOP_ABANDONED) {
        log_write(LOG_WARNING, "scheduler cannot reach the server, and keeps trying: %s",
                  job->error.message);
        scheduler->unreachable_since = now;
    }
    arena_free(job->arena);
}

/*
 * A database that cannot be reached may have been dropped, or the whole server may be down. A
 * survey tells which, and once it succeeds the databases are looked into again.
 */
static bool
calls_for_survey(const Database *database, double surveyed)
{
    const ChoreState *look = &database->chores[CHORE_CATALOG];
    return database->problem && (database_is_serving(database) ? !database->monitored
                                                               : look->failures <= RETRIED_LOOKS &&
                                                                     look->finished > surveyed);
}

void
survey_start(Scheduler *scheduler, const Database *databases, double now)
{
    bool troubled = !isinf(scheduler->unreachable_since);
    for (const Database *database = databases; database; database = database->next)
        troubled |= calls_for_survey(database, scheduler->surveyed);
    if (scheduler->survey ||
        now < scheduler->surveyed + (troubled ? RETRY_SECONDS : SURVEY_SECONDS) ||
        !workers_available(scheduler->workers, PURPOSE_CATALOG, NULL))
        return;
    Job *job = scheduler->survey = workers_new_job(NULL, now);
    Survey *survey = job->data = arena_make(job->arena, Survey);
    survey->scheduler = scheduler;
    job->run = run_survey;
    job->finish = finish_survey;
    connections_take(workers_connections(scheduler->workers), job, PURPOSE_CATALOG, NULL, NULL);
    workers_submit(scheduler->workers, job);
}

/* What a dropped database had must not be taken for that of a later one with its name. */
void
survey_forget_unlisted(Scheduler *scheduler, Database *databases, double now)
{
    for (Database *database = databases; database; database = database->next) {
        if (database->listed || database->monitored || database->jobs)
            continue;
        if (database_is_serving(database))
            database_install(database, table_list_new(), NULL, now, now);
        database->restoring = false;
        database->problem = NULL;
    }
    pthread_mutex_lock(&scheduler->mutex);
    for (Database **link = &scheduler->databases, *database; (database = *link);) {
        if (database->listed || database->jobs || database->status.woken ||
            database_is_serving(database) || freshness_is_shared(database->freshness)) {
            link = &database->next;
            continue;
        }
        *link = database->next;
        database_free(database);
    }
    pthread_mutex_unlock(&scheduler->mutex);
}
