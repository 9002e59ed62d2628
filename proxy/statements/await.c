/* Makes a read wait for the refreshes that it needs. */
#include "proxy/statements/await.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/sql.h"
#include "proxy/session/notifications.h"
#include "proxy/session/requests.h"
#include "proxy/statements/await_state.h"
#include "proxy/statements/own_refresh.h"
#include "proxy/statements/policy.h"

/* Asking wakes the scheduler, whose answer wakes every reader. So a reader asks only this often. */
static const double ASK_SECONDS = 0.02;
/* It is bounded, as a rewritten write may be waiting for a lock that the session itself holds. */
static const double REWRITE_SECONDS = 1;
static const double REWRITE_POLL_SECONDS = 0.001;

enum {
    LONGEST_PARSED_ON_LOOP = 4096 /* bytes; a longer text would hold up other sessions */
};

static void
add_statement(Await *await, SessionWrites *ahead, const AccessSet *access)
{
    Tables further = writes_reads(ahead, access);
    tables_join(&await->reads, &access->reads);
    tables_join(&await->likely, access->dynamic ? &further : &access->reads);
    tables_join(&await->further, &further);
    await->invalidates_map |= access->invalidates_map;
    await->needs_policy |= writes_needs_policy(ahead, access);
    writes_follow(&ahead->transaction, access);
}

static void
examine(Await *await)
{
    Arena *arena = await->error->arena;
    Reading reading = requests_reading(await->session);
    SessionWrites ahead = *await->writes; /* only its transaction is moved on */
    AccessSet access;
    await->reads = await->likely = await->further = (Tables){0};
    await->broken = (BrokenCandidates){0};
    await->names = (List){0};
    if (!await->text) {
        access_assume(reading.map, &access);
        add_statement(await, &ahead, &access);
        return;
    }
    if (strlen(await->text) > LONGEST_PARSED_ON_LOOP)
        task_move(&await->session->task, await->session->context->command_pool);
    Splitter splitter = splitter_start(await->text, strlen(await->text), reading.rules);
    for (Piece piece; splitter_next(&splitter, &piece);) {
        access_narrow(arena, &reading, piece, &access, &await->names);
        add_statement(await, &ahead, &access);
        broken_add_candidates(arena, &reading, await->text, piece, &access, &await->broken);
    }
    splitter_end(&splitter);
}

static bool
refuse_strong(Await *await)
{
    const DependencyMap *map = await->writes->map;
    const MappedTable *table =
        map ? await_table_among(await, &await->reads,
                                await->writes->standby ? &map->all : &map->by_proxy)
            : NULL;
    if (!table || !await_is_strong(await))
        return true;
    error_set(await->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
              "stream table \"%s\" cannot be read with freshet.consistency = 'strong'",
              await_shown_name(await, table));
    error_detail(await->error,
                 await->writes->standby
                     ? "This server is a standby."
                     : "With capture = 'proxy', other writers are seen only now and then.");
    return error_hint(await->error, "Use 'application'.");
}

/* Asks for the tables that are behind. Removes the others, and those that have failed. */
static void
ask_scheduler(Await *await, Tables *waiting, double since)
{
    for (int slot; (slot = freshness_request(await->writes->freshness, waiting, since,
                                             await->wait.start)) >= 0;) {
        tables_remove(waiting, slot);
        tables_add(&await->failed, slot);
    }
}

/* Leaves in `waiting` the tables that took too long. */
static bool
wait_for(Await *await, Tables *waiting, double since, Notifications *notifications)
{
    SessionWrites *writes = await->writes;
    double deadline = await->wait.start + writes->policy.max_wait;
    double asked_at = -INFINITY;
    bool has_news = true;
    bool knows_own = false;
    for (;;) {
        double now = clock_now();
        has_news |= notifications_take(notifications);
        if (has_news && now >= fmin(asked_at + ASK_SECONDS, deadline)) {
            ask_scheduler(await, waiting, since);
            asked_at = now;
            has_news = false;
        }
        freshness_drop_fresh(writes->freshness, waiting, since);
        writes_update(writes);
        const Tables *mapped = writes->map ? writes->map->anything.reads : NULL;
        tables_keep(waiting, mapped ? mapped : &(Tables){0});
        if (!tables_any(waiting) || (knows_own && now >= deadline))
            return true;

        bool checks_own = !knows_own && (now >= deadline || read_wait_is_slow(&await->wait));
        knows_own |= checks_own;
        double until = has_news ? fmin(asked_at + ASK_SECONDS, deadline) : deadline;
        if (!(checks_own ? own_drop_held(await, waiting) : read_wait_park(&await->wait, until)))
            return false;
    }
}

