/* What a session has written, and so what its reads must wait for. */
#include "proxy/dml/session_writes.h"

#include <math.h>

#include "base/clock.h"

/* In seconds. A read that goes ahead of the map cannot be warned that it is stale. */
static const double LEAST_MAP_WAIT = 1;

/* Roles belong to no one database, and so a change to them concerns every map. */
static atomic_int sessions_altering_roles;
static _Atomic double roles_altered_at;

void
writes_start(SessionWrites *writes, Freshness *freshness, const char *login, Policy policy)
{
    *writes = (SessionWrites){freshness, freshness ? freshness_join(freshness, login) : NULL,
                              .policy = policy};
    writes_update(writes);
}

/* A session that is cut off may have committed, or be about to. */
void
writes_free(SessionWrites *writes)
{
    if (tables_any(&writes->committing))
        freshness_lose_commit(writes->freshness, writes->login, &writes->committing);
    writes_settle(writes, UINT64_MAX, true, true);
    if (writes->login)
        login_leave(writes->login);
    dependency_map_release(writes->map);
    freshness_release(writes->freshness);
}

static void
add_writes(SessionWrites *writes, const Tables *written, const Tables *uncaptured)
{
    tables_join(&writes->writing, written);
    if (!tables_any(uncaptured))
        return;
    Tables added = *uncaptured;
    tables_subtract(&added, &writes->uncaptured);
    if (tables_join(&writes->uncaptured, &added))
        freshness_open_uncaptured(writes->freshness, &added);
}

/* Statements that were judged by the old map may have written anything that is in the new one. */
void
writes_update(SessionWrites *writes)
{
    if (!writes->freshness)
        return;
    writes->invalidated_at = freshness_unsettled_at(writes->freshness);
    if (writes->invalidated_at &&
        freshness_has_map_since(writes->freshness, writes->invalidated_at))
        writes->invalidated_at = 0;
    writes->invalidated_it &= writes->invalidated_at > 0;
    if (!freshness_has_other_map(writes->freshness, writes->map))
        return;
    Tables known = writes->map ? writes->map->all : (Tables){0};
    freshness_update_map(writes->freshness, &writes->map);
    writes->generation++;
    writes->policy.known &= tables_any(&known);
    const DependencyMap *map = writes->map;
    if (map && tables_join(&writes->dirty, &map->unready))
        writes->committed_at = clock_now();
    if (!map || !writes->has_run)
        return;
    Tables unseen = map->all;
    if (!tables_any(&writes->dirty))
        tables_subtract(&unseen, &known);
    if (tables_join(&writes->dirty, &unseen))
        writes->committed_at = clock_now();
    if (writes->active)
        add_writes(writes, map->anything.writes, map->anything.uncaptured);
}

bool
writes_is_idle(const SessionWrites *writes)
{
    return !writes->map && writes_trusts_map(writes) && !writes_lack_map(writes);
}

bool
writes_trusts_map(const SessionWrites *writes)
{
    return !writes->invalidated_at && !writes->invalidating;
}

/* DDL is posted before it is uncounted, so looking in this order misses none. */
bool
writes_start_rewrite(SessionWrites *writes)
{
    Freshness *freshness = writes->freshness;
    if (!writes_trusts_map(writes) || atomic_load(&sessions_altering_roles) ||
        !freshness_has_map_since(freshness, atomic_load(&roles_altered_at)))
        return false;
    freshness_count(freshness, ACTIVITY_REWRITING, !writes->rewriting);
    bool safe = !freshness_count(freshness, ACTIVITY_UNSETTLING, 0) &&
                !freshness_unsettled_at(freshness) &&
                !freshness_has_other_map(freshness, writes->map);
    writes->rewriting |= safe;
    freshness_count(freshness, ACTIVITY_REWRITING, -!writes->rewriting);
    return safe;
}

void
writes_invalidate_map(SessionWrites *writes, uint64_t request)
{
    freshness_count(writes->freshness, ACTIVITY_UNSETTLING, !writes->invalidating);
    writes->active = writes->invalidating = true;
    writes->last_request = request;
}

void
writes_alter_roles(SessionWrites *writes)
{
    atomic_fetch_add(&sessions_altering_roles, !writes->altering_roles);
    writes->altering_roles = true;
}

bool
writes_sees_rewrites(const SessionWrites *writes)
{
    return freshness_count(writes->freshness, ACTIVITY_REWRITING, 0) > writes->rewriting;
}

void
writes_follow(Transaction *transaction, const AccessSet *access)
{
    if (access->verb == VERB_END && access->chains)
        *transaction = (Transaction){.in_block = true,
                                     .repeatable = transaction->repeatable,
                                     .committed = transaction->committed};
    else if (access->verb == VERB_END)
        *transaction = (Transaction){0};
    if (access->verb == VERB_BEGIN)
        transaction->in_block = true;
    if (access->repeatable || access->committed) {
        transaction->repeatable = access->repeatable;
        transaction->committed = !access->repeatable;
    }
    transaction->has_snapshot |= access->verb < VERB_DEALLOCATE;
    transaction->sets_consistency |= access->sets_consistency;
    transaction->sets_max_wait |= access->sets_max_wait;
}

