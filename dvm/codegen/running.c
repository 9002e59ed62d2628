/* Aggregates whose state takes rows in and out. A group is read again only if that loses track. */
#include "dvm/codegen/rule.h"

static const char *
body(Program *program, Stage *stage, const char *from)
{
    List accumulators = measures_accumulators(program, stage);
    List items = {0};
    for (int i = 0; i < accumulators.count; i++) {
        const Accumulator *accumulator = accumulators.items[i];
        list_add(program->arena, &items,
                 sql_format(program->arena, "%s AS %s", accumulator->fill, accumulator->name));
    }
    return by_key_grouping(program, stage, list_join(program->arena, &items, ",\n    "), from);
}

/*
 * OFFSET keeps an argument from being computed again for each accumulator. Unquoted, it would
 * have a cast, and rule out a parallel plan.
 */
static const char *
define(Program *program, Stage *stage)
{
    return body(program, stage,
                sql_format(program->arena, "(SELECT * FROM %s OFFSET '0') %s",
                           program_view(program, stage->input->stage),
                           term_alias(program, stage->input)));
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    List accumulators = measures_accumulators(program, stage);
    List changes = {0};
    List merged = {0};
    List losses = {0};
    for (int i = 0; i < stage->keys.count; i++)
        list_add(arena, &merged, measures_key(program, stage->keys.items[i]));
    for (int i = 0; i < accumulators.count; i++) {
        const Accumulator *accumulator = accumulators.items[i];
        list_add(arena, &changes, accumulator->changes);
        list_add(arena, &merged, accumulator->merge);
        if (accumulator->lost)
            list_add(arena, &losses, accumulator->lost);
    }
    const char *grouped = by_key_grouping(program, stage, list_join(arena, &changes, ",\n    "),
                                          delta_rows(program, stage->input));
    const char *lost = losses.count ? list_join(arena, &losses, " OR ") : NULL;
    const char *statement =
        state_merge(program, stage, grouped, list_join(arena, &merged, ",\n"), lost);
    return lost ? sql_format(arena, "%s%s", statement, by_key_mend(program, stage, body))
                : statement;
}

const Rule running_rule = {"running state", "the change", define, apply, NULL};
