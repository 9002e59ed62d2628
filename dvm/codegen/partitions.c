/*
 * A partition brings or takes rows that no trigger logs. So a partitioned source counts the rows of
 * each, by which freshet.replace_partitions() finds out what one held at the frontier.
 */
#include "dvm/codegen/rule.h"

bool
partitions_are_counted(const Stage *stage)
{
    return stage->kind == STAGE_SOURCE && stage->source.relation->is_partitioned &&
           !stage->source.only;
}

static const char *
counts(const Program *program, const Stage *stage)
{
    return program_relation(program, sql_format(program->arena, "%d_partitions", stage->number));
}

static const char *
source(const Program *program, const Stage *stage)
{
    return sql_format(program->arena, "%I.%I", stage->source.relation->schema,
                      stage->source.relation->name);
}

static const char *
column_names(const Program *program, const Stage *stage)
{
    List names = {0};
    for (int i = 0; i < stage->fields.count; i++)
        list_add(
            program->arena, &names,
            sql_format(program->arena, "%L", ((Field *)stage->fields.items[i])->attribute->name));
    return sql_format(program->arena, "ARRAY[%s]::name[]", list_join(program->arena, &names, ", "));
}

/* Two arrays: of the texts that go before each of those names, and of those that go after it. */
static const char *
column_forms(const Program *program, const Stage *stage)
{
    Arena *arena = program->arena;
    List before = {0};
    List after = {0};
    for (int i = 0; i < stage->fields.count; i++) {
        const Attribute *attribute = ((Field *)stage->fields.items[i])->attribute;
        list_add(arena, &before, sql_format(arena, "%L", attribute->before));
        list_add(arena, &after, sql_format(arena, "%L", attribute->after));
    }
    return sql_format(arena, "ARRAY[%s]::text[], ARRAY[%s]::text[]",
                      list_join(arena, &before, ", "), list_join(arena, &after, ", "));
}

const char *
partitions_define(const Program *program, const Stage *stage)
{
    return sql_fill(program->arena,
                    "CREATE TABLE ${counts} (relation oid PRIMARY KEY, rows bigint,"
                    " columns smallint[])\nWITH (fillfactor = 50, vacuum_truncate = off);\n"
                    "SELECT freshet.protect_state(${counts:L});\n",
                    {"counts", counts(program, stage)});
}

const char *
partitions_fill(const Program *program, const Stage *stage)
{
    Arena *arena = program->arena;
    const char *counted =
        sql_format(arena, "SELECT tableoid, count(*), NULL::smallint[] FROM %s GROUP BY 1",
                   source(program, stage));
    return sql_fill(
        arena,
        "DELETE FROM ${counts};\nINSERT INTO ${counts}\n"
        "SELECT relation, COALESCE(rows, 0), freshet.column_numbers(relation, ${columns})\n"
        "FROM freshet.partitions(${source:L}::regclass)\n"
        "LEFT JOIN ${counted} x$ USING (relation) WHERE is_leaf;\n",
        {"counts", counts(program, stage)}, {"columns", column_names(program, stage)},
        {"source", source(program, stage)},
        {"counted", term_in_parallel(program, counts(program, stage), counted)});
}

/* The log can also have rows of a partition that came and went, or that is half detached. */
const char *
partitions_apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    const char *logged = source_logged(program, stage);
    const char *moved = term_variable(program, stage, "moved", "oid[] := uncaptured");
    const char *log = source_log(program, stage, logged);
    const char *count = sql_fill(
        arena,
        "WITH change$ AS (SELECT relation, sum(w) AS n FROM ${log} GROUP BY 1),\n"
        "counted AS (UPDATE ${counts} state$ SET rows = state$.rows + change$.n FROM change$\n"
        "    WHERE state$.relation = change$.relation AND change$.n <> 0\n"
        "        AND change$.relation <> ALL (uncaptured))\n"
        "SELECT uncaptured || ARRAY(SELECT relation FROM change$ WHERE NOT EXISTS (\n"
        "    SELECT FROM ${counts} state$ WHERE state$.relation = change$.relation OFFSET 0))\n"
        "INTO ${moved};\n",
        {"log", log}, {"counts", counts(program, stage)}, {"moved", moved});
    const char *changes = sql_fill(
        arena,
        "SELECT * FROM unnest(${delta})\n"
        "UNION ALL SELECT (ROW(x$.*)::${type}).* FROM (\n"
        "    SELECT ${items}-x$.w FROM ${log} WHERE x$.relation = ANY (${moved})) x$\n"
        "UNION ALL SELECT * FROM freshet.replace_partitions(NULL::${type}, ${source:L}, ${columns},\n"
        "    ${forms}, ${counts:L}, ${moved}, since)",
        {"forms", column_forms(program, stage)}, {"delta", delta_name(program, stage)},
        {"type", program_view(program, stage)}, {"items", source_items(program, stage, true)},
        {"log", log}, {"moved", moved}, {"source", source(program, stage)},
        {"columns", column_names(program, stage)}, {"counts", counts(program, stage)});
    const char *replace =
        sql_fill(arena, "${delta} := ${net};\n${logged} := ${logged} + cardinality(${delta});\n",
                 {"delta", delta_name(program, stage)},
                 {"net", delta_net_array(program, stage, changes)}, {"logged", logged});
    return sql_format(arena, "%s%s", term_if(program, sql_format(arena, "%s > 0", logged), count),
                      term_if(program, sql_format(arena, "cardinality(%s) > 0", moved), replace));
}
