/*
 * row_number() OVER (), for which any numbering from 1 to n is right. A row keeps its number. New
 * rows take those that are freed and then the next ones, and the last rows fill what holes remain.
 */
#include "dvm/codegen/rule.h"

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    List copies = {.items = stage->fields.items, .count = stage->fields.count - 1};
    Stage input = *stage;
    input.fields = copies;
    const char *changes =
        sql_format(arena, "SELECT %s%s.w FROM %s", term_outputs(program, &input, NULL),
                   term_alias(program, stage->input), delta_rows(program, stage->input));
    const char *state = state_name(program, stage);
    const char *number = sql_format(arena, "c%d", stage->fields.count);
    const char *query = sql_fill(
        arena,
        "WITH change AS MATERIALIZED (\n"
        "    SELECT (r).*, w AS w$, ${hash} AS h FROM (\n${net}) x$, LATERAL (SELECT (r).*) change$),\n"
        "gone AS MATERIALIZED (\n"
        "    SELECT state$.*, h FROM change change$, LATERAL (\n"
        "        SELECT * FROM ${state} state$ WHERE ${stored_hash} = h\n"
        "            AND record_image_eq(ROW(${stored}0), ROW(${changed}0)) LIMIT greatest(-w$, 0)) state$\n"
        "    WHERE w$ < 0),\n"
        "size AS MATERIALIZED (\n"
        "    SELECT before, before + (SELECT COALESCE(sum(w$), 0)::bigint FROM change) AS after\n"
        "    FROM (SELECT COALESCE(max(${number}), 0) AS before FROM ${state}) x$),\n"
        "displaced AS MATERIALIZED (\n"
        "    SELECT * FROM ${state} WHERE ${number} > (SELECT after FROM size)\n"
        "        AND ${number} NOT IN (SELECT ${number} FROM gone)),\n"
        "paired AS MATERIALIZED (\n"
        "    SELECT ${names}g.number, f.i IS NOT NULL AS has_row\n"
        "    FROM (SELECT ${number} AS number, h, row_number() OVER (PARTITION BY h) AS i FROM gone\n"
        "          WHERE ${number} <= (SELECT after FROM size)) g\n"
        "    FULL JOIN (SELECT *, row_number() OVER (PARTITION BY h) AS i\n"
        "          FROM (SELECT *, generate_series(1, w$) FROM change) x$) f USING (h, i))\n"
        "SELECT ${names}${number}, -1 AS w FROM gone\n"
        "UNION ALL SELECT ${names}${number}, -1 FROM displaced\n"
        "UNION ALL SELECT ${names}number, 1 FROM paired WHERE has_row AND number IS NOT NULL\n"
        "UNION ALL SELECT ${names}number, 1 FROM (\n"
        "    SELECT *, row_number() OVER () AS i FROM (\n"
        "        SELECT ${names}0 FROM paired WHERE number IS NULL\n"
        "        UNION ALL SELECT ${names}0 FROM displaced) x$) homeless\n"
        "FULL JOIN (\n"
        "    SELECT *, row_number() OVER () AS i FROM (\n"
        "        SELECT number FROM paired WHERE NOT has_row\n"
        "        UNION ALL SELECT generate_series(before + 1, after) FROM size) x$) holes ON homeless.i = holes.i\n"
        "WHERE num_nulls(homeless.i, holes.i) = 0 OR freshet.too_large()",
        {"net", term_indent(program, delta_net(program, &copies, state, "0, 1",
                                               sql_format(arena, "(%s) x$", changes)))},
        {"hash", terms_hash(program, terms_own(program, &stage->keys, "change$."))},
        {"stored_hash", terms_hash(program, terms_own(program, &stage->keys, "state$."))},
        {"stored", term_names(program, &copies, "state$.")},
        {"changed", term_names(program, &copies, "change$.")},
        {"names", term_names(program, &copies, "")}, {"state", state}, {"number", number});
    Target by_number = state_target(program, stage);
    by_number.hashed = list_of(arena, number);
    by_number.is_unique = true;
    return sql_format(arena, "%s := %s;\n%s", delta_name(program, stage),
                      delta_array(program, stage, query), copy_store(program, stage, by_number));
}

const Rule numbering_rule = {"reused numbers", "the change", .define = copy_rows, .apply = apply};
