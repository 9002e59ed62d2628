/* CREATE STREAM TABLE, and EXPLAIN of it. */
#include "dvm/commands/create.h"

#include <string.h>

#include "base/sql.h"
#include "dvm/compile/owner_schema.h"

#define SQLSTATE_INVALID_TABLE_DEFINITION "42P16"

static const char EVENT_TRIGGER_WITHOUT_PATH[] =
    "SELECT evtfoid::pg_catalog.regprocedure FROM pg_catalog.pg_event_trigger"
    " JOIN pg_catalog.pg_proc p ON pg_catalog.oideq(p.oid, evtfoid)"
    " WHERE pg_catalog.textnlike(pg_catalog.concat(proconfig), '%search_path=%')";

enum {
    PLACE_SCHEMA,
    PLACE_TEMPORARY,
    PLACE_TAKEN,
    PLACE_OWNER,
    PLACE_LACKS_QUERY
};

static bool
find_place(Command *command, Place *place, Definition *definition)
{
    Db *db = command->db;
    const Statement *statement = &command->statement;
    const TableName *name = statement->tables.items[0];
    DbRows row = {0};
    if (!catalog_require(db, &command->settings->service) ||
        !db_query(
            db,
            sql_format(db->arena,
                       "SELECT * FROM freshet.place(COALESCE(%L, pg_catalog.current_schema()), %L)",
                       name->schema, name->name),
            &row))
        return false;
    *place = (Place){db_cell(&row, 0, PLACE_SCHEMA), db_cell_true(&row, 0, PLACE_TAKEN),
                     db_cell_true(&row, 0, PLACE_LACKS_QUERY)};
    if (!place->schema)
        return error_set(db->error, SQLSTATE_INVALID_SCHEMA_NAME,
                         "no schema has been selected to create in");
    if (db_cell_true(&row, 0, PLACE_TEMPORARY))
        return error_set(db->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         "a stream table cannot be temporary");
    *definition = (Definition){.name = sql_format(db->arena, "%I.%I", place->schema, name->name),
                               .title = name->name,
                               .owner = db_cell(&row, 0, PLACE_OWNER),
                               .schedule = statement->options.schedule,
                               .refresh_mode = statement->options.refresh_mode,
                               .capture = statement->options.capture};
    return true;
}

static bool
find_owner_schema(Db *db, Definition *definition)
{
    return db_value(db, "SELECT freshet.owner_schema()", &definition->owner_schema);
}

/* A trial was made in the caller's owner schema, which may hold nothing else. */
static bool
end_trial(Db *db, const Definition *definition, bool succeeded)
{
    Error cause = *db->error;
    bool removed = (succeeded || db->stands_alone) && owner_schema_remove(db, definition);
    if (!succeeded)
        *db->error = cause;
    return succeeded && removed;
}

/* The user's text runs under the user's own settings, and its errors point into it. */
static bool
define_query(Command *command, const Definition *definition)
{
    Arena *arena = command->arena;
    const Statement *statement = &command->statement;
    Error *error = command->db->error;
    List names = {0};
    for (int i = 0; i < statement->columns.count; i++)
        list_add(arena, &names, sql_format(arena, "%I", statement->columns.items[i]));
    const char *head =
        sql_format(arena, names.count ? "CREATE VIEW %s (%s) AS " : "CREATE VIEW %s AS ",
                   catalog_object(arena, definition, "query"), list_join(arena, &names, ", "));
    if (db_execute(command->db, sql_format(arena, "%s%s", head, statement->query)))
        return true;
    int position = error->position - dialect_characters(command->dialect, head, strlen(head));
    command->position = position > 0 ? position + statement->query_position : 0;
    if (error_is(error, SQLSTATE_INVALID_TABLE_DEFINITION) && strstr(error->message, "temporary"))
        return error_set(error, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         "a stream table cannot read temporary tables");
    return false;
}

