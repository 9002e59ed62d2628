/*
 * A comparison with the clock that no index serves keeps a copy of the rows that will cross next:
 * all whose operand lies from `low` to `high`. The input is scanned again only once the clock has
 * left that range. With no `high` the range has no end, and with no `low` it is empty.
 */
#include "dvm/codegen/rule.h"

static const char *
object(const Program *program, const Stage *stage, const char *part)
{
    return program_relation(program, sql_format(program->arena, "%d_%s", stage->number, part));
}

static const char *
fill_in(const Program *program, const Stage *stage, const char *template, const char *one,
        const char *other)
{
    Arena *arena = program->arena;
    const Input *value = stage_input(stage, 1);
    const char *operand = term_value(program, stage, stage->filter.operand);
    const char *threshold =
        sql_format(arena, "(SELECT %s FROM %s)",
                   term_value(program, stage, expr_column(arena, stage->filter.threshold)),
                   term_rows(program, value));
    return sql_fill(
        arena, template, {"copy", object(program, stage, "ahead")},
        {"range", object(program, stage, "range")},
        {"index", program_name(program, sql_format(arena, "%d_ahead_key", stage->number))},
        {"alias", term_alias(program, stage->input)}, {"input", term_rows(program, stage->input)},
        {"operand", operand}, {"threshold", threshold},
        {"size", sql_format(arena, "%d", stage->filter.ahead)}, {"one", one}, {"other", other});
}

const char *
ahead_define(const Program *program, const Stage *stage)
{
    return fill_in(
        program, stage,
        "CREATE TABLE ${copy} WITH (vacuum_truncate = off) AS\n"
        "SELECT ${alias}.*, ${operand} AS operand$ FROM ${input} WITH NO DATA;\n"
        "CREATE INDEX ${index:I} ON ${copy} (operand$);\n"
        "CREATE TABLE ${range} WITH (vacuum_truncate = off) AS\n"
        "SELECT ${threshold} AS low, operand$ AS high FROM ${copy} WITH NO DATA;\n"
        "ALTER TABLE ${copy} REPLICA IDENTITY FULL;\nALTER TABLE ${range} REPLICA IDENTITY FULL;\n"
        "SELECT freshet.protect_state(${copy:L}), freshet.protect_state(${range:L});\n",
        "", "");
}

const char *
ahead_fill(const Program *program, const Stage *stage)
{
    const char *next =
        fill_in(program, stage,
                "SELECT ${alias}.*, ${operand} FROM ${input} WHERE ${operand} >= ${threshold}\n"
                "ORDER BY ${operand} FETCH FIRST ${size} ROWS WITH TIES",
                "", "");
    return fill_in(
        program, stage,
        "DELETE FROM ${copy};\nDELETE FROM ${range};\n"
        "WITH copied AS (INSERT INTO ${copy} SELECT * FROM ${one} RETURNING operand$)\n"
        "INSERT INTO ${range}\n"
        "SELECT ${threshold}, CASE WHEN count(*) >= ${size} THEN max(operand$) END FROM copied;\n",
        term_in_parallel(program, object(program, stage, "ahead"), next), "");
}

/* Statements that bring the copy up to date with the input's delta. */
const char *
ahead_apply(const Program *program, const Stage *stage)
{
    Arena *arena = program->arena;
    const List *fields = &stage->input->stage->fields;
    Target target = {object(program, stage, "ahead"), terms_own(program, fields, "").texts,
                     .hashed = list_of(arena, "operand$"), .is_unique = true, .in_place = "true"};
    list_add(arena, &target.columns, "w");
    list_add(arena, &target.columns, "operand$");
    const char *within =
        fill_in(program, stage,
                "(SELECT * FROM ${one} WHERE ${operand} >= (SELECT low FROM ${range})\n"
                "    AND (${operand} <= (SELECT high FROM ${range})) IS NOT FALSE) ${alias}",
                delta_rows(program, stage->input), "");
    const char *last = fill_in(program, stage, "1, ${operand}", "", "");
    return store_changes(program, target, delta_net(program, fields, target.name, last, within));
}

/* The copy, as an item of FROM that can stand for the input. */
const char *
ahead_rows(const Program *program, const Stage *stage)
{
    return fill_in(program, stage, "${copy} ${alias}", "", "");
}

/* A test that the copy has every row between two places of the clock. */
const char *
ahead_covers(const Program *program, const Stage *stage, const char *one, const char *other)
{
    return fill_in(program, stage,
                   "EXISTS (SELECT FROM ${range} WHERE ${one} >= low AND ${other} >= low\n"
                   "    AND (${one} <= high AND ${other} <= high OR high IS NULL))",
                   one, other);
}

/* The clock seldom goes back. */
const char *
ahead_drop_before(const Program *program, const Stage *stage, const char *place)
{
    return fill_in(program, stage,
                   "WITH moved AS (UPDATE ${range} SET low = ${one})\n"
                   "DELETE FROM ${copy} WHERE operand$ < ${one};\n",
                   place, "");
}
