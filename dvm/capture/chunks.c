/* Packs the rows of large statements into chunks, and unpacks them. */
#include "dvm/capture/chunks.h"

#include "base/sql.h"
#include "dvm/capture/updates.h"
#include "dvm/embedded.h"

enum {
    HEAD_ROWS = 100,  /* this many of a statement's rows are logged singly before any is packed */
    CHUNK_ROWS = 250, /* in every chunk, as freshet.chunk_rows() says too */
    ROW_BYTES = 1000, /* a row with more than this in its values of varying length is not packed */
    MOST_COLUMNS = 200, /* a pointer to each array must fit on one page */
};

const char *
chunks_create(const Log *log, const char *durability)
{
    Arena *arena = log->arena;
    const char *fetch = sql_format(
        arena, "BEGIN RETURN QUERY EXECUTE pg_catalog.format('FETCH %d FROM %%I', portal); END",
        CHUNK_ROWS);
    return sql_fill(arena, chunks_table_sql, {"durability", durability},
                    {"chunks", log_object(log, "chunks")},
                    {"index", arena_printf(arena, "%s#chunks_xid", log->name)},
                    {"fetch", log_object(log, "fetch")}, {"body", fetch});
}

/* Compressing an array would cost its writer more than packing saves. */
const char *
chunks_add_column(const Log *log, const LogColumn *column)
{
    if (!column->element)
        return "";
    return sql_fill(log->arena,
                    "ALTER TABLE ${chunks} ADD ${name:I} ${element}[],"
                    " ALTER ${name:I} SET STORAGE EXTERNAL, ALTER ${name:I} SET STATISTICS 0;\n",
                    {"chunks", log_object(log, "chunks")}, {"name", column->name},
                    {"element", column->element});
}

const char *
chunks_drop_column(const Log *log, const LogColumn *column)
{
    if (!column->element)
        return "";
    return sql_format(log->arena, "ALTER TABLE %s DROP %I;\n", log_object(log, "chunks"),
                      column->name);
}

const char *
chunks_define_unpack(const Log *log)
{
    Arena *arena = log->arena;
    List items = {0};
    list_add(arena, &items, "xid, step, pg_catalog.unnest(w), NULL::pg_catalog.oid");
    for (int i = 0; i < log->stored.count; i++) {
        const LogColumn *column = log->stored.items[i];
        list_add(arena, &items,
                 column->element
                     ? sql_format(
                           arena,
                           ", pg_catalog.unnest(CASE WHEN $4 IS NULL OR %L = ANY ($4) THEN %I END)",
                           column->name, column->name)
                     : sql_format(arena, ", (NULL::%s).%I", log_object(log, "log"), column->name));
    }
    return sql_format(
        arena,
        "CREATE OR REPLACE FUNCTION %s(since pg_snapshot, own xid8, own_step bigint, wanted text[])\n"
        "RETURNS SETOF %s LANGUAGE sql STABLE AS %B;\n",
        log_object(log, "unpack"), log_object(log, "log"),
        sql_fill(arena, chunks_reading_sql, {"chunks", log_object(log, "chunks")},
                 {"columns", list_join(arena, &items, "")}));
}

const char *
chunks_count(const Log *log)
{
    return sql_fill(log->arena, chunks_reading_sql, {"chunks", log_object(log, "chunks")},
                    {"columns", sql_format(log->arena, "%d * count(*)", CHUNK_ROWS)});
}

static bool
can_pack(const Log *log)
{
    for (int i = 0; i < log->logged.count; i++) {
        const LogColumn *column = log_stored(log, log->logged.items[i]);
        if (!column || !column->element)
            return false;
    }
    return log->logged.count <= MOST_COLUMNS;
}

/*
 * A test of a row, or NULL if all pass. An array holds its values uncompressed, so the size of a
 * compressed one says too little.
 */
static const char *
is_small(const Log *log)
{
    Arena *arena = log->arena;
    List tests = {0};
    List sizes = {0};
    for (int i = 0; i < log->logged.count; i++) {
        const LogColumn *column = log_stored(log, log->logged.items[i]);
        if (!column->varies)
            continue;
        list_add(arena, &tests,
                 sql_format(arena, "pg_catalog.pg_column_compression(x.%I) IS NULL", column->name));
        list_add(arena, &sizes,
                 sql_format(arena, "COALESCE(pg_catalog.pg_column_size(x.%I), 0)", column->name));
    }
    if (!sizes.count)
        return NULL;
    /* The sum is a bigint, as a few values of a gigabyte would overflow an integer. */
    return sql_format(arena,
                      "%s AND (0::pg_catalog.int8 OPERATOR(pg_catalog.+) %s)"
                      " OPERATOR(pg_catalog.<=) %d",
                      list_join(arena, &tests, " AND "),
                      list_join(arena, &sizes, " OPERATOR(pg_catalog.+) "), ROW_BYTES);
}

