/* CREATE STREAM TABLE, and EXPLAIN of it. */
#include <string.h>

#include "base/sql.h"
#include "dvm/capture/capture.h"
#include "dvm/commands/commands.h"
#include "dvm/commands/compile.h"
#include "dvm/commands/refresh.h"
#include "dvm/embedded.h"

enum {
    MOST_TRIES = 8
};

#define SQLSTATE_INVALID_SCHEMA_NAME "3F000"
#define SQLSTATE_INVALID_TABLE_DEFINITION "42P16"

enum {
    PLACE_SCHEMA,
    PLACE_TEMPORARY,
    PLACE_TAKEN,
    PLACE_OWNER,
    PLACE_ROLE,
    PLACE_SERVICE,
    PLACE_SERVED,
    PLACE_ZONES
};

typedef struct Creation {
    Command *command;
    Db *db;
    Arena *arena;
    const Statement *statement;
    DbRows place;
    Definition definition;
    Compilation compilation;
} Creation;

/* `wanted` is cleared if the name is taken and that is no error. */
static bool
find_place(Creation *creation, bool *wanted)
{
    Db *db = creation->db;
    const Statement *statement = creation->statement;
    const TableName *name = statement->tables.items[0];
    DbRows *place = &creation->place;
    if (!catalog_require(db, &creation->command->settings->service) ||
        !db_query(
            db,
            sql_format(db->arena,
                       "SELECT * FROM freshet.place(COALESCE(%L, pg_catalog.current_schema()), %L)",
                       name->schema, name->name),
            place))
        return false;
    if (!db_cell(place, 0, PLACE_SCHEMA))
        return error_set(db->error, SQLSTATE_INVALID_SCHEMA_NAME,
                         "no schema has been selected to create in");
    if (db_cell_true(place, 0, PLACE_TEMPORARY))
        return error_set(db->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         "a stream table cannot be temporary");
    *wanted = !db_cell_true(place, 0, PLACE_TAKEN) || statement->kind != STATEMENT_CREATE;
    const char *taken = arena_printf(db->arena, "relation \"%s\" already exists", name->name);
    if (!*wanted)
        return statement->if_clause
                   ? command_notify(creation->command,
                                    arena_printf(db->arena, "%s, skipping", taken), NULL, NULL)
                   : error_set(db->error, SQLSTATE_DUPLICATE_TABLE, "%s", taken);
    if (!db_cell_true(place, 0, PLACE_SERVED) && statement->kind == STATEMENT_CREATE &&
        strcmp(statement->options.schedule, "manual") != 0) {
        error_set(db->error, SQLSTATE_INSUFFICIENT_PRIVILEGE,
                  "service role %s cannot refresh the stream tables of role %s",
                  db_cell(place, 0, PLACE_SERVICE), db_cell(place, 0, PLACE_ROLE));
        return error_hint(db->error, "Run GRANT %s TO %s, or use schedule = 'manual'.",
                          db_cell(place, 0, PLACE_ROLE), db_cell(place, 0, PLACE_SERVICE));
    }
    creation->definition = (Definition){
        .name = sql_format(db->arena, "%I.%I", db_cell(place, 0, PLACE_SCHEMA), name->name),
        .title = name->name,
        .owner = db_cell(place, 0, PLACE_OWNER),
        .is_own = true,
        .schedule = statement->options.schedule,
        .refresh_mode = statement->options.refresh_mode,
        .capture = statement->options.capture};
    return db_value(db, "SELECT freshet.home()", &creation->definition.home);
}

/* The user's text runs under the user's own settings, and its errors point into it. */
static bool
define_query(Creation *creation)
{
    Arena *arena = creation->arena;
    const Statement *statement = creation->statement;
    Error *error = creation->db->error;
    List names = {0};
    for (int i = 0; i < statement->columns.count; i++)
        list_add(arena, &names, sql_format(arena, "%I", statement->columns.items[i]));
    const char *head = sql_format(
        arena, names.count ? "CREATE VIEW %s (%s) AS " : "CREATE VIEW %s AS ",
        catalog_object(arena, &creation->definition, "query"), list_join(arena, &names, ", "));
    if (db_execute(creation->db, sql_format(arena, "%s%s", head, statement->query)))
        return true;
    int position =
        error->position - dialect_characters(creation->command->dialect, head, strlen(head));
    creation->command->position = position > 0 ? position + statement->query_position : 0;
    if (error_is(error, SQLSTATE_INVALID_TABLE_DEFINITION) && strstr(error->message, "temporary"))
        return error_set(error, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         "a stream table cannot read temporary tables");
    return false;
}

