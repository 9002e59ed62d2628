/* Notices commits that bypass the proxy. It polls quickly just after one, then ever more slowly. */
#include <math.h>
#include <string.h>

#include "dvm/refresh/database.h"
#include "dvm/refresh/progress.h"

static const double SHORTEST_POLL = 0.005;
static const double LONGEST_POLL = 0.1;
static const double UNHURRIED_POLL = 1;
static const double PROGRESS_REST_PER_SECOND = 4;

typedef struct Poll {
    const char *snapshot;
    List watched; /* the OIDs of the tables whose progress is read if that has changed */
    ProgressReport progress;
} Poll;

static double
due(const Database *database, double now)
{
    (void)now;
    const ChoreState *last = &database->chores[CHORE_POLL];
    bool listened = freshness_has_table_listeners(database->freshness);
    if (!(database->list->any_follows || listened) || database->standby)
        return last->started + UNHURRIED_POLL;
    double quiet = last->started - database->list->last_commit;
    double rest = fmax(SHORTEST_POLL, listened ? last->seconds * PROGRESS_REST_PER_SECOND : 0);
    return last->started + fmin(LONGEST_POLL, fmax(rest, quiet / 10));
}

/* A refresh by someone else matters at once to subscribers, and to a table that is backing off. */
static bool
prepare(Job *job)
{
    const Database *database = job->database;
    Poll *poll = job->data = arena_make(job->arena, Poll);
    poll->snapshot = arena_strdup(job->arena, database->snapshot ? database->snapshot : "");
    if (!database->list->tables.count)
        return true;
    poll->watched = freshness_listened_tables(database->freshness, job->arena);
    for (int i = 0; i < database->list->attended.count; i++) {
        const Entry *entry = database->list->attended.items[i];
        if (entry->state.failures && !entry->is_schema &&
            entry->state.rest_until > job->started + 1)
            list_add(job->arena, &poll->watched, arena_strdup(job->arena, entry->definition.oid));
    }
    return true;
}

static bool
run(Job *job, Db *db)
{
    Poll *poll = job->data;
    const char *known = poll->snapshot;
    if (!db_value(db, "SELECT pg_current_snapshot()", &poll->snapshot))
        return false;
    /* If this fails, the reading of every table's progress makes up for it. */
    if (poll->watched.count && strcmp(known, poll->snapshot) != 0)
        (void)!progress_read(job, db, &poll->watched, &poll->progress);
    return true;
}

static void
finish(Job *job, double now)
{
    Database *database = job->database;
    const Poll *poll = job->data;
    if (job->succeeded && database_remember(&database->snapshot, poll->snapshot))
        policy_note_commit(database->list, now);
    progress_apply(job, &poll->progress);
}

const Chore poll_chore = {due, prepare, run, finish, .may_be_slow = false};
