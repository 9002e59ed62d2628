/*
 * An ordered string_agg, array_agg, json_agg or jsonb_agg keeps its value, and the least and
 * greatest of its first sort key. New rows that all sort after those, or all before, are joined on.
 * After any other change the group is read again, as is one with a NULL sort key.
 */
#include "dvm/codegen/measure.h"

enum {
    SORT_KEY = 1,
    FILTER = 3
};

/* The result for the rows of `first`, followed by those of `second`. Neither is NULL. */
static const char *
joined(const Measure *measure, const char *first, const char *second)
{
    const char *name = measure->call->aggregate;
    const char *form = "${first} || ${second}";
    if (name_among(name, "string_agg"))
        form = "${first} || ${separator} || ${second}";
    else if (name_among(name, "json_agg"))
        form = "freshet.join_json(${first}::text, ', '${line}, ${second}::text)";
    Arena *arena = measure->program->arena;
    const Ordering *ordering = measure->call->ordering;
    const char *line = sql_format(
        arena, " || CASE WHEN starts_with(%s::text, '[null') THEN '' ELSE chr(10) || ' ' END",
        second);
    return sql_fill(arena, form, {"first", first}, {"second", second},
                    {"separator", ordering->constant ? ordering->constant : ""},
                    {"line", ordering->nests ? line : ""});
}

/* Whether all the sort keys of one result are greater than those of another. */
static const char *
is_above(const Measure *measure, const char *one, const char *other)
{
    return sql_format(measure->program->arena, "%s_least > %s_most", one, other);
}

/* The result for the rows of both, either of which may be NULL. */
static const char *
extended(const Measure *measure, const char *old, const char *new)
{
    bool is_descending = measure->call->ordering->is_descending;
    const char *appended = joined(measure, old, new);
    const char *prepended = joined(measure, new, old);
    return sql_fill(measure->program->arena,
                    "COALESCE(CASE WHEN ${is_above} THEN ${above}\n"
                    "    WHEN ${is_below} THEN ${below} END, ${new}, ${old})",
                    {"is_above", is_above(measure, new, old)},
                    {"is_below", is_above(measure, old, new)},
                    {"above", is_descending ? prepended : appended},
                    {"below", is_descending ? appended : prepended}, {"new", new}, {"old", old});
}

static void
add(Measure *measure)
{
    const Program *program = measure->program;
    const List *arguments = &measure->call->arguments;
    measure_quote(measure, "key", term_value(program, measure->stage, arguments->items[SORT_KEY]));
    measure_quote(measure, "filter",
                  arguments->count > FILTER
                      ? sql_format(program->arena, " FILTER (WHERE %s)",
                                   term_value(program, measure->stage, arguments->items[FILTER]))
                      : "");
    const char *old = measure_fill(measure, "old$.${own}");
    const char *new = measure_fill(measure, "change$.${own}");
    measure_quote(measure, "is_above", is_above(measure, new, old));
    measure_quote(measure, "is_below", is_above(measure, old, new));
    /* Where no delta needs the result, the UPDATE computes it, and so it is never copied. */
    bool upserts = measure->stage->upserts;
    measure_quote(measure, "value",
                  upserts ? extended(measure, measure_fill(measure, "x$.${own}"),
                                     measure_fill(measure, "p$.${own}"))
                          : extended(measure, old, new));
    measure_add(measure,
                (Accumulator){"${own}", "${call}", "${call} AS ${own}", upserts ? new : "${value}",
                              .is_large = true, .update = upserts ? "${value}" : NULL});
    measure_add(measure, (Accumulator){"${own}_least", "min(${key})${filter}",
                                       "min(${key})${filter} AS ${own}_least",
                                       .merge = "least(old$.${own}_least, change$.${own}_least)"});
    measure_add(measure, (Accumulator){"${own}_most", "max(${key})${filter}",
                                       "max(${key})${filter} AS ${own}_most",
                                       .merge = "greatest(old$.${own}_most, change$.${own}_most)"});
    measure_add(
        measure,
        (Accumulator){
            "${own}_has_nulls", "count(*)${filter} > count(${key})${filter}",
            "bool_and(w = 1 AND (${key}) IS NOT NULL)${filter} AS ${own}_adds",
            "CASE WHEN change$.${own}_adds IS NULL THEN old$.${own}_has_nulls IS TRUE\n"
            "    WHEN change$.${own}_adds AND old$.${own}_has_nulls IS NOT TRUE\n"
            "        AND (old$.${own}_most IS NULL OR ${is_above} OR ${is_below}) THEN false END",
            .lost = "(after).${own}_has_nulls IS NULL"});
}

static const char *
result(Measure *measure)
{
    return measure_fill(measure, "${own}");
}

const MeasureKind concatenation_measure = {
    "string_agg array_agg json_agg jsonb_agg", NULL, add, result, .rereads = true, .grows = true};
