/* Works out what a source's capture lacks, and installs it. */
#include "dvm/capture/capture.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/capture/immediate.h"
#include "dvm/capture/keys.h"
#include "dvm/embedded.h"

enum {
    FOUND_NAME,
    FOUND_KNOWN,
    FOUND_THIS_FORMAT,
    FOUND_TABLE,
    FOUND_SCHEMA,
    FOUND_RECORDED,
    FOUND_WIDTH,
    FOUND_IMMEDIATE,
    FOUND_MAY_LOCK,
    FOUND_COLUMN,
    FOUND_TYPE
};
enum {
    TRIGGER_DEFINITION,
    TRIGGER_IN_PLACE,
    TRIGGER_TRUNCATES,
    TRIGGER_STARTS_ANEW,
    TRIGGER_OPTIONAL,
    TRIGGER_ALLOWED
};
enum {
    UNREAD_NAME = 1,
    UNREAD_SOURCE,
    UNREAD_TABLE,
    UNREAD_WANTED,
    UNREAD_KEYED,
    UNREAD_LEFT_IMMEDIATE,
    UNREAD_SCHEMA
};

static List
words(Arena *arena, const char *text)
{
    List found = {0};
    char *rest = NULL;
    for (char *word = strtok_r(arena_strdup(arena, text ? text : ""), " ", &rest); word;
         word = strtok_r(NULL, " ", &rest))
        list_add(arena, &found, word);
    return found;
}

static bool
find(Db *db, const char *owner_schema, const Capture *capture, DbRows *found)
{
    Arena *arena = db->arena;
    List names = {0};
    for (int i = 0; i < capture->columns.count; i++)
        list_add(arena, &names, sql_format(arena, "%L", capture->columns.items[i]));
    return db_query(db,
                    sql_fill(arena, capture_find_sql, {"owner_schema", owner_schema},
                             {"source", capture->source}, {"suffix", capture->only ? "#only" : ""},
                             {"columns", list_join(arena, &names, ", ")}),
                    found) &&
           (found->count || error_set(db->error, SQLSTATE_UNDEFINED_TABLE,
                                      "table \"%s\" no longer exists", capture->title));
}

static void
drop_idle_columns(Log *log, List *statements)
{
    List kept = {0};
    for (int i = 0; i < log->stored.count; i++) {
        const LogColumn *column = log->stored.items[i];
        if (list_find(&log->logged, column->name) >= 0)
            list_add(log->arena, &kept, column);
        else
            list_add(log->arena, statements, log_drop_column(log, column));
    }
    log->stored = kept;
}

/* Gives each wanted column a place in the log. Returns the statements that alter the table. */
static List
widen(Log *log, const DbRows *found, Capture *capture)
{
    Arena *arena = log->arena;
    List statements = {0};
    int width = db_cell_int(found, 0, FOUND_WIDTH);
    for (int i = 0; i < found->count; i++) {
        const char *column = db_cell(found, i, FOUND_COLUMN);
        if (!column || list_find(&log->columns, column) >= 0)
            continue;
        const char *name = NULL;
        do
            name = sql_format(arena, "c%d", ++width);
        while (log_stored(log, name));
        LogColumn *added = log_column(arena, name, found, i, FOUND_TYPE);
        list_add(arena, &log->columns, column);
        list_add(arena, &log->logged, name);
        list_add(arena, &log->stored, added);
        list_add(arena, &statements, log_add_column(log, added));
    }
    if (statements.count)
        drop_idle_columns(log, &statements);
    capture->logged = (List){0};
    for (int i = 0; i < capture->columns.count; i++) {
        int index = list_find(&log->columns, capture->columns.items[i]);
        list_add(arena, &capture->logged, index < 0 ? "" : log->logged.items[index]);
    }
    return statements;
}

/* The row in freshet.logs shows that the capture was complete before this snapshot. */
static bool
is_recorded(Arena *arena, const DbRows *found, const Capture *capture)
{
    List recorded = words(arena, db_cell(found, 0, FOUND_RECORDED));
    for (int i = 0; i < capture->logged.count; i++)
        if (list_find(&recorded, capture->logged.items[i]) < 0)
            return false;
    return db_cell(found, 0, FOUND_RECORDED) != NULL;
}

/* Replacing a trigger, like a lock, waits out the writers that could still log in the old way. */
static void
exclude_writers(const Log *log, const DbRows *found, const DbRows *triggers, List *script)
{
    bool may_lock = db_cell_true(found, 0, FOUND_MAY_LOCK);
    for (int i = 0; i < triggers->count; i++) {
        if (!db_cell_true(triggers, i, TRIGGER_TRUNCATES))
            continue;
        if (may_lock && db_cell_true(triggers, i, TRIGGER_OPTIONAL)) {
            list_add(log->arena, script,
                     sql_format(log->arena, "LOCK %s IN SHARE ROW EXCLUSIVE MODE;", log->table));
            return;
        }
        list_add(log->arena, script, db_cell(triggers, i, TRIGGER_DEFINITION));
    }
}

