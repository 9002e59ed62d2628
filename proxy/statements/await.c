/* Makes a read wait for the refreshes that it needs. */
#include "proxy/statements/await.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/sql.h"
#include "protocol/message.h"
#include "proxy/session/requests.h"
#include "proxy/statements/disguise.h"
#include "proxy/statements/policy.h"

#define SQLSTATE_WARNING "01000"

static const double SLICE_SECONDS = 0.02;

typedef struct Await {
    Loan *loan;
    Session *session;
    Ledger *ledger;
    Error *error;
    LentDb lent;
    const char *text;
    double start;

    Tables reads;   /* what the statements name */
    Tables further; /* those, and what their snapshot may be used for later */
    Tables own;     /* those to refresh in the session's own transaction */
    List names;     /* of all the tables and views in them, as literals */
} Await;

static void
examine(Await *await)
{
    Arena *arena = await->error->arena;
    Reading reading = requests_reading(await->session);
    Footprint footprint;
    footprint_assume(reading.atlas, &footprint);
    await->reads = (Tables){0};
    await->further = await->text ? (Tables){0} : footprint.reads;
    if (!await->text)
        return;
    Splitter splitter = splitter_start(await->text, strlen(await->text), reading.rules);
    for (Piece piece; splitter_next(&splitter, &piece);) {
        footprint_skim(&reading, piece, &footprint);
        footprint_narrow(arena, &reading, piece, &footprint.reads, &await->names);
        tables_join(&await->reads, &footprint.reads);
        Tables further = ledger_reads(await->ledger, &footprint);
        tables_join(&await->further, &further);
    }
    splitter_end(&splitter);
}

/* The first of them, or NULL. */
static const Landmark *
landmark_among(const Await *await, const Tables *tables)
{
    const Atlas *atlas = await->ledger->atlas;
    for (int i = 0; atlas && i < atlas->landmarks.count; i++) {
        const Landmark *landmark = atlas->landmarks.items[i];
        if (tables_has(&await->reads, landmark->slot) && tables_has(tables, landmark->slot))
            return landmark;
    }
    return NULL;
}

static bool
is_strong(const Await *await)
{
    return await->ledger->policy.consistency == CONSISTENCY_STRONG;
}

/* The atlas is in UTF8, and the client may not be. */
static const char *
shown_name(const Await *await, const Landmark *table)
{
    char *name = arena_strdup(await->error->arena, table->name);
    for (char *c = name; *c && !splitter_is_utf8(await->session->text_rules); c++)
        if (*c & 0x80)
            *c = '?';
    return name;
}

static bool
fall_short(Await *await, const Landmark *table, const char *sqlstate, const char *cause,
           const char *hint)
{
    Error *error = await->error;
    error_set(error, is_strong(await) ? sqlstate : SQLSTATE_WARNING,
              is_strong(await) ? "stream table \"%s\" could not be brought up to date"
                               : "stream table \"%s\" may lack this session's writes",
              shown_name(await, table));
    error_detail(error, "%s", cause);
    error_hint(error, "%s", hint);
    if (is_strong(await))
        return false;
    Buffer warning = {0};
    message_put_notice(&warning, "WARNING", error);
    loan_reply(await->loan, &warning);
    return true;
}

static bool
refuse_strong(Await *await)
{
    const Atlas *atlas = await->ledger->atlas;
    const Landmark *table =
        atlas ? landmark_among(await, await->session->standby ? &atlas->all : &atlas->by_proxy)
              : NULL;
    if (!table || !is_strong(await))
        return true;
    error_set(await->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
              "stream table \"%s\" cannot be read with freshet.consistency = 'strong'",
              shown_name(await, table));
    error_detail(await->error,
                 await->session->standby
                     ? "This server is a standby."
                     : "With capture = 'proxy', other writers are seen only now and then.");
    return error_hint(await->error, "Use 'session'.");
}

/*
 * A table that this transaction has refreshed is not waited for. No other refresh can pass that
 * one, which already has what was committed before it.
 */
