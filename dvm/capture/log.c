/* A change log and the functions around it. log_functions.sql says what each is for. */
#include "dvm/capture/log.h"

#include <string.h>

#include "base/lexer.h"
#include "base/sql.h"
#include "dvm/capture/chunks.h"
#include "dvm/capture/updates.h"
#include "dvm/embedded.h"

static bool unlogged;

void
log_skip_wal(bool skip)
{
    unlogged = skip;
}

static const char *
object_name(const Log *log, const char *part)
{
    return arena_printf(log->arena, "%s#%s", log->name, part);
}

const char *
log_object(const Log *log, const char *part)
{
    return sql_format(log->arena, "%I.%I", log->owner_schema, object_name(log, part));
}

const char *
log_editing_lock(const Log *log, const char *function)
{
    return sql_format(log->arena, "SELECT %s(hashtextextended(%L || '/' || %L, 0))::text", function,
                      log->owner_schema, log->source);
}

LogColumn *
log_column(Arena *arena, const char *name, const DbRows *rows, int row, int first)
{
    LogColumn *column = arena_make(arena, LogColumn);
    *column = (LogColumn){name, db_cell(rows, row, first), db_cell(rows, row, first + 1),
                          db_cell_true(rows, row, first + 2)};
    return column;
}

const LogColumn *
log_stored(const Log *log, const char *name)
{
    for (int i = 0; i < log->stored.count; i++) {
        const LogColumn *column = log->stored.items[i];
        if (strcmp(column->name, name) == 0)
            return column;
    }
    return NULL;
}

bool
log_read_columns(Db *db, Log *log)
{
    const DbRows *stored =
        db_defer_query(db, sql_fill(db->arena, log_stored_sql, {"log", log_object(log, "log")}));
    DbRows rows = {0};
    if (!db_query(db,
                  sql_format(db->arena,
                             "SELECT %s(), %s() IS NOT NULL AND freshet.ignores_copied_rows(%L)"
                             " AND freshet.ignores_copied_rows(%L)",
                             log_object(log, "list"), log_object(log, "same"),
                             log_object(log, "log"), log_object(log, "chunks")),
                  &rows))
        return false;
    for (int i = 0; i < stored->count; i++)
        list_add(log->arena, &log->stored,
                 log_column(log->arena, db_cell(stored, i, 0), stored, i, 1));
    log->current = db_cell_true(&rows, 0, 1);
    const char *list = db_cell(&rows, 0, 0) ? db_cell(&rows, 0, 0) : "";
    Lexer lexer = lexer_start(list, strlen(list));
    Token previous = {0};
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END; previous = token) {
        log->every_update |= token.start == list && token_is(token, "false");
        if (!token_is(token, "AS") || previous.start == list)
            continue;
        list_add(log->arena, &log->columns, token_value(log->arena, previous));
        list_add(log->arena, &log->logged, token_value(log->arena, lexer_next(&lexer)));
    }
    return true;
}

const char *
log_create(const Log *log)
{
    Arena *arena = log->arena;
    const char *durability = unlogged ? "UNLOGGED " : "";
    const Log bare = {arena, log->owner_schema, .name = log->name};
    const char *chunks =
        sql_format(arena, "%s%s", chunks_create(log, durability), chunks_define_unpack(&bare));
    const char *reading =
        sql_fill(arena, log_reading_sql, {"log", log_object(log, "log")},
                 {"more", sql_format(arena, "UNION ALL\nSELECT * FROM %s($1, $2, $3, $5)",
                                     log_object(log, "unpack"))});
    const char *singles =
        sql_fill(arena, log_reading_sql, {"log", log_object(log, "log")}, {"more", ""});
    const char *counting = sql_format(
        arena, "SELECT count(*) + CASE WHEN bool_or(w = 0) THEN $4 ELSE 0 END + (%s) FROM (%s) x",
        chunks_count(log), singles);
    const char *bypassing =
        sql_format(arena,
                   "BEGIN RETURN (SELECT CASE WHEN count(relation) > 0 THEN 'replicated'"
                   " WHEN bool_or(w = 0) THEN 'incomplete' END FROM (%s) x); END",
                   singles);
    return sql_fill(arena, log_table_sql, {"bypass", log_object(log, "bypass")},
                    {"bypassing", bypassing}, {"count", log_object(log, "count")},
                    {"counting", counting}, {"durability", durability},
                    {"log", log_object(log, "log")}, {"read", log_object(log, "read")},
                    {"index", object_name(log, "xid")}, {"chunks", chunks}, {"reading", reading});
}

