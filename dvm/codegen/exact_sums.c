/* Counts, and what follows from sums that are the same in any order. */
#include "dvm/codegen/measure.h"

static const char EXACT_NUMBERS[] = "int2 int4 int8 numeric";

static const char *
unless_empty(const Measure *measure, const char *result)
{
    return measure_fill(measure, sql_format(measure->program->arena,
                                            "CASE WHEN ${a}_count > 0 THEN %s END", result));
}

static void
add_count(Measure *measure)
{
    if (measure->call->arguments.count)
        measure_add_count(measure);
}

static const char *
count(Measure *measure)
{
    return measure->call->arguments.count ? measure_fill(measure, "${a}_count") : "n";
}

static void
add_truths(Measure *measure)
{
    measure_add_count(measure);
    measure_add_sum(measure, "${a}_true", "count(*) FILTER (WHERE ${x})",
                    "sum(w) FILTER (WHERE ${x})", "0");
}

static const char *
truth(Measure *measure)
{
    bool is_any = name_among(measure->call->aggregate, "bool_or");
    return unless_empty(measure, is_any ? "${a}_true > 0" : "${a}_true = ${a}_count");
}

static bool
is_exact_number(const Measure *measure)
{
    return name_among(measure->type->base, EXACT_NUMBERS);
}

static bool
adds_exactly(const Measure *measure)
{
    return is_exact_number(measure) || name_among(measure->type->base, "interval money");
}

static void
add_total(Measure *measure)
{
    const char *type = measure->type->base;
    measure_add_count(measure);
    if (name_among(type, "numeric")) {
        measure_add_sum(measure, "${a}_sum", "sum(${x}) FILTER (WHERE scale(${x}) IS NOT NULL)",
                        "sum(${x}::numeric * w::numeric) FILTER (WHERE scale(${x}) IS NOT NULL)",
                        "0");
        /* Terms of one scale are finite or NaN, so one count can stand for the tally. */
        if (!measure->type->equal_may_differ)
            measure_add_sum(measure, "${a}_finite", "count(scale(${x}))",
                            "sum(w * num_nonnulls(scale(${x})))", "0");
        else
            measure_add_sum(
                measure, "${a}_tally", "sum(freshet.tally(${x})) FILTER (WHERE ${x} IS NOT NULL)",
                "sum(freshet.tally(${x}) * w::numeric) FILTER (WHERE ${x} IS NOT NULL)", "0");
    } else if (name_among(type, "interval")) {
        /* Multiplying an interval goes through floating point. */
        measure_add_sum(
            measure, "${a}_sum", "sum(${x})",
            "sum(CASE w WHEN 1 THEN ${x} WHEN -1 THEN -${x} ELSE ${x}::interval * w::float8 END)",
            "'0'");
    } else if (name_among(type, "money")) {
        measure_add_sum(measure, "${a}_sum", "sum(${x})", "sum(${x} * w)", "0::money");
    } else {
        measure_add_sum(measure, "${a}_sum", "sum(${x})",
                        name_among(type, "int8") ? "sum(${x}::numeric * w::numeric)"
                                                 : "sum(${x}::bigint * w)::bigint",
                        "0");
    }
}

static const char *
total(const Measure *measure)
{
    if (!name_among(measure->type->base, "numeric"))
        return "${a}_sum";
    return measure->type->equal_may_differ
               ? "freshet.total(${a}_sum, ${a}_tally, ${a}_count)"
               : "CASE WHEN ${a}_finite = ${a}_count THEN ${a}_sum ELSE 'NaN' END";
}

static const char *
sum_or_average(Measure *measure)
{
    const char *average = name_among(measure->type->base, "interval")
                              ? "%s / ${a}_count::float8"
                              : "(%s)::numeric / ${a}_count::numeric";
    bool is_average = name_among(measure->call->aggregate, "avg");
    return unless_empty(
        measure, sql_format(measure->program->arena, is_average ? average : "%s", total(measure)));
}

static void
add_squares(Measure *measure)
{
    add_total(measure);
    measure_add_sum(
        measure, "${a}_squares",
        "sum(${x}::numeric * ${x}::numeric) FILTER (WHERE scale(${x}) IS NOT NULL)",
        "sum(${x}::numeric * ${x}::numeric * w::numeric) FILTER (WHERE scale(${x}) IS NOT NULL)",
        "0");
}

static const char *
spread(Measure *measure)
{
    const char *name = measure->call->aggregate;
    return unless_empty(
        measure, sql_format(measure->program->arena, "freshet.%s(%s, ${a}_squares, ${a}_count, %s)",
                            *name == 's' ? "deviation" : "variance", total(measure),
                            name_among(name, "var_pop stddev_pop") ? "false" : "true"));
}

const MeasureKind count_measure = {"count", NULL, add_count, count, .rereads = false};
const MeasureKind truth_measure = {"bool_and bool_or every", NULL, add_truths, truth,
                                   .rereads = false};
const MeasureKind sum_measure = {"sum avg", adds_exactly, add_total, sum_or_average,
                                 .rereads = false};
const MeasureKind spread_measure = {"variance var_pop var_samp stddev stddev_pop stddev_samp",
                                    is_exact_number, add_squares, spread, .rereads = false};