static void
forget_policy(Policy *policy)
{
    policy->known = false;
    policy->knows_isolation &= !policy->isolation_was_set;
}

static void
note_work(SessionWrites *writes, const AccessSet *access, uint64_t request)
{
    const DependencyMap *map = writes->map;
    bool trusted = writes_trusts_map(writes);
    if (map && access->changes && !trusted)
        add_writes(writes, map->anything.writes, map->anything.uncaptured);
    if (map)
        add_writes(writes, &access->writes, &access->uncaptured);
    if (map && access->changes)
        add_writes(writes, &map->unready, NULL);
    /* It may build on a name that the map has yet to learn of. */
    if (access->invalidates_map || (access->defines && !trusted))
        writes_invalidate_map(writes, request);
    if (access->defines)
        writes->checked = (Tables){0};
    writes->active |= access->verb < VERB_DEALLOCATE;
    writes->has_run = true;
    writes->defining |= access->defines;
    writes->configuring |= access->configures;
    writes->last_request = request;
}

void
writes_note(SessionWrites *writes, const AccessSet *access, uint64_t request)
{
    writes_follow(&writes->transaction, access);
    writes->policy.isolation_was_set |= access->sets_default_isolation;
    /* ROLLBACK TO can undo a SET. */
    if (access->configures || (writes->configuring && access->verb >= VERB_END))
        forget_policy(&writes->policy);
    /* It can also undo the refresh that mended an immediate table. */
    if (access->undoes)
        writes->checked = (Tables){0};
    if (!writes->freshness)
        return;
    if (access->verb < VERB_DEALLOCATE || access->configures)
        note_work(writes, access, request);
    if (writes->map && (!writes->transaction.in_block || access->verb == VERB_END) &&
        tables_any(&writes->writing)) {
        Tables added = writes->writing;
        tables_subtract(&added, &writes->committing);
        if (tables_join(&writes->committing, &added))
            login_count_committing(writes->login, &added, 1);
    }
}

void
writes_note_sync(SessionWrites *writes)
{
    if (!writes->transaction.in_block)
        writes->transaction = (Transaction){0};
    writes->is_batch = false;
}

static void
post(SessionWrites *writes, bool entirely)
{
    bool defines = writes->defining && writes->map;
    if (defines || writes->invalidating || tables_any(&writes->writing) ||
        tables_any(&writes->uncaptured)) {
        if (!entirely)
            freshness_open_uncaptured(writes->freshness, &writes->uncaptured);
        writes->committed_at = freshness_commit(
            writes->freshness, &(Commit){writes->login, &writes->writing, &writes->uncaptured,
                                         defines, writes->invalidating});
        tables_join(&writes->dirty, defines ? &writes->map->all : &writes->writing);
        if (writes->invalidating)
            writes->invalidated_at = writes->committed_at;
        writes->invalidated_it |= writes->invalidating;
        if (entirely)
            writes->writing = writes->uncaptured = (Tables){0};
        writes->checked = (Tables){0};
    }
    if (writes->configuring)
        forget_policy(&writes->policy);
    if (!entirely)
        return;
    if (writes->invalidating)
        freshness_count(writes->freshness, ACTIVITY_UNSETTLING, -1);
    writes->active = writes->defining = writes->invalidating = writes->configuring = false;
}

/* None of the requests that other sessions were told of is in flight any more. */
static void
uncount(SessionWrites *writes)
{
    if (tables_any(&writes->committing)) {
        login_count_committing(writes->login, &writes->committing, -1);
        writes->committing = (Tables){0};
    }
    if (writes->rewriting)
        freshness_count(writes->freshness, ACTIVITY_REWRITING, -1);
    writes->rewriting = false;
}

void
writes_settle(SessionWrites *writes, uint64_t request, bool idle, bool drained)
{
    if (writes->altering_roles && idle && drained) {
        atomic_store(&roles_altered_at, clock_now());
        atomic_fetch_sub(&sessions_altering_roles, 1);
        writes->altering_roles = false;
    }
    if (!writes->freshness)
        return;
    if ((writes->active || writes->configuring) && (idle || writes->ended_by)) {
        writes_update(writes);
        post(writes,
             writes->last_request < writes->ended_by || (idle && writes->last_request <= request));
    }
    writes->ended_by = 0;
    if (drained || !writes->active)
        uncount(writes);
    if (drained && idle)
        writes->transaction = (Transaction){0};
    else if (drained)
        writes->transaction.in_block = true;
}

static bool
is_repeatable(const SessionWrites *writes)
{
    const Transaction *transaction = &writes->transaction;
    return transaction->repeatable || (!transaction->committed && writes->policy.repeatable);
}

static bool
may_be_repeatable(const SessionWrites *writes)
{
    return is_repeatable(writes) ||
           (!writes->transaction.committed && !writes->policy.knows_isolation);
}