static bool
drop_held(Await *await, Tables *waiting)
{
    DbRows held = {0};
    if (!await->ledger->atlas || !await->ledger->transaction.has_snapshot)
        return true;
    const List *landmarks = &await->ledger->atlas->landmarks;
    if (!db_query(&await->lent.db, "SELECT freshet.held()", &held))
        return false;
    for (int i = 0; i < landmarks->count * held.count; i++) {
        const Landmark *landmark = landmarks->items[i / held.count];
        if (strcmp(landmark->oid, db_cell(&held, i % held.count, 0)) != 0 ||
            !tables_has(waiting, landmark->slot))
            continue;
        tables_remove(waiting, landmark->slot);
        if (tables_has(&await->reads, landmark->slot))
            tables_add(&await->own, landmark->slot);
    }
    return true;
}

static bool
is_interrupted(Await *await)
{
    if (!context_is_stopping(await->session->context))
        return loan_take_cancel(await->loan, await->error);
    return !error_set(await->error, SQLSTATE_ADMIN_SHUTDOWN, "Freshet is stopping");
}

/* Leaves in `waiting` the tables that took too long, and moves to `failed` those that fail. */
static bool
wait_for(Await *await, Tables *waiting, double since, Tables *failed)
{
    Ledger *ledger = await->ledger;
    double deadline = await->start + ledger->policy.max_wait;
    for (int slice = 0; tables_any(waiting);) {
        int slot = board_await_fresh(ledger->board, waiting, since, await->start,
                                     fmin(deadline, clock_now() + SLICE_SECONDS));
        if (slot >= 0) {
            tables_remove(waiting, slot);
            tables_add(failed, slot);
            continue;
        }
        ledger_update(ledger);
        tables_keep(waiting, ledger->atlas && ledger->atlas->anything.reads
                                 ? ledger->atlas->anything.reads
                                 : &(Tables){0});
        if (!tables_any(waiting))
            break;
        if (is_interrupted(await) || (!slice++ && !drop_held(await, waiting)))
            return false;
        if (clock_now() >= deadline)
            break;
    }
    return true;
}

/* With `warily`, it waits as if for 'strong', and only then finds out whether that was needed. */
static bool
catch_up(Await *await, bool warily)
{
    Ledger *ledger = await->ledger;
    Tables waiting = await->further;
    Tables failed = {0};
    if (!is_strong(await))
        tables_keep(&waiting, &ledger->dirty);
    if (warily)
        tables_join(&waiting, &await->reads);
    tables_subtract(&waiting, &await->own);
    if (!wait_for(await, &waiting, warily || is_strong(await) ? await->start : ledger->committed_at,
                  &failed))
        return false;
    board_drop_fresh(ledger->board, &ledger->dirty, ledger->committed_at);
    if (is_strong(await) && !ledger->transaction.has_snapshot) {
        ledger->prepaid = await->further;
        tables_subtract(&ledger->prepaid, &waiting);
        tables_subtract(&ledger->prepaid, &failed);
    }
    if (warily && !(policy_learn(await->session, &await->lent.db) && refuse_strong(await)))
        return false;
    if (ledger->policy.consistency == CONSISTENCY_EVENTUAL)
        return true;
    if (!is_strong(await)) {
        tables_keep(&failed, &ledger->dirty);
        tables_keep(&waiting, &ledger->dirty);
    }
    if (landmark_among(await, &failed))
        return fall_short(await, landmark_among(await, &failed), SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                          "It, or a stream table that it reads, is failing, broken or suspended.",
                          "See freshet.health.");
    return !landmark_among(await, &waiting) ||
           fall_short(await, landmark_among(await, &waiting), SQLSTATE_QUERY_CANCELED,
                      "Its refresh takes longer than freshet.max_wait.",
                      "Raise that, or set freshet.consistency to 'eventual'.");
}

/* The atlas cannot know what an open transaction has defined, so then the server is asked too. */
static bool
refresh_own(Await *await)
{
    Arena *arena = await->error->arena;
    const Atlas *atlas = await->ledger->atlas;
    List oids = {0};
    for (int i = 0; atlas && i < atlas->landmarks.count; i++) {
        const Landmark *landmark = atlas->landmarks.items[i];
        if (tables_has(&await->own, landmark->slot))
            list_add(arena, &oids, landmark->oid);
    }
    if (!await->ledger->unsettling)
        await->names.count = 0;
    DbRows tables = {0};
    if ((oids.count || await->names.count) &&
        !db_query(&await->lent.db,
                  sql_format(arena, "SELECT freshet.reached('{%s}', ARRAY[%s]::pg_catalog.name[])",
                             list_join(arena, &oids, ","), list_join(arena, &await->names, ", ")),
                  &tables))
        return false;
    for (int i = 0; i < tables.count; i++)
        if (!disguise_run(&await->session->context->commands, &await->lent.db,
                          await->session->text_rules,
                          sql_format(arena, "REFRESH STREAM TABLE %s", db_cell(&tables, i, 0)),
                          &(CommandResult){0}))
            return false;
    return true;
}

