/* min and max keep the start of a group's sorted values. What sorts after its end is not known. */
#include <math.h>

#include "dvm/codegen/measure.h"

/* How many values that is. */
#define KEPT "32"
#define SAMPLE "'10000'"
static const double KEPT_VALUES = 32;
static const double LARGEST_SHARE = 0.1;

static const char FROM_SORT[] =
    "(array_agg(${x} ORDER BY ${x} ${order}) FILTER (WHERE ${x} IS NOT NULL))[1:" KEPT "]";

/*
 * Large groups are filled without a sort. All values past a threshold are the start of the sorted
 * ones, whatever the threshold, so a sample can set it. A group with none keeps just its best.
 * An input too small for a sample has no threshold.
 */
static const char FROM_SAMPLE[] =
    "COALESCE((SELECT array_agg(v ORDER BY v ${order}) FROM (\n"
    "    SELECT v FROM (SELECT unnest(array_agg(${x}) FILTER (\n"
    "        WHERE COALESCE(${x} ${within} ${sampled}, num_nonnulls(${x}) = 1)))) x$ (v)\n"
    "    ORDER BY v ${order} LIMIT " KEPT ") x$),\n"
    "    CASE WHEN count(${x}) > 0 THEN ARRAY[${aggregate}(${x})] END)";

static bool
accepts(const Measure *measure)
{
    return *measure->type->base && *measure->type->base != '_';
}

static void
add(Measure *measure)
{
    bool greatest = name_among(measure->call->aggregate, "max");
    measure_define(measure, "best", "${a}_${aggregate}");
    measure_define(measure, "order", greatest ? "DESC" : "ASC");
    measure_define(measure, "within", greatest ? ">=" : "<=");
    measure_define(measure, "spelling",
                   measure->type->equal_may_differ ? ", v::text COLLATE \"C\"" : "");
    measure_quote(measure, "input", term_rows(measure->program, measure->stage->input));
    double share = KEPT_VALUES / fmax(measure->stage->keyed.group_rows, 1);
    measure_quote(measure, "share", arena_printf(measure->program->arena, "%.6f", share));
    measure_define(measure, "sampled",
                   "(SELECT percentile_disc(${share}::float8) WITHIN GROUP (ORDER BY v ${order})\n"
                   "        FROM (SELECT ${x} FROM ${input} LIMIT " SAMPLE ") x$ (v)\n"
                   "        HAVING count(*) = " SAMPLE ")");
    measure_add_count(measure);
    measure_add(
        measure,
        (Accumulator){
            "${best}", measure->is_first_fill && share < LARGEST_SHARE ? FROM_SAMPLE : FROM_SORT,
            "array_agg(${x}) FILTER (WHERE ${x} IS NOT NULL) AS ${best},\n"
            "    array_agg(w) FILTER (WHERE ${x} IS NOT NULL) AS ${best}_w",
            "(SELECT (array_agg(v ORDER BY v ${order}))[1:" KEPT "] FROM (\n"
            "    SELECT v, generate_series(1, least(sum(w), " KEPT ")) FROM (\n"
            "        SELECT unnest(old$.${best}) AS v, 1 AS w UNION ALL\n"
            "        SELECT unnest(change$.${best}), unnest(change$.${best}_w)) x$\n"
            "    WHERE COALESCE(cardinality(old$.${best}), 0) = COALESCE(old$.${a}_count, 0)\n"
            "        OR v ${within} old$.${best}[cardinality(old$.${best})]\n"
            "    GROUP BY v${spelling}) x$)",
            .lost = "(after).${a}_count > 0 AND (after).${best} IS NULL"});
}

static const char *
result(Measure *measure)
{
    return measure_fill(measure, "${a}_${aggregate}[1]");
}

const MeasureKind extreme_measure = {"min max", accepts, add, result, .rereads = false};
