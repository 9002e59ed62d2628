/* Capture by triggers, which copy a source's changed rows into a log. */
#include <string.h>

#include "base/sql.h"
#include "dvm/capture/driver.h"
#include "dvm/capture/immediate.h"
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
    FOUND_MARK,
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

static const DbRows *
find(Db *db, const char *owner_schema, const Capture *capture, const List *taken)
{
    Arena *arena = db->arena;
    List functions_taken = {0};
    for (int i = 0; i < taken->count; i++)
        list_add(arena, &functions_taken, sql_format(arena, "%L || '#list'", taken->items[i]));
    List names = {0};
    List functions = {0};
    List types = {0};
    for (int i = 0; i < capture->columns.count; i++) {
        const Wanted *wanted = capture->columns.items[i];
        list_add(arena, &names, sql_format(arena, "%L", wanted->column));
        list_add(arena, &functions, sql_format(arena, "%L", wanted->function));
        list_add(arena, &types, sql_format(arena, "%L", wanted->result_type));
    }
    return db_defer_query(db, sql_fill(arena, triggers_find_sql, {"owner_schema", owner_schema},
                                       {"source", capture->source},
                                       {"suffix", capture->only ? "#only" : ""},
                                       {"taken", list_join(arena, &functions_taken, ", ")},
                                       {"columns", list_join(arena, &names, ", ")},
                                       {"functions", list_join(arena, &functions, ", ")},
                                       {"types", list_join(arena, &types, ", ")}));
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

/* The name in the log of a column, or of the function of it that has this mark; or NULL. */
static const char *
logged_as(const Log *log, const char *column, const char *mark)
{
    for (int i = 0; i < log->columns.count; i++)
        if (strcmp(log->columns.items[i], column) == 0 &&
            strcmp(log_mark(log->logged.items[i]), mark) == 0)
            return log->logged.items[i];
    return NULL;
}

/* Gives each wanted column a place in the log. Returns the statements that alter the table. */
static List
widen(Log *log, const DbRows *found, Capture *capture)
{
    Arena *arena = log->arena;
    List statements = {0};
    int width = db_cell_int(found, 0, FOUND_WIDTH);
    capture->logged = (List){0};
    for (int i = 0; i < capture->columns.count; i++) {
        const char *column = db_cell(found, i, FOUND_COLUMN);
        const char *mark = db_cell(found, i, FOUND_MARK);
        const char *name = column ? logged_as(log, column, mark) : "";
        if (!name) {
            do
                name = sql_format(arena, "c%d", ++width);
            while (log_has_number(log, name));
            name = arena_printf(arena, "%s%s", name, mark);
            LogColumn *added = log_column(arena, name, found, i, FOUND_TYPE);
            list_add(arena, &log->columns, column);
            list_add(arena, &log->logged, name);
            list_add(arena, &log->stored, added);
            list_add(arena, &statements, log_add_column(log, added, capture->columns.items[i]));
        }
        list_add(arena, &capture->logged, name);
    }
    if (statements.count)
        drop_idle_columns(log, &statements);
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
    return db_cell(found, 0, FOUND_RECORDED) &&
           (!capture->every_update || list_find(&recorded, EVERY_UPDATE) >= 0);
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

static bool
inspect(Db *db, const char *owner_schema, const DbRows *found, Capture *capture)
{
    Arena *arena = db->arena;
    capture->name = db_cell(found, 0, FOUND_NAME);
    capture->tables = (List){0};
    list_add(arena, &capture->tables, arena_printf(arena, "%s#log", capture->name));
    list_add(arena, &capture->tables, arena_printf(arena, "%s#chunks", capture->name));
    bool known = db_cell_true(found, 0, FOUND_KNOWN);
    Log log = {arena,
               owner_schema,
               capture->name,
               capture->source,
               .table = db_cell(found, 0, FOUND_TABLE),
               .schema_oid = db_cell(found, 0, FOUND_SCHEMA)};
    bool usable = db_cell_true(found, 0, FOUND_THIS_FORMAT);
    const DbRows *triggers =
        db_defer_query(db, sql_fill(arena, triggers_wanted_sql, {"source", capture->source},
                                    {"only", capture->only ? "true" : "false"},
                                    {"immediate", capture->immediate ? "true" : "false"},
                                    {"capture", log_object(&log, "capture")}));
    if (!(usable ? log_read_columns(db, &log) : db_flush(db)))
        return false;

    List alterations = widen(&log, found, capture);
    bool widens = alterations.count || capture->every_update > log.every_update;
    log.every_update |= capture->every_update;
    bool anew = !known || db_cell_true(triggers, 0, TRIGGER_STARTS_ANEW);
    List script = {0};
    if (known && anew)
        list_add(arena, &script,
                 sql_format(arena, "DROP FUNCTION IF EXISTS %s CASCADE;\n",
                            log_object(&log, "capture")));
    if (!anew && (widens || !usable))
        exclude_writers(&log, found, triggers, &script);
    if (known && !usable)
        list_add(arena, &script, log_drop_tables(&log));
    if (!usable)
        list_add(arena, &script, log_create(&log));
    list_extend(arena, &script, &alterations);
    List missing = missing_triggers(arena, triggers, anew);
    if (capture->immediate && !immediate_inspect(db, &log, &missing))
        return false;
    capture->locks_source = script.count || missing.count;
    if (script.count || !log.current || !is_recorded(arena, found, capture))
        list_add(arena, &script, log_define_functions(&log));
    list_extend(arena, &script, &missing);
    if (capture->immediate && !db_cell_true(found, 0, FOUND_IMMEDIATE))
        list_add(arena, &script, immediate_record(&log, true));
    capture->script = script.count ? list_join(arena, &script, "\n") : NULL;
    return true;
}

static bool
narrow(Db *db, Log *log, const char *wanted)
{
    List kept = words(db->arena, wanted);
    Log all = *log;
    if (!log_read_columns(db, &all))
        return false;
    log->stored = all.stored;
    log->every_update = list_find(&kept, EVERY_UPDATE) >= 0;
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
release(Db *db, const UnreadLog *unread, Release how)
{
    Arena *arena = db->arena;
    Log *log = &(Log){arena,          unread->owner_schema,   unread->name,
                      unread->source, .table = unread->table, .schema_oid = unread->schema_oid};
    bool locked = false;
    if (!db_truth(db, log_editing_lock(log, "pg_try_advisory_xact_lock"), &locked))
        return false;
    if (!locked)
        return true;
    if (unread->wanted)
        return narrow(db, log, unread->wanted) &&
               (how == RELEASE_QUIETLY || !unread->is_left_immediate ||
                if_unlocked(db, immediate_drop(log)));
    return db_execute(db, sql_format(arena, "SELECT freshet.retire_log(%L, %L)", log->owner_schema,
                                     log->name)) &&
           (how == RELEASE_QUIETLY ||
            if_unlocked(db, sql_format(arena, "%s%s", immediate_drop(log), log_drop(log))));
}

const CaptureDriver triggers_driver = {"trigger", .logs_every_write = true, .find = find,
                                       .inspect = inspect, .release = release};
