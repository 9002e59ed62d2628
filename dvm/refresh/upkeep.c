/* Trims an owner schema's logs, and brings its objects into line with the catalog. */
#include "dvm/refresh/upkeep.h"

#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/commands/refresh.h"
#include "dvm/compile/compile.h"
#include "dvm/compile/owner_schema.h"
#include "dvm/embedded.h"

static bool
trim_logs(Db *owner, const SchedulerSettings *settings, const Round *round)
{
    Arena *arena = owner->arena;
    List prefixes = {0};
    for (int i = 0; i < round->untrimmed.count; i++)
        list_add(arena, &prefixes, sql_format(arena, "%L", round->untrimmed.items[i]));
    for (int i = 0; i < round->backlogged.count; i++)
        if (!db_execute(owner, sql_format(arena, "SELECT freshet.drop_backlog(%L, %d)",
                                          round->backlogged.items[i], settings->max_backlog)))
            return false;
    return db_execute(owner,
                      sql_format(arena, "SELECT freshet.trim(%L, ARRAY[%s]::name[])",
                                 round->subject.owner_schema, list_join(arena, &prefixes, ", ")));
}

/* A table may be given a query again at any moment, so it is looked at anew once it is locked. */
static bool
drop_leftovers(Db *owner, const char *owner_schema)
{
    Arena *arena = owner->arena;
    const char *leftovers = sql_format(
        arena, "(%s) l WHERE owner_schema = %L AND pg_get_userbyid(owner) = current_user",
        leftovers_sql, owner_schema);
    DbRows locked = {0};
    if (!db_query(
            owner,
            sql_format(arena,
                       "SELECT prefix, freshet.lock_stream_table(owner_schema, prefix) FROM %s",
                       leftovers),
            &locked))
        return false;
    List prefixes = {0};
    for (int i = 0; i < locked.count; i++)
        list_add(arena, &prefixes, sql_format(arena, "%L", db_cell(&locked, i, 0)));
    return !prefixes.count ||
           db_execute(owner,
                      sql_format(arena,
                                 "SELECT freshet.drop_objects(owner_schema, prefix, is_dropped)"
                                 " FROM %s AND prefix IN (%s)",
                                 leftovers, list_join(arena, &prefixes, ", ")));
}

static bool
clear_leftovers(Db *db, Db *owner, const char *owner_schema)
{
    return db_begin(db) && db_end(db, drop_leftovers(owner, owner_schema)) && db_begin(db) &&
           db_end(db, capture_release(owner, owner_schema, RELEASE_OLD));
}

/* Each table is changed in a transaction of its own. If one is busy, the job is tried again. */
static bool
follow_publications(Db *owner, const char *owner_schema)
{
    DbRows tables = {0};
    if (!db_query(
            owner,
            sql_format(owner->arena,
                       "SELECT relation::oid FROM freshet.persistence_changes WHERE schema = %L"
                       " AND pg_get_userbyid(owner) = current_user",
                       owner_schema),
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
prepare_tables(Db *db, const Definition *subject)
{
    DbRows tables = {0};
    if (!db_query(db,
                  sql_format(db->arena,
                             "SELECT s.* FROM (%s) d, freshet.summarize(ROW(d.*)) s"
                             " WHERE (d.owner, d.owner_schema) = (%L, %L)",
                             unprepared_sql, subject->owner, subject->owner_schema),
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
    const Definition *subject = &round->subject;
    Db *owner = owner_schema_db(db, subject->owner, subject->owner_schema);
    return trim_logs(owner, settings, round) &&
           (!round->cleans_up || (clear_leftovers(db, owner, subject->owner_schema) &&
                                  follow_publications(owner, subject->owner_schema) &&
                                  prepare_tables(db, subject) && owner_schema_remove(db, subject)));
}