static bool
listen_and_wait(Await *await, Tables *waiting, double since)
{
    if (!tables_any(waiting))
        return true;
    Notifications notifications;
    notifications_start(&notifications, await->writes->freshness, NULL, &await->session->task);
    bool succeeded = wait_for(await, waiting, since, &notifications);
    notifications_stop(&notifications);
    return succeeded;
}

/*
 * With `assume_strong`, it waits as if for 'strong', before it is known whether that is needed. A
 * table that has kept others waiting in vain is not waited for on the chance that it will be read.
 */
static bool
catch_up(Await *await, bool assume_strong)
{
    SessionWrites *writes = await->writes;
    await->owed = await->further;
    double since = writes_keep_behind(writes, &await->owed);
    Tables waiting = await_is_strong(await) ? await->further : await->owed;
    tables_join(&waiting, assume_strong ? &await->likely : NULL);
    tables_subtract(&waiting, &await->own);
    await->late = waiting;
    freshness_drop_stuck(writes->freshness, &waiting, await->wait.start - writes->policy.max_wait);
    Tables named = await->late;
    tables_keep(&named, &await->reads);
    tables_join(&waiting, &named);
    tables_subtract(&await->late, &waiting);
    if (!listen_and_wait(await, &waiting,
                         assume_strong || await_is_strong(await) ? await->wait.start : since))
        return false;
    tables_join(&await->late, &waiting);

    freshness_drop_fresh(writes->freshness, &writes->dirty, writes->committed_at);
    if (writes->transaction.has_snapshot)
        return true;
    Tables reached = await->further;
    tables_subtract(&reached, &await->late);
    tables_subtract(&reached, &await->failed);
    tables_subtract(&writes->lacking, &reached);
    if (await_is_strong(await))
        writes->awaited = reached;
    return true;
}

static bool
report_unrefreshed(Await *await)
{
    if (!await_is_strong(await)) {
        tables_keep(&await->failed, &await->owed);
        tables_keep(&await->late, &await->owed);
    }
    const MappedTable *table = await_table_among(await, &await->failed, &await->reads);
    if (table)
        return await_report_stale(
            await, table, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
            "It, or a stream table that it reads, is failing, broken or suspended.",
            "See freshet.health.");
    table = await_table_among(await, &await->late, &await->likely);
    return !table || await_report_stale(await, table, SQLSTATE_QUERY_CANCELED,
                                        "Its refresh takes longer than freshet.max_wait.",
                                        "Raise that, or set freshet.consistency to 'eventual'.");
}

/* Waiting cannot help a transaction that keeps an older snapshot. */
static bool
use_old_snapshot(Await *await)
{
    const SessionWrites *writes = await->writes;
    if (await_is_strong(await)) {
        Tables late = await->likely;
        tables_subtract(&late, &writes->awaited);
        tables_join(&await->own, &late);
        return true;
    }
    Tables lacking = writes->dirty;
    tables_join(&lacking, &writes->lacking);
    const MappedTable *table = await_table_among(await, &lacking, &await->reads);
    return !table ||
           await_report_stale(await, table, SQLSTATE_WARNING,
                              "This transaction took its snapshot before that was refreshed.",
                              "Raise freshet.max_wait, or see freshet.health.");
}

/* A question takes a snapshot, so it comes after the wait if the transaction would keep that. */
static bool
satisfy(Await *await)
{
    Session *session = await->session;
    SessionWrites *writes = await->writes;
    const Transaction *transaction = &writes->transaction;
    bool assume_strong = false;
    bool knew_isolation = writes->policy.knows_isolation;
    if (!policy_consult(session, &await->connection.db, &assume_strong))
        return false;
    if (!assume_strong && writes->policy.consistency == CONSISTENCY_EVENTUAL)
        return true;
    if (!knew_isolation)
        examine(await);
    if (!assume_strong && !refuse_strong(await))
        return false;

    bool too_late = transaction->repeatable && transaction->has_snapshot;
    if (!own_choose(await) || (!writes->standby && !too_late && !catch_up(await, assume_strong)) ||
        (assume_strong && !(policy_learn(session, &await->connection.db) && refuse_strong(await))))
        return false;
    if (writes->policy.consistency == CONSISTENCY_EVENTUAL)
        return true;
    return (session->dumps || broken_refuse(&await->connection.db, writes->map, &await->broken)) &&
           (writes->standby || (own_settle_held(await) &&
                                (too_late ? use_old_snapshot(await) : report_unrefreshed(await)) &&
                                own_check_immediate(await) && own_refresh(await)));
}

