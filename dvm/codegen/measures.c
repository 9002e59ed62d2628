/* The running state of each aggregate, and how its exact result follows from that. */
#include "dvm/codegen/rule.h"

/* How many of a group's best values min and max keep. */
#define KEPT "32"

static const char INTEGERS[] = "int2 int4 int8";
static const char SPREADS[] = "variance var_pop var_samp stddev stddev_pop stddev_samp";

typedef struct Measure {
    const Program *program;
    const char *aggregate;
    const ColumnType *type;
    const char *x;    /* the argument */
    const char *name; /* starts the names of its accumulators; equal arguments share them */
    List *accumulators;
} Measure;

static Measure
measure_of(const Program *program, const Stage *stage, const Field *column, List *accumulators)
{
    Arena *arena = program->arena;
    static const ColumnType none = {.base = ""};
    Measure measure = {.program = program,
                       .type = &none,
                       .aggregate = column->value->aggregate,
                       .accumulators = accumulators};
    if (column->value->arguments.count) {
        const Expr *value = column->value->arguments.items[0];
        const Field *argument = input_field(stage->input, value->column);
        measure.type = &argument->type;
        measure.x = term_value(program, stage, value);
        measure.name = sql_format(arena, "a%d", argument->number);
    }
    return measure;
}

bool
measures_can_run(const Program *program, const Stage *stage)
{
    for (int i = stage->keys.count; i < stage->fields.count; i++) {
        const Field *column = stage->fields.items[i];
        const char *name = column->value->aggregate;
        if (!name)
            return false;
        if (name_among(name, "count bool_and bool_or every"))
            continue;
        const char *type = measure_of(program, stage, column, NULL).type->base;
        bool exact = name_among(type, INTEGERS) || name_among(type, "numeric");
        if (name_among(name, "min max") ? !*type || *type == '_'
            : name_among(name, SPREADS) ? !exact
                                        : !exact && !name_among(type, "interval money"))
            return false;
    }
    return true;
}

static const char *
fill(const Measure *measure, const char *text)
{
    bool greatest = name_among(measure->aggregate, "max");
    return text ? sql_fill(measure->program->arena, text, {"x", measure->x}, {"a", measure->name},
                           {"best", measure->aggregate}, {"order", greatest ? "DESC" : "ASC"},
                           {"within", greatest ? ">=" : "<="},
                           {"spelling",
                            measure->type->equal_may_differ ? ", v::text COLLATE \"C\"" : ""})
                : NULL;
}

static void
add(List *accumulators, Arena *arena, Accumulator accumulator)
{
    for (int i = 0; i < accumulators->count; i++)
        if (name_among(((Accumulator *)accumulators->items[i])->name, accumulator.name))
            return;
    Accumulator *copy = arena_make(arena, Accumulator);
    *copy = accumulator;
    list_add(arena, accumulators, copy);
}

static Accumulator
additive(Arena *arena, const char *name, const char *all, const char *changes, const char *zero)
{
    return (Accumulator){
        .name = name,
        .fill = sql_format(arena, "COALESCE(%s, %s)", all, zero),
        .changes = sql_format(arena, "COALESCE(%s, %s) AS %s", changes, zero, name),
        .merge = sql_format(arena, "COALESCE(old$.%s + change$.%s, change$.%s)", name, name, name)};
}

static void
add_sum(const Measure *measure, const char *name, const char *all, const char *changes,
        const char *zero)
{
    Arena *arena = measure->program->arena;
    add(measure->accumulators, arena,
        additive(arena, fill(measure, name), fill(measure, all), fill(measure, changes), zero));
}

static void
add_total(const Measure *measure)
{
    const char *type = measure->type->base;
    if (name_among(type, "numeric")) {
        add_sum(measure, "${a}_sum", "sum(${x}) FILTER (WHERE scale(${x}) IS NOT NULL)",
                "sum(${x}::numeric * w::numeric) FILTER (WHERE scale(${x}) IS NOT NULL)", "0");
        /* Terms of one scale are finite or NaN, so one count can stand for the tally. */
        if (!measure->type->equal_may_differ)
            add_sum(measure, "${a}_finite", "count(scale(${x}))",
                    "sum(w * num_nonnulls(scale(${x})))", "0");
        else
            add_sum(measure, "${a}_tally",
                    "sum(freshet.tally(${x})) FILTER (WHERE ${x} IS NOT NULL)",
                    "sum(freshet.tally(${x}) * w::numeric) FILTER (WHERE ${x} IS NOT NULL)", "0");
    } else if (name_among(type, "interval")) {
        /* Multiplying an interval goes through floating point. */
        add_sum(
            measure, "${a}_sum", "sum(${x})",
            "sum(CASE w WHEN 1 THEN ${x} WHEN -1 THEN -${x} ELSE ${x}::interval * w::float8 END)",
            "'0'");
    } else if (name_among(type, "money")) {
        add_sum(measure, "${a}_sum", "sum(${x})", "sum(${x} * w)", "0::money");
    } else {
        add_sum(measure, "${a}_sum", "sum(${x})",
                name_among(type, "int8") ? "sum(${x}::numeric * w::numeric)"
                                         : "sum(${x}::bigint * w)::bigint",
                "0");
    }
}

