/*
 * A window over large partitions. It is evaluated over a run of rows around each change, with
 * enough rows on either side for their frames. A running total or a rank goes on from the stored
 * result of the anchor, which is the last row before those that can have changed.
 *
 * A NULL among the keys or in the first sort key is rare and defeats the comparisons, so it sends a
 * change the general way, by whole partitions.
 */
#include <string.h>

#include "dvm/codegen/rule.h"

static const SortKey *
first_key(const Stage *stage)
{
    return list_at(&stage->keyed.runs->order, 0);
}

bool
window_can_use_runs(const Program *program, const Stage *stage)
{
    if (!stage->keyed.runs)
        return false;
    List row_key = stage_origins(program->arena, stage, &stage->row_key);
    List keys = terms_input_keys(program, stage).fields;
    return field_has_ranges(input_field(stage->input, first_key(stage)->column)) &&
           store_can_upsert(&row_key) && (!keys.count || store_can_upsert(&keys));
}

static const char *
sort_order(const Program *program, const Stage *stage, bool reversed)
{
    Arena *arena = program->arena;
    const List *order = &stage->keyed.runs->order;
    List items = {0};
    for (int i = 0; i < order->count; i++) {
        const SortKey *key = order->items[i];
        bool nulls_first = strstr(key->direction, "NULLS") ? strstr(key->direction, "FIRST") != NULL
                                                           : sort_key_descends(key);
        /* The first has no NULLs, so it can take the place for them that an index has. */
        const char *nulls = !i ? "" : nulls_first != reversed ? " NULLS FIRST" : " NULLS LAST";
        list_add(arena, &items,
                 sql_format(arena, "%s%s%s",
                            term_value(program, stage, expr_column(arena, key->column)),
                            sort_key_descends(key) != reversed ? " DESC" : "", nulls));
    }
    return list_join(arena, &items, ", ");
}

/* The input's rows in the partition of start$, up to the comparison that their first sort key must
 * pass. */
static const char *
partition_rows(const Program *program, const Stage *stage)
{
    Arena *arena = program->arena;
    Terms keys = terms_input_keys(program, stage);
    List tests = {0};
    for (int i = 0; i < keys.texts.count; i++)
        list_add(arena, &tests,
                 sql_format(arena, "%s %s start$.c%d AND ", keys.texts.items[i],
                            ((Field *)keys.fields.items[i])->type.equals,
                            ((Field *)keys.fields.items[i])->number));
    return sql_format(arena, "%s WHERE %s%s", term_rows(program, stage->input),
                      list_join(arena, &tests, ""),
                      term_value(program, stage, expr_column(arena, first_key(stage)->column)));
}

/*
 * The rows over which a run is evaluated. Column back$ counts backwards from its start and ahead$
 * forwards from its end, and both are 0 inside it.
 */
static const char *
context(const Program *program, const Stage *stage)
{
    Arena *arena = program->arena;
    const Runs *runs = stage->keyed.runs;
    bool descends = sort_key_descends(first_key(stage));
    int margin = runs->following + (runs->preceding || !runs->reach_end ? runs->preceding : 1);
    return sql_fill(
        arena,
        runs->reach_end
            ? "SELECT *, row_number() OVER (ORDER BY ${reversed}) AS back$, 0 AS ahead$ FROM (\n"
              "    SELECT * FROM ${rows} ${before} ${start} ORDER BY ${reversed}\n"
              "    FETCH FIRST ${margin} ROWS WITH TIES) ${alias}\n"
              "UNION ALL SELECT *, 0, 0 FROM ${rows} ${after}= ${start}"
            : "SELECT *, row_number() OVER (ORDER BY ${reversed}) AS back$, 0 AS ahead$ FROM (\n"
              "    SELECT * FROM ${rows} ${before} ${start} ORDER BY ${reversed} LIMIT ${margin}) ${alias}\n"
              "UNION ALL SELECT *, 0, 0 FROM ${rows} = ${start}\n"
              "UNION ALL SELECT *, 0, row_number() OVER (ORDER BY ${order}) FROM (\n"
              "    SELECT * FROM ${rows} ${after} ${start} ORDER BY ${order} LIMIT ${margin}) ${alias}",
        {"rows", partition_rows(program, stage)}, {"alias", term_alias(program, stage->input)},
        {"start", sql_format(arena, "start$.c%d",
                             input_field(stage->input, first_key(stage)->column)->number)},
        {"before", descends ? ">" : "<"}, {"after", descends ? "<" : ">"},
        {"order", sort_order(program, stage, false)},
        {"reversed", sort_order(program, stage, true)},
        {"margin", sql_format(arena, "%d", margin)});
}

