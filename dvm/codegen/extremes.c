/* min and max keep the start of a group's sorted values. What sorts after its end is not known. */
#include "dvm/codegen/measure.h"

/* How many values that is. */
#define KEPT "32"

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
    measure_add_count(measure);
    measure_add(
        measure,
        (Accumulator){
            "${best}",
            "(array_agg(${x} ORDER BY ${x} ${order}) FILTER (WHERE ${x} IS NOT NULL))[1:" KEPT "]",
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

const MeasureKind extreme_measure = {"min max", accepts, add, result, false};
