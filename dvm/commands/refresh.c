/* Locks a group of stream tables, calls their programs, and compiles those that no longer fit. */
#include "dvm/commands/refresh.h"

#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "base/text.h"
#include "dvm/compile/compile.h"
#include "dvm/compile/owner_schema.h"
#include "dvm/db/owner.h"

enum {
    MOST_TRIES = 8
};

Refresh *
refresh_add(Arena *arena, Group *group, const Definition *definition, RefreshOptions options)
{
    Refresh *refresh = arena_make(arena, Refresh);
    *refresh = (Refresh){*definition, .options = options};
    list_add(arena, &group->refreshes, refresh);
    return refresh;
}

Refresh *
refresh_last(const Group *group)
{
    return list_at(&group->refreshes, group->refreshes.count - 1);
}

bool
refresh_gather(Db *db, const Definition *definition, RefreshOptions options, Group *group)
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
        refresh_add(db->arena, group, &parent, 0);
    }
    refresh_add(db->arena, group, definition, options);
    return true;
}

static int
compare_oids(const void *one, const void *other)
{
    return text_compare_numbers((*(Refresh *const *)one)->definition.oid,
                                (*(Refresh *const *)other)->definition.oid);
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
                      group->nowait ? " NOWAIT" : "");
}

const char *
refresh_lock_one(Arena *arena, const Definition *definition)
{
    return sql_format(arena, "LOCK %s IN ACCESS EXCLUSIVE MODE",
                      catalog_object(arena, definition, "lock"));
}

/* The array that freshet.maintain() takes. A program that no longer fits is compiled from here. */
static const char *
options_literal(Arena *arena, RefreshOptions options)
{
    static const struct {
        RefreshOption option;
        const char *name;
    } NAMES[] = {
        {REFRESH_FULL, "full"},           {REFRESH_APART, "apart"},
        {REFRESH_SCHEDULED, "scheduled"}, {REFRESH_KEYS_ONLY, "keys_only"},
        {REFRESH_PERIODIC, "periodic"},   {REFRESH_SCHEDULER_TRIMS, "scheduler_trims"},
        {REFRESH_OPTIMIZE, "optimize"},
    };
    List names = {0};
    list_add(arena, &names, "compile");
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++)
        if (options & NAMES[i].option)
            list_add(arena, &names, NAMES[i].name);
    return sql_format(arena, "%L", arena_printf(arena, "{%s}", list_join(arena, &names, ",")));
}

static const char *
call_statement(Db *db, const Group *group)
{
    Arena *arena = db->arena;
    List oids = {0};
    List options = {0};
    for (int i = 0; i < group->refreshes.count; i++) {
        Refresh *refresh = group->refreshes.items[i];
        refresh->action = NULL;
        list_add(arena, &oids, refresh->definition.oid);
        list_add(arena, &options, options_literal(arena, group->options | refresh->options));
    }
    const Definition *last = &refresh_last(group)->definition;
    const char *call =
        group->is_joint
            ? sql_format(arena, "SELECT * FROM freshet.refresh_jointly('{%s}', %s)",
                         list_join(arena, &oids, ","), options_literal(arena, group->options))
            : sql_format(arena, "SELECT * FROM freshet.refresh_together('{%s}', ARRAY[%s])",
                         list_join(arena, &oids, ","), list_join(arena, &options, ", "));
    return last->is_own ? call : owner_statement(compile_table_db(db, last), call, true);
}

/* See freshet.time_constraints(). A transaction of our own can have all of them checked early. */
static const char *
time_constraints(Db *db, const Group *group, const char *mode)
{
    List oids = {0};
    for (int i = 0; i < group->refreshes.count; i++)
        list_add(db->arena, &oids, ((Refresh *)group->refreshes.items[i])->definition.oid);
    return db->stands_alone ? "SET CONSTRAINTS ALL IMMEDIATE"
                            : sql_format(db->arena, "SELECT freshet.time_constraints('{%s}', %L)",
                                         list_join(db->arena, &oids, ","), mode);
}

