/* The triggers by which a source's writers lock and refresh its immediate stream tables. */
#include "dvm/capture/immediate.h"

#include "base/sql.h"
#include "dvm/embedded.h"

const char *
immediate_record(const Log *log, bool immediate)
{
    return sql_format(log->arena,
                      "UPDATE freshet.own_logs SET immediate = %s, changed_at = clock_timestamp()"
                      " WHERE (owner_schema, name) = (%L, %L);\n",
                      immediate ? "true" : "false", log->owner_schema, log->name);
}

const char *
immediate_drop(const Log *log)
{
    return sql_format(log->arena, "DROP FUNCTION IF EXISTS %s CASCADE;\n%s",
                      log_object(log, "turn"), immediate_record(log, false));
}

bool
immediate_inspect(Db *db, const Log *log, List *script)
{
    Arena *arena = db->arena;
    const char *function = log_object(log, "turn");
    DbRows triggers = {0};
    if (!db_query(db,
                  sql_fill(arena, immediate_triggers_sql, {"owner_schema", log->owner_schema},
                           {"source", log->source}, {"function", function}, {"log", log->name}),
                  &triggers))
        return false;
    List missing = {0};
    for (int i = 0; i < triggers.count; i++)
        if (db_cell(&triggers, i, 0))
            list_add(arena, &missing, db_cell(&triggers, i, 0));
    if (!missing.count)
        return true;
    const char *body = sql_format(
        arena,
        "BEGIN IF pg_catalog.has_schema_privilege(pg_catalog.to_regnamespace('freshet'), 'USAGE')"
        " AND pg_catalog.has_schema_privilege(pg_catalog.to_regnamespace(%L), 'USAGE') THEN"
        " PERFORM freshet.around_write(%L, %L, TG_WHEN, TG_LEVEL); END IF; RETURN NULL; END",
        sql_format(arena, "%I", log->owner_schema), log->owner_schema, log->name);
    list_add(arena, script,
             sql_format(arena,
                        "CREATE OR REPLACE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql"
                        " SECURITY DEFINER AS %B;\n",
                        function, body));
    list_extend(arena, script, &missing);
    return true;
}