/* A result, from that over the run alone, and those of the anchor: over the run, and as stored. */
static const char *
carried(const Program *program, const Field *field)
{
    const char *function = field->value->frame->function;
    const char *form =
        "COALESCE(${stored} + (COALESCE(${own}, 0) - COALESCE(${anchor}, 0)), ${own})";
    if (name_among(function, "min max"))
        form = name_among(function, "min") ? "least(${stored}, ${own})"
                                           : "greatest(${stored}, ${own})";
    else if (name_among(field->type.base, "numeric"))
        /* An infinite term is in the stored sum already, and counting it again changes nothing. */
        form = "COALESCE(${stored} + (COALESCE(${own}, 0)\n"
               "    - CASE WHEN scale(${anchor}) IS NULL THEN 0 ELSE ${anchor} END), ${own})";
    Arena *arena = program->arena;
    return sql_fill(arena, form, {"own", sql_format(arena, "rows$.c%d", field->number)},
                    {"anchor", sql_format(arena, "anchor$.c%d", field->number)},
                    {"stored", sql_format(arena, "anchor$.stored%d", field->number)});
}

/* An item of FROM with the anchor's results, from the stage's state or from the stream table. */
static const char *
anchor(const Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    Target target = stage->upserts ? table_target(program) : state_target(program, stage);
    List key = stage->upserts ? table_key(program, &stage->row_key) : stage->row_key;
    List values = terms_own(program, &key, "rows$.").texts;
    List stored = {0};
    for (int i = 0; i < stage->fields.count; i++) {
        const Field *field = stage->fields.items[i];
        if (call_is_running(field->value))
            list_add(arena, &stored,
                     sql_format(
                         arena, ", x$.%s AS stored%d",
                         list_at(&target.columns,
                                 stage->upserts ? lower_output_of(arena, program->plan, field) : i),
                         field->number));
    }
    if (!stored.count)
        return "";
    return sql_fill(
        arena,
        " LEFT JOIN (\n"
        "    SELECT * FROM rows$ LEFT JOIN LATERAL (\n"
        "        SELECT true AS is_stored${stored} FROM ONLY ${table} x$ WHERE ${match} LIMIT 1) x$ ON true\n"
        "    WHERE back$ = ${place} AND (is_stored OR freshet.too_large()) LIMIT 1) anchor$ ON true",
        {"stored", list_join(arena, &stored, "")}, {"table", target.name},
        {"match", store_match(program, target, &key, &values)},
        {"place", sql_format(arena, "%d", stage->keyed.runs->following + 1)});
}

/* The changed rows at which runs start. */
static const char *
starts(const Program *program, const Stage *stage, bool first_only)
{
    Arena *arena = program->arena;
    List keys = terms_input_keys(program, stage).texts;
    const char *sorted = term_value(program, stage, expr_column(arena, first_key(stage)->column));
    List order = list_clone(arena, &keys);
    list_add(arena, &order,
             sql_format(arena, "%s%s", sorted, sort_key_descends(first_key(stage)) ? " DESC" : ""));
    if (!first_only)
        list_add(arena, &keys, sorted);
    return sql_format(
        arena, "(SELECT %s* FROM %s ORDER BY %s%s) start$",
        keys.count ? sql_format(arena, "DISTINCT ON (%s) ", list_join(arena, &keys, ", ")) : "",
        delta_rows(program, stage->input), list_join(arena, &order, ", "),
        keys.count ? "" : " LIMIT 1");
}