/* Optional triggers are made only along with others, since they are not worth a lock alone. */
static List
missing_triggers(Arena *arena, const DbRows *triggers, bool anew)
{
    List definitions = {0};
    for (int i = 0; i < triggers->count; i++)
        if ((anew || !db_cell_true(triggers, i, TRIGGER_IN_PLACE)) &&
            (!db_cell_true(triggers, i, TRIGGER_OPTIONAL) ||
             (definitions.count && db_cell_true(triggers, i, TRIGGER_ALLOWED))))
            list_add(arena, &definitions, db_cell(triggers, i, TRIGGER_DEFINITION));
    return definitions;
}

bool
capture_inspect(Db *db, const char *owner_schema, Capture *capture)
{
    Arena *arena = db->arena;
    DbRows found = {0};
    DbRows triggers = {0};
    if (!find(db, owner_schema, capture, &found))
        return false;
    capture->name = db_cell(&found, 0, FOUND_NAME);
    bool known = db_cell_true(&found, 0, FOUND_KNOWN);
    Log log = {arena,
               owner_schema,
               capture->name,
               capture->source,
               .table = db_cell(&found, 0, FOUND_TABLE),
               .schema_oid = db_cell(&found, 0, FOUND_SCHEMA)};
    bool usable = db_cell_true(&found, 0, FOUND_THIS_FORMAT);
    if ((usable && !log_read_columns(db, &log)) ||
        !db_query(db,
                  sql_fill(arena, capture_triggers_sql, {"source", capture->source},
                           {"only", capture->only ? "true" : "false"},
                           {"immediate", capture->immediate ? "true" : "false"},
                           {"capture", log_object(&log, "capture")}),
                  &triggers))
        return false;

    List alterations = widen(&log, &found, capture);
    bool anew = !known || db_cell_true(&triggers, 0, TRIGGER_STARTS_ANEW);
    List script = {0};
    if (known && anew)
        list_add(arena, &script,
                 sql_format(arena, "DROP FUNCTION IF EXISTS %s CASCADE;\n",
                            log_object(&log, "capture")));
    if (!anew && (alterations.count || !usable))
        exclude_writers(&log, &found, &triggers, &script);
    if (known && !usable)
        list_add(arena, &script, log_drop_tables(&log));
    if (!usable)
        list_add(arena, &script, log_create(&log));
    list_extend(arena, &script, &alterations);
    List missing = missing_triggers(arena, &triggers, anew);
    if (capture->immediate && !immediate_inspect(db, &log, &missing))
        return false;
    capture->locks_source = script.count || missing.count;
    if (script.count || !log.current || !is_recorded(arena, &found, capture))
        list_add(arena, &script, log_define_functions(&log));
    list_extend(arena, &script, &missing);
    if (capture->immediate && !db_cell_true(&found, 0, FOUND_IMMEDIATE))
        list_add(arena, &script, immediate_record(&log, true));
    capture->script = script.count ? list_join(arena, &script, "\n") : NULL;
    return true;
}

static const char *
editing_lock(Arena *arena, const char *function, const char *owner_schema, const char *source)
{
    return sql_format(arena, "SELECT %s(hashtextextended(%L || '/' || %L, 0))::text", function,
                      owner_schema, source);
}

static bool
refuse_lock(Db *db, const List *captures)
{
    List titles = {0};
    for (int i = 0; i < captures->count; i++)
        list_add(db->arena, &titles, ((Capture *)captures->items[i])->title);
    error_set(db->error, SQLSTATE_LOCK_NOT_AVAILABLE, "could not lock %s to install change capture",
              list_join(db->arena, &titles, ", "));
    error_detail(db->error, "Some transaction that had written there stayed open past lock_timeout,"
                            " or for a minute.");
    return error_hint(db->error, "Look for a long transaction in pg_stat_activity, and try again.");
}

/* The sources that must be locked, as an array. */
static const char *
sources_to_lock(Arena *arena, const List *captures)
{
    List sources = {0};
    for (int i = 0; i < captures->count; i++)
        if (((Capture *)captures->items[i])->locks_source)
            list_add(arena, &sources, ((Capture *)captures->items[i])->source);
    return sql_format(arena, "'{%s}'::oid[]", list_join(arena, &sources, ","));
}

