/*
 * The budget is shared out so that the expected time for which a difference lasts is least: each
 * table's period grows with the square root of its cost, and shrinks with that of its risk. The
 * first period passes before the first comparison, so the time is saved up before it is spent.
 */
#include "dvm/refresh/verifier.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/sql.h"

/* By level of risk. These times and the next three are for a verify_percent of 1. */
static const double SHORTEST_PERIODS[] = {50, 25, 10};
static const double WEIGHTS[] = {1, 4, 25};

static const double PERIOD_PER_SECOND = 140; /* 0.7% of a core, which leaves room for the watcher */
static const double REST_PER_SECOND = 120;   /* spreads out those that fall due together */
static const double LONGEST_REST = 5;
static const double LEAST_COST = 0.002;
static const double LONGEST_BACKOFF = 3600;
static const double AWAKE_SECONDS = 90; /* after the last write, the server is left to sleep */
static const double CHOICE_SECONDS = 1;
static const double YIELD_SECONDS = 0.1;

static bool
is_verifiable(const Entry *entry)
{
    return entry->risk >= 0 && !entry->frozen && !entry->broken;
}

/* Until it is measured, a query is taken to be half of a recomputation. */
static double
cost(const Entry *entry)
{
    const Verification *last = &entry->is.verification;
    return fmax(LEAST_COST, last->seconds ? last->seconds : entry->is.full_seconds / 2);
}

/* A table that differs every time must not be recomputed for ever, nor keep the server awake. */
static double
period(const Entry *entry, double scale, double percent)
{
    double seconds =
        fmax(SHORTEST_PERIODS[entry->risk], scale * sqrt(cost(entry) / WEIGHTS[entry->risk])) /
        percent;
    return fmax(seconds, fmin(LONGEST_BACKOFF, ldexp(seconds, entry->is.verification.setbacks)));
}

static double
percent(const Verifier *verifier)
{
    return verifier->watcher->scheduler->settings->verify_percent;
}

/* The databases have equal shares. */
static double
count_databases(const Verifier *verifier)
{
    Arena *arena = arena_new();
    int count = scheduler_databases(verifier->watcher->scheduler, arena).count;
    arena_free(arena);
    return fmax(1, count);
}

static Entry *
choose(const Verifier *verifier, const Agenda *agenda, double active, double now)
{
    double scale = 0;
    for (int i = 0; i < agenda->tables.count; i++) {
        const Entry *entry = agenda->tables.items[i];
        scale += is_verifiable(entry) ? sqrt(cost(entry) * WEIGHTS[entry->risk]) : 0;
    }
    scale *= PERIOD_PER_SECOND * count_databases(verifier);
    Entry *chosen = NULL;
    double highest = 0;
    for (int i = 0; i < agenda->tables.count; i++) {
        Entry *entry = agenda->tables.items[i];
        const Verification *last = &entry->is.verification;
        if (!is_verifiable(entry) || entry->is.failures || (last->seconds && active < last->time))
            continue;
        double periods = (now - last->time) / period(entry, scale, percent(verifier));
        if (periods >= 1 && periods * WEIGHTS[entry->risk] > highest) {
            highest = periods * WEIGHTS[entry->risk];
            chosen = entry;
        }
    }
    return chosen;
}

static void
begin(Verifier *verifier, const Entry *entry, double now)
{
    if (!verifier->worker || !verifier->worker->db)
        verifier->owners.count = 0;
    job_reserve_extra(verifier->watcher, &verifier->worker);
    Arena *arena = arena_new();
    verifier->comparison =
        (Comparison){arena, catalog_copy(arena, &entry->definition),
                     .prepared = list_find(&verifier->owners, entry->definition.owner) >= 0};
    verifier->worker->task = (Task){.comparison = &verifier->comparison};
    verifier->started = now;
    verifier->next = now + YIELD_SECONDS;
}

