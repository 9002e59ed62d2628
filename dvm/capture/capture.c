/* Installs and releases capture, through the driver of each source. */
#include "dvm/capture/capture.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/capture/log.h"
#include "dvm/embedded.h"

enum {
    UNREAD_NAME = 1,
    UNREAD_SOURCE,
    UNREAD_TABLE,
    UNREAD_WANTED,
    UNREAD_DRIVER,
    UNREAD_LEFT_IMMEDIATE,
    UNREAD_SCHEMA
};

/* The sources were all looked up at once, so two with like names may have found one name free. */
static bool
inspect_one(Db *db, const char *owner_schema, const DbRows *found, const List *taken,
            Capture *capture)
{
    if (found->count && list_find(taken, db_cell(found, 0, 0)) >= 0) {
        found = capture->driver->find(db, owner_schema, capture, taken);
        if (!db_flush(db))
            return false;
    }
    if (!found->count)
        return error_set(db->error, SQLSTATE_UNDEFINED_TABLE, "table \"%s\" no longer exists",
                         capture->title);
    return capture->driver->inspect(db, owner_schema, found, capture);
}

bool
capture_inspect(Db *db, const char *owner_schema, const List *captures)
{
    List names = {0};
    List answers = {0};
    for (int i = 0; i < captures->count; i++) {
        const Capture *capture = captures->items[i];
        list_add(db->arena, &answers,
                 capture->driver->find ? capture->driver->find(db, owner_schema, capture, &names)
                                       : NULL);
    }
    if (!db_flush(db))
        return false;
    for (int i = 0; i < captures->count; i++) {
        Capture *capture = captures->items[i];
        if (!capture->driver->find)
            continue;
        if (!inspect_one(db, owner_schema, answers.items[i], &names, capture))
            return false;
        list_add(db->arena, &names, capture->name);
    }
    return true;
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
    db_defer(db,
             sql_format(arena, "SELECT freshet.stop_vacuum(%s)", sources_to_lock(arena, captures)));
    for (int i = 0; i < captures->count; i++) {
        const Log log = {arena, owner_schema, .source = ((Capture *)captures->items[i])->source};
        db_defer(db, log_editing_lock(&log, "pg_advisory_xact_lock"));
    }
    if (!capture_inspect(db, owner_schema, captures))
        return false;

    List scripts = {0};
    for (int i = 0; i < captures->count; i++) {
        const Capture *capture = captures->items[i];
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
release_log(Db *db, const char *owner_schema, const DbRows *rows, int row, Release how)
{
    static const CaptureDriver *const drivers[] = {&triggers_driver, &proxy_driver, NULL};
    const UnreadLog unread = {owner_schema,
                              db_cell(rows, row, UNREAD_NAME),
                              db_cell(rows, row, UNREAD_SOURCE),
                              db_cell(rows, row, UNREAD_TABLE),
                              db_cell(rows, row, UNREAD_SCHEMA),
                              db_cell(rows, row, UNREAD_WANTED),
                              db_cell_true(rows, row, UNREAD_LEFT_IMMEDIATE)};
    for (const CaptureDriver *const *driver = drivers; *driver; driver++)
        if (strcmp((*driver)->name, db_cell(rows, row, UNREAD_DRIVER)) == 0)
            return (*driver)->release(db, &unread, how);
    return true;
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
    if (rows.count) {
        db_defer(db, sql_format(arena, "LOCK %I.creating IN SHARE MODE", owner_schema));
        if (!db_query(db, unread, &rows))
            return false;
    }
    for (int i = 0; i < rows.count; i++)
        if (!release_log(db, owner_schema, &rows, i, how))
            return false;
    return how == RELEASE_QUIETLY || db_execute(db, remove);
}
