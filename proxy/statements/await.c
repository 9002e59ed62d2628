/* Makes a read wait for the refreshes that it needs. */
#include "proxy/statements/await.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sql.h"
#include "protocol/message.h"
#include "proxy/session/requests.h"
#include "proxy/statements/broken.h"
#include "proxy/statements/disguise.h"
#include "proxy/statements/policy.h"

#define SQLSTATE_WARNING "01000"

static const double SLICE_SECONDS = 0.02;
/* It is bounded, as a rewritten write may be waiting for a lock that the session itself holds. */
static const double REWRITE_SECONDS = 1;
enum {
    REWRITE_POLL_MICROSECONDS = 1000
};

typedef struct Await {
    Loan *loan;
    Session *session;
    Ledger *ledger;
    Error *error;
    LentDb lent;
    const char *text;
    double start;

    Tables reads;   /* what the statements name */
    Tables likely;  /* those, and what their dynamic SQL may read */
    Tables further; /* those, and what their snapshot may be used for later */
    Suspicion broken;
    bool unsettles;
    bool needs_policy;
    List names; /* of all the tables and views in them, as literals */

    Tables owed;   /* those that lacked a write which the session must see */
    Tables late;   /* those that took too long */
    Tables failed; /* those that cannot be refreshed */
    Tables own;    /* those to refresh in the session's own transaction */
} Await;

static void
add_statement(Await *await, Ledger *ahead, const Footprint *footprint)
{
    Tables further = ledger_reads(ahead, footprint);
    tables_join(&await->reads, &footprint->reads);
    tables_join(&await->likely, footprint->dynamic ? &further : &footprint->reads);
    tables_join(&await->further, &further);
    await->unsettles |= footprint->unsettles;
    await->needs_policy |= ledger_needs_policy(ahead, footprint);
    ledger_follow(&ahead->transaction, footprint);
}

static void
examine(Await *await)
{
    Arena *arena = await->error->arena;
    Reading reading = requests_reading(await->session);
    Ledger ahead = *await->ledger; /* only its transaction is moved on */
    Footprint footprint;
    await->reads = await->likely = await->further = (Tables){0};
    await->broken = (Suspicion){0};
    await->names = (List){0};
    if (!await->text) {
        footprint_assume(reading.map, &footprint);
        add_statement(await, &ahead, &footprint);
        return;
    }
    Splitter splitter = splitter_start(await->text, strlen(await->text), reading.rules);
    for (Piece piece; splitter_next(&splitter, &piece);) {
        footprint_narrow(arena, &reading, piece, &footprint, &await->names);
        add_statement(await, &ahead, &footprint);
        broken_suspect(arena, &reading, await->text, piece, &footprint, &await->broken);
    }
    splitter_end(&splitter);
}

/* The first that is in both sets, or NULL. */
static const MappedTable *
table_among(const Await *await, const Tables *tables, const Tables *others)
{
    const DependencyMap *map = await->ledger->map;
    for (int i = 0; map && i < map->tables.count; i++) {
        const MappedTable *table = map->tables.items[i];
        if (tables_has(others, table->slot) && tables_has(tables, table->slot))
            return table;
    }
    return NULL;
}

static bool
is_strong(const Await *await)
{
    return await->ledger->policy.consistency == CONSISTENCY_STRONG;
}

/* The map is in the server's encoding, and the client may not be. */
static const char *
shown_name(const Await *await, const MappedTable *table)
{
    char *name = arena_strdup(await->error->arena, table->name);
    TextRules rules = await->session->text_rules;
    for (char *c = name; *c && rules.encoding != rules.server_encoding; c++)
        if (*c & 0x80)
            *c = '?';
    return name;
}

static bool
fall_short(Await *await, const MappedTable *table, const char *sqlstate, const char *cause,
           const char *hint)
{
    const char *complaint = is_strong(await) ? "could not be brought up to date"
                            : tables_has(&await->ledger->dirty, table->slot)
                                ? "may lack this session's writes"
                                : "may lack this application's writes";
    Error *error = await->error;
    error_set(error, is_strong(await) ? sqlstate : SQLSTATE_WARNING, "stream table \"%s\" %s",
              shown_name(await, table), complaint);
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
    const DependencyMap *map = await->ledger->map;
    const MappedTable *table =
        map ? table_among(await, &await->reads, await->ledger->standby ? &map->all : &map->by_proxy)
            : NULL;
    if (!table || !is_strong(await))
        return true;
    error_set(await->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
              "stream table \"%s\" cannot be read with freshet.consistency = 'strong'",
              shown_name(await, table));
    error_detail(await->error,
                 await->ledger->standby
                     ? "This server is a standby."
                     : "With capture = 'proxy', other writers are seen only now and then.");
    return error_hint(await->error, "Use 'application'.");
}

