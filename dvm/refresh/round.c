/* Gives a round a connection, runs it, and judges how it ended. */
#include "dvm/refresh/round.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "dvm/commands/refresh.h"
#include "dvm/compile/owner_schema.h"
#include "dvm/refresh/database.h"
#include "dvm/refresh/pipeline.h"
#include "dvm/refresh/round_refresh.h"
#include "dvm/refresh/upkeep.h"
#include "dvm/refresh/watchdog.h"

typedef struct RoundJob {
    RoundRun run;
    Lanes *lanes;
    double ended;
} RoundJob;

static bool
was_altered(Db *db, const Definition *known)
{
    Definition now = *known;
    if (!catalog_reread(db, &now))
        return true;
    return strcmp(now.name, known->name) != 0 ||
           strcmp(now.owner_schema, known->owner_schema) != 0 ||
           strcmp(now.prefix, known->prefix) != 0;
}

/* After a failure: whether its tables have been altered or dropped since the list was read. */
static bool
is_outdated(Db *db, const Round *round)
{
    Error cause = *db->error;
    bool outdated = round->is_upkeep && owner_schema_may_be_gone(&cause);
    for (int i = 0; !outdated && i < round->tables.count; i++)
        outdated = was_altered(db, &((RoundTable *)round->tables.items[i])->definition);
    *db->error = cause;
    return outdated;
}

static Outcome
judge_failure(Job *job, Db *db, RoundRun *run)
{
    const Error *error = &job->error;
    if (job->stop == STOP_OVERRAN)
        return run->round.is_joint ? OUTCOME_DISCONNECTED : OUTCOME_FAILED;
    if (job->stop == STOP_PREEMPTED)
        return OUTCOME_PREEMPTED;
    if (!libpq_is_connected(db))
        return OUTCOME_DISCONNECTED;
    if (error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE) || error_is(error, SQLSTATE_DEADLOCK_DETECTED))
        return OUTCOME_BLOCKED;
    /* Which table of a joint round is at fault shows when each runs alone. */
    if (refresh_is_transient(error) || run->round.is_joint)
        return OUTCOME_INTERRUPTED;
    /* A connection cannot forget a custom setting that another table's refresh has set. */
    if (!job->connection->is_new && error_is(error, SQLSTATE_NOT_IN_PREREQUISITE_STATE)) {
        job->connection->is_spent = true;
        return OUTCOME_INTERRUPTED;
    }
    if (!is_outdated(db, &run->round))
        return OUTCOME_FAILED;
    run->list_is_outdated = true;
    return OUTCOME_INTERRUPTED;
}

static void
record_failure(Job *job, Db *db, Round *round, double seconds)
{
    Connection *connection = job->connection;
    Error cause = job->error;
    if (job->stop == STOP_OVERRAN) {
        error_set(&cause, SQLSTATE_QUERY_CANCELED,
                  "the refresh was ended after refresh_timeout, which is %.0f seconds",
                  connection->settings->refresh_timeout);
        db = connection_reopen(connection, &job->error);
    }
    bool connected = db && connection_set_patient(connection, true);
    job->error = cause;
    if (connected && !round->is_upkeep)
        round->recorded = refresh_record_failure(db, &round->subject, seconds);
}

static bool
run(Job *job, Db *db)
{
    RoundRun *run = &((RoundJob *)job->data)->run;
    Round *round = &run->round;
    bool succeeded = connection_set_patient(job->connection, round->patient) &&
                     (round->is_upkeep ? upkeep_run(db, job->connection->settings, round)
                                       : round_refresh(db, run));
    round->outcome = succeeded ? OUTCOME_SUCCEEDED : judge_failure(job, db, run);
    if (round->outcome == OUTCOME_FAILED)
        record_failure(job, db, round, clock_now() - job->started);
    return succeeded;
}

static void
conclude(Job *job, double now)
{
    Database *database = job->database;
    const Round *round = &((RoundJob *)job->data)->run.round;
    policy_finish(database->list, round, job->seconds, now);
    for (int i = 0; i < round->tables.count; i++) {
        const RoundTable *table = round->tables.items[i];
        if (table->changed)
            freshness_post_change(database->freshness, table->definition.oid);
    }

    const Entry *entry = round->is_upkeep ? pipeline_find_schema(database->list, &round->subject)
                                          : pipeline_find(database->list, round->subject.oid);
    if (round->outcome == OUTCOME_FAILED && entry && entry->state.failures == 1) {
        log_write(LOG_WARNING, "%s %s in database %s failed with SQLSTATE %s",
                  round->is_upkeep ? "cleaning up schema" : "refreshing", round->subject.name,
                  database->name, job->error.sqlstate);
        database->health_changed = now;
    }
    if (round->outcome == OUTCOME_DISCONNECTED && job->stop != STOP_ABANDONED && entry &&
        entry->state.retries == 2)
        log_write(LOG_WARNING, "refreshing %s in database %s has no connection: %s",
                  round->subject.name, database->name, job->error.message);
    arena_free(job->arena);
}

/* Sessions must know what a table now reads before they are told that it is fresh. */
static void
finish(Job *job, double now)
{
    Database *database = job->database;
    RoundJob *data = job->data;
    lanes_leave(data->lanes, job);
    database->jobs--;
    database_release_unmonitored(database);
    if (data->run.comparison)
        verifier_follow_refresh(database, data->run.round.outcome == OUTCOME_SUCCEEDED);
    if (!data->run.list_is_outdated) {
        conclude(job, now);
        return;
    }
    data->ended = now;
    job->next = database->unconfirmed;
    database->unconfirmed = job;
    database_want_catalog(database, now);
}

void
round_confirm(Database *database, double read_at, double now)
{
    for (Job **link = &database->unconfirmed, *job; (job = *link);) {
        if (((RoundJob *)job->data)->ended > read_at) {
            link = &job->next;
            continue;
        }
        *link = job->next;
        conclude(job, now);
    }
}

void
round_start(Database *database, Lanes *lanes, Entry *entry, double now)
{
    Job *job = workers_new_job(database, now);
    RoundJob *data = job->data = arena_make(job->arena, RoundJob);
    job->run = run;
    job->finish = finish;
    lanes_enter(lanes, entry, job, now);
    *data = (RoundJob){.run = {.round = policy_start(job->arena, database->list, entry, now),
                               .freshness = database->freshness},
                       .lanes = lanes};
    Round *round = &data->run.round;
    round->outcome = OUTCOME_DISCONNECTED;
    for (int i = 0; i < round->tables.count; i++) {
        RoundTable *table = round->tables.items[i];
        bool captured = table->by_proxy && !freshness_has_uncaptured(database->freshness,
                                                                     table->slot, table->compared);
        table->trusts_keys = captured && !table->compare_due;
        table->compare_due &= captured;
        if (i == round->tables.count - 1 && !table->trusts_keys)
            data->run.comparison = verifier_join_refresh(database, entry, now);
    }
    database->jobs++;
    connections_take(workers_connections(database->workers), job, PURPOSE_REFRESH, database->name,
                     round->subject.owner);
    workers_submit(database->workers, job);
}

void
round_release_ancestors(Database *database, const Lanes *lanes, double now)
{
    for (int i = 0; i < lanes->count; i++) {
        Job *job = lanes->running[i].job;
        if (job->database == database &&
            policy_delays_ancestors(database->list, &((RoundJob *)job->data)->run.round, now))
            watchdog_stop(job, STOP_PREEMPTED, now);
    }
}
