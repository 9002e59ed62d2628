/* A change log and the functions around it. log_functions.sql says what each is for. */
#include "dvm/capture/log.h"

#include <string.h>

#include "base/lexer.h"
#include "base/sql.h"
#include "dvm/embedded.h"

static bool unlogged;

void
log_skip_wal(bool skip)
{
    unlogged = skip;
}

const char *
log_object(const Log *log, const char *part)
{
    return sql_format(log->arena, "%I.%I", log->home,
                      arena_printf(log->arena, "%s#%s", log->name, part));
}

bool
log_read_columns(Db *db, Log *log)
{
    DbRows rows = {0};
    if (!db_query(db,
                  sql_format(db->arena, "SELECT %s(), %s() IS NOT NULL", log_object(log, "list"),
                             log_object(log, "same")),
                  &rows))
        return false;
    log->current = db_cell_true(&rows, 0, 1);
    const char *list = db_cell(&rows, 0, 0) ? db_cell(&rows, 0, 0) : "";
    Lexer lexer = lexer_start(list, strlen(list));
    Token previous = {0};
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END; previous = token) {
        if (!token_is(token, "AS") || token_is(previous, "true"))
            continue;
        list_add(log->arena, &log->columns, token_value(log->arena, previous));
        list_add(log->arena, &log->logged, token_value(log->arena, lexer_next(&lexer)));
    }
    return true;
}

const char *
log_create(const Log *log)
{
    return sql_fill(
        log->arena, log_table_sql, {"durability", unlogged ? "UNLOGGED " : ""},
        {"log", log_object(log, "log")}, {"read", log_object(log, "read")},
        {"index", arena_printf(log->arena, "%s#xid", log->name)},
        {"reading", sql_fill(log->arena, log_reading_sql, {"log", log_object(log, "log")})});
}

/* A comma and an item for each column. `format` takes its name in the source, then in the log. */
static const char *
each_column(const Log *log, const char *format)
{
    List items = {0};
    for (int i = 0; i < log->columns.count; i++)
        list_add(log->arena, &items,
                 sql_fill(log->arena, format, {"column", log->columns.items[i]},
                          {"logged", log->logged.items[i]}));
    return list_join(log->arena, &items, "");
}

const char *
log_define_functions(const Log *log)
{
    Arena *arena = log->arena;
    const char *anchor = arena_printf(arena, "%s()", log_object(log, "columns"));
    const char *body = sql_fill(
        arena, log_trigger_sql, {"columns", log_object(log, "columns")},
        {"log", log_object(log, "log")}, {"same", log_object(log, "same")},
        {"list", log_object(log, "list")}, {"logged", each_column(log, ", ${logged:I}")},
        {"x", each_column(log, ", x.${column:I}")}, {"old", each_column(log, ", OLD.${column:I}")},
        {"new", each_column(log, ", NEW.${column:I}")});
    const char *same = sql_fill(
        arena,
        "BEGIN EXECUTE format('CREATE OR REPLACE FUNCTION %s() RETURNS regclass"
        " LANGUAGE sql IMMUTABLE RETURN CASE WHEN %s() = %L AND has_table_privilege(%4$L::regclass, ''SELECT'')"
        " AND NOT row_security_active(%4$L::regclass) THEN %4$L::regclass END',"
        " ${same:L}, ${list:L}, ${list}(), ${table:L}); END",
        {"same", log_object(log, "same")}, {"list", log_object(log, "list")},
        {"table", log->table});
    return sql_fill(arena, log_functions_sql, {"columns", log_object(log, "columns")},
                    {"anchor", anchor},
                    {"items", each_column(log, ", x.${column:I} AS ${logged:I}")},
                    {"table", log->table}, {"list", log_object(log, "list")}, {"define_same", same},
                    {"capture", log_object(log, "capture")}, {"body", body}, {"home", log->home},
                    {"name", log->name}, {"source", log->source},
                    {"logged", each_column(log, ", ${logged:L}")});
}

/* Afterwards the triggers log nothing, and nothing depends on the source. */
const char *
log_retire(const Log *log)
{
    return sql_format(log->arena,
                      "DROP FUNCTION IF EXISTS %s;\n"
                      "CREATE OR REPLACE FUNCTION %s() RETURNS regclass LANGUAGE sql IMMUTABLE"
                      " RETURN NULL::regclass;\n",
                      log_object(log, "columns"), log_object(log, "same"));
}

/* Only a table's owner may drop its triggers, but anyone may drop a function of their own. */
const char *
log_drop(const Log *log)
{
    return sql_format(log->arena,
                      "DROP FUNCTION IF EXISTS %s CASCADE;\nDROP TABLE IF EXISTS %s CASCADE;\n"
                      "DROP FUNCTION IF EXISTS %s, %s, %s;\nSELECT freshet.forget();\n",
                      log_object(log, "capture"), log_object(log, "log"), log_object(log, "same"),
                      log_object(log, "list"), log_object(log, "columns"));
}