bool
create_define(Command *command, const Place *place, bool trial, Definition *definition)
{
    Arena *arena = command->arena;
    Db *db = command->db;
    owner_schema_keep(db, definition);
    if (!db_value(db,
                  sql_format(arena,
                             "SELECT freshet.free_prefix(%L, %L, %L, '$guard'), freshet.forget()",
                             definition->owner_schema, place->schema, definition->title),
                  &definition->prefix))
        return false;
    if (trial)
        definition->name = catalog_object(arena, definition, "table");
    const char *statements[] = {
        sql_format(arena, "CREATE TABLE %s AS SELECT * FROM %s WITH NO DATA", definition->name,
                   catalog_object(arena, definition, "query")),
        sql_format(arena, "ALTER TABLE %s REPLICA IDENTITY FULL, SET (vacuum_truncate = off)",
                   definition->name),
        definition_objects(arena, definition),
        sql_format(arena, "SELECT * FROM freshet.summarize(freshet.find(%L::pg_catalog.regclass))",
                   definition->name)};
    DbRows rows = {0};
    if (!define_query(command, definition) || !db_run(db, statements, 4, &rows))
        return false;
    if (trial)
        definition->oid = db_cell(&rows, 0, 0);
    else
        *definition = catalog_definition(arena, &rows, 0);
    return true;
}

bool
create_discard(Db *db, const Definition *definition)
{
    const char *statements[] = {sql_format(db->arena, "DROP TABLE %s", definition->name),
                                sql_format(db->arena, "SELECT freshet.drop_objects(%L, %L, true)",
                                           definition->owner_schema, definition->prefix)};
    return db_run(db, statements, 2, NULL);
}

/* An event trigger may have given the new table to another role. */
static bool
make(Change *change)
{
    Db *db = change->command->db;
    Definition *definition = &change->definition;
    return create_define(change->command, change->context, false, definition) &&
           (!definition->has_new_owner ||
            (compile_follow_owner(db, definition) && definition_require_service(db, definition)));
}

static bool
create(Command *command)
{
    Db *db = command->db;
    const Statement *statement = &command->statement;
    Place place = {0};
    Change change = {command, .make = make, .context = &place, .fills = statement->with_data};
    if (!find_place(command, &place, &change.definition))
        return false;
    const char *taken =
        arena_printf(db->arena, "relation \"%s\" already exists", change.definition.title);
    /* Without its query a stream table is not all there, as a view would be gone altogether. */
    bool replaces = statement->replaces || (statement->if_clause && place.lacks_query);
    if (place.taken && statement->if_clause && !replaces)
        return command_notify(command, arena_printf(db->arena, "%s, skipping", taken), NULL, NULL);
    if (place.taken && !replaces)
        return error_set(db->error, SQLSTATE_DUPLICATE_TABLE, "%s", taken);
    if (place.taken)
        return find_owner_schema(db, &change.definition) &&
               end_trial(db, &change.definition, replace_run(command, &place, &change.definition));
    return definition_require_service(db, &change.definition) &&
           find_owner_schema(db, &change.definition) && definition_change(&change) &&
           definition_report(&change);
}

/* Under the session's search_path, others' functions could stand in for those that we name. */
bool
create_run(Command *command)
{
    Db *db = command->db;
    const DbRows *functions = db_defer_query(db, EVENT_TRIGGER_WITHOUT_PATH);
    if (create(command))
        return true;
    const char *function = functions->count ? db_cell(functions, 0, 0) : NULL;
    return function && !command->position && !db->error->hint &&
           (error_is(db->error, SQLSTATE_UNDEFINED_TABLE) ||
            error_is(db->error, SQLSTATE_UNDEFINED_FUNCTION)) &&
           error_hint(
               db->error,
               "Event triggers fire for Freshet's objects with search_path set to pg_catalog."
               " If %s needs more, run ALTER FUNCTION %s SET search_path FROM CURRENT.",
               function, function);
}

/* The table is made, looked at and dropped again, since a savepoint needs a transaction block. */
bool
create_explain(Command *command)
{
    Db *db = command->db;
    Place place = {0};
    Definition definition = {0};
    if (!find_place(command, &place, &definition) || !find_owner_schema(db, &definition) ||
        !db_begin(db))
        return false;
    bool explained = create_define(command, &place, place.taken, &definition) &&
                     compile_table(db, &definition, COMPILE_ONLY, &(Compilation){0}) &&
                     explain_program(command, &definition, NULL) && create_discard(db, &definition);
    return end_trial(db, &definition, db_end(db, explained));
}