static const char *
runs_query(const Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const Runs *runs = stage->keyed.runs;
    List results = {0};
    for (int i = 0; i < stage->fields.count; i++) {
        const Field *field = stage->fields.items[i];
        list_add(arena, &results,
                 call_is_running(field->value) ? carried(program, field)
                                               : sql_format(arena, "rows$.c%d", field->number));
    }
    return sql_fill(
        arena,
        "SELECT run$.* FROM ${starts}, LATERAL (\n"
        "    WITH rows$ AS MATERIALIZED (SELECT ${outputs}back$, ahead$ FROM (\n${context}) ${alias})\n"
        "    SELECT ${results}, 1 FROM rows$${anchor}\n"
        "    WHERE rows$.back$ <= ${following}${ahead}) run$ (${names}n)",
        {"starts", starts(program, stage, runs->reach_end)},
        {"outputs", term_outputs(program, stage, NULL)},
        {"context", term_indent(program, term_indent(program, context(program, stage)))},
        {"alias", term_alias(program, stage->input)}, {"results", list_join(arena, &results, ", ")},
        {"anchor", term_indent(program, anchor(program, stage))},
        {"following", sql_format(arena, "%d", runs->following)},
        {"ahead", sql_format(arena, " AND rows$.ahead$ <= %d", runs->preceding)},
        {"names", term_names(program, &stage->fields, "")});
}

/* With no index on its order, it scans the input, but writes only what the change reaches. */
bool
window_rereads(const Stage *stage)
{
    return !stage->keyed.runs->is_indexed && by_key_rereads(stage);
}

static const char *
evaluate(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    if (!stage_can_carry(stage))
        return by_key_evaluate(program, stage);
    List values = terms_input_keys(program, stage).texts;
    list_add(arena, &values,
             term_value(program, stage, expr_column(arena, first_key(stage)->column)));
    const char *has_nulls = term_variable(program, stage, "has_nulls", "boolean");
    const char *try = sql_fill(
        arena,
        "${has_nulls} := EXISTS (SELECT FROM ${changes} WHERE num_nulls(${values}) > 0)\n"
        "    OR EXISTS (SELECT FROM ${starts}, LATERAL (SELECT FROM ${rows} IS NULL LIMIT 1) x$);\n${runs}",
        {"has_nulls", has_nulls}, {"changes", delta_rows(program, stage->input)},
        {"values", list_join(arena, &values, ", ")}, {"starts", starts(program, stage, true)},
        {"rows", partition_rows(program, stage)},
        {"runs", term_if(program, sql_format(arena, "NOT %s", has_nulls),
                         by_key_fresh(program, stage, runs_query(program, stage)))});
    return sql_format(arena, "%s%s%s",
                      stage->keyed.runs->is_indexed ? try : term_scanning(program, "true", try),
                      window_rereads(stage) ? "reread := true;\n" : "",
                      term_if(program, has_nulls, by_key_evaluate(program, stage)));
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    if (stage->upserts)
        return evaluate(program, stage);
    Target target = state_target(program, stage);
    List origins = stage_origins(arena, stage, &stage->row_key);
    const char *upserts =
        sql_format(arena, "SELECT %s FROM unnest(%s) x$\nUNION ALL SELECT %s FROM %s WHERE w < 0",
                   store_key(program, terms_own(program, &stage->row_key, ""),
                             sql_format(arena, "(x$.*)::%s", target.name)),
                   term_variable_name(program, stage, "fresh"),
                   store_key(program, terms_own(program, &origins, ""), NULL),
                   delta_rows(program, stage->input));
    return sql_format(arena, "%s%s\nSELECT %s\nINTO %s;\n", evaluate(program, stage),
                      store_upserts(program, target, &stage->row_key, upserts),
                      state_delta(program, stage), delta_name(program, stage));
}

static const Rule *
in_effect(const Stage *stage)
{
    return stage_can_carry(stage) ? &window_rule : &by_key_rule;
}

const Rule window_rule = {"runs of rows", "the rows that the change reaches", .define = by_key_rows,
                          .apply = apply, .in_effect = in_effect};
