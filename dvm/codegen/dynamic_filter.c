/* A comparison with one value that moves. Only rows between its old and new places change sides. */
#include "dvm/codegen/rule.h"
#include "dvm/ir/predicate.h"

/* The stage's variables. */
static const char CROSSED[] = "crossed";
static const char MOVE[] = "move";

static const char *
test(const Program *program, const Stage *stage, const char *value)
{
    return sql_format(program->arena, "(%s) %s %s",
                      term_value(program, stage, stage->filter.operand),
                      comparison_symbol(stage->filter.comparison), value);
}

static const char *
threshold(const Program *program, const Stage *stage, const char *from)
{
    return sql_format(
        program->arena, "(SELECT %s FROM %s)",
        term_value(program, stage, expr_column(program->arena, stage->filter.threshold)), from);
}

static const char *
current(const Program *program, const Stage *stage)
{
    return threshold(program, stage, term_rows(program, stage_input(stage, 1)));
}

static const char *
define(Program *program, Stage *stage)
{
    return sql_format(program->arena, "SELECT %s1 AS w FROM %s",
                      term_outputs(program, stage, test(program, stage, current(program, stage))),
                      term_rows(program, stage->input));
}

static const char *
place(const Program *program, const Stage *stage, const char *which)
{
    return sql_format(program->arena, "%s.%s", term_variable_name(program, stage, MOVE), which);
}

static const char *
note_move(Program *program, const Stage *stage, const char *before, const char *after)
{
    return sql_format(program->arena, "SELECT %s AS before, %s AS after INTO %s;\n", before, after,
                      term_variable(program, stage, MOVE, "record"));
}

static const char *
flips(Program *program, const Stage *stage)
{
    return sql_format(program->arena, "(%s) IS DISTINCT FROM (%s)",
                      test(program, stage, place(program, stage, "before")),
                      test(program, stage, place(program, stage, "after")));
}

static const char *
has_null(Program *program, const Stage *stage)
{
    return sql_format(program->arena, "%s IS NULL OR %s IS NULL", place(program, stage, "before"),
                      place(program, stage, "after"));
}

/*
 * Between two places that are not NULL, this holds of every row that flips, and can use an index.
 * Text may sort otherwise in the operand's collation, so it tries both directions.
 */
static const char *
is_between(Program *program, const Stage *stage)
{
    Arena *arena = program->arena;
    const Field *value = input_field(stage_input(stage, 1), stage->filter.threshold);
    const char *range = "(${x}) BETWEEN SYMMETRIC ${before} AND ${after}";
    if (stage->filter.comparison == COMPARE_EQUAL || stage->filter.comparison == COMPARE_NOT_EQUAL)
        range = "(${x}) = ${before} OR (${x}) = ${after}";
    else if (name_among(value->type.base,
                        "int2 int4 int8 numeric float4 float8 date timestamp timestamptz"))
        range = "(${x}) BETWEEN least(${before}, ${after}) AND greatest(${before}, ${after})";
    return sql_fill(arena, range, {"before", place(program, stage, "before")},
                    {"after", place(program, stage, "after")},
                    {"x", term_value(program, stage, stage->filter.operand)});
}

/* Where the rows between its two places are looked for. */
static const char *
searched_rows(const Program *program, const Stage *stage)
{
    return stage->filter.ahead ? ahead_rows(program, stage) : term_rows(program, stage->input);
}

static const char *
stays_in_copy(Program *program, const Stage *stage)
{
    return ahead_covers(program, stage, place(program, stage, "before"),
                        place(program, stage, "after"));
}

/* Statements that return true if a row would change sides, were the second input `fresh`. */
const char *
dynamic_filter_crossed(Program *program, Stage *stage, const char *fresh)
{
    Arena *arena = program->arena;
    const char *from =
        sql_format(arena, "(%s) %s", fresh, term_alias(program, stage_input(stage, 1)));
    return sql_format(
        arena,
        "%s%sPERFORM FROM %s WHERE (%s OR %s) AND %s LIMIT 1;\nIF FOUND THEN RETURN true; END IF;\n",
        note_move(program, stage, current(program, stage), threshold(program, stage, from)),
        stage->filter.ahead
            ? term_if(program, sql_format(arena, "NOT %s", stays_in_copy(program, stage)),
                      "RETURN true;\n")
            : "",
        searched_rows(program, stage), has_null(program, stage), is_between(program, stage),
        flips(program, stage));
}

static const char *
crossed_variable(Program *program, const Stage *stage)
{
    return term_variable(program, stage, CROSSED,
                         sql_format(program->arena, "%s[] := '{}'", program_view(program, stage)));
}

/* The statement that finds the rows of `from` that change sides, and pass a further test. */
static const char *
find_crossed(Program *program, Stage *stage, const char *from, const char *also)
{
    Arena *arena = program->arena;
    const char *query = sql_format(
        arena,
        "SELECT %sside$.w\nFROM %s, LATERAL (VALUES (%s, -1), (%s, 1)) side$ (flag, w)\nWHERE %s AND (%s)",
        term_outputs(program, stage, "side$.flag"), from,
        test(program, stage, place(program, stage, "before")),
        test(program, stage, place(program, stage, "after")), flips(program, stage), also);
    return sql_format(arena, "%s := %s;\n", crossed_variable(program, stage),
                      delta_array(program, stage, query));
}

static const char *
search(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const char *input = term_rows(program, stage->input);
    const char *between = is_between(program, stage);
    const char *everywhere = term_scanning(
        program, "true",
        term_if_else(program, has_null(program, stage), find_crossed(program, stage, input, "true"),
                     find_crossed(program, stage, input, between)));
    if (!stage->filter.ahead)
        return everywhere;
    return term_if_else(
        program, stays_in_copy(program, stage),
        sql_format(
            arena, "%s%s", find_crossed(program, stage, ahead_rows(program, stage), between),
            term_if(program,
                    sql_format(arena, "cardinality(%s) > 0", crossed_variable(program, stage)),
                    ahead_drop_before(program, stage, place(program, stage, "before")))),
        sql_format(arena, "%s%s", everywhere,
                   term_scanning(program, NULL, ahead_fill(program, stage))));
}

/* Changed rows are tested against the old place, and the rows that cross then make up the
 * difference. */
static const char *
changes(const Program *program, Stage *stage)
{
    return sql_format(
        program->arena, "SELECT %s%s.w FROM %s\nUNION ALL SELECT * FROM unnest(%s)",
        term_outputs(program, stage, test(program, stage, place(program, stage, "before"))),
        term_alias(program, stage->input), delta_rows(program, stage->input),
        term_variable_name(program, stage, CROSSED));
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const Input *value = stage_input(stage, 1);
    const char *moved = delta_any(program, value->stage);
    const char *before = sql_format(
        arena, "CASE WHEN %s THEN %s ELSE %s END", moved,
        threshold(program, stage, sql_format(arena, "%s WHERE w < 0", delta_rows(program, value))),
        current(program, stage));
    return sql_format(
        arena, "%s := '{}';\n%s%s%s%s", crossed_variable(program, stage),
        note_move(program, stage, before, current(program, stage)),
        stage->filter.ahead
            ? term_if(program, delta_any(program, stage->input->stage), ahead_apply(program, stage))
            : "",
        term_if(program, moved, search(program, stage)),
        stage->streams ? ""
                       : sql_format(arena, "%s := %s;\n", delta_name(program, stage),
                                    delta_net_array(program, stage, changes(program, stage))));
}

const Rule dynamic_filter_rule = {"dynamic filter", "the change and the rows that cross",
                                  .define = define, .apply = apply, .changes = changes};