/* The long waits come before any lock: a writer that is waited for may need to install the same. */
bool
capture_install(Db *db, const char *owner_schema, const List *captures)
{
    Arena *arena = db->arena;
    const char *writers_take = NULL;
    if (!captures->count)
        return true;
    if (!db_value(db,
                  sql_fill(arena,
                           "SELECT extract(epoch FROM freshet.await_writers("
                           "freshet.inheritance_closure(${sources}),"
                           " greatest(freshet.lock_wait_limit(), '900 ms')))",
                           {"sources", sources_to_lock(arena, captures)}),
                  &writers_take))
        return false;
    if (!writers_take)
        return refuse_lock(db, captures);
    if (!db_execute(db, sql_format(arena, "SELECT freshet.stop_vacuum(%s)",
                                   sources_to_lock(arena, captures))))
        return false;

    List scripts = {0};
    for (int i = 0; i < captures->count; i++) {
        Capture *capture = captures->items[i];
        if (!db_execute(
                db, editing_lock(arena, "pg_advisory_xact_lock", owner_schema, capture->source)) ||
            !capture_inspect(db, owner_schema, capture))
            return false;
        if (capture->script)
            list_add(arena, &scripts, sql_format(arena, "%L", capture->script));
    }
    bool done = true;
    return (!scripts.count ||
            db_truth(
                db,
                sql_format(arena,
                           "SELECT freshet.when_unlocked(%s, ARRAY[%s], freshet.lock_wait_limit(),"
                           " make_interval(secs => %L)), freshet.seal(%L)",
                           sources_to_lock(arena, captures), list_join(arena, &scripts, ", "),
                           writers_take, owner_schema),
                &done)) &&
           (done || refuse_lock(db, captures));
}

static bool
narrow(Db *db, Log *log, const char *wanted)
{
    List kept = words(db->arena, wanted);
    Log all = *log;
    if (!log_read_columns(db, &all))
        return false;
    log->stored = all.stored;
    for (int i = 0; i < all.logged.count; i++) {
        if (list_find(&kept, all.logged.items[i]) >= 0) {
            list_add(db->arena, &log->columns, all.columns.items[i]);
            list_add(db->arena, &log->logged, all.logged.items[i]);
        }
    }
    return db_execute(db, log_define_functions(log));
}

static bool
if_unlocked(Db *db, const char *script)
{
    return db_execute(
        db, sql_format(db->arena, "SELECT freshet.when_unlocked('{}', ARRAY[%L], '0')", script));
}

static bool
release_log(Db *db, const char *owner_schema, const DbRows *unread, int row, Release how)
{
    Log *log = &(Log){db->arena,
                      owner_schema,
                      db_cell(unread, row, UNREAD_NAME),
                      db_cell(unread, row, UNREAD_SOURCE),
                      .table = db_cell(unread, row, UNREAD_TABLE),
                      .schema_oid = db_cell(unread, row, UNREAD_SCHEMA)};
    const char *wanted = db_cell(unread, row, UNREAD_WANTED);
    if (db_cell_true(unread, row, UNREAD_KEYED))
        return db_execute(db, keys_drop(db->arena, owner_schema, log->name));
    bool locked = false;
    if (!db_truth(
            db,
            editing_lock(db->arena, "pg_try_advisory_xact_lock", log->owner_schema, log->source),
            &locked))
        return false;
    if (!locked)
        return true;
    if (wanted)
        return narrow(db, log, wanted) &&
               (how == RELEASE_QUIETLY || !db_cell_true(unread, row, UNREAD_LEFT_IMMEDIATE) ||
                if_unlocked(db, immediate_drop(log)));
    return db_execute(db, sql_format(db->arena, "SELECT freshet.retire_log(%L, %L)", owner_schema,
                                     log->name)) &&
           (how == RELEASE_QUIETLY ||
            if_unlocked(db, sql_format(db->arena, "%s%s", immediate_drop(log), log_drop(log))));
}

/* Above READ COMMITTED a new reader could be out of sight, so the scheduler is left to do this. */
bool
capture_release(Db *db, const char *owner_schema, Release how)
{
    Arena *arena = db->arena;
    const char *unread =
        sql_format(arena,
                   "SELECT * FROM (%s) u WHERE owner_schema = %L AND %s"
                   " AND name IS NOT NULL AND pg_get_userbyid(owner) = current_user"
                   " AND current_setting('transaction_isolation') LIKE 'read %%'",
                   capture_unread_sql, owner_schema, how == RELEASE_OLD ? "is_old" : "true");
    const char *remove =
        sql_format(arena,
                   "SELECT freshet.unless_locked(statements) FROM freshet.removals"
                   " WHERE owner_schema = %L AND pg_get_userbyid(owner) = current_user"
                   " AND NOT freshet.is_being_dumped(%L)",
                   owner_schema, owner_schema);
    DbRows rows = {0};
    if (!db_query(db, unread, &rows))
        return false;
    const char *lock = sql_format(arena, "LOCK %I.creating IN SHARE MODE", owner_schema);
    if (rows.count && !db->run(db, (const char *[]){lock, unread}, 2, &rows))
        return false;
    for (int i = 0; i < rows.count; i++)
        if (!release_log(db, owner_schema, &rows, i, how))
            return false;
    return how == RELEASE_QUIETLY || db_execute(db, remove);
}