const char *
log_mark(const char *name)
{
    return name + strcspn(name, "_");
}

bool
log_has_number(const Log *log, const char *name)
{
    for (int i = 0; i < log->stored.count; i++) {
        const char *stored = ((LogColumn *)log->stored.items[i])->name;
        if (strncmp(stored, name, strlen(name)) == 0 && log_mark(stored) == stored + strlen(name))
            return true;
    }
    return false;
}

/* The function whose result a column logs, or NULL. It is named after the column's number. */
static const char *
column_function(const Log *log, const char *name)
{
    return *log_mark(name) ? log_object(log, arena_strndup(log->arena, name, strcspn(name, "_")))
                           : NULL;
}

/* A function's body is parsed here and now, so no writer's settings can change its meaning. */
const char *
log_add_column(const Log *log, const LogColumn *column, const Wanted *wanted)
{
    Arena *arena = log->arena;
    const char *function = column_function(log, column->name);
    return sql_format(
        arena, "ALTER TABLE %s ADD %I %s;\n%s%s", log_object(log, "log"), column->name,
        column->type, chunks_add_column(log, column),
        function ? sql_fill(arena,
                            "DROP FUNCTION IF EXISTS ${function};\n"
                            "CREATE FUNCTION ${function}(pg_catalog.${argument:I}) RETURNS ${type}"
                            " LANGUAGE sql IMMUTABLE RETURN ${body};\n",
                            {"function", function}, {"argument", wanted->argument_type},
                            {"type", column->type}, {"body", wanted->function})
                 : "");
}

const char *
log_drop_column(const Log *log, const LogColumn *column)
{
    const char *function = column_function(log, column->name);
    return sql_format(log->arena, "ALTER TABLE %s DROP %I;\n%s%s", log_object(log, "log"),
                      column->name, chunks_drop_column(log, column),
                      function ? sql_format(log->arena, "DROP FUNCTION IF EXISTS %s;\n", function)
                               : "");
}

const char *
log_value(const Log *log, int index, const char *row)
{
    const char *function = column_function(log, log->logged.items[index]);
    const char *column = sql_format(log->arena, "%s.%I", row, log->columns.items[index]);
    return function ? sql_format(log->arena, "%s(%s)", function, column) : column;
}

const char *
log_each_column(const Log *log, const char *format, const char *row)
{
    List items = {0};
    for (int i = 0; i < log->columns.count; i++) {
        const LogColumn *stored = log_stored(log, log->logged.items[i]);
        list_add(log->arena, &items,
                 sql_fill(log->arena, format, {"column", log->columns.items[i]},
                          {"logged", log->logged.items[i]}, {"value", log_value(log, i, row)},
                          {"element", stored && stored->element ? stored->element : ""}));
    }
    return list_join(log->arena, &items, "");
}

/* Conditions that mention each type and function of the log that could be dropped. */
static const char *
droppable_parts(const Log *log)
{
    List tests = {0};
    for (int i = 0; i < log->stored.count; i++) {
        const LogColumn *column = log->stored.items[i];
        if (!column->element)
            list_add(log->arena, &tests,
                     sql_format(log->arena, " AND NULL::%s IS NULL", column->type));
    }
    for (int i = 0; i < log->logged.count; i++) {
        const char *function = column_function(log, log->logged.items[i]);
        if (function)
            list_add(log->arena, &tests, sql_format(log->arena, " AND %s(NULL) IS NULL", function));
    }
    return list_join(log->arena, &tests, "");
}

