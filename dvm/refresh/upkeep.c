/* Trims a home's logs, and brings its objects into line with the catalog. */
#include "dvm/refresh/upkeep.h"

#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/commands/compile.h"
#include "dvm/commands/home.h"
#include "dvm/commands/refresh.h"
#include "dvm/embedded.h"

static bool
trim_logs(Db *owner, const SchedulerSettings *settings, const Round *round)
{
    Arena *arena = owner->arena;
    List stems = {0};
    for (int i = 0; i < round->untrimmed.count; i++)
        list_add(arena, &stems, sql_format(arena, "%L", round->untrimmed.items[i]));
    for (int i = 0; i < round->backlogged.count; i++)
        if (!db_execute(owner, sql_format(arena, "SELECT freshet.shed_backlog(%L, %d)",
                                          round->backlogged.items[i], settings->max_backlog)))
            return false;
    return db_execute(owner, sql_format(arena, "SELECT freshet.trim(%L, ARRAY[%s]::name[])",
                                        round->subject.home, list_join(arena, &stems, ", ")));
}

static bool
clear_leftovers(Db *db, Db *owner, const char *home)
{
    const char *sweep = sql_format(db->arena,
                                   "SELECT freshet.demolish(home, stem, is_dropped) FROM (%s) l"
                                   " WHERE home = %L AND pg_get_userbyid(owner) = current_user",
                                   leftovers_sql, home);
    return db_execute(owner, sweep) && db_begin(db) &&
           db_end(db, capture_release(owner, home, RELEASE_OLD));
}

/* Each table is changed in a transaction of its own. If one is busy, the job is tried again. */
static bool
follow_publications(Db *owner, const char *home)
{
    DbRows tables = {0};
    if (!db_query(
            owner,
            sql_format(owner->arena,
                       "SELECT relation::oid FROM freshet.persistence_changes WHERE schema = %L"
                       " AND pg_get_userbyid(owner) = current_user",
                       home),
            &tables))
        return false;
    bool busy = false;
    for (int i = 0; i < tables.count; i++) {
        const char *changed = NULL;
        if (!db_value(owner,
                      sql_format(owner->arena, "SELECT freshet.change_persistence(%L)",
                                 db_cell(&tables, i, 0)),
                      &changed))
            return false;
        busy |= changed && *changed == 'f';
    }
    return !busy ||
           error_set(owner->error, SQLSTATE_LOCK_NOT_AVAILABLE, "a hidden table is in use");
}

static bool
prepare_tables(Db *db, const Definition *home)
{
    DbRows tables = {0};
    if (!db_query(
            db,
            sql_format(
                db->arena,
                "SELECT s.* FROM (%s) d, freshet.summarize(ROW(d.*)) s WHERE (d.owner, d.home) = (%L, %L)",
                unprepared_sql, home->owner, home->home),
            &tables))
        return false;
    for (int i = 0; i < tables.count; i++) {
        const Definition table = catalog_definition(db->arena, &tables, i);
        Definition compiled = table;
        if (refresh_compile(db, &compiled, true))
            continue;
        if (refresh_is_transient(db->error) || !libpq_is_connected(db))
            return false;
        refresh_record_failure(db, &table, 0);
    }
    return true;
}

bool
upkeep_run(Db *db, const SchedulerSettings *settings, const Round *round)
{
    const Definition *home = &round->subject;
    Db *owner = compile_home_db(db, home->owner, home->home);
    return trim_logs(owner, settings, round) &&
           (!round->cleans_up ||
            (clear_leftovers(db, owner, home->home) && follow_publications(owner, home->home) &&
             prepare_tables(db, home) && home_remove(db, home)));
}