void
verifier_join_refresh(Verifier *verifier, const Entry *entry, Task *task, double now)
{
    const Verification *last = &entry->is.verification;
    if (!last->awaits_refresh || !is_verifiable(entry) || verifier->comparison.arena ||

        ((Part *)list_at(&task->parts, task->parts.count - 1))->trusts_keys)
        return;
    begin(verifier, entry, now);
    Comparison *comparison = task->comparison = &verifier->comparison;
    comparison->follows_refresh = true;
    comparison->approximate = entry->uses_clock;
    comparison->reader = comparison->prepared && !last->undecided ? verifier->worker->db : NULL;
}

void
verifier_follow_refresh(Verifier *verifier, const Worker *worker)
{
    if (!worker->task.comparison)
        return;
    if (worker->outcome != JOB_SUCCEEDED)
        verifier->comparison.basis = NULL;
    job_start(verifier->worker, clock_now());
}

static void
note_result(Entry *entry, const Comparison *comparison, double started, double seconds)
{
    Verification *last = &entry->is.verification;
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
        last->seconds += entry->is.full_seconds;
        entry->risk = AGENDA_HIGHEST_RISK;
        if (entry->follows)
            entry->is.due = 0;
    }
}

static void
finish(Verifier *verifier, Agenda *agenda, double now)
{
    Comparison *comparison = &verifier->comparison;
    const Definition *definition = &comparison->definition;
    double seconds = comparison->seconds + verifier->worker->seconds;
    Entry *entry = agenda_find(agenda, definition->oid);
    if (entry)
        note_result(entry, comparison, verifier->started, seconds);
    if (comparison->result == COMPARISON_DIFFERENT)
        log_write(LOG_WARNING, "stream table %s in database %s differs from its query",
                  definition->name, verifier->watcher->database);
    if (error_is(&verifier->worker->error,
                 SQLSTATE_UNDEFINED_FUNCTION)) { /* it went with its home */
        verifier->owners.count = 0;
        comparison->prepared = false;
    }
    if (!verifier->arena)
        verifier->arena = arena_new();
    if (comparison->prepared && list_find(&verifier->owners, definition->owner) < 0)
        list_add(verifier->arena, &verifier->owners,
                 arena_strdup(verifier->arena, definition->owner));
    verifier->next = now + fmin(LONGEST_REST, seconds * REST_PER_SECOND) *
                               count_databases(verifier) / percent(verifier);
    arena_free(comparison->arena);
    comparison->arena = NULL;
}

/* It gives way to anyone at all, since nobody is waiting for its result. */
static bool
give_way(const Verifier *verifier, Db *db, double now)
{
    double timeout = verifier->watcher->scheduler->settings->refresh_timeout;
    int backend = atomic_load(&verifier->worker->backend);
    return !verifier->worker->busy ||
           ((timeout <= 0 || job_end_overruns(db, verifier->worker, now - timeout)) &&
            db_execute(db,
                       sql_format(db->arena,
                                  "SELECT pg_cancel_backend(%d) FROM pg_locks"
                                  " WHERE NOT granted AND %d = ANY (pg_blocking_pids(pid)) LIMIT 1",
                                  backend, backend)));
}

bool
verifier_step(Verifier *verifier, Db *db, Agenda *agenda, double active, double now)
{
    if (job_collect(verifier->worker))
        finish(verifier, agenda, now);
    if (now < verifier->next)
        return true;
    if (verifier->comparison.arena) {
        verifier->next = now + YIELD_SECONDS;
        return give_way(verifier, db, now);
    }
    verifier->next = now + CHOICE_SECONDS;
    bool runs = percent(verifier) && now < active + AWAKE_SECONDS;
    Entry *entry = runs ? choose(verifier, agenda, active, now) : NULL;
    if (entry) {
        begin(verifier, entry, now);
        job_start(verifier->worker, now);
    }
    return true;
}

void
verifier_stop(Verifier *verifier)
{
    job_stop_all(&verifier->worker);
    if (verifier->comparison.arena)
        arena_free(verifier->comparison.arena);
    if (verifier->arena)
        arena_free(verifier->arena);
}