/* A transaction that keeps its first snapshot may go on to read any table. */
static bool
stands_for_all(const SessionWrites *writes, const AccessSet *access)
{
    const Transaction *transaction = &writes->transaction;
    return access->verb < VERB_DEALLOCATE && !transaction->has_snapshot &&
           (transaction->in_block || transaction->repeatable || writes->is_batch) &&
           may_be_repeatable(writes);
}

Tables
writes_reads(const SessionWrites *writes, const AccessSet *access)
{
    Tables reads = access->reads;
    /* A migration may hold locks that the refreshes need, so it is not kept waiting on a guess. */
    if (writes->map &&
        ((access->dynamic && !writes->invalidating) || stands_for_all(writes, access)))
        tables_join(&reads, &writes->map->refreshed);
    return reads;
}

static Login *
shared_login(const SessionWrites *writes)
{
    return writes->policy.known && writes->policy.consistency == CONSISTENCY_SESSION
               ? NULL
               : writes->login;
}

double
writes_keep_behind(const SessionWrites *writes, Tables *tables)
{
    if (writes->standby)
        *tables = (Tables){0};
    Tables own = *tables;
    tables_keep(&own, &writes->dirty);
    double moment = freshness_keep_behind(writes->freshness, shared_login(writes), tables);
    tables_join(tables, &own);
    return tables_any(&own) ? fmax(moment, writes->committed_at) : moment;
}

Tables
writes_unchecked(const SessionWrites *writes, const Tables *reads)
{
    Tables tables = writes->map ? writes->map->immediate : (Tables){0};
    tables_keep(&tables, reads);
    if (!writes->defining)
        tables_keep(&tables, &writes->writing);
    tables_subtract(&tables, &writes->checked);
    return tables;
}

/* The transaction is about to take its snapshot. */
static void
note_snapshot(SessionWrites *writes, bool may_be_strong)
{
    if (may_be_strong)
        writes->awaited = (Tables){0};
    writes->lacking = (Tables){0};
    if (!writes->standby && may_be_repeatable(writes) &&
        tables_join(&writes->lacking, writes->map->anything.reads))
        freshness_keep_behind(writes->freshness, shared_login(writes), &writes->lacking);
}

static bool
misses_writes(const SessionWrites *writes, Tables reads, bool in_flight)
{
    if (tables_meet(&reads, &writes->lacking) ||
        (in_flight && (writes->defining || tables_meet(&reads, &writes->writing))))
        return true;
    /* What others commit after its snapshot is not for it to see. */
    if (writes->transaction.repeatable && writes->transaction.has_snapshot)
        return tables_meet(&reads, &writes->dirty);
    return writes_keep_behind(writes, &reads) > 0;
}

bool
writes_needs_policy(const SessionWrites *writes, const AccessSet *access)
{
    return access->verb == VERB_BEGIN && !writes->policy.known && writes->map &&
           !writes->transaction.in_block && (access->repeatable || is_repeatable(writes));
}

bool
writes_lack_map(const SessionWrites *writes)
{
    return freshness_is_blind(writes->freshness);
}

double
writes_map_deadline(const SessionWrites *writes, double since)
{
    return since + fmax(writes->policy.max_wait, LEAST_MAP_WAIT);
}

/* Whether it may use a name that the map has yet to learn of. Others' writes do not wait. */
static bool
is_ahead_of_map(const SessionWrites *writes, const AccessSet *access, bool sees_own_ddl)
{
    bool only_reads = access->looks && !access->changes && access->verb != VERB_DEFINE;
    if (only_reads && sees_own_ddl && (!writes_trusts_map(writes) || writes_lack_map(writes)))
        return true;
    return writes->invalidated_at &&
           (!writes->policy.known ||
            clock_now() < writes_map_deadline(writes, writes->invalidated_at)) &&
           (only_reads || (writes->invalidated_it && (access->looks || access->changes)));
}

bool
writes_may_wait(SessionWrites *writes, const AccessSet *access, bool in_flight)
{
    const Policy *policy = &writes->policy;
    const Transaction *transaction = &writes->transaction;
    bool may_be_strong = !policy->known || policy->consistency == CONSISTENCY_STRONG;
    if (!may_be_strong && policy->consistency == CONSISTENCY_EVENTUAL)
        return false;
    if (is_ahead_of_map(writes, access, may_be_strong || in_flight))
        return true;
    if (!writes->map || access->verb >= VERB_DEALLOCATE)
        return !in_flight && writes_needs_policy(writes, access);
    if (!transaction->has_snapshot)
        note_snapshot(writes, may_be_strong);
    if ((!transaction->has_snapshot || transaction->committed) && tables_any(&writes->dirty))
        freshness_drop_fresh(writes->freshness, &writes->dirty, writes->committed_at);
    Tables reads = writes_reads(writes, access);
    if (!tables_any(&reads) || tables_any(&access->broken))
        return tables_any(&access->broken);
    Tables unchecked = writes_unchecked(writes, &access->reads);
    return (may_be_strong &&
            (tables_any(&access->reads) || access->dynamic || is_repeatable(writes))) ||
           tables_any(&unchecked) || misses_writes(writes, reads, in_flight);
}
