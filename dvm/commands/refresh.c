/* Locks a group of stream tables, calls their programs, and compiles those that no longer fit. */
#include "dvm/commands/refresh.h"

#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "dvm/commands/compile.h"
#include "dvm/db/owner.h"

enum {
    MOST_TRIES = 8
};

Refresh *
refresh_add(Arena *arena, Group *group, const Definition *definition, const char *wishes)
{
    Refresh *refresh = arena_make(arena, Refresh);
    *refresh = (Refresh){*definition, .wishes = wishes};
    list_add(arena, &group->refreshes, refresh);
    return refresh;
}

static Refresh *
refresh_last(const Group *group)
{
    return list_at(&group->refreshes, group->refreshes.count - 1);
}

bool
refresh_gather(Db *db, const Definition *definition, const char *wishes, Group *group)
{
    DbRows rows = {0};
    if (definition->has_parents &&
        !db_query(db,
                  sql_format(db->arena,
                             "SELECT s.* FROM freshet.upstream(freshet.definition(%L)) u,"
                             " freshet.summarize(u) s",
                             definition->oid),
                  &rows))
        return false;
    *group = (Group){0};
    for (int i = 0; i < rows.count - 1; i++) {
        Definition parent = catalog_definition(db->arena, &rows, i);
        refresh_add(db->arena, group, &parent, NULL);
    }
    refresh_add(db->arena, group, definition, wishes);
    return true;
}

static int
compare_oids(const void *one, const void *other)
{
    unsigned long oids[] = {strtoul((*(Refresh *const *)one)->definition.oid, NULL, 10),
                            strtoul((*(Refresh *const *)other)->definition.oid, NULL, 10)};
    return (oids[0] > oids[1]) - (oids[0] < oids[1]);
}

/* Everyone locks in order of OID. A refresh that waited sees what the last one did. */
const char *
refresh_lock(Arena *arena, const Group *group)
{
    List locks = {0};
    list_extend(arena, &locks, &group->refreshes);
    qsort(locks.items, (size_t)locks.count, sizeof(void *), compare_oids);
    for (int i = 0; i < locks.count; i++)
        locks.items[i] =
            (void *)catalog_object(arena, &((Refresh *)locks.items[i])->definition, "lock");
    return sql_format(arena, "LOCK %s IN EXCLUSIVE MODE%s", list_join(arena, &locks, ", "),
                      group->hurried ? " NOWAIT" : "");
}

const char *
refresh_lock_one(Arena *arena, const Definition *definition)
{
    return sql_format(arena, "LOCK %s IN ACCESS EXCLUSIVE MODE",
                      catalog_object(arena, definition, "lock"));
}

static const char *
call_statement(Db *db, const Group *group)
{
    Arena *arena = db->arena;
    List oids = {0};
    List wishes = {0};
    for (int i = 0; i < group->refreshes.count; i++) {
        Refresh *refresh = group->refreshes.items[i];
        refresh->action = NULL;
        list_add(arena, &oids, refresh->definition.oid);
        list_add(arena, &wishes,
                 sql_format(arena, "%L",
                            arena_printf(arena, "{compile%s%s%s}", group->tended ? ",tended" : "",
                                         refresh->wishes ? "," : "",
                                         refresh->wishes ? refresh->wishes : "")));
    }
    const Definition *last = &refresh_last(group)->definition;
    const char *call =
        sql_format(arena, "SELECT * FROM freshet.refresh_together('{%s}', ARRAY[%s])",
                   list_join(arena, &oids, ","), list_join(arena, &wishes, ", "));
    return last->is_own ? call : owner_statement(compile_table_db(db, last), call, true);
}

/* Runs `before`, the programs and `after` in one round trip. */
static bool
call_between(Db *db, const Group *group, List before, const char *after)
{
    list_add(db->arena, &before, call_statement(db, group));
    if (after)
        list_add(db->arena, &before, after);
    DbRows cells = {0};
    if (!db->run(db, (const char *const *)before.items, before.count, &cells))
        return false;
    DbRows rows = refresh_last(group)->definition.is_own ? cells : owner_rows(db->arena, &cells);
    for (int i = 0; rows.width == 3 && i < rows.count; i++) {
        Refresh *refresh = group->refreshes.items[i % group->refreshes.count];
        refresh->action = db_cell(&rows, i, 0);
        refresh->sizes = db_cell(&rows, i, 1);
        refresh->wants_trim |= db_cell_true(&rows, i, 2);
    }
    return true;
}

