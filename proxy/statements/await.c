/* Makes a read wait for the refreshes that it needs. */
#include "proxy/statements/await.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/sql.h"
#include "protocol/message.h"
#include "proxy/session/notifications.h"
#include "proxy/session/requests.h"
#include "proxy/statements/broken.h"
#include "proxy/statements/policy.h"
#include "proxy/statements/read_wait.h"

#define SQLSTATE_WARNING "01000"

/* Asking wakes the scheduler, whose answer wakes every reader. So a reader asks only this often. */
static const double ASK_SECONDS = 0.02;
/* It is bounded, as a rewritten write may be waiting for a lock that the session itself holds. */
static const double REWRITE_SECONDS = 1;
static const double REWRITE_POLL_SECONDS = 0.001;

enum {
    LONGEST_PARSED_ON_LOOP = 4096 /* bytes; a longer text would hold up other sessions */
};

typedef struct Await {
    Exchange *exchange;
    Session *session;
    SessionWrites *writes;
    Error *error;
    SessionDb connection;
    const char *text;
    ReadWait wait;

    Tables reads;   /* what the statements name */
    Tables likely;  /* those, and what their dynamic SQL may read */
    Tables further; /* those, and what their snapshot may be used for later */
    BrokenCandidates broken;
    bool invalidates_map;
    bool needs_policy;
    bool map_is_late; /* the wait for it ran out */
    List names;       /* of all the tables and views in them, as literals */

    Tables owed;   /* those that lacked a write which the session must see */
    Tables late;   /* those that took too long */
    Tables failed; /* those that cannot be refreshed */
    Tables own;    /* those to refresh in the session's own transaction */
} Await;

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

