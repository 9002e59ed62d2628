/*
 * How a stage's delta reaches the stages above it: as an array, or, if only one reads it and only
 * once, as a subquery. Rows from a log are netted only where a reader needs that, so they may hold
 * some that came and went between two refreshes.
 */
#include "dvm/codegen/rule.h"

enum {
    ARRAY_BYTES = 256 * 1024 * 1024,
    ROW_BYTES = 48,
    NARROW_BYTES = 16
};

static const char NARROW_TYPES[] = "bool int2 int4 int8 oid float4 float8 numeric money date time "
                                   "timestamp timestamptz interval uuid anyenum";

/* Whether it reads that input's delta as a query would, and needs no rows netted. */
static bool
takes_stream(const Stage *stage, const Stage *input)
{
    if (stage->loop)
        return false;
    switch (stage->kind) {
    case STAGE_LINEAR:
        return !stage->linear.multiplies;
    case STAGE_AGGREGATE:
        return stage->running == RUNNING_ALWAYS || (stage->is_stateless && !stage->upserts);
    case STAGE_TOP_K_BUFFER:
        return !stage->keys.count;
    case STAGE_DYNAMIC_FILTER:
        return input != stage_input(stage, 1)->stage;
    default:
        return stage->kind == STAGE_UNION;
    }
}

static bool
has_one_reader(const Program *program, const Stage *stage)
{
    List readers = stage_readers(program->arena, &program->plan->stages, stage);
    return program->plan->root.stage == stage
               ? !readers.count
               : readers.count == 1 && takes_stream(readers.items[0], stage);
}

/* An error in one of these is cheap, and leads to another try with the logs netted. */
static bool
takes_raw_rows(const Stage *stage, const Stage *input)
{
    return takes_stream(stage, input) || (stage->kind == STAGE_INNER_JOIN && !stage->loop);
}

static bool
has_strict_reader(const Program *program, const Stage *stage)
{
    List readers = stage_readers(program->arena, &program->plan->stages, stage);
    for (int i = 0; i < readers.count; i++)
        if (!takes_raw_rows(readers.items[i], stage))
            return true;
    return false;
}

void
delta_choose_streams(const Program *program)
{
    const Plan *plan = program->plan;
    List raw = {0}; /* the stages whose deltas may hold rows that came and went */
    for (int i = 0; i < plan->stages.count; i++) {
        Stage *stage = plan->stages.items[i];
        stage->streams =
            stage->rule->changes && stage->varies && !stage->loop && has_one_reader(program, stage);
        bool is_raw = stage->kind == STAGE_SOURCE || stage->kind == STAGE_DYNAMIC_FILTER;
        for (int j = 0;
             j < stage->inputs.count && !stage_keeps_state(stage) && !stage->is_stateless; j++)
            is_raw |= list_has(&raw, stage_input(stage, j)->stage);
        stage->consolidates |= is_raw && has_strict_reader(program, stage);
        stage->consolidates &= !stage->upserts && !stage->streams;
        if (is_raw && !stage->consolidates)
            list_add(program->arena, &raw, stage);
    }
}

const char *
delta_name(const Program *program, const Stage *stage)
{
    return term_variable_name(program, stage, "delta");
}

/* An item of FROM. */
const char *
delta_rows(const Program *program, const Input *input)
{
    Stage *stage = input->stage;
    if (!stage->streams)
        return sql_format(program->arena, "unnest(%s) %s", delta_name(program, stage),
                          term_alias(program, input));
    return sql_format(program->arena, "(\n%s OFFSET 0) %s",
                      term_indent(program, stage->rule->changes(program, stage)),
                      term_alias(program, input));
}

/* It is NULL where the rows are not counted. */
const char *
delta_size(const Program *program, const Stage *stage)
{
    if (!stage->streams)
        return sql_format(program->arena, "cardinality(%s)", delta_name(program, stage));
    return stage->kind == STAGE_SOURCE ? source_logged(program, stage) : "NULL";
}

/* A test that is false only if the delta is empty. */
const char *
delta_any(const Program *program, const Stage *stage)
{
    if (!stage->streams || stage->kind == STAGE_SOURCE)
        return sql_format(program->arena, "%s > 0", delta_size(program, stage));
    List tests = {0};
    for (int i = 0; i < stage->inputs.count; i++)
        list_add(program->arena, &tests, delta_any(program, stage_input(stage, i)->stage));
    return sql_format(program->arena, "(%s)", list_join(program->arena, &tests, " OR "));
}

/*
 * The server gathers an array in memory, without limit. So past `most` rows or a fixed size, the
 * refresh gives up. `query` gives rows r with the stage's columns.
 */
