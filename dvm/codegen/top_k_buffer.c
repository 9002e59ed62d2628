/*
 * Keeps the first rows of each key, and more than are wanted. Column "shown" marks the wanted ones.
 * Column "more" says that rows may follow the stored ones, all sorting no earlier than the last.
 * The input is read only when too few are left.
 */
#include "dvm/codegen/rule.h"

static const char *
own_order(const Program *program, Stage *stage, const char *prefix)
{
    Arena *arena = program->arena;
    const List *order = &stage->keyed.ranking->order;
    List items = {0};
    for (int i = 0; i < order->count; i++) {
        const SortKey *key = order->items[i];
        list_add(arena, &items,
                 sql_format(arena, "%sc%d %s", prefix, stage_copy_of(stage, key->column)->number,
                            key->direction));
    }
    return items.count ? list_join(arena, &items, ", ") : NULL;
}

/*
 * A query of the state's rows, from one of each key's first rows in the input. That has the stage's
 * columns, "more", and "was_shown", by which a row keeps its place against those that tie with it.
 */
static const char *
numbered(Program *program, Stage *stage, const char *rows)
{
    Arena *arena = program->arena;
    const Ranking *ranking = stage->keyed.ranking;
    Terms keys = terms_own(program, &stage->keys, "");
    const char *order = own_order(program, stage, "");
    /* Shown rows that came first would be skipped by an offset, so there any fixed order serves. */
    const char *among_ties = ranking->offset
                                 ? terms_hash(program, terms_own(program, &stage->fields, ""))
                                 : "was_shown DESC";
    const char *full_order = order ? sql_format(arena, "%s, %s", order, among_ties) : among_ties;
    return sql_fill(
        arena,
        "SELECT ${names}more OR total > ${capacity} AS more,\n"
        "    number > ${offset} AND ${place} <= ${last} AS shown FROM (\n"
        "    SELECT *, count(*) OVER (${partition}) AS total, row_number() OVER (${numbering}) AS number,\n"
        "        rank() OVER (${window}) AS rank FROM (\n${rows}) x$) x$\n"
        "WHERE ${place} <= ${capacity}",
        {"names", term_names(program, &stage->fields, "")},
        {"capacity", sql_format(arena, "%d", stage->keyed.capacity)},
        {"offset", sql_format(arena, "%d", ranking->offset)},
        {"last", sql_format(arena, "%d", ranking->limit ? ranking->offset + ranking->limit : 0)},
        {"place", ranking->with_ties ? "rank" : "number"},
        {"partition", by_key_window(program, keys, NULL)},
        {"window", by_key_window(program, keys, order)},
        {"numbering", by_key_window(program, keys, full_order)},
        {"rows", term_indent(program, term_indent(program, rows))});
}

static const char *
body(Program *program, Stage *stage, const char *from)
{
    const Ranking *ranking = stage->keyed.ranking;
    Ranking first = {ranking->order, 0, stage->keyed.capacity, ranking->with_ties};
    return numbered(
        program, stage,
        sql_format(program->arena,
                   "SELECT %scount(*) OVER (%s) >= %d AS more, false AS was_shown FROM (\n%s) x$",
                   term_names(program, &stage->fields, ""),
                   by_key_window(program, terms_own(program, &stage->keys, ""), NULL), first.limit,
                   term_indent(program, by_key_ranked(program, stage, &first, from))));
}

static const char *
define(Program *program, Stage *stage)
{
    return body(program, stage, term_rows(program, stage->input));
}

/*
 * With no key the buffer is long, and most changes sort after its end. The first sort key shows
 * that of nearly all, before they are netted.
 */
