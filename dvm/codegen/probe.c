/*
 * A DISTINCT with no state. For each changed value it counts the input's rows through an index, but
 * only as far as it takes to tell whether there were some before, and whether there are now.
 */
#include "dvm/codegen/rule.h"

bool
probe_is_possible(const Program *program, const Stage *stage)
{
    if (!stage->keyed.probe)
        return false;
    List keys = terms_input_keys(program, stage).fields;
    for (int i = 0; i < keys.count; i++)
        if (((Field *)keys.items[i])->type.equal_may_differ)
            return false;
    return input_field(stage->input, stage->keyed.probe)->type.equals;
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const Field *probe = stage_copy_of(stage, stage->keyed.probe);
    const char *query = sql_fill(
        arena,
        "SELECT ${names}CASE WHEN found > 0 THEN 1 ELSE -1 END AS w FROM (\n${changes}\n"
        "    HAVING sum(w) <> 0 ORDER BY c${probe}) change$, LATERAL (\n"
        "    SELECT count(*) AS found FROM (\n"
        "        SELECT FROM ${rows} WHERE ${value} ${equals} change$.c${probe} AND ${same}\n"
        "        UNION ALL SELECT FROM ${rows} WHERE change$.c${probe} IS NULL AND ${value} IS NULL AND ${same}\n"
        "        LIMIT greatest(change$.w, 0) + 1) x$) x$\n"
        "WHERE (found > 0) <> (found > change$.w)",
        {"names", term_names(program, &stage->keys, "change$.")},
        {"changes", term_indent(program, by_key_grouping(program, stage, "sum(w) AS w",
                                                         delta_rows(program, stage->input)))},
        {"probe", sql_format(arena, "%d", probe->number)},
        {"rows", term_rows(program, stage->input)},
        {"value", term_value(program, stage, probe->value)}, {"equals", probe->type.equals},
        {"same", sql_format(arena, "record_image_eq(ROW(%s), ROW(%s))",
                            terms_list(program, terms_input_keys(program, stage)),
                            terms_list(program, terms_own(program, &stage->keys, "change$.")))});
    return sql_format(arena, "%s := %s;\n", delta_name(program, stage),
                      delta_array(program, stage, query));
}

const Rule probe_rule = {"index probes", "the change", .define = by_key_rows, .apply = apply};
