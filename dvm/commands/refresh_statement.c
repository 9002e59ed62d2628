/* REFRESH STREAM TABLE, and REFRESH MATERIALIZED VIEW. */
#include "base/sql.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/refresh.h"

enum {
    MOST_TRIES = 8
};

/*
 * A caller who is not the owner cannot take the lock before its snapshot, and so may have to try
 * again.
 */
static bool
refresh_by_grant(Db *db, const Definition *definition, bool full)
{
    const char *script[] = {"BEGIN ISOLATION LEVEL REPEATABLE READ",
                            sql_format(db->arena, "SELECT freshet.refresh(%L, %s)", definition->oid,
                                       full ? "true" : "false"),
                            "COMMIT"};
    for (int try = 0; db->stands_alone && try < MOST_TRIES; try++) {
        if (db_run(db, script, 3, NULL))
            return true;
        db_end(db, false);
        if (!error_is(db->error, SQLSTATE_SERIALIZATION_FAILURE))
            return false;
    }
    return db_execute(db, script[1]);
}

static bool
refresh_found(Command *command, const Definition *definition, const char *check)
{
    Group model = {.options = command->settings->has_scheduler ? REFRESH_SCHEDULER_TRIMS : 0,
                   .check = check};
    RefreshOptions full = REFRESH_FULL | (command->db->stands_alone ? REFRESH_OPTIMIZE : 0);
    return refresh_table(command->db, definition, command->statement.full ? full : 0, model);
}

/* Returns whether the table was as cached, and so whether `succeeded` is the outcome. */
static bool
refresh_cached(Command *command, bool *succeeded)
{
    DefinitionCache *cache = command->settings->definition_cache;
    const CachedDefinition *cached = definition_cache_find(
        cache, command_lookup(command->arena, command->statement.tables.items[0]));
    if (!cached || !command->db->stands_alone)
        return false;
    *succeeded = refresh_found(command, &cached->definition, cached->check);
    if (*succeeded || !definition_cache_is_refuted(command->db->error))
        return true;
    definition_cache_clear(cache);
    return false;
}

bool
refresh_run(Command *command)
{
    Definition definition;
    bool succeeded = false;
    if (refresh_cached(command, &succeeded))
        return succeeded;
    if (!command_find_any(command, command->statement.tables.items[0], &definition))
        return false;
    return definition.is_member
               ? refresh_found(command, &definition, NULL)
               : refresh_by_grant(command->db, &definition, command->statement.full);
}

/* Anything but a stream table is the server's to refresh, or to complain of. */
bool
refresh_view_run(Command *command)
{
    bool is_ours = false;
    if (!command_is_stream_table(command, command->statement.tables.items[0], &is_ours))
        return false;
    if (is_ours && !command->statement.with_data)
        return error_set(command->db->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         "a stream table cannot be refreshed WITH NO DATA");
    if (is_ours)
        return refresh_run(command);
    command->result->verbatim = command->result->wake_scheduler = true;
    return db_execute(command->db, command->text);
}