const char *
log_define_functions(const Log *log)
{
    Arena *arena = log->arena;
    const char *anchor = arena_printf(arena, "%s()", log_object(log, "columns"));
    const char *body = sql_fill(
        arena, log_trigger_sql, {"columns", log_object(log, "columns")},
        {"log", log_object(log, "log")}, {"same", log_object(log, "same")},
        {"list", log_object(log, "list")}, {"owner_schema", log->owner_schema},
        {"quoted_schema", sql_format(arena, "%I", log->owner_schema)},
        {"schema_oid", log->schema_oid}, {"log_name", object_name(log, "log")},
        {"function_prefix", object_name(log, "")}, {"columns_name", object_name(log, "columns")},
        {"cap_name", object_name(log, "cap")},
        {"logged", log_each_column(log, ", ${logged:I}", "x")},
        {"insert", chunks_log_head(log, SIDES_NEW)}, {"update", chunks_log_head(log, SIDES_BOTH)},
        {"rest", chunks_log_rest(log)}, {"skips", log_object(log, "skips")},
        {"row_matters", updates_row_matters(log)}, {"delete", chunks_log_head(log, SIDES_OLD)},
        {"old", log_each_column(log, ", ${value}", "OLD")},
        {"new", log_each_column(log, ", ${value}", "NEW")});
    const char *same = sql_fill(
        arena,
        "BEGIN EXECUTE format('CREATE OR REPLACE FUNCTION %s() RETURNS regclass"
        " LANGUAGE sql IMMUTABLE RETURN CASE WHEN %s() = %L AND has_table_privilege(%4$L::regclass, ''SELECT'')"
        " AND NOT row_security_active(%4$L::regclass) THEN %4$L::regclass END',"
        " ${same:L}, ${list:L}, ${list}(), ${table:L}); END",
        {"same", log_object(log, "same")}, {"list", log_object(log, "list")},
        {"table", log->table});
    return sql_fill(
        arena, log_functions_sql, {"columns", log_object(log, "columns")},
        {"define_skips",
         sql_format(
             arena,
             "BEGIN IF to_regclass(%L) IS NULL THEN CREATE UNLOGGED TABLE %s (); END IF; END",
             log_object(log, "skips"), log_object(log, "skips"))},
        {"anchor", anchor}, {"skips", log_object(log, "skips")},
        {"present", log->every_update ? "false" : "true"},
        {"every_update", log->every_update ? sql_format(arena, ", %L", EVERY_UPDATE) : ""},
        {"parts", droppable_parts(log)}, {"unpack", chunks_define_unpack(log)},
        {"cap", log_object(log, "cap")}, {"log", log_object(log, "log")},
        {"chunks", log_object(log, "chunks")},
        {"items", log_each_column(log, ", x.${column:I} AS ${logged:I}", "x")},
        {"table", log->table}, {"list", log_object(log, "list")}, {"define_same", same},
        {"capture", log_object(log, "capture")}, {"body", body},
        {"owner_schema", log->owner_schema}, {"name", log->name}, {"source", log->source},
        {"logged", log_each_column(log, ", ${logged:L}", "x")});
}

const char *
log_drop_tables(const Log *log)
{
    return sql_format(log->arena,
                      "DROP TABLE IF EXISTS %s, %s CASCADE;\nDROP FUNCTION IF EXISTS %s, %s;\n",
                      log_object(log, "log"), log_object(log, "chunks"), log_object(log, "count"),
                      log_object(log, "bypass"));
}

/* Only a table's owner may drop its triggers, but anyone may drop a function of their own. */
const char *
log_drop(const Log *log)
{
    return sql_format(log->arena,
                      "DROP FUNCTION IF EXISTS %s CASCADE;\n%s"
                      "DROP FUNCTION IF EXISTS %s, %s, %s, %s;\nDROP TABLE IF EXISTS %s;\n"
                      "SELECT freshet.drop_column_functions(%L, %L), freshet.forget();\n",
                      log_object(log, "capture"), log_drop_tables(log), log_object(log, "fetch"),
                      log_object(log, "same"), log_object(log, "list"), log_object(log, "columns"),
                      log_object(log, "skips"), log->owner_schema, log->name);
}
