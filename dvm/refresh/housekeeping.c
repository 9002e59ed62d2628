/* Housekeeping runs after commits, as often as its cost allows, and otherwise once a minute. */
#include "dvm/refresh/housekeeping.h"

#include <math.h>

#include "base/sql.h"
#include "dvm/refresh/database.h"
#include "dvm/refresh/progress.h"

static const double SHORTEST_REST = 1;
static const double LONGEST_REST = 60;
static const double REST_PER_SECOND = 50;
static const double EVENTFUL_REST_PER_SECOND = 20;

bool
housekeeping_run(Db *db, const SchedulerSettings *settings, bool *unfinished)
{
    return db_truth(db,
                    sql_format(db->arena, "SELECT freshet.keeper(%d, %d, %d)",
                               settings->history_days, settings->history_rows,
                               settings->max_backlog),
                    unfinished);
}

static double
due(const Database *database, double now)
{
    (void)now;
    const ChoreState *last = &database->chores[CHORE_HOUSEKEEPING];
    if (database->standby || !database->stamp)
        return INFINITY;
    double rest = LONGEST_REST;
    if (database->health_changed >= last->started)
        rest = last->seconds * EVENTFUL_REST_PER_SECOND;
    else if (last->started < database->list->last_commit + STATISTICS_SECONDS)
        rest = last->seconds * REST_PER_SECOND;
    return last->started + fmax(SHORTEST_REST, fmin(LONGEST_REST, rest));
}

static bool
prepare(Job *job)
{
    job->data = arena_make(job->arena, bool);
    return true;
}

static bool
run(Job *job, Db *db)
{
    return housekeeping_run(db, job->connection->settings, job->data);
}

static void
finish(Job *job, double now)
{
    if (!job->succeeded || *(bool *)job->data)
        job->database->health_changed = now;
}

const Chore housekeeping_chore = {due, prepare, run, finish, .may_be_slow = true};
