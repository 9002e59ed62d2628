/* REFRESH STREAM TABLE. */
#include "dvm/commands/refresh.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/compile.h"
#include "dvm/db/owner.h"

enum {
    MOST_TRIES = 8
};

/* Taking this lock takes no snapshot, so a refresh that waited for it sees what the last one did.
 */
static const char *
lock_statement(Db *db, const Definition *definition, const Refresh *refresh)
{
    return sql_format(db->arena, "LOCK %s IN EXCLUSIVE MODE%s",
                      catalog_object(db->arena, definition, "lock"),
                      refresh->scheduled ? " NOWAIT" : "");
}

/* Runs `before`, the program and `after` in one round trip. */
static bool
call_between(Db *db, const Definition *definition, Refresh *refresh, List before, const char *after)
{
    Arena *arena = db->arena;
    const char *call = sql_format(
        arena, "SELECT action, pg_catalog.to_json(sizes), wants_trim FROM %s(%L, '{compile%s%s%s}')",
        catalog_object(arena, definition, "refresh"), definition->oid,
        refresh->full ? ",full" : "", refresh->wish ? "," : "", refresh->wish ? refresh->wish : "");
    list_add(arena, &before,
             definition->is_own ? call
                                : owner_statement(compile_table_db(db, definition), call, true));
    if (after)
        list_add(arena, &before, after);
    DbRows cells = {0};
    if (!db->run(db, (const char *const *)before.items, before.count, &cells))
        return false;
    DbRows rows = definition->is_own ? cells : owner_rows(arena, &cells);
    refresh->action = rows.width == 3 && db_cell(&rows, 0, 0) ? db_cell(&rows, 0, 0) : "";
    refresh->wants_trim = rows.width == 3 && db_cell_true(&rows, 0, 2);
    refresh->sizes = rows.width == 3 ? db_cell(&rows, 0, 1) : NULL;
    return true;
}

static bool
is_stale(const Refresh *refresh)
{
    return strcmp(refresh->action, "stale") == 0;
}

static bool
keeps_changing(Db *db, const Definition *definition)
{
    return error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE,
                     "what stream table \"%s\" reads was redefined during its refresh",
                     definition->title);
}

bool
refresh_call(Db *db, const Definition *definition, Refresh *refresh)
{
    return call_between(db, definition, refresh, (List){0}, NULL) &&
           (!is_stale(refresh) || keeps_changing(db, definition));
}

static bool
recompile_alone(Db *db, const Definition *definition, const Refresh *refresh)
{
    for (int try = 0; try < MOST_TRIES; try++) {
        Compilation compilation = {0};
        if (!db_begin(db))
            return false;
        bool compiled = db_execute(db, lock_statement(db, definition, refresh)) &&
                        compile_table(db, definition, COMPILE_ALONE, &compilation);
        if (db_end(db, compiled && !compilation.missing.count))
            return true;
        if (!compiled || !compilation.missing.count ||
            !compile_install_missing(db, definition, &compilation.missing))
            return false;
    }
    return keeps_changing(db, definition);
}

static bool
refresh_alone(Db *db, const Definition *definition, Refresh *refresh)
{
    for (int try = 1;; try++) {
        List before = {0};
        list_add(db->arena, &before, "BEGIN ISOLATION LEVEL REPEATABLE READ");
        list_add(db->arena, &before, lock_statement(db, definition, refresh));
        if (!call_between(db, definition, refresh, before, "COMMIT")) {
            db_end(db, false);
            if (try == MOST_TRIES || !error_is(db->error, SQLSTATE_SERIALIZATION_FAILURE))
                return false;
        } else if (!is_stale(refresh)) {
            return true;
        } else if (try == MOST_TRIES) {
            return keeps_changing(db, definition);
        } else if (!recompile_alone(db, definition, refresh)) {
            return false;
        }
    }
}

static bool
refresh_inside(Db *db, const Definition *definition, Refresh *refresh)
{
    List before = {0};
    list_add(db->arena, &before, lock_statement(db, definition, refresh));
    Compilation compilation = {0};
    return call_between(db, definition, refresh, before, NULL) &&
           (!is_stale(refresh) || (compile_table(db, definition, COMPILE_INSIDE, &compilation) &&
                                   refresh_call(db, definition, refresh)));
}

static bool
trim(Db *db, const Definition *definition)
{
    const char *call = owner_statement(
        compile_table_db(db, definition),
        sql_format(db->arena, "SELECT freshet.trim(%L, %L)", definition->home, definition->stem),
        false);
    if (!db->stands_alone)
        return db_execute(db, call);
    /* Losing this in a crash loses nothing. */
    const char *script[] = {"BEGIN ISOLATION LEVEL READ COMMITTED",
                            "SET LOCAL synchronous_commit = off", call, "COMMIT"};
    return db->run(db, script, 4, NULL) || db_end(db, false);
}

bool
refresh_table(Db *db, const Definition *definition, Refresh *refresh)
{
    return (db->stands_alone ? refresh_alone : refresh_inside)(db, definition, refresh) &&
           (refresh->scheduled || !refresh->wants_trim || trim(db, definition));
}

bool
refresh_run(Command *command)
{
    Definition definition;
    Refresh refresh = {.full = command->statement.full};
    return command_find(command, command->statement.tables.items[0], false, &definition) &&
           refresh_table(command->db, &definition, &refresh);
}
