/* What a session has written, and so what its reads must wait for. */
#include "proxy/dml/ledger.h"

#include <math.h>

#include "base/clock.h"

/* Roles belong to no one database, and so a change to them concerns every map. */
static atomic_int sessions_altering_roles;
static _Atomic double roles_altered_at;

void
ledger_start(Ledger *ledger, Freshness *freshness, const char *login, Policy policy)
{
    *ledger =
        (Ledger){freshness, freshness ? freshness_join(freshness, login) : NULL, .policy = policy};
    ledger_update(ledger);
}

/* A session that is cut off may have committed, or be about to. */
void
ledger_free(Ledger *ledger)
{
    if (tables_any(&ledger->committing))
        freshness_lose_commit(ledger->freshness, ledger->login, &ledger->committing);
    ledger_settle(ledger, UINT64_MAX, true, true);
    if (ledger->login)
        login_leave(ledger->login);
    dependency_map_release(ledger->map);
    freshness_release(ledger->freshness);
}

static void
add_writes(Ledger *ledger, const Tables *writes, const Tables *uncaptured)
{
    Tables added = {0};
    tables_join(&ledger->writing, writes);
    tables_join(&added, uncaptured);
    tables_subtract(&added, &ledger->doubting);
    if (tables_join(&ledger->doubting, &added))
        freshness_open_uncaptured(ledger->freshness, &added);
}

/* Statements that were judged by the old map may have written anything that is in the new one. */
void
ledger_update(Ledger *ledger)
{
    if (!ledger->freshness)
        return;
    ledger->unsettled_at = freshness_unsettled_at(ledger->freshness);
    if (ledger->unsettled_at && freshness_has_map_since(ledger->freshness, ledger->unsettled_at))
        ledger->unsettled_at = 0;
    ledger->unsettled_it &= ledger->unsettled_at > 0;
    if (!freshness_has_other_map(ledger->freshness, ledger->map))
        return;
    Tables known = ledger->map ? ledger->map->all : (Tables){0};
    freshness_update_map(ledger->freshness, &ledger->map);
    ledger->generation++;
    ledger->policy.known &= tables_any(&known);
    const DependencyMap *map = ledger->map;
    if (map && tables_join(&ledger->dirty, &map->unready))
        ledger->committed_at = clock_now();
    if (!map || !ledger->has_run)
        return;
    Tables unseen = map->all;
    if (!tables_any(&ledger->dirty))
        tables_subtract(&unseen, &known);
    if (tables_join(&ledger->dirty, &unseen))
        ledger->committed_at = clock_now();
    if (ledger->active)
        add_writes(ledger, map->anything.writes, map->anything.uncaptured);
}

bool
ledger_is_idle(const Ledger *ledger)
{
    return !ledger->map && ledger_trusts_map(ledger);
}

bool
ledger_trusts_map(const Ledger *ledger)
{
    return !ledger->unsettled_at && !ledger->unsettling;
}

/* DDL is posted before it is uncounted, so looking in this order misses none. */
bool
ledger_start_rewrite(Ledger *ledger)
{
    Freshness *freshness = ledger->freshness;
    if (!ledger_trusts_map(ledger) || atomic_load(&sessions_altering_roles) ||
        !freshness_has_map_since(freshness, atomic_load(&roles_altered_at)))
        return false;
    freshness_count(freshness, ACTIVITY_REWRITING, !ledger->rewriting);
    bool safe = !freshness_count(freshness, ACTIVITY_UNSETTLING, 0) &&
                !freshness_unsettled_at(freshness) &&
                !freshness_has_other_map(freshness, ledger->map);
    ledger->rewriting |= safe;
    freshness_count(freshness, ACTIVITY_REWRITING, -!ledger->rewriting);
    return safe;
}

void
ledger_unsettle(Ledger *ledger, uint64_t request)
{
    freshness_count(ledger->freshness, ACTIVITY_UNSETTLING, !ledger->unsettling);
    ledger->active = ledger->unsettling = true;
    ledger->last_request = request;
}

void
ledger_alter_roles(Ledger *ledger)
{
    atomic_fetch_add(&sessions_altering_roles, !ledger->altering_roles);
    ledger->altering_roles = true;
}

bool
ledger_sees_rewrites(const Ledger *ledger)
{
    return freshness_count(ledger->freshness, ACTIVITY_REWRITING, 0) > ledger->rewriting;
}

void
ledger_follow(Transaction *transaction, const Footprint *footprint)
{
    if (footprint->verb == VERB_END && footprint->chains)
        *transaction = (Transaction){.in_block = true,
                                     .repeatable = transaction->repeatable,
                                     .committed = transaction->committed};
    else if (footprint->verb == VERB_END)
        *transaction = (Transaction){0};
    if (footprint->verb == VERB_BEGIN)
        transaction->in_block = true;
    if (footprint->repeatable || footprint->committed) {
        transaction->repeatable = footprint->repeatable;
        transaction->committed = !footprint->repeatable;
    }
    transaction->has_snapshot |= footprint->verb < VERB_DEALLOCATE;
    transaction->sets_consistency |= footprint->sets_consistency;
    transaction->sets_max_wait |= footprint->sets_max_wait;
}

