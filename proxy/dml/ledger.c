/* What a session has written, and so what its reads must wait for. */
#include "proxy/dml/ledger.h"

#include "base/clock.h"
#include "dvm/commands/parameters.h"

void
ledger_start(Ledger *ledger, Board *board, Consistency consistency)
{
    *ledger = (Ledger){.board = board, .policy.consistency = consistency};
    parameters_read_max_wait(PARAMETERS_MAX_WAIT, &ledger->policy.max_wait, NULL);
    ledger_update(ledger);
}

/* A session that is cut off may have committed. */
void
ledger_free(Ledger *ledger)
{
    ledger_settle(ledger, UINT64_MAX, true, true);
    atlas_release(ledger->atlas);
    board_release(ledger->board);
}

static void
add_writes(Ledger *ledger, const Tables *writes, const Tables *doubts)
{
    Tables added = {0};
    tables_join(&ledger->writing, writes);
    tables_join(&added, doubts);
    tables_subtract(&added, &ledger->doubting);
    if (tables_join(&ledger->doubting, &added))
        board_doubt(ledger->board, &added);
}

/* Statements that were judged by the old atlas may have written anything that is in the new one. */
void
ledger_update(Ledger *ledger)
{
    if (ledger->unsettled_at && board_await_atlas(ledger->board, ledger->unsettled_at, 0))
        ledger->unsettled_at = 0;
    if (!ledger->board || !board_has_other_atlas(ledger->board, ledger->atlas))
        return;
    Tables known = ledger->atlas ? ledger->atlas->all : (Tables){0};
    board_update_atlas(ledger->board, &ledger->atlas);
    ledger->generation++;
    ledger->policy.known &= tables_any(&known);
    const Atlas *atlas = ledger->atlas;
    if (atlas && tables_join(&ledger->dirty, &atlas->unready))
        ledger->committed_at = clock_now();
    if (!atlas || !ledger->has_run)
        return;
    Tables unseen = atlas->all;
    if (!tables_any(&ledger->dirty))
        tables_subtract(&unseen, &known);
    if (tables_join(&ledger->dirty, &unseen))
        ledger->committed_at = clock_now();
    if (ledger->active)
        add_writes(ledger, atlas->anything.writes, atlas->anything.doubts);
}

bool
ledger_is_idle(const Ledger *ledger)
{
    return !ledger->atlas && ledger_trusts_atlas(ledger);
}

bool
ledger_trusts_atlas(const Ledger *ledger)
{
    return !ledger->unsettled_at && !ledger->unsettling;
}

static void
follow_transaction(Ledger *ledger, const Footprint *footprint)
{
    Transaction *transaction = &ledger->transaction;
    if (footprint->verb == VERB_END)
        *transaction = (Transaction){0};
    if (footprint->verb == VERB_BEGIN)
        transaction->in_block = true;
    transaction->repeatable |= footprint->repeatable;
    transaction->committed &= !footprint->repeatable;
    transaction->has_snapshot |= footprint->verb < VERB_DEALLOCATE;
    transaction->sets_consistency |= footprint->sets_consistency;
    transaction->sets_max_wait |= footprint->sets_max_wait;
}

void
ledger_note(Ledger *ledger, const Footprint *footprint, uint64_t request)
{
    follow_transaction(ledger, footprint);
    /* ROLLBACK TO can undo a SET. */
    if (footprint->configures || (ledger->configuring && footprint->verb >= VERB_END))
        ledger->policy.known = false;
    if (footprint->verb >= VERB_DEALLOCATE && !footprint->configures)
        return;
    const Atlas *atlas = ledger->atlas;
    if (atlas && footprint->changes && !ledger_trusts_atlas(ledger))
        add_writes(ledger, atlas->anything.writes, atlas->anything.doubts);
    if (atlas)
        add_writes(ledger, &footprint->writes, &footprint->doubts);
    if (atlas && footprint->changes)
        add_writes(ledger, &atlas->unready, NULL);
    ledger->active = ledger->has_run = true;
    ledger->defining |= footprint->defines;
    ledger->unsettling |= footprint->unsettles;
    ledger->configuring |= footprint->configures;
    ledger->last_request = request;
}

void
ledger_note_sync(Ledger *ledger)
{
    if (!ledger->transaction.in_block)
        ledger->transaction = (Transaction){0};
}

static void
post(Ledger *ledger, bool entirely)
{
    bool defines = ledger->defining && ledger->atlas;
    if (defines || ledger->unsettling || tables_any(&ledger->writing) ||
        tables_any(&ledger->doubting)) {
        if (!entirely)
            board_doubt(ledger->board, &ledger->doubting);
        ledger->committed_at =
            board_commit(ledger->board, &ledger->writing, &ledger->doubting, defines);
        tables_join(&ledger->dirty, defines ? &ledger->atlas->all : &ledger->writing);
        if (ledger->unsettling)
            ledger->unsettled_at = ledger->committed_at;
        if (entirely)
            ledger->writing = ledger->doubting = (Tables){0};
    }
    ledger->policy.known &= !ledger->configuring;
    if (entirely)
        ledger->active = ledger->defining = ledger->unsettling = ledger->configuring = false;
}

void
ledger_settle(Ledger *ledger, uint64_t request, bool idle, bool drained)
{
    if (!ledger->board)
        return;
    if (ledger->active && (idle || ledger->ended_by)) {
        ledger_update(ledger);
        post(ledger,
             ledger->last_request < ledger->ended_by || (idle && ledger->last_request <= request));
    }
    ledger->ended_by = 0;
    if (drained && idle)
        ledger->transaction = (Transaction){0};
    else if (drained)
        ledger->transaction.in_block = true;
}

/*
 * A transaction that keeps its first snapshot may go on to read any table. So its first query
 * stands for them all, unless that query writes.
 */
Tables
ledger_reads(const Ledger *ledger, const Footprint *footprint)
{
    const Transaction *transaction = &ledger->transaction;
    Tables reads = footprint->reads;
    if (ledger->atlas && footprint->verb == VERB_QUERY && !tables_any(&footprint->writes) &&
        transaction->in_block && !transaction->has_snapshot &&
        (transaction->repeatable || ledger->policy.repeatable))
        tables_join(&reads, ledger->atlas->anything.reads);
    return reads;
}

bool
ledger_may_wait(Ledger *ledger, const Footprint *footprint, bool in_flight)
{
    const Policy *policy = &ledger->policy;
    const Transaction *transaction = &ledger->transaction;
    bool may_be_strong = !policy->known || policy->consistency == CONSISTENCY_STRONG;
    if (!may_be_strong && policy->consistency == CONSISTENCY_EVENTUAL)
        return false;
    if (footprint->looks && !footprint->changes && footprint->verb != VERB_DEFINE &&
        (ledger->unsettled_at || (ledger->unsettling && (may_be_strong || in_flight))))
        return true;
    if (!ledger->atlas)
        return false;
    if (!transaction->has_snapshot && may_be_strong)
        ledger->prepaid = (Tables){0};
    if ((!transaction->has_snapshot || transaction->committed) && tables_any(&ledger->dirty))
        board_drop_fresh(ledger->board, &ledger->dirty, ledger->committed_at);
    Tables reads = ledger_reads(ledger, footprint);
    return tables_any(&reads) &&
           (may_be_strong || tables_meet(&reads, &ledger->dirty) ||
            (in_flight && (ledger->defining || tables_meet(&reads, &ledger->writing))));
}
