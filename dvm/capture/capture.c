/* Works out what a source's capture lacks, and installs it. */
#include "dvm/capture/capture.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/capture/keys.h"
#include "dvm/capture/turns.h"
#include "dvm/embedded.h"

enum {
    FOUND_NAME,
    FOUND_KNOWN,
    FOUND_THIS_FORMAT,
    FOUND_TABLE,
    FOUND_HOME,
    FOUND_RECORDED,
    FOUND_WIDTH,
    FOUND_IMMEDIATE,
    FOUND_COLUMN,
    FOUND_TYPE
};
enum {
    TRIGGER_DEFINITION,
    TRIGGER_IN_PLACE,
    TRIGGER_TRUNCATES,
    TRIGGER_STARTS_ANEW
};
enum {
    UNREAD_NAME = 1,
    UNREAD_SOURCE,
    UNREAD_TABLE,
    UNREAD_WANTED,
    UNREAD_KEYED,
    UNREAD_TURNS,
    UNREAD_HOME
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
find(Db *db, const char *home, const Capture *capture, DbRows *found)
{
    Arena *arena = db->arena;
    List names = {0};
    for (int i = 0; i < capture->columns.count; i++)
        list_add(arena, &names, sql_format(arena, "%L", capture->columns.items[i]));
    return db_query(db,
                    sql_fill(arena, capture_find_sql, {"home", home}, {"source", capture->source},
                             {"suffix", capture->only ? "#only" : ""},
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

bool
capture_inspect(Db *db, const char *home, Capture *capture)
{
    Arena *arena = db->arena;
    DbRows found = {0};
    DbRows triggers = {0};
    if (!find(db, home, capture, &found))
        return false;
    capture->name = db_cell(&found, 0, FOUND_NAME);
    bool known = db_cell_true(&found, 0, FOUND_KNOWN);
    Log log = {arena,
               home,
               capture->name,
               capture->source,
               .table = db_cell(&found, 0, FOUND_TABLE),
               .home_oid = db_cell(&found, 0, FOUND_HOME)};
    bool usable = db_cell_true(&found, 0, FOUND_THIS_FORMAT);
    if ((usable && !log_read_columns(db, &log)) ||
        !db_query(db,
                  sql_fill(arena, capture_triggers_sql, {"source", capture->source},
                           {"only", capture->only ? "true" : "false"},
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
    /* Replacing a trigger waits out the writers that could still log in the old way. */
    for (int i = 0; !anew && (alterations.count || !usable) && i < triggers.count; i++)
        if (db_cell_true(&triggers, i, TRIGGER_TRUNCATES))
            list_add(arena, &script, db_cell(&triggers, i, TRIGGER_DEFINITION));
    if (known && !usable)
        list_add(arena, &script, log_drop_tables(&log));
    if (!usable)
        list_add(arena, &script, log_create(&log));
    list_extend(arena, &script, &alterations);
    if (script.count || !log.current || !is_recorded(arena, &found, capture))
        list_add(arena, &script, log_define_functions(&log));
    for (int i = 0; i < triggers.count; i++)
        if (anew || !db_cell_true(&triggers, i, TRIGGER_IN_PLACE))
            list_add(arena, &script, db_cell(&triggers, i, TRIGGER_DEFINITION));
    if (capture->immediate &&
        !turns_inspect(db, &log, db_cell_true(&found, 0, FOUND_IMMEDIATE), &script))
        return false;
    capture->script = script.count ? list_join(arena, &script, "\n") : NULL;
    return true;
}

static const char *
editing_lock(Arena *arena, const char *function, const char *home, const char *source)
{
    return sql_format(arena, "SELECT %s(hashtextextended(%L || '/' || %L, 0))::text", function,
                      home, source);
}

bool
capture_install(Db *db, const char *home, const List *captures)
{
    Arena *arena = db->arena;
    List sources = {0};
    List scripts = {0};
    List titles = {0};
    for (int i = 0; i < captures->count; i++) {
        Capture *capture = captures->items[i];
        if (!db_execute(db, editing_lock(arena, "pg_advisory_xact_lock", home, capture->source)) ||
            !capture_inspect(db, home, capture))
            return false;
        if (!capture->script)
            continue;
        list_add(arena, &sources, sql_format(arena, "%L", capture->source));
        list_add(arena, &scripts, sql_format(arena, "%L", capture->script));
        list_add(arena, &titles, capture->title);
    }
    bool done = true;
    if (scripts.count &&
        !db_truth(
            db,
            sql_format(arena,
                       "SELECT freshet.when_unlocked(ARRAY[%s]::oid[], ARRAY[%s], '1 minute'),"
                       " freshet.seal(%L)",
                       list_join(arena, &sources, ", "), list_join(arena, &scripts, ", "), home),
            &done))
        return false;
    if (done)
        return true;
    error_set(db->error, SQLSTATE_LOCK_NOT_AVAILABLE, "could not lock %s to install change capture",
              list_join(arena, &titles, ", "));
    error_detail(db->error,
                 "For a whole minute, some transaction that had written there was open.");
    return error_hint(db->error, "Look for a long transaction in pg_stat_activity, and try again.");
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
release_log(Db *db, const char *home, const DbRows *unread, int row, Release how)
{
    Log *log = &(Log){db->arena,
                      home,
                      db_cell(unread, row, UNREAD_NAME),
                      db_cell(unread, row, UNREAD_SOURCE),
                      .table = db_cell(unread, row, UNREAD_TABLE),
                      .home_oid = db_cell(unread, row, UNREAD_HOME)};
    const char *wanted = db_cell(unread, row, UNREAD_WANTED);
    if (db_cell_true(unread, row, UNREAD_KEYED))
        return db_execute(db, keys_drop(db->arena, home, log->name));
    bool locked = false;
    if (!db_truth(db, editing_lock(db->arena, "pg_try_advisory_xact_lock", log->home, log->source),
                  &locked))
        return false;
    if (!locked)
        return true;
    if (wanted)
        return narrow(db, log, wanted) &&
               (how == RELEASE_QUIETLY || !db_cell_true(unread, row, UNREAD_TURNS) ||
                if_unlocked(db, turns_drop(log)));
    return db_execute(
               db, sql_format(db->arena, "SELECT freshet.retire_log(%L, %L)", home, log->name)) &&
           (how == RELEASE_QUIETLY ||
            if_unlocked(db, sql_format(db->arena, "%s%s", turns_drop(log), log_drop(log))));
}

/* Above READ COMMITTED a new reader could be out of sight, so the scheduler is left to do this. */
bool
capture_release(Db *db, const char *home, Release how)
{
    Arena *arena = db->arena;
    const char *unread =
        sql_format(arena,
                   "SELECT * FROM (%s) u WHERE home = %L AND %s"
                   " AND pg_get_userbyid(owner) = current_user"
                   " AND current_setting('transaction_isolation') LIKE 'read %%'",
                   capture_unread_sql, home, how == RELEASE_OLD ? "is_old" : "true");
    DbRows rows = {0};
    if (!db_query(db, unread, &rows))
        return false;
    const char *lock = sql_format(arena, "LOCK %I.creating IN SHARE MODE", home);
    if (rows.count && !db->run(db, (const char *[]){lock, unread}, 2, &rows))
        return false;
    for (int i = 0; i < rows.count; i++)
        if (!release_log(db, home, &rows, i, how))
            return false;
    return true;
}
