/*
 * The budget is shared out so that the expected time for which a difference lasts is least: each
 * table's period grows with the square root of its cost, and shrinks with that of its risk. The
 * first period passes before the first comparison, so the time is saved up before it is spent.
 */
#include "dvm/refresh/verifier.h"

#include <math.h>

#include "base/log.h"
#include "dvm/refresh/database.h"
#include "dvm/refresh/pipeline.h"

/* By level of risk. These times and the next three are for a verify_percent of 1. */
static const double SHORTEST_PERIODS[] = {50, 25, 10};
static const double WEIGHTS[] = {1, 4, 25};

static const double PERIOD_PER_SECOND = 140; /* 0.7% of a core, which leaves room for polls */
static const double REST_PER_SECOND = 120;   /* spreads out those that fall due together */
static const double LONGEST_REST = 5;
static const double LEAST_COST = 0.002;
static const double LONGEST_BACKOFF = 3600;
static const double AWAKE_SECONDS = 90; /* after the last write, the server is left to sleep */
static const double CHOICE_SECONDS = 1;

static bool
is_verifiable(const Entry *entry)
{
    return entry->risk >= 0 && !entry->frozen && !entry->broken;
}

/* Until it is measured, a query is taken to be half of a recomputation. */
static double
cost(const Entry *entry)
{
    const Verification *last = &entry->state.verification;
    return fmax(LEAST_COST, last->seconds ? last->seconds : entry->state.full_seconds / 2);
}

/* A table that differs every time must not be recomputed for ever, nor keep the server awake. */
static double
period(const Entry *entry, double scale, double percent)
{
    double seconds =
        fmax(SHORTEST_PERIODS[entry->risk], scale * sqrt(cost(entry) / WEIGHTS[entry->risk])) /
        percent;
    return fmax(seconds, fmin(LONGEST_BACKOFF, ldexp(seconds, entry->state.verification.setbacks)));
}

/* The databases have equal shares. */
static Entry *
choose(const Database *database, double now)
{
    const TableList *list = database->list;
    double scale = 0;
    for (int i = 0; i < list->tables.count; i++) {
        const Entry *entry = list->tables.items[i];
        scale += is_verifiable(entry) ? sqrt(cost(entry) * WEIGHTS[entry->risk]) : 0;
    }
    scale *= PERIOD_PER_SECOND * database->neighbours;
    Entry *chosen = NULL;
    double highest = 0;
    for (int i = 0; i < list->tables.count; i++) {
        Entry *entry = list->tables.items[i];
        const Verification *last = &entry->state.verification;
        if (!is_verifiable(entry) || entry->state.failures ||
            (last->seconds && list->last_commit < last->time))
            continue;
        double periods =
            (now - last->time) / period(entry, scale, database->settings->verify_percent);
        if (periods >= 1 && periods * WEIGHTS[entry->risk] > highest) {
            highest = periods * WEIGHTS[entry->risk];
            chosen = entry;
        }
    }
    return chosen;
}

static void
note_result(TableList *list, Entry *entry, const Comparison *comparison, double started,
            double seconds)
{
    Verification *last = &entry->state.verification;
    ComparisonResult result = comparison->result;
    last->time = started;
    /* One that was undecided has been made twice. */
    last->seconds =
        comparison->query_digest ? seconds * (1 + last->undecided) : fmax(seconds, cost(entry));
    last->undecided = result == COMPARISON_UNDECIDED;
    last->awaits_refresh =
        last->undecided || (result == COMPARISON_PENDING && !comparison->follows_refresh);
    last->setbacks =
        result == COMPARISON_EQUAL ? 0 : last->setbacks + (result == COMPARISON_FAILED);
    if (result == COMPARISON_DIFFERENT) {
        last->setbacks++;
        last->seconds += entry->state.full_seconds;
        entry->risk = HIGHEST_RISK;
        if (entry->follows)
            policy_make_due(list, entry, started + seconds);
    }
}

static bool
run(Job *job, Db *db)
{
    Connection *connection = job->connection;
    Comparison *comparison = job->data;
    bool was_prepared = comparison->prepared;
    bool compared = connection_set_patient(connection, true) && comparison_run(db, comparison);
    if (!compared && error_is(db->error, SQLSTATE_UNDEFINED_FUNCTION))
        connection->prepared.count = 0; /* it went with its owner's schema */
    else if (comparison->prepared && !was_prepared)
        list_add(connection->arena, &connection->prepared,
                 arena_strdup(connection->arena, comparison->definition.owner));
    return compared;
}

static void
finish(Job *job, double now)
{
    Database *database = job->database;
    const Comparison *comparison = job->data;
    const Definition *definition = &comparison->definition;
    double seconds = comparison->seconds + job->seconds;
    Entry *entry = pipeline_find(database->list, definition->oid);
    if (entry)
        note_result(database->list, entry, comparison, job->started, seconds);
    if (comparison->result == COMPARISON_DIFFERENT)
        log_write(LOG_WARNING, "stream table %s in database %s differs from its query",
                  definition->name, database->name);
    database->verifier =
        (Verifier){.next = now + fmin(LONGEST_REST, seconds * REST_PER_SECOND) *
                                     database->neighbours / database->settings->verify_percent};
    database->jobs--;
    database_release_unmonitored(database);
    arena_free(job->arena);
}

/* Reserves the connection, and leaves the job to be submitted. */
static Comparison *
begin(Database *database, const Entry *entry, double now)
{
    Job *job = database->verifier.job = workers_new_job(database, now);
    job->run = run;
    job->finish = finish;
    database->jobs++;
    connections_take(workers_connections(database->workers), job, PURPOSE_VERIFY, database->name,
                     NULL);
    Comparison *comparison = job->data = arena_make(job->arena, Comparison);
    *comparison = (Comparison){
        job->arena, catalog_copy(job->arena, &entry->definition),
        .prepared = list_find(&job->connection->prepared, entry->definition.owner) >= 0};
    return comparison;
}

Comparison *
verifier_join_refresh(Database *database, const Entry *entry, double now)
{
    const Verification *last = &entry->state.verification;
    if (!last->awaits_refresh || !is_verifiable(entry) ||
        !workers_available(database->workers, PURPOSE_VERIFY, database->name))
        return NULL;
    Comparison *comparison = begin(database, entry, now);
    comparison->follows_refresh = true;
    comparison->approximate = entry->uses_clock;
    comparison->reader =
        comparison->prepared && !last->undecided ? database->verifier.job->connection->db : NULL;
    return comparison;
}

void
verifier_follow_refresh(Database *database, bool succeeded)
{
    Job *job = database->verifier.job;
    if (!succeeded)
        ((Comparison *)job->data)->basis = NULL;
    workers_submit(database->workers, job);
}

double
verifier_step(Database *database, double now)
{
    Verifier *verifier = &database->verifier;
    if (!database->settings->verify_percent || now >= database->list->last_commit + AWAKE_SECONDS ||
        !workers_available(database->workers, PURPOSE_VERIFY, database->name))
        return INFINITY;
    if (now < verifier->next)
        return verifier->next;
    verifier->next = now + CHOICE_SECONDS;
    const Entry *entry = choose(database, now);
    if (entry) {
        begin(database, entry, now);
        workers_submit(database->workers, verifier->job);
    }
    return verifier->next;
}
