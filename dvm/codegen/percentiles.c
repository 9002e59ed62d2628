/*
 * A percentile keeps a band of its group's sorted values, around the wanted rank, and the number of
 * rows below it. See freshet.move_band(). The group is read again once that rank has left the band.
 */
#include "dvm/codegen/measure.h"

static bool
accepts(const Measure *measure)
{
    return *measure->type->base && *measure->type->base != '_' && measure->type->equals;
}

/* Ranks count from 0, and are computed as the server does. `row` names the state's row. */
static void
define_ranks(Measure *measure, const char *row)
{
    bool interpolates = name_among(measure->call->aggregate, "percentile_cont");
    measure_quote(measure, "fraction", measure->call->ordering->constant);
    measure_quote(measure, "row", row);
    measure_define(measure, "rank",
                   interpolates
                       ? "(${fraction} * (${row}${a}_count - 1)::float8)"
                       : "greatest(ceil(${fraction} * ${row}${a}_count::float8) - 1::float8, 0)");
    measure_define(measure, "first",
                   "${row}${own}_values[width_bucket(floor(${rank})::bigint - ${row}${own}_below,"
                   " ${row}${own}_ranks)]");
    measure_define(measure, "second",
                   "${row}${own}_values[width_bucket(ceil(${rank})::bigint - ${row}${own}_below,"
                   " ${row}${own}_ranks)]");
}

static void
add(Measure *measure)
{
    define_ranks(measure, "(after).");
    measure_define(measure, "known", "FILTER (WHERE ${x} IS NOT NULL)");
    measure_add_count(measure);
    measure_add(
        measure,
        (Accumulator){
            "${own}_values", "array_agg(${x} ORDER BY ${x}) ${known}",
            "array_agg(${x}) ${known} AS ${own}_values, array_agg(w) ${known} AS ${own}_w",
            "${own}$.items", "(after).${a}_count > 0 AND num_nulls(${first}, ${second}) > 0",
            "freshet.make_band(x$.${own}_values, ${fraction}) ${own}$",
            "freshet.move_band(old$.${own}_values, old$.${own}_ranks, old$.${own}_below,"
            " old$.${a}_count,\n    change$.${own}_values, change$.${own}_w, ${fraction}) ${own}$",
            .is_large = true});
    measure_add(measure, (Accumulator){"${own}_ranks", .merge = "${own}$.ranks", .is_large = true});
    measure_add(measure, (Accumulator){"${own}_below", .merge = "${own}$.below"});
}

/* The server itself interpolates, between the two values. */
static const char *
result(Measure *measure)
{
    define_ranks(measure, "");
    return measure_fill(
        measure,
        name_among(measure->call->aggregate, "percentile_cont")
            ? "(SELECT percentile_cont(${rank} - floor(${rank})) WITHIN GROUP (ORDER BY v)\n"
              "    FROM (VALUES (${first}), (${second})) x$ (v))"
            : "${first}");
}

const MeasureKind percentile_measure = {"percentile_cont percentile_disc", accepts, add, result,
                                        .rereads = true};
