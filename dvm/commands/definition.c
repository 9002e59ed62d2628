/* Making and changing what defines a stream table. */
#include "dvm/commands/definition.h"

#include <math.h>
#include <string.h>

#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/commands/refresh.h"
#include "dvm/commands/schedule.h"
#include "dvm/compile/owner_schema.h"

enum {
    MOST_TRIES = 8
};

static const char *
option_list(Arena *arena, const Definition *definition)
{
    double period = schedule_period(definition->schedule, fmax);
    return sql_format(arena, "%L, %L, %L, %L, %L", definition->schedule, definition->refresh_mode,
                      definition->capture, definition->suspended ? "suspended" : "active",
                      arena_printf(arena, "%.3f", isinf(period) ? 0 : period));
}

const char *
definition_options(Arena *arena, const Definition *definition)
{
    return sql_format(arena, "SELECT freshet.set_options(freshet.definition(%L), ARRAY[%s])",
                      definition->oid, option_list(arena, definition));
}

const char *
definition_objects(Arena *arena, const Definition *definition)
{
    return sql_fill(arena,
                    "SELECT freshet.define_objects(${table:L}, ${owner_schema:L}, ${prefix:L},"
                    " ARRAY[${options}], freshet.session_settings(${owner_schema:L}, ${prefix:L}))",
                    {"table", definition->name}, {"owner_schema", definition->owner_schema},
                    {"prefix", definition->prefix}, {"options", option_list(arena, definition)});
}

static bool
is_immediate(const Definition *definition)
{
    return strcmp(definition->refresh_mode, "immediate") == 0 && !definition->suspended;
}

static bool
make(Change *change, CompileSetting setting)
{
    change->compilation = (Compilation){0};
    return change->make(change) &&
           (change->skips_compiling ||
            compile_table(change->command->db, &change->definition, setting, &change->compilation));
}

/* An immediate table relies on no key, so a unique index left on it could fail a writer. */
static bool
drop_unique_indexes(Change *change)
{
    Db *db = change->command->db;
    const Definition *definition = &change->definition;
    return !change->lock || !is_immediate(definition) ||
           db_execute(
               compile_table_db(db, definition),
               sql_format(db->arena,
                          "SELECT freshet.drop_unique_index(d, c.relname)"
                          " FROM freshet.definition(%L) d, freshet.key_indexes(d.stream_table) k"
                          " JOIN pg_catalog.pg_class c ON c.oid OPERATOR(pg_catalog.=) k.index"
                          " WHERE k.is_unique",
                          definition->oid));
}

/* A table that reads nothing but one parent takes that one's moment, and so need not hold it up. */
static bool
gather(Change *change, Group *group)
{
    Definition *definition = &change->definition;
    definition->has_parents = change->compilation.sources > 1 && !is_immediate(definition);
    return refresh_gather(change->command->db, definition, REFRESH_FULL | REFRESH_APART, group);
}

static bool
wants_fill(const Change *change)
{
    return change->fills && !change->skips_compiling;
}

/* `ancestors` are locked, since before the snapshot. If others are needed, they replace them. */
static bool
fill_alone(Change *change, Group *ancestors)
{
    Db *db = change->command->db;
    Group group;
    if (!wants_fill(change))
        return true;
    if (!gather(change, &group))
        return false;
    if (group.refreshes.count - 1 == ancestors->refreshes.count)
        return refresh_call(db, &group);
    *ancestors = group;
    ancestors->refreshes.count--;
    return error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE,
                     "the stream tables that it reads keep changing");
}

/* An ancestor that must be compiled again cannot be, once the snapshot is taken. */
static bool
begin_alone(Change *change, const Group *ancestors)
{
    Db *db = change->command->db;
    List begin = {0};
    list_add(db->arena, &begin, "BEGIN ISOLATION LEVEL REPEATABLE READ");
    list_add(db->arena, &begin,
             sql_format(db->arena, "LOCK %I.creating IN ROW EXCLUSIVE MODE",
                        change->definition.owner_schema));
    if (ancestors->refreshes.count)
        list_add(db->arena, &begin, refresh_lock(db->arena, ancestors));
    if (change->lock)
        list_add(db->arena, &begin, change->lock);
    const char *const *statements = (const char *const *)begin.items;
    if (ancestors->refreshes.count && !refresh_together(db, ancestors))
        return false;
    if (db_run(db, statements, begin.count, NULL))
        return true;
    /* The owner schema may have gone just now, with its owner's last table. */
    if (!owner_schema_may_be_gone(db->error) || !db_execute(db, "ROLLBACK"))
        return false;
    owner_schema_keep(db, &change->definition);
    return db_flush(db) && db_run(db, statements, begin.count, NULL);
}

