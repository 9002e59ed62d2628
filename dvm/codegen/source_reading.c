/* The SQL that reads a table and its log. */
#include "dvm/codegen/rule.h"

const char *
source_items(const Program *program, const Stage *stage, bool logged)
{
    List items = {0};
    for (int i = 0; i < stage->fields.count; i++) {
        const Field *column = stage->fields.items[i];
        const Attribute *attribute = column->attribute;
        bool computes = !logged && attribute->before;
        list_add(program->arena, &items,
                 sql_format(program->arena, "%sx$.%I%s AS c%d, ", computes ? attribute->before : "",
                            logged ? column->logged : attribute->name,
                            computes ? attribute->after : "", column->number));
    }
    return list_join(program->arena, &items, "");
}

const char *
source_rows(const Program *program, const Stage *stage, const char *last)
{
    return sql_format(program->arena, "SELECT %s1 AS %s FROM %s%I.%I x$",
                      source_items(program, stage, false), last, stage->source.only ? "ONLY " : "",
                      stage->source.relation->schema, stage->source.relation->name);
}

const char *
source_logged(const Program *program, const Stage *stage)
{
    return term_variable_name(program, stage, "logged");
}

static const char *
log_call(const Program *program, const Stage *stage, const char *function, const char *arguments)
{
    return sql_format(
        program->arena, "%I.%I(since, own_xid, own_step, %s) x$", program->owner_schema,
        arena_printf(program->arena, "%s#%s", stage->source.log, function), arguments);
}

const char *
source_log(const Program *program, const Stage *stage, const char *most)
{
    List names = {0};
    for (int i = 0; i < stage->fields.count; i++)
        list_add(program->arena, &names, ((Field *)stage->fields.items[i])->logged);
    const char *wanted =
        arena_printf(program->arena, "{%s}", list_join(program->arena, &names, ","));
    return log_call(program, stage, "read", sql_format(program->arena, "%s, %L", most, wanted));
}

/*
 * Statements that count the change against the budget. Most logs have nothing new, and one probe of
 * the index shows that sooner: whoever writes a chunk also writes single rows. While an old
 * transaction holds the frontier back, that probe would pass all the rows trimmed since it began.
 */
const char *
source_count(Program *program, const Stage *stage)
{
    Arena *arena = program->arena;
    return sql_fill(
        arena,
        "IF (CASE WHEN is_held_back THEN true ELSE EXISTS (\n"
        "    SELECT FROM ${schema:I}.${log:I} WHERE xid >= least(pg_snapshot_xmin(since), own_xid)) END) THEN\n"
        "    SELECT * INTO ${logged} FROM ${count};\n"
        "    consumed := consumed + ${logged};\n"
        "    IF consumed > budget THEN PERFORM freshet.too_large(); END IF;\n"
        "END IF;\n",
        {"schema", program->owner_schema},
        {"log", arena_printf(arena, "%s#log", stage->source.log)},
        {"logged", term_variable(program, stage, "logged", "bigint := 0")},
        {"count", log_call(program, stage, "count", "budget + 1 - consumed")});
}
