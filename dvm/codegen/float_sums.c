/*
 * Sums and averages of floats. Each term is cut into three integers, which add up exactly in any
 * order. freshet.float_sum() rounds their total once, or says that the group must be read, and the
 * server's own sum is then kept until a term changes.
 */
#include "dvm/codegen/measure.h"

/* 2^62, the ratio of each integer's unit to the next one's. */
#define BASE "4611686018427387904"

/* The server adds a sum of reals in single precision, which is further from the true sum. */
static bool
accepts(const Measure *measure)
{
    return name_among(measure->type->base,
                      name_among(measure->call->aggregate, "avg") ? "float4 float8" : "float8");
}

/* A term that is too large, infinite or NaN is irregular. A positive zero is no term at all. */
static void
add(Measure *measure)
{
    measure_define(measure, "v", "${x}::float8");
    measure_define(measure, "fits", "FILTER (WHERE abs(${v}) < " BASE "::float8)");
    measure_define(measure, "irregular", "FILTER (WHERE abs(${v}) >= " BASE "::float8)");
    measure_define(measure, "terms",
                   "FILTER (WHERE ${v} <> 0::float8 OR float8send(${v}) <> float8send(0))");
    measure_define(measure, "rest", "((${v} - trunc(${v})) * " BASE "::float8)");
    measure_define(measure, "high", "trunc(${v})::bigint");
    measure_define(measure, "middle", "trunc(${rest})::bigint");
    measure_define(measure, "low", "trunc((${rest} - trunc(${rest})) * " BASE "::float8)::bigint");
    measure_add_count(measure);
    measure_add_sum(measure, "${a}_terms", "count(*) ${terms}", "sum(w) ${terms}", "0");
    measure_add_sum(measure, "${a}_irregular", "count(*) ${irregular}", "sum(w) ${irregular}", "0");
    measure_add_sum(measure, "${a}_exact",
                    "(sum(${high}) ${fits} * " BASE "::numeric + sum(${middle}) ${fits})"
                    " * " BASE "::numeric\n        + sum(${low}) ${fits}",
                    "sum(((${high}::numeric * " BASE "::numeric + ${middle}::numeric)"
                    " * " BASE "::numeric\n        + ${low}::numeric) * w::numeric) ${fits}",
                    "0");
    measure_add_sum(measure, "${a}_size",
                    "sum(abs(${high})) ${fits} * " BASE "::numeric + sum(abs(${middle})) ${fits}",
                    "sum(abs(${high}::numeric * " BASE "::numeric + ${middle}::numeric)"
                    " * w::numeric) ${fits}",
                    "0");
    measure_add(
        measure,
        (Accumulator){
            "${a}_read", "sum(${v})", "count(*) ${terms} > 0 AS ${a}_moved",
            "CASE WHEN NOT change$.${a}_moved THEN nullif(old$.${a}_read, 0::float8) END",
            .lost =
                "(after).${a}_read IS NULL AND freshet.float_sum((after).${a}_exact,"
                " (after).${a}_size,\n    (after).${a}_terms, (after).${a}_irregular) IS NULL"});
}

/* The server's own last step gives an average, as a division could complain of underflow. */
static const char *
result(Measure *measure)
{
    measure_define(measure, "sum",
                   "COALESCE(${a}_read,"
                   " freshet.float_sum(${a}_exact, ${a}_size, ${a}_terms, ${a}_irregular))");
    return measure_fill(measure, name_among(measure->call->aggregate, "avg")
                                     ? "CASE WHEN ${a}_count > 0 THEN"
                                       " float8_avg(ARRAY[${a}_count, 0::float8 + ${sum}, 0]) END"
                                     : "CASE WHEN ${a}_count > 0 THEN ${sum} END");
}

const MeasureKind float_sum_measure = {"sum avg", accepts, add, result, .rereads = true};