/*
 * A table that this transaction has refreshed is not waited for. No other refresh can pass that
 * one, which already has what was committed before it.
 */
static bool
drop_held(Await *await, Tables *waiting)
{
    DbRows held = {0};
    if (!await->ledger->map || !await->ledger->transaction.has_snapshot)
        return true;
    if (!db_query(&await->lent.db, "SELECT freshet.held()", &held))
        return false;
    for (int i = 0; i < held.count; i++) {
        const MappedTable *table =
            dependency_map_find_table(await->ledger->map, db_cell(&held, i, 0));
        if (!table || !tables_has(waiting, table->slot))
            continue;
        tables_remove(waiting, table->slot);
        if (tables_has(&await->likely, table->slot))
            tables_add(&await->own, table->slot);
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
        int slot = freshness_await_fresh(ledger->freshness, waiting, since, await->start,
                                         fmin(deadline, clock_now() + SLICE_SECONDS));
        if (slot >= 0) {
            tables_remove(waiting, slot);
            tables_add(failed, slot);
            continue;
        }
        ledger_update(ledger);
        tables_keep(waiting, ledger->map && ledger->map->anything.reads
                                 ? ledger->map->anything.reads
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

/*
 * With `warily`, it waits as if for 'strong', before it is known whether that is needed. A table
 * that has kept others waiting in vain is not waited for on the chance that it will be read.
 */
static bool
catch_up(Await *await, bool warily)
{
    Ledger *ledger = await->ledger;
    await->owed = await->further;
    double since = ledger_keep_behind(ledger, &await->owed);
    Tables waiting = is_strong(await) ? await->further : await->owed;
    tables_join(&waiting, warily ? &await->likely : NULL);
    tables_subtract(&waiting, &await->own);
    await->late = waiting;
    freshness_drop_stuck(ledger->freshness, &waiting, await->start - ledger->policy.max_wait);
    Tables named = await->late;
    tables_keep(&named, &await->reads);
    tables_join(&waiting, &named);
    tables_subtract(&await->late, &waiting);
    if (!wait_for(await, &waiting, warily || is_strong(await) ? await->start : since,
                  &await->failed))
        return false;
    tables_join(&await->late, &waiting);

    freshness_drop_fresh(ledger->freshness, &ledger->dirty, ledger->committed_at);
    if (ledger->transaction.has_snapshot)
        return true;
    Tables reached = await->further;
    tables_subtract(&reached, &await->late);
    tables_subtract(&reached, &await->failed);
    tables_subtract(&ledger->lacking, &reached);
    if (is_strong(await))
        ledger->prepaid = reached;
    return true;
}

static bool
report_shortfall(Await *await)
{
    if (!is_strong(await)) {
        tables_keep(&await->failed, &await->owed);
        tables_keep(&await->late, &await->owed);
    }
    const MappedTable *table = table_among(await, &await->failed, &await->reads);
    if (table)
        return fall_short(await, table, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                          "It, or a stream table that it reads, is failing, broken or suspended.",
                          "See freshet.health.");
    table = table_among(await, &await->late, &await->likely);
    return !table || fall_short(await, table, SQLSTATE_QUERY_CANCELED,
                                "Its refresh takes longer than freshet.max_wait.",
                                "Raise that, or set freshet.consistency to 'eventual'.");
}

static const char *
oid_array(const Await *await, Tables tables, const Tables *kept)
{
    Arena *arena = await->error->arena;
    tables_keep(&tables, kept);
    List oids = dependency_map_oids(arena, await->ledger->map, &tables);
    return sql_format(arena, "'{%s}'", list_join(arena, &oids, ","));
}

/* The map cannot know what an open transaction has defined, so then the server is asked too. */
static bool
refresh_own(Await *await)
{
    Arena *arena = await->error->arena;
    if (!await->ledger->unsettling || !is_strong(await))
        await->names.count = 0;
    DbRows tables = {0};
    if ((tables_any(&await->own) || await->names.count) &&
        !db_query(&await->lent.db,
                  sql_format(arena, "SELECT freshet.reached(%s, %s, ARRAY[%s]::pg_catalog.name[])",
                             oid_array(await, await->own, &await->reads),
                             oid_array(await, await->own, &await->likely),
                             list_join(arena, &await->names, ", ")),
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

/* The scheduler cannot mend an immediate table while this transaction has altered or locked it. */
static bool
vet_immediate(Await *await)
{
    Arena *arena = await->error->arena;
    Ledger *ledger = await->ledger;
    Tables unvetted = ledger_unvetted(ledger, &await->reads);
    DbRows behind = {0};
    if (tables_any(&unvetted) &&
        !db_query(&await->lent.db,
                  sql_format(arena, "SELECT * FROM freshet.left_behind(%s)",
                             oid_array(await, unvetted, &unvetted)),
                  &behind))
        return false;
    tables_join(&ledger->vetted, behind.count ? NULL : &unvetted);
    for (int i = 0; i < behind.count; i++) {
        const MappedTable *table = dependency_map_find_table(ledger->map, db_cell(&behind, i, 0));
        if (db_cell_true(&behind, i, 1))
            tables_add(&await->own, table->slot);
        else if (!fall_short(await, table, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                             "What it reads was altered, so writes no longer maintain it.",
                             "Read it after this transaction has ended."))
            return false;
    }
    return true;
}

/* Waiting cannot help a transaction that keeps an older snapshot. */
static bool
make_do(Await *await)
{
    const Ledger *ledger = await->ledger;
    if (is_strong(await)) {
        Tables late = await->likely;
        tables_subtract(&late, &ledger->prepaid);
        tables_join(&await->own, &late);
        return true;
    }
    Tables lacking = ledger->dirty;
    tables_join(&lacking, &ledger->lacking);
    const MappedTable *table = table_among(await, &lacking, &await->reads);
    return !table || fall_short(await, table, SQLSTATE_WARNING,
                                "This transaction took its snapshot before that was refreshed.",
                                "Raise freshet.max_wait, or see freshet.health.");
}

/* 'strong' reads the transaction's own writes, which an immediate table has already. */
static void
choose_own(Await *await)
{
    const Ledger *ledger = await->ledger;
    if (!is_strong(await) || !ledger->map)
        return;
    await->own = await->likely;
    if (ledger->defining)
        return;
    tables_keep(&await->own, &ledger->writing);
    tables_subtract(&await->own, &ledger->map->self_contained);
}

/* Every question to the server takes a snapshot, and so comes after the wait if that would be kept.
 */
static bool
satisfy(Await *await)
{
    Session *session = await->session;
    Ledger *ledger = await->ledger;
    const Transaction *transaction = &ledger->transaction;
    bool warily = false;
    bool knew_isolation = ledger->policy.knows_isolation;
    if (!policy_consult(session, &await->lent.db, &warily))
        return false;
    if (!warily && ledger->policy.consistency == CONSISTENCY_EVENTUAL)
        return true;
    if (!knew_isolation)
        examine(await);
    if (!warily && !refuse_strong(await))
        return false;

    bool too_late = transaction->repeatable && transaction->has_snapshot;
    choose_own(await);
    if ((!ledger->standby && !too_late && !catch_up(await, warily)) ||
        (warily && !(policy_learn(session, &await->lent.db) && refuse_strong(await))))
        return false;
    if (ledger->policy.consistency == CONSISTENCY_EVENTUAL)
        return true;
    if (!is_strong(await))
        await->own = (Tables){0};
    return (session->dumps || broken_refuse(&await->lent.db, ledger->map, &await->broken)) &&
           (ledger->standby || ((too_late ? make_do(await) : report_shortfall(await)) &&
                                vet_immediate(await) && refresh_own(await)));
}

/* DDL lets the rewritten writes that are on their way go first. No more start until it has ended.
 */
static void
outwait_rewrites(Await *await)
{
    Ledger *ledger = await->ledger;
    if (!await->unsettles || !ledger->map || !ledger->map->rewrites)
        return;
    ledger_unsettle(ledger, tracker_next(&await->session->tracker));
    for (double deadline = clock_now() + REWRITE_SECONDS;
         ledger_sees_rewrites(ledger) && clock_now() < deadline;)
        usleep(REWRITE_POLL_MICROSECONDS);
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
    ledger_update(ledger);
    Await await = {loan, session, ledger, error, .text = text, .start = clock_now()};
    await.lent =
        lent_db_open(loan, error, tracker->status == TRANSACTION_IDLE && !tracker->unsynced);
    if (ledger->unsettled_at && !ledger->map)
        scheduler_wake(session->context->scheduler, session->database);
    if (ledger->unsettled_at)
        freshness_await_map(ledger->freshness, ledger->unsettled_at,
                            ledger->unsettled_at + ledger->policy.max_wait);
    examine(&await);
    /* A bad value is reported by the read that it concerns. */
    if (await.needs_policy && await.lent.db.stands_alone)
        (void)!policy_learn(session, &await.lent.db);
    if ((tables_any(&await.further) || tables_any(&await.broken.tables) ||
         (ledger->unsettling && await.names.count)) &&
        !satisfy(&await)) {
        error->position = 0;
        return false;
    }
    outwait_rewrites(&await);
    return true;
}
