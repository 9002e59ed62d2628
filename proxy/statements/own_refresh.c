/* The refreshes that a read makes in its own transaction, because the scheduler cannot. */
#include "proxy/statements/own_refresh.h"

#include "base/sql.h"

static const char *
oid_array(const Await *await, Tables tables, const Tables *kept)
{
    Arena *arena = await->error->arena;
    tables_keep(&tables, kept);
    List oids = dependency_map_oids(arena, await->writes->map, &tables);
    return sql_format(arena, "'{%s}'", list_join(arena, &oids, ","));
}

bool
own_choose(Await *await)
{
    const SessionWrites *writes = await->writes;
    if (!await_is_strong(await) || !writes->map)
        return true;
    await->own = await->likely;
    if (!writes->defining) {
        tables_keep(&await->own, &writes->writing);
        tables_subtract(&await->own, &writes->map->self_contained);
    }
    /* So far that is a guess, about a session that may have no right to refresh. */
    DbRows untouched = {0};
    if (tables_any(&await->own) &&
        !db_query(&await->connection.db,
                  sql_format(await->error->arena, "SELECT freshet.untouched(%s, %s)",
                             oid_array(await, await->own, &await->own),
                             writes->defining ? "true" : "false"),
                  &untouched))
        return false;
    for (int i = 0; i < untouched.count; i++)
        tables_remove(&await->own,
                      dependency_map_find_table(writes->map, db_cell(&untouched, i, 0))->slot);
    return true;
}

bool
own_drop_held(Await *await, Tables *waiting)
{
    SessionWrites *writes = await->writes;
    DbRows held = {0};
    if (!writes->map || !writes->transaction.has_snapshot)
        return true;
    if (!db_query(&await->connection.db,
                  sql_format(await->error->arena,
                             "SELECT * FROM freshet.held() UNION ALL SELECT reader, false"
                             " FROM freshet.left_behind(%s, true, false) WHERE is_held",
                             oid_array(await, *waiting, &writes->map->immediate)),
                  &held))
        return false;
    for (int i = 0; i < held.count; i++) {
        const MappedTable *table = dependency_map_find_table(writes->map, db_cell(&held, i, 0));
        if (!table || !tables_has(waiting, table->slot))
            continue;
        tables_remove(waiting, table->slot);
        tables_add(&await->held, table->slot);
        bool immediate = tables_has(&writes->map->immediate, table->slot);
        if (immediate || !db_cell_true(&held, i, 1))
            tables_add(&await->risky, table->slot);
        /* The map may not know yet that what it wrote is a source. */
        if (immediate) {
            tables_add(&writes->writing, table->slot);
            tables_remove(&writes->checked, table->slot);
        }
    }
    return true;
}

bool
own_settle_held(Await *await)
{
    tables_keep(&await->held, &await->likely);
    if (await_is_strong(await)) {
        tables_join(&await->own, &await->held);
        return true;
    }
    tables_keep(&await->held, &await->owed);
    await->own = await->held;
    tables_subtract(&await->own, &await->risky);
    if (!await->writes->map)
        return true;
    tables_subtract(&await->held, &await->own);
    tables_subtract(&await->held, &await->writes->map->self_contained);
    const MappedTable *table = await_table_among(await, &await->held, &await->reads);
    return !table || await_report_stale(await, table, SQLSTATE_WARNING,
                                        "This transaction holds a lock that its refresh needs.",
                                        "Read it after this transaction has ended.");
}

static bool
refresh_here(Await *await, const char *name)
{
    return session_db_command(&await->connection, &await->session->context->commands,
                              sql_format(await->error->arena, "REFRESH STREAM TABLE %s", name),
                              &(CommandResult){0});
}

bool
own_check_immediate(Await *await)
{
    Arena *arena = await->error->arena;
    SessionWrites *writes = await->writes;
    Tables unchecked = writes_unchecked(writes, &await->reads);
    DbRows behind = {0};
    if (tables_any(&unchecked) &&
        !db_query(&await->connection.db,
                  sql_format(arena, "SELECT * FROM freshet.left_behind(%s, true, %s)",
                             oid_array(await, unchecked, &unchecked),
                             writes->defining || await_is_strong(await) ? "true" : "false"),
                  &behind))
        return false;
    tables_join(&writes->checked, behind.count ? NULL : &unchecked);
    for (int i = 0; i < behind.count; i++) {
        const MappedTable *table = dependency_map_find_table(writes->map, db_cell(&behind, i, 0));
        if (db_cell_true(&behind, i, 1)
                ? !refresh_here(await, db_cell(&behind, i, 2))
                : !await_report_stale(await, table, SQLSTATE_NOT_IN_PREREQUISITE_STATE,
                                      "What it reads was altered, so writes no longer maintain it.",
                                      "Read it after this transaction has ended."))
            return false;
    }
    return true;
}

bool
own_refresh(Await *await)
{
    Arena *arena = await->error->arena;
    if (!await->writes->invalidating || !await_is_strong(await))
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