/* A bad value of a setting is left to the read that it concerns. */
static bool
await_map(Await *await)
{
    Session *session = await->session;
    const Policy *policy = &await->writes->policy;
    double since = await->writes->invalidated_at;
    bool unsure = false;
    if (!since)
        return true;
    if (!await->writes->map)
        scheduler_wake(session->context->scheduler, session->database);
    if (!policy->known && !policy_consult(session, &await->connection.db, &unsure) &&
        !error_is(await->error, SQLSTATE_INVALID_PARAMETER_VALUE))
        return false;
    if (policy->known && policy->consistency == CONSISTENCY_EVENTUAL)
        return true;
    if (!read_wait_for_map(&await->wait, since, writes_map_deadline(await->writes, since)))
        return false;
    await->map_is_late = !freshness_has_map_since(await->writes->freshness, since);
    return true;
}

/* With no current map, 'strong' cannot be kept for a stream table, or a view that may read one. */
static bool
refuse_without_map(Await *await)
{
    Db *db = &await->connection.db;
    bool has_none = writes_lack_map(await->writes);
    if (!(has_none || await->map_is_late) || !await->names.count)
        return true;
    bool unsure = false;
    bool reads_one = false;
    if (!policy_consult(await->session, db, &unsure) ||
        (unsure && !policy_learn(await->session, db)))
        return error_is(await->error, SQLSTATE_INVALID_PARAMETER_VALUE);
    if (await_is_strong(await) &&
        !db_truth(
            db,
            sql_format(
                db->arena,
                "SELECT EXISTS (SELECT FROM pg_catalog.pg_trigger t, pg_catalog.pg_class c"
                " WHERE tgname = 'freshet_guard' AND relname = ANY (ARRAY[%s]::pg_catalog.name[])"
                " AND (c.oid = tgrelid OR relkind = 'v' AND c.oid >= 16384))",
                list_join(db->arena, &await->names, ", ")),
            &reads_one))
        return false;
    if (!reads_one)
        return true;
    error_set(await->error, has_none ? SQLSTATE_NOT_IN_PREREQUISITE_STATE : SQLSTATE_QUERY_CANCELED,
              "stream tables cannot be brought up to date");
    error_detail(await->error, has_none
                                   ? "The scheduler cannot read the catalog of this database."
                                   : "The scheduler has not read the catalog in time after DDL.");
    return error_hint(await->error,
                      "See the log of Freshet, or set freshet.consistency to 'eventual'.");
}

/* DDL lets the rewritten writes that are in flight go first. No more start until it has ended. */
static void
await_rewrites(Await *await)
{
    SessionWrites *writes = await->writes;
    if (!await->invalidates_map || !writes->map || !writes->map->rewrites)
        return;
    writes_invalidate_map(writes, tracker_next(&await->session->tracker));
    double deadline = clock_now() + REWRITE_SECONDS;
    while (writes_sees_rewrites(writes) && clock_now() < deadline &&
           exchange_park(await->exchange, clock_now() + REWRITE_POLL_SECONDS, false))
        continue;
}

bool
await_reads(Exchange *exchange, const char *text, Error *error)
{
    Session *session = exchange->session;
    const Tracker *tracker = &session->tracker;
    SessionWrites *writes = &session->writes;
    if (tracker->status == TRANSACTION_FAILED && !tracker->executed)
        return true;
    writes_settle(writes, tracker->current, false, false);
    writes_update(writes);
    Await await = {exchange, session, writes, error, .text = text};
    await.wait = (ReadWait){&await.connection, .start = clock_now()};
    await.connection =
        session_db_open(exchange, error, tracker->status == TRANSACTION_IDLE && !tracker->started);
    if (!await_map(&await))
        return false;
    examine(&await);
    if (!refuse_without_map(&await))
        return false;
    /* A bad value is reported by the read that it concerns. */
    if (await.needs_policy && await.connection.db.stands_alone)
        (void)!policy_learn(session, &await.connection.db);
    if ((tables_any(&await.further) || tables_any(&await.broken.tables) ||
         (writes->invalidating && await.names.count)) &&
        !satisfy(&await)) {
        error->position = 0;
        return false;
    }
    await_rewrites(&await);
    return true;
}
