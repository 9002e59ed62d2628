/*
 * A percentile keeps a band of its group's sorted values, around the wanted rank, and the number of
 * rows below it. See freshet.move_band(). The group is read again once that rank has left the band.
 * An array of fractions has a band for each.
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
    measure_quote(measure, "row", row);
    measure_define(measure, "rank",
                   interpolates
                       ? "(${fraction} * (${row}${a}_count - 1)::float8)"
                       : "greatest(ceil(${fraction} * ${row}${a}_count::float8) - 1::float8, 0)");
    measure_define(measure, "first",
                   "${row}${band}_values[width_bucket(floor(${rank})::bigint - ${row}${band}_below,"
                   " ${row}${band}_ranks)]");
    measure_define(measure, "second",
                   "${row}${band}_values[width_bucket(ceil(${rank})::bigint - ${row}${band}_below,"
                   " ${row}${band}_ranks)]");
}

static void
add_band(Measure *measure)
{
    define_ranks(measure, "(after).");
    measure_define(measure, "known", "FILTER (WHERE ${x} IS NOT NULL)");
    measure_add_count(measure);
    measure_add(
        measure,
        (Accumulator){
            "${band}_values", "array_agg(${x} ORDER BY ${x}) ${known}",
            "array_agg(${x}) ${known} AS ${band}_values, array_agg(w) ${known} AS ${band}_w",
            "${band}$.items", "(after).${a}_count > 0 AND num_nulls(${first}, ${second}) > 0",
            "freshet.make_band(x$.${band}_values, ${fraction}) ${band}$",
            "freshet.move_band(old$.${band}_values, old$.${band}_ranks, old$.${band}_below,"
            " old$.${a}_count,\n    change$.${band}_values, change$.${band}_w, ${fraction}) ${band}$",
            .is_large = true});
    measure_add(measure,
                (Accumulator){"${band}_ranks", .merge = "${band}$.ranks", .is_large = true});
    measure_add(measure, (Accumulator){"${band}_below", .merge = "${band}$.below"});
}

/* The server itself interpolates, between the two values. */
static const char *
band_result(Measure *measure)
{
    define_ranks(measure, "");
    return measure_fill(
        measure,
        name_among(measure->call->aggregate, "percentile_cont")
            ? "(SELECT percentile_cont(${rank} - floor(${rank})) WITHIN GROUP (ORDER BY v)\n"
              "    FROM (VALUES (${first}), (${second})) x$ (v))"
            : "${first}");
}

/* The measure for one fraction: the call's only one, or that at `index` in its array. */
static Measure
band_of(const Measure *measure, int index)
{
    Arena *arena = measure->program->arena;
    const Ordering *ordering = measure->call->ordering;
    Measure band = *measure;
    band.parts = list_clone(arena, &measure->parts);
    measure_quote(&band, "fraction",
                  ordering->fractions.count ? ordering->fractions.items[index]
                                            : ordering->constant);
    measure_define(&band, "band", index ? sql_format(arena, "${own}_%d", index + 1) : "${own}");
    return band;
}

static void
add(Measure *measure)
{
    const List *fractions = &measure->call->ordering->fractions;
    for (int i = 0; i < (fractions->count ? fractions->count : 1); i++) {
        if (fractions->count && !fractions->items[i])
            continue;
        Measure band = band_of(measure, i);
        add_band(&band);
    }
}

/* A NULL fraction gives a NULL element, and a group with no values no array. */
static const char *
result(Measure *measure)
{
    Arena *arena = measure->program->arena;
    const List *fractions = &measure->call->ordering->fractions;
    if (!fractions->count) {
        Measure band = band_of(measure, 0);
        return band_result(&band);
    }
    /* A bare NULL would turn an array of a domain into one of its base type. */
    const char *null =
        name_among(measure->call->aggregate, "percentile_cont")
            ? "NULL"
            : term_null(measure->program,
                        input_field(measure->stage->input,
                                    ((Expr *)measure->call->arguments.items[0])->column));
    List elements = {0};
    for (int i = 0; i < fractions->count; i++) {
        if (!fractions->items[i]) {
            list_add(arena, &elements, null);
            continue;
        }
        Measure band = band_of(measure, i);
        list_add(arena, &elements, band_result(&band));
    }
    measure_quote(measure, "elements", list_join(arena, &elements, ",\n    "));
    return measure_fill(measure, "CASE WHEN ${a}_count > 0 THEN ARRAY[${elements}] END");
}

const MeasureKind percentile_measure = {"percentile_cont percentile_disc", accepts, add, result,
                                        .rereads = true};
