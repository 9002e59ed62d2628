/*
 * Capture by the proxy, whose rewritten statements log the keys of the rows that they write. The
 * log is a view of the owner schema's key queue, which freshet.touch() fills.
 */
#include "base/sql.h"
#include "dvm/capture/driver.h"
#include "dvm/capture/log.h"
#include "dvm/embedded.h"

static const DbRows *
find(Db *db, const char *owner_schema, const Capture *capture, const List *taken)
{
    (void)taken; /* inspect() has made those logs */
    db_defer(db, sql_format(db->arena,
                            "SELECT pg_advisory_xact_lock(hashtextextended(%L || '/keys', 0))",
                            owner_schema));
    return db_defer_query(db, sql_fill(db->arena, proxy_find_sql, {"owner_schema", owner_schema},
                                       {"source", capture->source}));
}

/* Making the log takes no lock on the source, so it is done here. */
static bool
inspect(Db *db, const char *owner_schema, const DbRows *found, Capture *capture)
{
    Arena *arena = db->arena;
    capture->name = db_cell(found, 0, 0);
    capture->tables = (List){0};
    list_add(arena, &capture->tables, arena_printf(arena, "%s#log", capture->name));
    const Log log = {arena, owner_schema, capture->name, .source = capture->source};
    const char *view = log_object(&log, "log");
    return db_cell_true(found, 0, 1) ||
           db_execute(db, sql_fill(arena, proxy_log_sql, {"owner_schema", owner_schema},
                                   {"name", log.name}, {"source", log.source},
                                   {"queue_schema", arena_printf(arena, "%s#mail", owner_schema)},
                                   {"log", view}, {"read", log_object(&log, "read")},
                                   {"reading", sql_fill(arena, log_reading_sql, {"log", view},
                                                        {"more", ""})}));
}

static bool
release(Db *db, const UnreadLog *unread, Release how)
{
    (void)how;
    const Log log = {db->arena, unread->owner_schema, .name = unread->name};
    return db_execute(db, sql_format(db->arena,
                                     "DROP VIEW IF EXISTS %s CASCADE;\n"
                                     "SELECT freshet.forget(), freshet.trim_keys(%L, %L);\n",
                                     log_object(&log, "log"), log.owner_schema, log.name));
}

const CaptureDriver proxy_driver = {"proxy", .find = find, .inspect = inspect, .release = release};