/* Runs `before`, the programs and `after` in one round trip. */
static bool
call_between(Db *db, const Group *group, List before, const char *after)
{
    bool via_runner = !refresh_last(group)->definition.is_own;
    if (via_runner)
        list_add(db->arena, &before, time_constraints(db, group, "IMMEDIATE"));
    list_add(db->arena, &before, call_statement(db, group));
    if (after)
        list_add(db->arena, &before, after);
    DbRows cells = {0};
    if (!db_run(db, (const char *const *)before.items, before.count, &cells) ||
        (via_runner && !db->stands_alone &&
         !db_execute(db, time_constraints(db, group, "DEFERRED"))))
        return false;
    DbRows rows = via_runner ? owner_rows(db->arena, &cells) : cells;
    for (int i = 0; rows.width == 4 && i < rows.count; i++) {
        Refresh *refresh = group->refreshes.items[i % group->refreshes.count];
        refresh->action = db_cell(&rows, i, 0);
        refresh->sizes = db_cell(&rows, i, 1);
        refresh->wants_trim |= db_cell_true(&rows, i, 2);
        refresh->was_fast = db_cell_true(&rows, i, 3);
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

bool
refresh_is_complete(const Group *group)
{
    return refresh_last(group)->action && !find_action(group, "stale") &&
           !find_action(group, "outgrown") && !refresh_is_unaligned(group);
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
           (refresh_is_complete(group) || keeps_changing(db, &refresh_last(group)->definition));
}

static bool
compile_locked(Db *db, Definition *definition, bool nowait, Compilation *compilation)
{
    Group itself = {.nowait = nowait};
    refresh_add(db->arena, &itself, definition, 0);
    return db_execute(db, refresh_lock(db->arena, &itself)) && catalog_reread(db, definition) &&
           (!definition->has_new_owner || compile_follow_owner(db, definition)) &&
           compile_table(db, definition, db->stands_alone ? COMPILE_ALONE : COMPILE_INSIDE,
                         compilation);
}

bool
refresh_compile(Db *db, Definition *definition, bool nowait)
{
    const Definition known = *definition;
    for (int try = 0; try < MOST_TRIES; try++) {
        Compilation compilation = {0};
        *definition = known;
        bool compiled = db_begin(db) && compile_locked(db, definition, nowait, &compilation);
        bool lacks_capture = compiled && db->stands_alone && compilation.missing.count;
        if (db_end(db, compiled && !lacks_capture))
            return !db->stands_alone || (compile_drop_obsolete_indexes(db, definition) &&
                                         (strcmp(known.owner, definition->owner) == 0 ||
                                          owner_schema_release(db, &known)));
        if (!lacks_capture || !compile_install_missing(db, definition, &compilation.missing))
            return false;
    }
    return keeps_changing(db, definition);
}

/*
 * An outgrown program is still right, so it stays if the new one fails, lacks capture or could only
 * recompute. This fails only if it is cancelled.
 */
static bool
try_compiling(Db *db, const Definition *definition, bool nowait)
{
    Definition compiled = *definition;
    Compilation compilation = {0};
    bool made = db_begin(db) && compile_locked(db, &compiled, nowait, &compilation);
    db_end(db, made && !compilation.missing.count && !compilation.reason &&
                   strcmp(compiled.owner, definition->owner) == 0);
    return made || !error_is(db->error, SQLSTATE_QUERY_CANCELED);
}

/* Taken before the snapshot, so that a foreign key that comes to reference a table is seen. */
static const char *
lock_rows(Arena *arena, const Group *group)
{
    List names = {0};
    for (int i = 0; i < group->refreshes.count; i++)
        list_add(arena, &names, ((Refresh *)group->refreshes.items[i])->definition.name);
    return sql_format(arena, "LOCK ONLY %s IN ROW EXCLUSIVE MODE",
                      list_join(arena, &names, ", ONLY "));
}

static bool
call_alone(Db *db, const Group *group)
{
    for (int try = 1;; try++) {
        List before = {0};
        list_add(db->arena, &before, "BEGIN ISOLATION LEVEL REPEATABLE READ");
        list_add(db->arena, &before, refresh_lock(db->arena, group));
        list_add(db->arena, &before, lock_rows(db->arena, group));
        if (group->check)
            list_add(db->arena, &before, group->check);
        if (call_between(db, group, before, group->before_commit ? NULL : "COMMIT"))
            return !group->before_commit || db_end(db, group->before_commit(db, group));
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
    for (int try = 0; try < MOST_TRIES + 2 * group->refreshes.count; try++) {
        if (!(db->stands_alone ? call_alone : call_inside)(db, group))
            return false;
        Refresh *outgrown = find_action(group, "outgrown");
        Refresh *stale = outgrown ? outgrown : find_action(group, "stale");
        if (!stale)
            return true;
        stale->compiled = true;
        const char *owner = stale->definition.owner;
        if (outgrown ? !try_compiling(db, &stale->definition, group->nowait)
                     : !refresh_compile(db, &stale->definition, group->nowait))
            return false;
        /* With a new owner, it has other parents and other children. */
        if (group->refreshes.count > 1 && strcmp(owner, stale->definition.owner) != 0) {
            stale->action = "unaligned";
            return true;
        }
    }
    return keeps_changing(db, &refresh_last(group)->definition);
}

static bool
trim(Db *db, const Definition *definition)
{
    const char *call = owner_statement(compile_table_db(db, definition),
                                       sql_format(db->arena, "SELECT freshet.trim(%L, ARRAY[%L])",
                                                  definition->owner_schema, definition->prefix),
                                       false);
    if (!db->stands_alone)
        return db_execute(db, call);
    /* Losing this in a crash loses nothing. */
    const char *script[] = {"BEGIN ISOLATION LEVEL READ COMMITTED",
                            "SET LOCAL synchronous_commit = off", call, "COMMIT"};
    return db_run(db, script, 4, NULL) || db_end(db, false);
}

const Refresh *
refresh_table(Db *db, const Definition *definition, RefreshOptions options, Group model)
{
    Definition target = *definition;
    Group group;
    if (target.has_new_owner && !refresh_compile(db, &target, false))
        return NULL;
    /* Compiling can bring parents to light, one generation at a time. */
    for (int count = 0;; count = group.refreshes.count) {
        if (!refresh_gather(db, &target, options, &group))
            return NULL;
        model.refreshes = group.refreshes;
        if (!refresh_together(db, &model))
            return NULL;
        if (!refresh_is_unaligned(&group))
            break;
        if (group.refreshes.count <= count) {
            keeps_changing(db, definition);
            return NULL;
        }
        target = refresh_last(&group)->definition;
        target.has_parents = true;
    }
    for (int i = 0; i < group.refreshes.count; i++) {
        const Refresh *refresh = group.refreshes.items[i];
        if (refresh->wants_trim && !trim(db, &refresh->definition))
            return NULL;
    }
    return refresh_last(&group);
}

/* The message can quote rows, so it goes to the owner and not to the log. */
bool
refresh_record_failure(Db *db, const Definition *definition, double seconds)
{
    Error cause = *db->error;
    const char *message = arena_printf(db->arena, "%s%s%s", cause.message, cause.detail ? ": " : "",
                                       cause.detail ? cause.detail : "");
    bool recorded = db_execute(
        owner_schema_db(db, definition->owner, definition->owner_schema),
        sql_format(db->arena, "SELECT freshet.record_failure(freshet.definition(%L), %L, %L, %L)",
                   definition->oid, cause.sqlstate, message,
                   arena_printf(db->arena, "%f s", seconds)));
    *db->error = cause;
    return recorded;
}

bool
refresh_is_transient(const Error *error)
{
    return error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE) ||
           error_is(error, SQLSTATE_QUERY_CANCELED) ||
           error_is(error, SQLSTATE_SERIALIZATION_FAILURE) ||
           error_is(error, SQLSTATE_DEADLOCK_DETECTED);
}