static bool
define_table(Creation *creation)
{
    Arena *arena = creation->arena;
    Definition *definition = &creation->definition;
    const char *entry =
        sql_fill(arena, create_entry_sql, {"query", catalog_object(arena, definition, "query")});
    const SqlPart parts[] = {{"table", definition->name},
                             {"query", catalog_object(arena, definition, "query")},
                             {"lock", catalog_object(arena, definition, "lock")},
                             {"gate", catalog_object(arena, definition, "gate")},
                             {"guard", catalog_object(arena, definition, "guard")},
                             {"refresh", catalog_object(arena, definition, "refresh")},
                             {"entry", entry},
                             /* Setting this reads a file, which every refresh would pay for. */
                             {"zones", db_cell_true(&creation->place, 0, PLACE_ZONES)
                                           ? "SET timezone_abbreviations FROM CURRENT"
                                           : ""},
                             {"schedule", definition->schedule},
                             {"refresh_mode", definition->refresh_mode},
                             {"capture", definition->capture},
                             {NULL, NULL}};
    const char *script =
        sql_format(arena, "BEGIN\n%s\nEND", sql_fill_parts(arena, create_table_sql, parts));
    DbRows rows = {0};
    const char *statements[] = {
        sql_format(arena, "DO %B", script),
        sql_format(arena, "SELECT %L::pg_catalog.regclass::pg_catalog.oid", definition->name)};
    if (!creation->db->run(creation->db, statements, 2, &rows))
        return false;
    definition->oid = db_cell(&rows, 0, 0);
    return true;
}

static bool
define(Creation *creation, CompileSetting setting)
{
    Definition *definition = &creation->definition;
    if (!db_value(creation->db,
                  sql_format(creation->arena,
                             "SELECT freshet.free_stem(%L, %L, %L, '$guard'), freshet.forget()",
                             definition->home, db_cell(&creation->place, 0, PLACE_SCHEMA),
                             definition->title),
                  &definition->stem))
        return false;
    if (setting == COMPILE_ONLY && db_cell_true(&creation->place, 0, PLACE_TAKEN))
        definition->name = catalog_object(creation->arena, definition, "table");
    return define_query(creation) && define_table(creation) &&
           compile_table(creation->db, definition, setting, &creation->compilation);
}

/* A table that reads nothing but one parent takes that one's moment, and so need not hold it up. */
static bool
gather(Creation *creation, Group *group)
{
    Definition *definition = &creation->definition;
    definition->has_parents =
        creation->compilation.sources > 1 && strcmp(definition->refresh_mode, "immediate") != 0;
    return refresh_gather(creation->db, definition, "full,apart", group);
}

static bool
fill_inside(Creation *creation)
{
    Group group;
    return !creation->statement->with_data ||
           (gather(creation, &group) && refresh_together(creation->db, &group));
}

/* `ancestors` are locked, since before the snapshot. If others are needed, they replace them. */
static bool
fill_alone(Creation *creation, Group *ancestors)
{
    Group group;
    if (!creation->statement->with_data)
        return true;
    if (!gather(creation, &group))
        return false;
    if (group.refreshes.count - 1 == ancestors->refreshes.count)
        return refresh_call(creation->db, &group);
    *ancestors = group;
    ancestors->refreshes.count--;
    return error_set(creation->db->error, SQLSTATE_SERIALIZATION_FAILURE,
                     "the stream tables that it reads keep changing");
}

/*
 * The table appears already filled, from one snapshot taken after its capture was installed. What
 * capture it needs is known only once it is compiled, so the first try may have to be undone.
 */