static const char *
bounded(const Program *program, const Stage *stage, const char *query)
{
    Arena *arena = program->arena;
    bool narrow = true;
    for (int i = 0; i < stage->fields.count; i++)
        narrow &= name_among(((Field *)stage->fields.items[i])->type.base, NARROW_TYPES);
    if (!narrow)
        query = sql_format(arena,
                           "SELECT r FROM (SELECT r, sum(pg_column_size(r) + 32)"
                           " OVER (ROWS UNBOUNDED PRECEDING) AS size\n"
                           "    FROM (%s OFFSET 0) x$) x$\n"
                           "    WHERE size < %d OR freshet.too_large()",
                           query, ARRAY_BYTES);
    return sql_fill(
        arena,
        "(SELECT a FROM (SELECT ARRAY(${query} LIMIT ${most} + 1) AS a OFFSET 0) x$\n"
        "    WHERE cardinality(a) <= ${most} OR freshet.too_large())",
        {"query", query},
        {"most", sql_format(arena, "least(most, %d)",
                            ARRAY_BYTES / (ROW_BYTES + NARROW_BYTES * stage->fields.count))});
}

/* An array of `type`, which is the stage's view or its state table. */
const char *
delta_array_of(const Program *program, Stage *stage, const char *type, const char *query)
{
    return bounded(program, stage,
                   sql_format(program->arena, "SELECT ROW(x$.*)::%s AS r FROM (\n%s) x$", type,
                              term_indent(program, query)));
}

const char *
delta_array(const Program *program, Stage *stage, const char *query)
{
    return delta_array_of(program, stage, program_view(program, stage), query);
}

/* A GROUP BY list under which only identical rows are equal, or NULL if the types allow none. */
const char *
delta_exact_keys(const Program *program, Terms terms)
{
    List keys = {0};
    for (int i = 0; i < terms.texts.count; i++) {
        const ColumnType *type = &((Field *)terms.fields.items[i])->type;
        if (*type->base == '_' || (type->equal_may_differ && !name_among(type->base, "numeric")))
            return NULL;
        list_add(program->arena, &keys, terms.texts.items[i]);
        if (type->equal_may_differ)
            list_add(program->arena, &keys,
                     sql_format(program->arena, "scale(%s)", terms.texts.items[i]));
    }
    return keys.count ? list_join(program->arena, &keys, ", ") : "()";
}

/*
 * A query of rows r and their net weights w, in which identical rows are one, and none has weight
 * 0. A row of `type` has the columns, which `from` shows, and then `last`, if that is given.
 */
const char *
delta_net(const Program *program, const List *columns, const char *type, const char *last,
          const char *from)
{
    Arena *arena = program->arena;
    Terms terms = terms_own(program, columns, "");
    const char *keys = delta_exact_keys(program, terms);
    List fields = {0};
    list_extend(arena, &fields, &terms.texts);
    if (last)
        list_add(arena, &fields, last);
    return sql_fill(
        arena,
        keys ? "SELECT ROW(${fields})::${type} AS r, sum(w) AS w FROM ${from}\n"
               "GROUP BY ${keys} HAVING sum(w)::bigint <> 0"
             : "SELECT r, sum(w) AS w FROM (\n"
               "    SELECT ${hash} AS h, ROW(${fields})::${type} AS r, w FROM ${from}) x$\n"
               "GROUP BY h, r HAVING sum(w)::bigint <> 0 ORDER BY h, r USING *<",
        {"fields", list_join(arena, &fields, ", ")}, {"type", type}, {"from", from},
        {"keys", keys ? keys : ""}, {"hash", terms_hash(program, terms)});
}

/* The same as an array of a stage's delta rows. */
const char *
delta_net_array(const Program *program, Stage *stage, const char *query)
{
    Arena *arena = program->arena;
    const char *type = program_view(program, stage);
    const char *from = sql_format(arena, "(\n%s OFFSET 0) x$", term_indent(program, query));
    bool grouped = delta_exact_keys(program, terms_own(program, &stage->fields, ""));
    const char *net = term_indent(
        program, delta_net(program, &stage->fields, type, grouped ? "sum(w)" : "0", from));
    if (grouped)
        return bounded(program, stage, sql_format(arena, "SELECT r FROM (\n%s) x$", net));
    return bounded(program, stage,
                   sql_format(arena, "SELECT ROW(%sw)::%s AS r FROM (\n%s) x$",
                              term_names(program, &stage->fields, "(r)."), type, net));
}

/* The array that the stages above need of a query of the stage's delta. */
const char *
delta_value(const Program *program, Stage *stage, const char *query)
{
    return (stage->consolidates ? delta_net_array : delta_array)(program, stage, query);
}

/* The statement that nets a stage's delta. */
const char *
delta_consolidate(const Program *program, Stage *stage)
{
    const char *delta = delta_name(program, stage);
    return sql_format(
        program->arena, "%s := %s;\n", delta,
        delta_net_array(program, stage,
                        sql_format(program->arena, "SELECT * FROM unnest(%s)", delta)));
}