static Refresh *
find_action(const Group *group, const char *action)
{
    for (int i = 0; i < group->refreshes.count; i++) {
        Refresh *refresh = group->refreshes.items[i];
        if (refresh->action && strcmp(refresh->action, action) == 0)
            return refresh;
    }
    return NULL;
}

bool
refresh_is_unaligned(const Group *group)
{
    return find_action(group, "unaligned");
}

static bool
keeps_changing(Db *db, const Definition *definition)
{
    return error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE,
                     "what stream table \"%s\" reads was redefined during its refresh",
                     definition->title);
}

bool
refresh_call(Db *db, const Group *group)
{
    return call_between(db, group, (List){0}, NULL) &&
           (!(find_action(group, "stale") || refresh_is_unaligned(group)) ||
            keeps_changing(db, &refresh_last(group)->definition));
}

static bool
recompile_alone(Db *db, const Definition *known, bool hurried)
{
    Group itself = {.hurried = hurried};
    Definition *definition = &refresh_add(db->arena, &itself, known, NULL)->definition;
    for (int try = 0; try < MOST_TRIES; try++) {
        Compilation compilation = {0};
        if (!db_begin(db))
            return false;
        bool compiled = db_execute(db, refresh_lock(db->arena, &itself)) &&
                        catalog_reread(db, definition) &&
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
call_alone(Db *db, const Group *group)
{
    for (int try = 1;; try++) {
        List before = {0};
        list_add(db->arena, &before, "BEGIN ISOLATION LEVEL REPEATABLE READ");
        list_add(db->arena, &before, refresh_lock(db->arena, group));
        if (group->check)
            list_add(db->arena, &before, group->check);
        if (call_between(db, group, before, group->approves ? NULL : "COMMIT"))
            return !group->approves ||
                   db_end(db, group->approves(group->context) ||
                                  error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE,
                                            "a write went unlogged during the refresh"));
        db_end(db, false);
        if (try == MOST_TRIES || !error_is(db->error, SQLSTATE_SERIALIZATION_FAILURE))
            return false;
    }
}

static bool
call_inside(Db *db, const Group *group)
{
    List before = {0};
    list_add(db->arena, &before, refresh_lock(db->arena, group));
    return call_between(db, group, before, NULL);
}

bool
refresh_together(Db *db, const Group *group)
{
    for (int try = 0; try < MOST_TRIES + group->refreshes.count; try++) {
        if (!(db->stands_alone ? call_alone : call_inside)(db, group))
            return false;
        Refresh *stale = find_action(group, "stale");
        if (!stale)
            return true;
        stale->compiled = true;
        if (db->stands_alone
                ? !recompile_alone(db, &stale->definition, group->hurried)
                : !compile_table(db, &stale->definition, COMPILE_INSIDE, &(Compilation){0}))
            return false;
    }
    return keeps_changing(db, &refresh_last(group)->definition);
}

static bool
trim(Db *db, const Definition *definition)
{
    const char *call = owner_statement(compile_table_db(db, definition),
                                       sql_format(db->arena, "SELECT freshet.trim(%L, ARRAY[%L])",
                                                  definition->home, definition->stem),
                                       false);
    if (!db->stands_alone)
        return db_execute(db, call);
    /* Losing this in a crash loses nothing. */
    const char *script[] = {"BEGIN ISOLATION LEVEL READ COMMITTED",
                            "SET LOCAL synchronous_commit = off", call, "COMMIT"};
    return db->run(db, script, 4, NULL) || db_end(db, false);
}

const Refresh *
refresh_table(Db *db, const Definition *definition, const char *wishes, Group manner)
{
    Definition target = *definition;
    Group group;
    /* Compiling can bring parents to light, one generation at a time. */
    for (int count = 0;; count = group.refreshes.count) {
        if (!refresh_gather(db, &target, wishes, &group))
            return NULL;
        manner.refreshes = group.refreshes;
        if (!refresh_together(db, &manner))
            return NULL;
        if (!refresh_is_unaligned(&group))
            break;
        if (group.refreshes.count <= count) {
            keeps_changing(db, definition);
            return NULL;
        }
        target.has_parents = true;
    }
    for (int i = 0; i < group.refreshes.count; i++) {
        const Refresh *refresh = group.refreshes.items[i];
        if (refresh->wants_trim && !trim(db, &refresh->definition))
            return NULL;
    }
    return refresh_last(&group);
}
