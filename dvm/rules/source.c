/* A table's delta is what its log holds past the frontier. */
#include "dvm/rules/rule.h"

static const char *
select_list(const Program *program, const Stage *stage, bool logged)
{
    List items = {0};
    for (int i = 0; i < stage->kept.count; i++) {
        const Column *column = stage->kept.items[i];
        list_add(program->arena, &items,
                 sql_format(program->arena, "x$.%I AS c%d, ",
                            logged ? column->logged : column->name, column->number));
    }
    return list_join(program->arena, &items, "");
}

const char *
source_rows(const Program *program, const Stage *stage, const char *last)
{
    return sql_format(program->arena, "SELECT %s1 AS %s FROM %s%I.%I x$",
                      select_list(program, stage, false), last, stage->only ? "ONLY " : "",
                      stage->relation->schema, stage->relation->name);
}

static const char *
define(Program *program, Stage *stage)
{
    return source_rows(program, stage, "w");
}

/* A row of weight 0 stands for TRUNCATE. */
static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    return sql_fill(
        arena,
        "WITH logged AS MATERIALIZED (\n"
        "    SELECT ${columns}x$.w FROM ${home:I}.${read:I}(since, own_xid, own_lsn,"
        " budget + 1) x$)\n"
        "SELECT consumed + count(*),\n"
        "    CASE WHEN (count(*) > budget OR bool_or(w = 0)) IS NOT TRUE OR freshet.too_large()\n"
        "    THEN ${consolidated} END\n"
        "INTO consumed, ${delta} FROM logged;\n",
        {"columns", select_list(program, stage, true)}, {"home", program->home},
        {"read", arena_printf(arena, "%s#read", stage->log)},
        {"consolidated", term_consolidated(program, stage, "SELECT * FROM logged WHERE w <> 0")},
        {"delta", term_delta(program, stage)});
}

const Rule source_rule = {"change log", "the change", define, apply};