/* The array is the start of the group's sorted values. What sorts after its end is not known. */
static void
add_extreme(const Measure *measure)
{
    add(measure->accumulators, measure->program->arena,
        (Accumulator){
            fill(measure, "${a}_${best}"),
            fill(measure, "(array_agg(${x} ORDER BY ${x} ${order}) FILTER (WHERE ${x} IS NOT NULL))"
                          "[1:" KEPT "]"),
            fill(measure, "array_agg(${x}) FILTER (WHERE ${x} IS NOT NULL) AS ${a}_${best},\n"
                          "    array_agg(w) FILTER (WHERE ${x} IS NOT NULL) AS ${a}_${best}_w"),
            fill(
                measure,
                "(SELECT (array_agg(v ORDER BY v ${order}))[1:" KEPT "] FROM (\n"
                "    SELECT v, generate_series(1, least(sum(w), " KEPT ")) FROM (\n"
                "        SELECT unnest(old$.${a}_${best}) AS v, 1 AS w UNION ALL\n"
                "        SELECT unnest(change$.${a}_${best}), unnest(change$.${a}_${best}_w)) x$\n"
                "    WHERE COALESCE(cardinality(old$.${a}_${best}), 0) = COALESCE(old$.${a}_count, 0)\n"
                "        OR v ${within} old$.${a}_${best}[cardinality(old$.${a}_${best})]\n"
                "    GROUP BY v${spelling}) x$)"),
            fill(measure, "(after).${a}_count > 0 AND (after).${a}_${best} IS NULL")});
}

static void
add_measure(const Measure *measure)
{
    const char *name = measure->aggregate;
    add_sum(measure, "${a}_count", "count(${x})", "sum(w * num_nonnulls(${x}))", "0");
    if (name_among(name, "min max"))
        add_extreme(measure);
    else if (name_among(name, "bool_and bool_or every"))
        add_sum(measure, "${a}_true", "count(*) FILTER (WHERE ${x})", "sum(w) FILTER (WHERE ${x})",
                "0");
    else if (!name_among(name, "count"))
        add_total(measure);
    if (name_among(name, SPREADS))
        add_sum(
            measure, "${a}_squares",
            "sum(${x}::numeric * ${x}::numeric) FILTER (WHERE scale(${x}) IS NOT NULL)",
            "sum(${x}::numeric * ${x}::numeric * w::numeric) FILTER (WHERE scale(${x}) IS NOT NULL)",
            "0");
}

/* A key must be shown as one of its rows has it: not 1.0 once only 1.00 is left. */
static void
add_spelling(const Program *program, const Stage *stage, List *accumulators)
{
    Arena *arena = program->arena;
    Terms keys = terms_input_keys(program, stage);
    List given = {0};
    List shown = {0};
    for (int i = 0; i < keys.texts.count; i++) {
        const Field *key = stage->keys.items[i];
        if (((Field *)keys.fields.items[i])->type.equal_may_differ && !key->is_exact_key) {
            list_add(arena, &given, keys.texts.items[i]);
            list_add(arena, &shown, measures_key(program, key));
        }
    }
    if (!given.count)
        return;
    const char *spelling = terms_spelling(program, list_join(arena, &given, ", "));
    add(accumulators, arena,
        (Accumulator){
            "alike",
            sql_format(arena, "CASE WHEN min(%s) = max(%s) THEN count(*) ELSE 1 END", spelling,
                       spelling),
            sql_format(arena, "array_agg(%s) AS spellings, array_agg(w) AS weights", spelling),
            sql_format(arena,
                       "COALESCE(old$.alike, 0) + (SELECT COALESCE(sum(w), 0)\n"
                       "    FROM unnest(change$.spellings, change$.weights) x$ (spelling, w)\n"
                       "    WHERE spelling = %s)",
                       terms_spelling(program, list_join(arena, &shown, ", "))),
            "(after).alike < 1"});
}

const char *
measures_key(const Program *program, const Field *key)
{
    return sql_format(program->arena,
                      "CASE WHEN old$.t$ IS NULL THEN change$.c%d ELSE old$.c%d END", key->number,
                      key->number);
}

List
measures_accumulators(const Program *program, const Stage *stage)
{
    List accumulators = {0};
    add(&accumulators, program->arena, additive(program->arena, "n", "count(*)", "sum(w)", "0"));
    for (int i = stage->keys.count; i < stage->fields.count; i++) {
        Measure measure = measure_of(program, stage, stage->fields.items[i], &accumulators);
        if (measure.x)
            add_measure(&measure);
    }
    add_spelling(program, stage, &accumulators);
    return accumulators;
}

const char *
measures_result(const Program *program, const Stage *stage, const Field *column)
{
    Arena *arena = program->arena;
    Measure measure = measure_of(program, stage, column, NULL);
    const char *name = column->value->aggregate;
    if (name_among(name, "count"))
        return measure.x ? fill(&measure, "${a}_count") : "n";
    if (name_among(name, "min max"))
        return fill(&measure, "${a}_${best}[1]");

    const char *type = measure.type->base;
    const char *total = !name_among(type, "numeric") ? "${a}_sum"
                        : !measure.type->equal_may_differ
                            ? "CASE WHEN ${a}_finite = ${a}_count THEN ${a}_sum ELSE 'NaN' END"
                            : "freshet.total(${a}_sum, ${a}_tally, ${a}_count)";
    const char *result = total;
    if (name_among(name, "bool_or"))
        result = "${a}_true > 0";
    else if (name_among(name, "bool_and every"))
        result = "${a}_true = ${a}_count";
    else if (name_among(name, "avg"))
        result = sql_format(arena,
                            name_among(type, "interval") ? "%s / ${a}_count::float8"
                                                         : "(%s)::numeric / ${a}_count::numeric",
                            total);
    else if (name_among(name, SPREADS))
        result = sql_format(arena, "freshet.%s(%s, ${a}_squares, ${a}_count, %s)",
                            *name == 's' ? "deviation" : "variance", total,
                            name_among(name, "var_pop stddev_pop") ? "false" : "true");
    return fill(&measure, sql_format(arena, "CASE WHEN ${a}_count > 0 THEN %s END", result));
}
