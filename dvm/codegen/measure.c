#include "dvm/codegen/measure.h"

static void
add_part(Measure *measure, const char *name, const char *value)
{
    SqlPart *part = arena_make(measure->program->arena, SqlPart);
    *part = (SqlPart){name, value};
    list_add(measure->program->arena, &measure->parts, part);
}

Measure
measure_of(const Program *program, const Stage *stage, const Field *field)
{
    static const ColumnType none = {.base = ""};
    Arena *arena = program->arena;
    Measure measure = {program, stage, field ? field->value : NULL, .type = &none};
    if (!field)
        return measure;
    add_part(&measure, "aggregate", measure.call->aggregate);
    add_part(&measure, "own", sql_format(arena, "r%d", field->number));
    add_part(&measure, "call", term_value(program, stage, measure.call));
    const Expr *value = measure.call->arguments.count ? measure.call->arguments.items[0] : NULL;
    if (value && value->column) {
        const Field *argument = input_field(stage->input, value->column);
        measure.type = &argument->type;
        add_part(&measure, "x", term_value(program, stage, value));
        add_part(&measure, "a", sql_format(arena, "a%d", argument->number));
    }
    return measure;
}

const char *
measure_fill(const Measure *measure, const char *template)
{
    Arena *arena = measure->program->arena;
    SqlPart *parts = arena_alloc(arena, sizeof(SqlPart) * (size_t)(measure->parts.count + 1));
    for (int i = 0; i < measure->parts.count; i++)
        parts[i] = *(SqlPart *)measure->parts.items[i];
    return template ? sql_fill_parts(arena, template, parts) : NULL;
}

void
measure_define(Measure *measure, const char *name, const char *template)
{
    add_part(measure, name, measure_fill(measure, template));
}

void
measure_quote(Measure *measure, const char *name, const char *sql)
{
    add_part(measure, name, sql);
}

void
measure_add(const Measure *measure, Accumulator templates)
{
    Arena *arena = measure->program->arena;
    const char *name = measure_fill(measure, templates.name);
    for (int i = 0; i < measure->accumulators->count; i++)
        if (name_among(((Accumulator *)measure->accumulators->items[i])->name, name))
            return;
    Accumulator *added = arena_make(arena, Accumulator);
    *added = (Accumulator){name,
                           measure_fill(measure, templates.fill),
                           measure_fill(measure, templates.changes),
                           measure_fill(measure, templates.merge),
                           measure_fill(measure, templates.lost),
                           measure_fill(measure, templates.fill_item),
                           measure_fill(measure, templates.merge_item),
                           templates.is_large,
                           measure_fill(measure, templates.update)};
    list_add(arena, measure->accumulators, added);
}

void
measure_add_sum(const Measure *measure, const char *name, const char *all, const char *changes,
                const char *zero)
{
    Arena *arena = measure->program->arena;
    measure_add(
        measure,
        (Accumulator){name, sql_format(arena, "COALESCE(%s, %s)", all, zero),
                      sql_format(arena, "COALESCE(%s, %s) AS %s", changes, zero, name),
                      .merge = sql_format(arena, "COALESCE(old$.%s + change$.%s, change$.%s)", name,
                                          name, name)});
}

void
measure_add_count(const Measure *measure)
{
    measure_add_sum(measure, "${a}_count", "count(${x})", "sum(w * num_nonnulls(${x}))", "0");
}