static const char *
changed_rows(const Log *log, Sides sides, const char *prefix, const char *format)
{
    Arena *arena = log->arena;
    const char *side = "SELECT %s'%d'::pg_catalog.int2 AS w%s FROM %s x";
    const char *columns = log_each_column(log, format, "x");
    List selects = {0};
    if (sides != SIDES_NEW)
        list_add(arena, &selects, sql_format(arena, side, prefix, -1, columns, "old_rows"));
    if (sides != SIDES_OLD)
        list_add(arena, &selects, sql_format(arena, side, prefix, 1, columns, "new_rows"));
    return list_join(arena, &selects, " UNION ALL ");
}

/* Under LIMIT, defaults take a plan node to fill in. That is dearer than one copy of them. */
static const char *
log_singly(const Log *log, Sides sides, const char *limit)
{
    Arena *arena = log->arena;
    const char *table = log_object(log, "log");
    const char *columns = log_each_column(log, ", ${logged:I}", "x");
    if (sides == SIDES_BOTH)
        return updates_log_statement(log,
                                     sql_format(arena, "INSERT INTO %s (w%s) SELECT * FROM (%s) x",
                                                table, columns,
                                                changed_rows(log, sides, "", ", ${value}")),
                                     limit);
    return sql_format(arena, "INSERT INTO %s (xid, w%s) %s%s; GET DIAGNOSTICS written = ROW_COUNT;",
                      table, columns,
                      changed_rows(log, sides, "pg_catalog.pg_current_xact_id(), ", ", ${value}"),
                      limit);
}

const char *
chunks_log_head(const Log *log, Sides sides)
{
    return log_singly(log, sides,
                      can_pack(log) ? sql_format(log->arena, " LIMIT %d", HEAD_ROWS) : "");
}

/* Code that runs `command` over the statement's rows past the head that meet `condition`. */
static const char *
over_rest(const Log *log, const char *command, const char *condition)
{
    const char *statements[SIDES_BOTH + 1];
    for (Sides sides = SIDES_OLD; sides <= SIDES_BOTH; sides++)
        statements[sides] =
            sql_format(log->arena, "%s SELECT x.* FROM (%s OFFSET %d) x WHERE %s;", command,
                       changed_rows(log, sides, "", ", ${value}::${element} AS ${logged:I}"),
                       HEAD_ROWS, condition);
    return sql_format(log->arena,
                      "IF pg_catalog.texteq(TG_OP, 'UPDATE') THEN %s\n"
                      "            ELSIF pg_catalog.texteq(TG_OP, 'INSERT') THEN %s\n"
                      "            ELSE %s END IF;",
                      statements[SIDES_BOTH], statements[SIDES_NEW], statements[SIDES_OLD]);
}

/* Noting that a large row was passed over saves looking for them otherwise. */
static const char *
open_small(const Log *log, const char *small)
{
    return over_rest(
        log, "OPEN portal NO SCROLL FOR",
        small ? sql_format(log->arena,
                           "%s OR pg_catalog.set_config('freshet.large_rows', 'on', true) IS NULL",
                           small)
              : "true");
}

static const char *
log_large(const Log *log, const char *small)
{
    Arena *arena = log->arena;
    const char *insert = sql_format(arena, "INSERT INTO %s (w%s)", log_object(log, "log"),
                                    log_each_column(log, ", ${logged:I}", "x"));
    return sql_format(
        arena,
        "IF pg_catalog.texteq(pg_catalog.current_setting('freshet.large_rows', true), 'on') THEN\n"
        "                %s\n"
        "                GET DIAGNOSTICS large = ROW_COUNT;\n"
        "                written := written OPERATOR(pg_catalog.+) large;\n"
        "            END IF;",
        over_rest(log, insert, sql_format(arena, "NOT (%s)", small)));
}

/* One loop serves all three commands: each writer's session compiles this code, and keeps it. */
const char *
chunks_log_rest(const Log *log)
{
    Arena *arena = log->arena;
    if (!can_pack(log))
        return "";
    const char *small = is_small(log);
    return sql_fill(
        arena, chunks_packing_sql, {"open", open_small(log, small)},
        {"log_large", small ? log_large(log, small) : ""}, {"log", log_object(log, "log")},
        {"chunks", log_object(log, "chunks")}, {"fetch", log_object(log, "fetch")},
        {"head", sql_format(arena, "%d", HEAD_ROWS)}, {"size", sql_format(arena, "%d", CHUNK_ROWS)},
        {"logged", log_each_column(log, ", ${logged:I}", "x")},
        {"definitions", log_each_column(log, ", ${logged:I} ${element}", "x")},
        {"aggregates",
         log_each_column(log, ", pg_catalog.array_agg(x.${logged:I}) AS ${logged:I}", "x")},
        {"arrays", log_each_column(log, ", chunk.${logged:I}", "x")},
        {"elements", log_each_column(log, ", pg_catalog.unnest(chunk.${logged:I})", "x")});
}