/* Waiting cannot help a transaction that keeps an older snapshot. */
static bool
make_do(Await *await)
{
    const Ledger *ledger = await->ledger;
    if (is_strong(await)) {
        Tables late = await->reads;
        tables_subtract(&late, &ledger->prepaid);
        tables_join(&await->own, &late);
        return true;
    }
    const Landmark *table = landmark_among(await, &ledger->dirty);
    return !table || fall_short(await, table, SQLSTATE_WARNING,
                                "This transaction took its snapshot before that was refreshed.",
                                "Read it in the transaction's first statement.");
}

static bool
satisfy(Await *await)
{
    Session *session = await->session;
    Ledger *ledger = await->ledger;
    const Transaction *transaction = &ledger->transaction;
    bool warily = false;
    if (!policy_consult(session, &await->lent.db, &warily))
        return false;
    if (!warily && ledger->policy.consistency == CONSISTENCY_EVENTUAL)
        return true;

    if (!warily && !refuse_strong(await))
        return false;
    if (session->standby)
        return !warily || (policy_learn(session, &await->lent.db) && refuse_strong(await));
    if (is_strong(await)) {
        await->own = await->reads;
        if (!ledger->defining)
            tables_keep(&await->own, &ledger->writing);
    }
    return (transaction->repeatable && transaction->has_snapshot ? make_do(await)
                                                                 : catch_up(await, warily)) &&
           (!is_strong(await) || refresh_own(await));
}

bool
await_reads(Loan *loan, const char *text, Error *error)
{
    Session *session = loan->session;
    const Tracker *tracker = &session->tracker;
    Ledger *ledger = &session->ledger;
    if (tracker->status == TRANSACTION_FAILED && !tracker->executed)
        return true;
    ledger_settle(ledger, tracker->current, false, false);
    Await await = {loan, session, ledger, error, .text = text, .start = clock_now()};
    await.lent =
        lent_db_open(loan, error, tracker->status == TRANSACTION_IDLE && !tracker->unsynced);
    if (ledger->unsettled_at)
        board_await_atlas(ledger->board, ledger->unsettled_at,
                          await.start + ledger->policy.max_wait);
    examine(&await);
    if ((!tables_any(&await.further) && !ledger->unsettling) || satisfy(&await))
        return true;
    error->position = 0;
    return false;
}

bool
await_needs_steps(Session *session, const char *text)
{
    Reading reading = requests_reading(session);
    Splitter splitter = splitter_start(text, strlen(text), reading.rules);
    const Policy *policy = &session->ledger.policy;
    Tables pending = session->ledger.writing;
    Tables seen = {0}; /* what a read would have to wait for */
    bool is_early = (session->tracker.status != TRANSACTION_IDLE || session->tracker.unsynced) &&
                    !session->ledger.transaction.has_snapshot;
    bool unsure = false;
    bool needed = false;
    for (Piece piece; !needed && splitter_next(&splitter, &piece);) {
        Footprint footprint;
        footprint_skim(&reading, piece, &footprint);
        needed = tables_meet(&footprint.reads, &seen) ||
                 (unsure && (footprint.looks || footprint.verb == VERB_QUERY));
        tables_join(&pending, &footprint.writes);
        if (footprint.verb == VERB_END || !policy->known ||
            policy->consistency == CONSISTENCY_STRONG)
            seen = pending;
        /* A question takes a snapshot, which SET TRANSACTION and LOCK must precede. */
        unsure |= footprint.configures || footprint.defines ||
                  (footprint.verb >= VERB_DEALLOCATE && is_early);
    }
    splitter_end(&splitter);
    return needed;
}