static void
forget_policy(Policy *policy)
{
    policy->known = false;
    policy->knows_isolation &= !policy->isolation_was_set;
}

static void
note_work(Ledger *ledger, const Footprint *footprint, uint64_t request)
{
    const DependencyMap *map = ledger->map;
    bool trusted = ledger_trusts_map(ledger);
    if (map && footprint->changes && !trusted)
        add_writes(ledger, map->anything.writes, map->anything.uncaptured);
    if (map)
        add_writes(ledger, &footprint->writes, &footprint->uncaptured);
    if (map && footprint->changes)
        add_writes(ledger, &map->unready, NULL);
    /* It may build on a name that the map has yet to learn of. */
    if (footprint->unsettles || (footprint->defines && !trusted))
        ledger_unsettle(ledger, request);
    if (footprint->defines)
        ledger->vetted = (Tables){0};
    ledger->active = ledger->has_run = true;
    ledger->defining |= footprint->defines;
    ledger->configuring |= footprint->configures;
    ledger->last_request = request;
}

void
ledger_note(Ledger *ledger, const Footprint *footprint, uint64_t request)
{
    ledger_follow(&ledger->transaction, footprint);
    ledger->policy.isolation_was_set |= footprint->sets_default_isolation;
    /* ROLLBACK TO can undo a SET. */
    if (footprint->configures || (ledger->configuring && footprint->verb >= VERB_END))
        forget_policy(&ledger->policy);
    if (!ledger->freshness)
        return;
    if (footprint->verb < VERB_DEALLOCATE || footprint->configures)
        note_work(ledger, footprint, request);
    if (ledger->map && (!ledger->transaction.in_block || footprint->verb == VERB_END)) {
        Tables added = ledger->writing;
        tables_subtract(&added, &ledger->committing);
        if (tables_join(&ledger->committing, &added))
            login_count_committing(ledger->login, &added, 1);
    }
}

void
ledger_note_sync(Ledger *ledger)
{
    if (!ledger->transaction.in_block)
        ledger->transaction = (Transaction){0};
    ledger->is_batch = false;
}

static void
post(Ledger *ledger, bool entirely)
{
    bool defines = ledger->defining && ledger->map;
    if (defines || ledger->unsettling || tables_any(&ledger->writing) ||
        tables_any(&ledger->doubting)) {
        if (!entirely)
            freshness_open_uncaptured(ledger->freshness, &ledger->doubting);
        ledger->committed_at = freshness_commit(
            ledger->freshness, &(Commit){ledger->login, &ledger->writing, &ledger->doubting,
                                         defines, ledger->unsettling});
        tables_join(&ledger->dirty, defines ? &ledger->map->all : &ledger->writing);
        if (ledger->unsettling)
            ledger->unsettled_at = ledger->committed_at;
        ledger->unsettled_it |= ledger->unsettling;
        if (entirely)
            ledger->writing = ledger->doubting = (Tables){0};
        ledger->vetted = (Tables){0};
    }
    if (ledger->configuring)
        forget_policy(&ledger->policy);
    if (!entirely)
        return;
    if (ledger->unsettling)
        freshness_count(ledger->freshness, ACTIVITY_UNSETTLING, -1);
    ledger->active = ledger->defining = ledger->unsettling = ledger->configuring = false;
}

/* No request that was counted on the freshness tracker is in flight any more. */
static void
uncount(Ledger *ledger)
{
    if (tables_any(&ledger->committing)) {
        login_count_committing(ledger->login, &ledger->committing, -1);
        ledger->committing = (Tables){0};
    }
    if (ledger->rewriting)
        freshness_count(ledger->freshness, ACTIVITY_REWRITING, -1);
    ledger->rewriting = false;
}

void
ledger_settle(Ledger *ledger, uint64_t request, bool idle, bool drained)
{
    if (ledger->altering_roles && idle && drained) {
        atomic_store(&roles_altered_at, clock_now());
        atomic_fetch_sub(&sessions_altering_roles, 1);
        ledger->altering_roles = false;
    }
    if (!ledger->freshness)
        return;
    if (ledger->active && (idle || ledger->ended_by)) {
        ledger_update(ledger);
        post(ledger,
             ledger->last_request < ledger->ended_by || (idle && ledger->last_request <= request));
    }
    ledger->ended_by = 0;
    if (drained || !ledger->active)
        uncount(ledger);
    if (drained && idle)
        ledger->transaction = (Transaction){0};
    else if (drained)
        ledger->transaction.in_block = true;
}

static bool
is_repeatable(const Ledger *ledger)
{
    const Transaction *transaction = &ledger->transaction;
    return transaction->repeatable || (!transaction->committed && ledger->policy.repeatable);
}

static bool
may_be_repeatable(const Ledger *ledger)
{
    return is_repeatable(ledger) ||
           (!ledger->transaction.committed && !ledger->policy.knows_isolation);
}