/* What capture a table needs is known only once it is compiled, so the first try may be undone. */
static bool
change_alone(Change *change)
{
    Db *db = change->command->db;
    const List *missing = &change->compilation.missing;
    const Definition original = change->definition;
    Group ancestors = {0};
    for (int try = 1;; try++) {
        change->definition = original;
        bool made = begin_alone(change, &ancestors) && make(change, COMPILE_ALONE);
        if (db_end(db, made && !missing->count && fill_alone(change, &ancestors) &&
                           drop_unique_indexes(change)))
            return true;
        if (made && missing->count && try == MOST_TRIES)
            return error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE,
                             "the sources keep changing their definition");
        if (made && missing->count
                ? !compile_install_missing(db, &change->definition, missing)
                : try == MOST_TRIES || !error_is(db->error, SQLSTATE_SERIALIZATION_FAILURE))
            return false;
    }
}

/* Whoever wrote while an immediate table was being filled did not know to maintain it. */
static bool
catch_up(Change *change)
{
    Db *db = change->command->db;
    const Definition *definition = &change->definition;
    return !is_immediate(definition) || !wants_fill(change) ||
           (db_execute(db, sql_format(db->arena,
                                      "SELECT freshet.outwait_writers(freshet.definition(%L))",
                                      definition->oid)) &&
            refresh_table(db, definition, 0, (Group){0}));
}

bool
definition_change(Change *change)
{
    Db *db = change->command->db;
    Group group;
    change->command->result->wake_scheduler = true;
    db->activity = "a stream table is being computed";
    if (!db->stands_alone)
        return (!change->lock || db_execute(db, change->lock)) && make(change, COMPILE_INSIDE) &&
               (!wants_fill(change) || (gather(change, &group) && refresh_together(db, &group))) &&
               drop_unique_indexes(change);
    const Definition original = change->definition;
    bool changed = change_alone(change) && catch_up(change);
    Error cause = *db->error;
    bool released = (changed && !change->lock &&
                     strcmp(original.owner_schema, change->definition.owner_schema) == 0) ||
                    owner_schema_release(db, &original);
    if (!changed)
        *db->error = cause;
    return changed && released;
}

bool
definition_report_parents(Command *command, const Definition *definition)
{
    DbRows rows = {0};
    if (!db_query(
            command->db,
            sql_format(
                command->arena,
                "SELECT s.* FROM freshet.upstream(freshet.definition(%L), true) u, freshet.summarize(u) s",
                definition->oid),
            &rows))
        return false;
    double period =
        is_immediate(definition) ? INFINITY : schedule_period(definition->schedule, fmin);
    for (int i = 0; i < rows.count - 1; i++) {
        Definition parent = catalog_definition(command->arena, &rows, i);
        if (period < schedule_period(parent.schedule, fmin) &&
            !command_notify(
                command,
                arena_printf(command->arena,
                             "stream table \"%s\" will be refreshed more often than its schedule",
                             parent.title),
                arena_printf(command->arena,
                             "Its schedule is '%s', but \"%s\" reads it and has '%s'.",
                             parent.schedule, definition->title, definition->schedule),
                NULL))
            return false;
    }
    return true;
}

static bool
report_locks(Change *change)
{
    Arena *arena = change->command->arena;
    const List *missing = &change->compilation.missing;
    List sources = {0};
    for (int i = 0; i < missing->count; i++)
        list_add(arena, &sources, ((Capture *)missing->items[i])->title);
    return !sources.count ||
           command_notify(change->command,
                          arena_printf(arena, "writers of %s wait until this transaction commits",
                                       list_join(arena, &sources, ", ")),
                          "Their change capture was installed in it.",
                          "Outside a transaction, this statement does not keep writers waiting.");
}

bool
definition_report(Change *change)
{
    Command *command = change->command;
    Arena *arena = command->arena;
    const Definition *definition = &change->definition;
    const char *reason = change->compilation.reason;
    const DbRows *advice = explain_advice(command, definition);
    if (!report_locks(change) || !definition_report_parents(command, definition))
        return false;
    if (reason && strcmp(definition->refresh_mode, "auto") == 0)
        return command_notify(
            command,
            arena_printf(arena, "stream table \"%s\" will be recomputed in full at each refresh",
                         definition->title),
            reason, NULL);
    return !advice->count ||
           command_notify(
               command,
               arena_printf(arena, "refreshing stream table \"%s\" may scan a whole source",
                            definition->title),
               "It looks up rows by columns that have no index.", db_join(arena, advice, "\n"));
}

bool
definition_require_service(Db *db, const Definition *definition)
{
    DbRows roles = {0};
    if (strcmp(definition->schedule, "manual") == 0)
        return true;
    if (!db_query(db,
                  sql_format(db->arena,
                             "SELECT s::pg_catalog.regrole, o::pg_catalog.regrole"
                             " FROM freshet.service() s, CAST(%L AS pg_catalog.oid) o"
                             " WHERE NOT pg_catalog.pg_has_role(s, o, 'USAGE')",
                             definition->owner),
                  &roles))
        return false;
    if (!roles.count)
        return true;
    error_set(db->error, SQLSTATE_INSUFFICIENT_PRIVILEGE,
              "service role %s cannot refresh the stream tables of role %s", db_cell(&roles, 0, 0),
              db_cell(&roles, 0, 1));
    return error_hint(db->error, "Run GRANT %s TO %s, or use schedule = 'manual'.",
                      db_cell(&roles, 0, 1), db_cell(&roles, 0, 0));
}