static bool
create_alone(Creation *creation)
{
    Db *db = creation->db;
    const List *missing = &creation->compilation.missing;
    Group ancestors = {0};
    for (int try = 1;; try++) {
        const char *begin[] = {"BEGIN ISOLATION LEVEL REPEATABLE READ",
                               sql_format(db->arena, "LOCK %I.creating IN ROW EXCLUSIVE MODE",
                                          creation->definition.home),
                               ancestors.refreshes.count ? refresh_lock(db->arena, &ancestors)
                                                         : NULL};
        creation->compilation = (Compilation){0};
        /* An ancestor that must be compiled again cannot be, once the snapshot is taken. */
        if (ancestors.refreshes.count && !refresh_together(db, &ancestors))
            return false;
        bool defined =
            db->run(db, begin, begin[2] ? 3 : 2, NULL) && define(creation, COMPILE_ALONE);
        if (db_end(db, defined && !missing->count && fill_alone(creation, &ancestors)))
            return true;
        if (defined && missing->count && try == MOST_TRIES)
            return error_set(db->error, SQLSTATE_SERIALIZATION_FAILURE,
                             "the sources keep changing their definition");
        if (defined && missing->count
                ? !compile_install_missing(db, &creation->definition, missing)
                : try == MOST_TRIES || !error_is(db->error, SQLSTATE_SERIALIZATION_FAILURE))
            return false;
    }
}

/* Whoever wrote while an immediate table was being filled did not know to maintain it. */
static bool
catch_up(Creation *creation)
{
    const Definition *definition = &creation->definition;
    return strcmp(definition->refresh_mode, "immediate") != 0 || !creation->statement->with_data ||
           (db_execute(creation->db,
                       sql_format(creation->arena,
                                  "SELECT freshet.outwait_writers(freshet.definition(%L))",
                                  definition->oid)) &&
            refresh_table(creation->db, definition, NULL));
}

static bool
report(Creation *creation)
{
    Command *command = creation->command;
    Arena *arena = creation->arena;
    const Definition *definition = &creation->definition;
    const Compilation *compilation = &creation->compilation;
    List sources = {0};
    List advice = {0};
    for (int i = 0; i < compilation->missing.count; i++)
        list_add(arena, &sources, ((Capture *)compilation->missing.items[i])->title);
    if (sources.count &&
        !command_notify(
            command,
            arena_printf(arena, "writers of %s wait until this transaction commits",
                         list_join(arena, &sources, ", ")),
            "Their change capture was installed in it.",
            "Outside a transaction, CREATE STREAM TABLE does not keep writers waiting."))
        return false;
    if (compilation->reason && strcmp(definition->refresh_mode, "auto") == 0)
        return command_notify(
            command,
            arena_printf(arena, "stream table \"%s\" will be recomputed in full at each refresh",
                         definition->title),
            compilation->reason, NULL);
    return explain_advice(command, definition, &advice) &&
           (!advice.count ||
            command_notify(command,
                           arena_printf(arena,
                                        "refreshing stream table \"%s\" may scan a whole source",
                                        definition->title),
                           "It looks up rows by columns that have no index.",
                           list_join(arena, &advice, "\n")));
}

static Creation
start(Command *command)
{
    return (Creation){.command = command,
                      .db = command->db,
                      .arena = command->arena,
                      .statement = &command->statement};
}

bool
create_run(Command *command)
{
    Creation creation = start(command);
    Db *db = command->db;
    bool wanted = false;
    if (!find_place(&creation, &wanted))
        return false;
    if (!wanted)
        return true;
    command->result->wake_scheduler = true;
    if (!db->stands_alone)
        return define(&creation, COMPILE_INSIDE) && fill_inside(&creation) && report(&creation);
    if (create_alone(&creation))
        return catch_up(&creation) && report(&creation);
    Error cause = *db->error;
    (void)!compile_release(db, creation.definition.owner, creation.definition.home);
    *db->error = cause;
    return false;
}

/* The table is made, looked at and dropped again, since a savepoint needs a transaction block. */
bool
create_explain(Command *command)
{
    Creation creation = start(command);
    const Definition *definition = &creation.definition;
    Db *db = command->db;
    bool wanted = false;
    if (!find_place(&creation, &wanted) || !db_begin(db))
        return false;
    return db_end(db,
                  define(&creation, COMPILE_ONLY) && explain_program(command, definition, NULL) &&
                      db_execute(db, sql_format(db->arena, "DROP TABLE %s", definition->name)) &&
                      db_execute(db, sql_format(db->arena, "SELECT freshet.demolish(%L, %L, true)",
                                                definition->home, definition->stem)));
}