/* A transaction that keeps its first snapshot may go on to read any table. */
static bool
stands_for_all(const Ledger *ledger, const Footprint *footprint)
{
    const Transaction *transaction = &ledger->transaction;
    return footprint->verb < VERB_DEALLOCATE && !transaction->has_snapshot &&
           (transaction->in_block || transaction->repeatable || ledger->is_batch) &&
           may_be_repeatable(ledger);
}

Tables
ledger_reads(const Ledger *ledger, const Footprint *footprint)
{
    Tables reads = footprint->reads;
    /* A migration may hold locks that the refreshes need, so it is not kept waiting on a guess. */
    if (ledger->map &&
        ((footprint->dynamic && !ledger->unsettling) || stands_for_all(ledger, footprint)))
        tables_join(&reads, &ledger->map->refreshed);
    return reads;
}

static Login *
shared_login(const Ledger *ledger)
{
    return ledger->policy.known && ledger->policy.consistency == CONSISTENCY_SESSION
               ? NULL
               : ledger->login;
}

double
ledger_keep_behind(const Ledger *ledger, Tables *tables)
{
    if (ledger->standby)
        *tables = (Tables){0};
    Tables own = *tables;
    tables_keep(&own, &ledger->dirty);
    double moment = freshness_keep_behind(ledger->freshness, shared_login(ledger), tables);
    tables_join(tables, &own);
    return tables_any(&own) ? fmax(moment, ledger->committed_at) : moment;
}

Tables
ledger_unvetted(const Ledger *ledger, const Tables *reads)
{
    Tables tables = ledger->map ? ledger->map->immediate : (Tables){0};
    tables_keep(&tables, reads);
    if (!ledger->defining)
        tables_keep(&tables, &ledger->writing);
    tables_subtract(&tables, &ledger->vetted);
    return tables;
}

/* The transaction is about to take its snapshot. */
static void
take_stock(Ledger *ledger, bool may_be_strong)
{
    if (may_be_strong)
        ledger->prepaid = (Tables){0};
    ledger->lacking = (Tables){0};
    if (!ledger->standby && may_be_repeatable(ledger) &&
        tables_join(&ledger->lacking, ledger->map->anything.reads))
        freshness_keep_behind(ledger->freshness, shared_login(ledger), &ledger->lacking);
}

static bool
misses_writes(const Ledger *ledger, Tables reads, bool in_flight)
{
    if (tables_meet(&reads, &ledger->lacking) ||
        (in_flight && (ledger->defining || tables_meet(&reads, &ledger->writing))))
        return true;
    /* What others commit after its snapshot is not for it to see. */
    if (ledger->transaction.repeatable && ledger->transaction.has_snapshot)
        return tables_meet(&reads, &ledger->dirty);
    return ledger_keep_behind(ledger, &reads) > 0;
}

bool
ledger_needs_policy(const Ledger *ledger, const Footprint *footprint)
{
    return footprint->verb == VERB_BEGIN && !ledger->policy.known && ledger->map &&
           !ledger->transaction.in_block && (footprint->repeatable || is_repeatable(ledger));
}

/* Whether it may use a name that the map has yet to learn of. Others' writes are not held for
 * that. */
static bool
outruns_map(const Ledger *ledger, const Footprint *footprint, bool sees_own_ddl)
{
    bool only_reads = footprint->looks && !footprint->changes && footprint->verb != VERB_DEFINE;
    if (only_reads && ledger->unsettling && sees_own_ddl)
        return true;
    return ledger->unsettled_at && clock_now() < ledger->unsettled_at + ledger->policy.max_wait &&
           (only_reads || (ledger->unsettled_it && (footprint->looks || footprint->changes)));
}

bool
ledger_may_wait(Ledger *ledger, const Footprint *footprint, bool in_flight)
{
    const Policy *policy = &ledger->policy;
    const Transaction *transaction = &ledger->transaction;
    bool may_be_strong = !policy->known || policy->consistency == CONSISTENCY_STRONG;
    if (!may_be_strong && policy->consistency == CONSISTENCY_EVENTUAL)
        return false;
    if (outruns_map(ledger, footprint, may_be_strong || in_flight))
        return true;
    if (!ledger->map || footprint->verb >= VERB_DEALLOCATE)
        return !in_flight && ledger_needs_policy(ledger, footprint);
    if (!transaction->has_snapshot)
        take_stock(ledger, may_be_strong);
    if ((!transaction->has_snapshot || transaction->committed) && tables_any(&ledger->dirty))
        freshness_drop_fresh(ledger->freshness, &ledger->dirty, ledger->committed_at);
    Tables reads = ledger_reads(ledger, footprint);
    if (!tables_any(&reads) || tables_any(&footprint->broken))
        return tables_any(&footprint->broken);
    Tables unvetted = ledger_unvetted(ledger, &footprint->reads);
    return (may_be_strong &&
            (tables_any(&footprint->reads) || footprint->dynamic || is_repeatable(ledger))) ||
           tables_any(&unvetted) || misses_writes(ledger, reads, in_flight);
}