/* The first that is in both sets, or NULL. */
static const MappedTable *
table_among(const Await *await, const Tables *tables, const Tables *others)
{
    const DependencyMap *map = await->writes->map;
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
    return await->writes->policy.consistency == CONSISTENCY_STRONG;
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
report_stale(Await *await, const MappedTable *table, const char *sqlstate, const char *cause,
             const char *hint)
{
    const char *complaint = is_strong(await) ? "could not be brought up to date"
                            : tables_has(&await->writes->dirty, table->slot)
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
    exchange_reply(await->exchange, &warning);
    return true;
}

static bool
refuse_strong(Await *await)
{
    const DependencyMap *map = await->writes->map;
    const MappedTable *table =
        map ? table_among(await, &await->reads, await->writes->standby ? &map->all : &map->by_proxy)
            : NULL;
    if (!table || !is_strong(await))
        return true;
    error_set(await->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
              "stream table \"%s\" cannot be read with freshet.consistency = 'strong'",
              shown_name(await, table));
    error_detail(await->error,
                 await->writes->standby
                     ? "This server is a standby."
                     : "With capture = 'proxy', other writers are seen only now and then.");
    return error_hint(await->error, "Use 'application'.");
}

static const char *
oid_array(const Await *await, Tables tables, const Tables *kept)
{
    Arena *arena = await->error->arena;
    tables_keep(&tables, kept);
    List oids = dependency_map_oids(arena, await->writes->map, &tables);
    return sql_format(arena, "'{%s}'", list_join(arena, &oids, ","));
}

/*
 * A table that this transaction has refreshed is not waited for. No other refresh can pass that
 * one, which already has what was committed before it. Nor is one whose repair its writes block.
 */
static bool
drop_held(Await *await, Tables *waiting)
{
    DbRows held = {0};
    if (!await->writes->map || !await->writes->transaction.has_snapshot)
        return true;
    if (!db_query(&await->connection.db,
                  sql_format(await->error->arena,
                             "SELECT freshet.held() UNION ALL"
                             " SELECT reader FROM freshet.left_behind(%s) WHERE is_held",
                             oid_array(await, *waiting, &await->writes->map->immediate)),
                  &held))
        return false;
    for (int i = 0; i < held.count; i++) {
        const MappedTable *table =
            dependency_map_find_table(await->writes->map, db_cell(&held, i, 0));
        if (!table || !tables_has(waiting, table->slot))
            continue;
        tables_remove(waiting, table->slot);
        /* The map may not know yet that what it wrote is a source. */
        if (tables_has(&await->writes->map->immediate, table->slot))
            tables_add(&await->writes->writing, table->slot);
        if (tables_has(&await->likely, table->slot))
            tables_add(&await->own, table->slot);
    }
    return true;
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
        if (!(checks_own ? drop_held(await, waiting) : read_wait_park(&await->wait, until)))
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
    Tables waiting = is_strong(await) ? await->further : await->owed;
    tables_join(&waiting, assume_strong ? &await->likely : NULL);
    tables_subtract(&waiting, &await->own);
    await->late = waiting;
    freshness_drop_stuck(writes->freshness, &waiting, await->wait.start - writes->policy.max_wait);
    Tables named = await->late;
    tables_keep(&named, &await->reads);
    tables_join(&waiting, &named);
    tables_subtract(&await->late, &waiting);
    if (!listen_and_wait(await, &waiting,
                         assume_strong || is_strong(await) ? await->wait.start : since))
        return false;
    tables_join(&await->late, &waiting);

    freshness_drop_fresh(writes->freshness, &writes->dirty, writes->committed_at);
    if (writes->transaction.has_snapshot)
        return true;
    Tables reached = await->further;
    tables_subtract(&reached, &await->late);
    tables_subtract(&reached, &await->failed);
    tables_subtract(&writes->lacking, &reached);
    if (is_strong(await))
        writes->awaited = reached;
    return true;
}

static bool
report_unrefreshed(Await *await)
{
    if (!is_strong(await)) {
        tables_keep(&await->failed, &await->owed);
        tables_keep(&await->late, &await->owed);
    }
    const MappedTable *table = table_among(await, &await->failed, &await->reads);
    if (table)
        return report_stale(await, table, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                            "It, or a stream table that it reads, is failing, broken or suspended.",
                            "See freshet.health.");
    table = table_among(await, &await->late, &await->likely);
    return !table || report_stale(await, table, SQLSTATE_QUERY_CANCELED,
                                  "Its refresh takes longer than freshet.max_wait.",
                                  "Raise that, or set freshet.consistency to 'eventual'.");
}

static bool
refresh_here(Await *await, const char *name)
{
    return session_db_command(&await->connection, &await->session->context->commands,
                              sql_format(await->error->arena, "REFRESH STREAM TABLE %s", name),
                              &(CommandResult){0});
}

/* The map cannot know what an open transaction has defined, so then the server is asked too. */
static bool
refresh_own(Await *await)
{
    Arena *arena = await->error->arena;
    if (!await->writes->invalidating || !is_strong(await))
        await->names.count = 0;
    DbRows tables = {0};
    if ((tables_any(&await->own) || await->names.count) &&
        !db_query(&await->connection.db,
                  sql_format(arena, "SELECT freshet.reached(%s, %s, ARRAY[%s]::pg_catalog.name[])",
                             oid_array(await, await->own, &await->reads),
                             oid_array(await, await->own, &await->likely),
                             list_join(arena, &await->names, ", ")),
                  &tables))
        return false;
    for (int i = 0; i < tables.count; i++)
        if (!refresh_here(await, db_cell(&tables, i, 0)))
            return false;
    return true;
}

/* The scheduler cannot mend an immediate table while this transaction has altered or locked it. */
static bool
check_immediate(Await *await)
{
    Arena *arena = await->error->arena;
    SessionWrites *writes = await->writes;
    Tables unchecked = writes_unchecked(writes, &await->reads);
    DbRows behind = {0};
    if (tables_any(&unchecked) &&
        !db_query(&await->connection.db,
                  sql_format(arena, "SELECT * FROM freshet.left_behind(%s)",
                             oid_array(await, unchecked, &unchecked)),
                  &behind))
        return false;
    tables_join(&writes->checked, behind.count ? NULL : &unchecked);
    for (int i = 0; i < behind.count; i++) {
        const MappedTable *table = dependency_map_find_table(writes->map, db_cell(&behind, i, 0));
        if (db_cell_true(&behind, i, 1)
                ? !refresh_here(await, db_cell(&behind, i, 2))
                : !report_stale(await, table, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                                "What it reads was altered, so writes no longer maintain it.",
                                "Read it after this transaction has ended."))
            return false;
    }
    return true;
}

/* Waiting cannot help a transaction that keeps an older snapshot. */
static bool
use_old_snapshot(Await *await)
{
    const SessionWrites *writes = await->writes;
    if (is_strong(await)) {
        Tables late = await->likely;
        tables_subtract(&late, &writes->awaited);
        tables_join(&await->own, &late);
        return true;
    }
    Tables lacking = writes->dirty;
    tables_join(&lacking, &writes->lacking);
    const MappedTable *table = table_among(await, &lacking, &await->reads);
    return !table || report_stale(await, table, SQLSTATE_WARNING,
                                  "This transaction took its snapshot before that was refreshed.",
                                  "Raise freshet.max_wait, or see freshet.health.");
}

/* 'strong' reads the transaction's own writes, which an immediate table has already. */
static bool
choose_own(Await *await)
{
    const SessionWrites *writes = await->writes;
    if (!is_strong(await) || !writes->map)
        return true;
    await->own = await->likely;
    if (writes->defining)
        return true;
    tables_keep(&await->own, &writes->writing);
    tables_subtract(&await->own, &writes->map->self_contained);
    if (!tables_any(&await->own))
        return true;
    /* That it wrote may be a guess, about a session that has no right to refresh. */
    DbRows wrote;
    if (!db_query(&await->connection.db,
                  "SELECT pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL", &wrote))
        return false;
    if (!db_cell_true(&wrote, 0, 0))
        await->own = (Tables){0};
    return true;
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
    if (!choose_own(await) || (!writes->standby && !too_late && !catch_up(await, assume_strong)) ||
        (assume_strong && !(policy_learn(session, &await->connection.db) && refuse_strong(await))))
        return false;
    if (writes->policy.consistency == CONSISTENCY_EVENTUAL)
        return true;
    if (!is_strong(await))
        await->own = (Tables){0};
    return (session->dumps || broken_refuse(&await->connection.db, writes->map, &await->broken)) &&
           (writes->standby || ((too_late ? use_old_snapshot(await) : report_unrefreshed(await)) &&
                                check_immediate(await) && refresh_own(await)));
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
    if (is_strong(await) &&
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
