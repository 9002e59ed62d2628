/* CREATE OR REPLACE of a stream table that exists. The new definition is first made as a trial. */
#include "base/sql.h"
#include "dvm/commands/create.h"
#include "dvm/commands/refresh.h"
#include "dvm/compile/owner_schema.h"

enum {
    SAME_QUERY,
    SAME_COLUMNS,
    SETTINGS
};

typedef struct Replacement {
    const Place *place;
    const Definition *wanted;
    bool same_query;
    bool same_columns;
} Replacement;

static bool
compare(Command *command, const Definition *old, const Definition *trial, DbRows *comparison)
{
    return db_query(command->db,
                    sql_format(command->arena,
                               "SELECT * FROM freshet.compare_definitions(freshet.definition(%L),"
                               " freshet.definition(%L))",
                               old->oid, trial->oid),
                    comparison);
}

/* The owner takes over the trial's view. If that is someone else, it is first given to them. */
static bool
adopt_query(Command *command, const Definition *old, const Definition *trial, const char *settings)
{
    Arena *arena = command->arena;
    Db *owner = owner_schema_db(command->db, old->owner, old->owner_schema);
    const char *clear =
        sql_format(arena, "SELECT freshet.drop_objects(%L, %L, false); DROP VIEW IF EXISTS %s",
                   old->owner_schema, old->prefix, catalog_object(arena, old, "query"));
    const char *pin =
        sql_format(arena,
                   "SELECT freshet.define_entry(%L, %L, %L),"
                   " freshet.remake_objects(freshet.definition(%L)), freshet.seal(%L)",
                   old->owner_schema, old->prefix, settings, old->oid, old->owner_schema);
    return db_execute(owner, clear) &&
           db_execute(command->db, sql_format(arena, "SELECT freshet.move_view(%L, %L, %L, %L)",
                                              catalog_object(arena, trial, "query"), old->owner,
                                              old->owner_schema,
                                              arena_printf(arena, "%s$query", old->prefix))) &&
           create_discard(command->db, trial) && db_execute(owner, pin) &&
           db_execute(owner, definition_options(arena, old));
}

/*
 * New columns take a lock that keeps readers out, so the rows are computed before that. Compiling
 * is left for later, and the trial has shown that it will succeed.
 */
static bool
replace_columns(Change *change)
{
    Db *db = change->command->db;
    const Definition *definition = &change->definition;
    change->skips_compiling = true;
    const char *timing = "SELECT freshet.time_constraints(ARRAY[%L::pg_catalog.oid], %L)";
    return db_execute(db, sql_format(db->arena, timing, definition->oid, "IMMEDIATE")) &&
           db_execute(compile_table_db(db, definition),
                      sql_format(db->arena,
                                 "SELECT freshet.replace_columns(freshet.definition(%L), %s)",
                                 definition->oid, change->fills ? "true" : "false")) &&
           db_execute(db, sql_format(db->arena, timing, definition->oid, "DEFERRED"));
}

static bool
make(Change *change)
{
    Command *command = change->command;
    Db *db = command->db;
    const Replacement *replacement = change->context;
    const Definition *definition = &change->definition;
    Definition trial = *replacement->wanted;
    DbRows comparison = {0};
    return create_define(command, replacement->place, true, &trial) &&
           compare(command, definition, &trial, &comparison) &&
           (replacement->same_columns ||
            compile_table(db, &trial, COMPILE_ONLY, &(Compilation){0})) &&
           adopt_query(command, definition, &trial, db_cell(&comparison, 0, SETTINGS)) &&
           db_execute(db, compile_cycle_check(db->arena, definition)) &&
           (replacement->same_columns || replace_columns(change));
}

static bool
look(Command *command, const Definition *old, Replacement *replacement)
{
    Db *db = command->db;
    Definition trial = *replacement->wanted;
    DbRows comparison = {0};
    if (!db_begin(db) ||
        !db_end(db, create_define(command, replacement->place, true, &trial) &&
                        compare(command, old, &trial, &comparison) && create_discard(db, &trial)))
        return false;
    replacement->same_query = db_cell_true(&comparison, 0, SAME_QUERY);
    replacement->same_columns = db_cell_true(&comparison, 0, SAME_COLUMNS);
    return true;
}

/* An index for a key that the table no longer has goes, if no reader is in the way. */
static bool
finish(Change *change)
{
    Db *db = change->command->db;
    const Definition *definition = &change->definition;
    if (change->skips_compiling && change->fills && !refresh_table(db, definition, 0, (Group){0}))
        return false;
    return !db->stands_alone || !change->fills || compile_drop_obsolete_indexes(db, definition);
}

/* Alone, the statement can let go of the table while it installs capture. */
static bool
lock_sources(Db *db, const Definition *old)
{
    return db->stands_alone ||
           db_execute(db,
                      sql_format(db->arena,
                                 "SELECT freshet.lock_immediate_sources(freshet.definition(%L))",
                                 old->oid));
}

bool
replace_run(Command *command, const Place *place, const Definition *wanted)
{
    Replacement replacement = {place, .wanted = wanted};
    Definition old;
    if (!command_find(command, &(TableName){place->schema, wanted->title}, false, &old) ||
        !look(command, &old, &replacement))
        return false;
    Change change = {command,
                     old,
                     make,
                     &replacement,
                     .lock = refresh_lock_one(command->arena, &old),
                     .fills = command->statement.with_data || replacement.same_columns};
    change.definition.schedule = wanted->schedule;
    change.definition.refresh_mode = wanted->refresh_mode;
    change.definition.capture = wanted->capture;
    if (replacement.same_query && replacement.same_columns)
        return alter_options(command, &old, &change.definition);
    return definition_require_service(command->db, &change.definition) &&
           lock_sources(command->db, &old) && definition_change(&change) && finish(&change) &&
           definition_report(&change);
}
