/* Aggregates whose state takes rows in and out. A group is read again only if that loses track. */
#include "dvm/codegen/rule.h"

/*
 * OFFSET keeps an argument from being computed again for each accumulator, or in advance of a
 * FILTER if it is constant. Unquoted, it would have a cast, and rule out a parallel plan.
 */
static const char *
computed_once(const Program *program, const Stage *stage, const char *from)
{
    return sql_format(program->arena, "(SELECT * FROM %s OFFSET '0') %s", from,
                      term_alias(program, stage->input));
}

static const char *
groups_of(Program *program, Stage *stage, const char *from, bool is_first_fill)
{
    Arena *arena = program->arena;
    List accumulators = measures_accumulators(program, stage, is_first_fill);
    List fills = {0};
    List columns = {0};
    List items = {0};
    for (int i = 0; i < accumulators.count; i++) {
        const Accumulator *accumulator = accumulators.items[i];
        if (accumulator->fill)
            list_add(arena, &fills,
                     sql_format(arena, "%s AS %s", accumulator->fill, accumulator->name));
        if (accumulator->fill_item)
            list_add(arena, &items, accumulator->fill_item);
        list_add(arena, &columns,
                 accumulator->fill && !accumulator->fill_item
                     ? accumulator->name
                     : sql_format(arena, "%s AS %s", accumulator->merge, accumulator->name));
    }
    const char *groups = by_key_grouping(program, stage, list_join(arena, &fills, ",\n    "),
                                         computed_once(program, stage, from));
    if (!groups || !items.count)
        return groups;
    return sql_format(arena, "SELECT %s%s FROM (\n%s) x$,\n%s",
                      term_names(program, &stage->keys, ""), list_join(arena, &columns, ", "),
                      term_indent(program, groups), list_join(arena, &items, ",\n"));
}

static const char *
body(Program *program, Stage *stage, const char *from)
{
    return groups_of(program, stage, from, false);
}

static const char *
define(Program *program, Stage *stage)
{
    return body(program, stage, term_rows(program, stage->input));
}

static const char *
fill(Program *program, Stage *stage)
{
    return groups_of(program, stage, term_rows(program, stage->input), true);
}

static void
add_given(Arena *arena, List *list, const char *text)
{
    if (text)
        list_add(arena, list, text);
}

static const char *
apply(Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    List accumulators = measures_accumulators(program, stage, false);
    List changes = {0};
    List merged = {0};
    List losses = {0};
    Merge merge = {.defers_lost = true};
    for (int i = 0; i < stage->keys.count; i++) {
        list_add(arena, &merged, measures_key(program, stage->keys.items[i]));
        list_add(arena, &merge.updates, NULL);
    }
    for (int i = 0; i < accumulators.count; i++) {
        const Accumulator *accumulator = accumulators.items[i];
        list_add(arena, &merged, accumulator->merge);
        list_add(arena, &merge.updates, accumulator->update);
        add_given(arena, &changes, accumulator->changes);
        add_given(arena, &losses, accumulator->lost);
        add_given(arena, &merge.items, accumulator->merge_item);
    }
    merge.changes =
        by_key_grouping(program, stage, list_join(arena, &changes, ",\n    "),
                        computed_once(program, stage, delta_rows(program, stage->input)));
    merge.merged = list_join(arena, &merged, ",\n");
    merge.lost = losses.count ? list_join(arena, &losses, " OR ") : NULL;
    const char *statement = state_merge(program, stage, merge);
    return merge.lost ? sql_format(arena, "%s%s", statement, by_key_mend(program, stage, body))
                      : statement;
}

const Rule running_rule = {"running state", "the change", define, apply, .fill = fill};