static const char *
near_changes(Program *program, Stage *stage, const char *changes)
{
    Arena *arena = program->arena;
    const List *order = &stage->keyed.ranking->order;
    const SortKey *first = order->count ? order->items[0] : NULL;
    if (!first || !field_has_ranges(input_field(stage->input, first->column)) ||
        sort_key_names_operator(first))
        return changes;
    bool descends = sort_key_descends(first);
    return sql_fill(arena,
                    "SELECT * FROM (\n${changes}) x$\nWHERE (${key} ${after} (\n"
                    "    SELECT ${key} FROM ${state} WHERE more ORDER BY ${key} ${direction}\n"
                    "    OFFSET (SELECT greatest(count(*) - 1, 0) FROM ${state}))) IS NOT TRUE",
                    {"changes", term_indent(program, changes)}, {"after", descends ? "<" : ">"},
                    {"key", sql_format(arena, "c%d", stage_copy_of(stage, first->column)->number)},
                    {"direction", first->direction}, {"state", state_name(program, stage)});
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const char *state = state_name(program, stage);
    const char *array = sql_format(arena, "%s[]", state);
    const char *given =
        sql_format(arena, "SELECT %s%s.w FROM %s", term_outputs(program, stage, NULL),
                   term_alias(program, stage->input), delta_rows(program, stage->input));
    const char *near = term_variable(program, stage, "near",
                                     sql_format(arena, "%s[]", program_view(program, stage)));
    const char *changes =
        stage->keys.count ? given : sql_format(arena, "SELECT * FROM unnest(%s)", near);
    Terms keys = terms_own(program, &stage->keys, "(r).");
    const char *among =
        stage->keys.count
            ? selection_test(program, stage, terms_own(program, &stage->keys, "state$."),
                             SELECT_BY_HASH)
            : "true";
    const char *copies = sql_format(
        arena, "SELECT %smore, generate_series(1, copies) <= shown AS was_shown FROM placed",
        term_names(program, &stage->fields, "(r)."));
    const char *merge = sql_fill(
        arena,
        "WITH known AS (\n"
        "    SELECT r, sum(w) AS copies, sum(stored) AS stored, bool_or(more) AS more,\n"
        "        count(*) FILTER (WHERE shown) AS shown FROM (\n"
        "        SELECT ${hash} AS h, ROW(${names}false, false)::${state} AS r, w, stored, more, shown FROM (\n"
        "            SELECT ${names}1 AS w, 1 AS stored, more, shown FROM ${state} state$ WHERE ${among}\n"
        "            UNION ALL SELECT *, 0, false, false FROM (${changes}) x$) x$) x$\n"
        "    GROUP BY h, r ORDER BY h, r USING *<),\n"
        "placed AS MATERIALIZED (\n"
        "    SELECT r, more, shown, copies * (NOT more OR behind > 0)::integer AS copies FROM (\n"
        "        SELECT r, shown, greatest(copies, 0) AS copies, bool_or(more) OVER (${partition}) AS more,\n"
        "            sum(stored::integer) OVER (${window} RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)"
        " AS behind\n"
        "        FROM known) x$)\n"
        "SELECT ARRAY(SELECT ROW(x$.*)::${state} FROM (\n${kept}) x$),\n"
        "    ARRAY(SELECT r FROM (SELECT r, sum(copies) OVER (${partition})::bigint AS total FROM placed"
        " WHERE more) x$\n"
        "    WHERE total < ${wanted})\n"
        "INTO ${fresh}, ${lost};\n",
        {"hash", terms_hash(program, terms_own(program, &stage->fields, ""))},
        {"names", term_names(program, &stage->fields, "")}, {"state", state}, {"among", among},
        {"changes", changes}, {"partition", by_key_window(program, keys, NULL)},
        {"window", by_key_window(program, keys, own_order(program, stage, "(r)."))},
        {"kept", term_indent(program, numbered(program, stage, copies))},
        {"wanted",
         sql_format(arena, "%d", stage->keyed.ranking->offset + stage->keyed.ranking->limit)},
        {"fresh", term_variable(program, stage, "fresh", array)},
        {"lost", term_variable(program, stage, "lost", array)});
    const char *statements =
        sql_format(arena, "%s%s%s", merge, state_replace(program, stage, among),
                   by_key_mend(program, stage, body));
    return stage->keys.count
               ? sql_format(arena, "%s%s", selection_gather(program, stage, &stage->keys, changes),
                            statements)
               : sql_format(
                     arena, "%s := %s;\n%s", near,
                     delta_net_array(program, stage, near_changes(program, stage, given)),
                     term_if(program, sql_format(arena, "cardinality(%s) > 0", near), statements));
}

const Rule top_k_buffer_rule = {"top-k buffer", "the change", .define = define, .apply = apply};
