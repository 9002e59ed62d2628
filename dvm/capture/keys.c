/* The log of a source's touched keys. It is a view of the owner schema's key queue, which
 * freshet.touch() fills. */
#include "dvm/capture/keys.h"

#include "base/sql.h"
#include "dvm/capture/log.h"
#include "dvm/embedded.h"

bool
keys_install(Db *db, const char *owner_schema, Capture *capture)
{
    Arena *arena = db->arena;
    DbRows found = {0};
    const char *find[] = {
        sql_format(arena, "SELECT pg_advisory_xact_lock(hashtextextended(%L || '/keys', 0))",
                   owner_schema),
        sql_fill(arena, keys_find_sql, {"owner_schema", owner_schema},
                 {"source", capture->source})};
    if (!db->run(db, find, 2, &found))
        return false;
    if (!found.count)
        return error_set(db->error, SQLSTATE_UNDEFINED_TABLE, "table \"%s\" no longer exists",
                         capture->title);
    capture->name = db_cell(&found, 0, 0);
    const Log log = {arena, owner_schema, capture->name, .source = capture->source};
    const char *view = log_object(&log, "log");
    return db_cell_true(&found, 0, 1) ||
           db_execute(db, sql_fill(arena, keys_log_sql, {"owner_schema", owner_schema},
                                   {"name", log.name}, {"source", log.source},
                                   {"queue_schema", arena_printf(arena, "%s#mail", owner_schema)},
                                   {"log", view}, {"read", log_object(&log, "read")},
                                   {"reading", sql_fill(arena, log_reading_sql, {"log", view},
                                                        {"more", ""})}));
}

const char *
keys_drop(Arena *arena, const char *owner_schema, const char *name)
{
    return sql_format(arena,
                      "DROP VIEW IF EXISTS %s CASCADE;\n"
                      "SELECT freshet.forget(), freshet.trim_keys(%L, %L);\n",
                      log_object(&(Log){arena, owner_schema, .name = name}, "log"), owner_schema,
                      name);
}
