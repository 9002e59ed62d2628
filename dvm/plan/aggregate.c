/* Builds the stages that aggregate by one set of keys. */
#include <string.h>

#include "dvm/plan/planning.h"

static Fragment *
add_key(Arena *arena, Stage *stage, Fragment *value, bool exact)
{
    for (int i = 0; i < stage->keys.count; i++)
        if (fragment_equal(((Column *)stage->keys.items[i])->value, value))
            return fragment_format(arena, "%C", stage->keys.items[i]);
    Column *key = stage_add_column(arena, stage, value);
    key->exact = exact;
    list_add(arena, &stage->keys, key);
    return fragment_format(arena, "%C", key);
}

static Fragment *
add_call(Arena *arena, Stage *stage, const char *name, Fragment *argument)
{
    Fragment *value = !name      ? argument
                      : argument ? fragment_format(arena, "%s(%F)", name, argument)
                                 : fragment_format(arena, "count(*)");
    for (int i = stage->keys.count; i < stage->columns.count; i++)
        if (fragment_equal(((Column *)stage->columns.items[i])->value, value))
            return fragment_format(arena, "%C", stage->columns.items[i]);
    Column *column = stage_add_column(arena, stage, value);
    column->name = name;
    column->argument = name ? fragment_column(argument) : NULL;
    return fragment_format(arena, "%C", column);
}

static Rows
plan_groups(Block *block, const List *keys, int plain_keys, const List *calls)
{
    Arena *arena = block->arena;
    List values = {0};
    List arguments = {0};
    bool running = true;
    for (int i = 0; i < keys->count; i++)
        list_add(arena, &values, block_pinned(block, keys->items[i]));
    for (int i = 0; i < calls->count; i++) {
        const Call *call = calls->items[i];
        running &= call->name != NULL;
        list_add(arena, &arguments,
                 call->name ? block_pinned(block, call->argument) : call->argument);
    }
    if (!running)
        lookup_prepare(block, &values, false);

    Rows rows = {.stage = block_push(block, STAGE_AGGREGATE, "aggregate")};
    rows.stage->single = !keys->count;
    for (int i = 0; i < values.count; i++)
        list_add(arena, &rows.keys, add_key(arena, rows.stage, values.items[i], i >= plain_keys));
    for (int i = 0; i < calls->count; i++)
        list_add(arena, &rows.values,
                 add_call(arena, rows.stage, ((Call *)calls->items[i])->name, arguments.items[i]));
    return rows;
}

/* The rows that the calls over DISTINCT `of` see, or with NULL those that the others see. */
static Rows *
plan_arm(Block block, const List *keys, int plain_keys, const List *calls, const Fragment *of)
{
    Arena *arena = block.arena;
    Rows *arm = arena_make(arena, Rows);
    list_extend(arena, &arm->values, keys);
    Fragment *value = NULL;
    if (of) {
        List all = {0};
        list_add(arena, &all, of);
        list_extend(arena, &all, keys);
        List distinct = plan_groups(&block, &all, plain_keys + 1, &(List){0}).keys;
        block.top->label = "distinct arguments";
        value = list_at(&distinct, 0);
        arm->values.count = 0;
        for (int i = 0; i < keys->count; i++)
            list_add(arena, &arm->values, list_at(&distinct, i + 1));
    }
    for (int i = 0; i < calls->count; i++) {
        const Call *call = calls->items[i];
        bool seen = of ? call->distinct && fragment_equal(call->argument, of) : !call->distinct;
        list_add(arena, &arm->values,
                 !seen ? fragment_format(arena, "%N", fragment_column(call->argument))
                 : of  ? value
                       : call->argument);
    }
    arm->stage = block.top;
    return arm;
}

/* Each DISTINCT argument is first made distinct. A call sees NULL in the rows meant for others. */
static Rows
plan_with_distinct(Block *block, List keys, int plain_keys, const List *given)
{
    Arena *arena = block->arena;
    List calls = {0};
    List kinds = {0};
    for (int i = 0; i < keys.count; i++)
        keys.items[i] = block_pinned(block, keys.items[i]);
    for (int i = 0; i < given->count; i++) {
        Call *call = arena_make(arena, Call);
        *call = *(Call *)given->items[i];
        call->argument =
            block_pinned(block, call->argument ? call->argument : fragment_format(arena, "true"));
        list_add(arena, &calls, call);
        list_add_once(arena, &kinds, call->distinct ? fragment_column(call->argument) : NULL);
    }
    List arms = {0};
    for (int i = 0; i < kinds.count; i++) {
        Fragment *of = kinds.items[i] ? fragment_format(arena, "%C", kinds.items[i]) : NULL;
        list_add(arena, &arms, plan_arm(*block, &keys, plain_keys, &calls, of));
    }
    Rows rows = arms.count > 1 ? setop_union(block->planner, &arms, "arguments")
                               : *(Rows *)list_at(&arms, 0);
    for (int i = 0; i < calls.count; i++)
        ((Call *)list_at(&calls, i))->argument = list_at(&rows.values, keys.count + i);
    rows.values.count = keys.count;
    block->top = rows.stage;
    return plan_groups(block, &rows.values, plain_keys, &calls);
}

/* Returns the keys, the exact ones last, and a value for each call. */
Rows
aggregate_plan(Block *block, const List *keys, const List *exact_keys, const List *calls)
{
    List all = {0};
    list_extend(block->arena, &all, keys);
    list_extend(block->arena, &all, exact_keys);
    for (int i = 0; i < calls->count; i++)
        if (((Call *)calls->items[i])->distinct)
            return plan_with_distinct(block, all, keys->count, calls);
    return plan_groups(block, &all, keys->count, calls);
}

/* Leaves one row for each distinct list of values, and rewrites the list to name them. */
void
aggregate_distinct(Block *block, List *values)
{
    Arena *arena = block->arena;
    List keys = {0};
    list_extend(arena, &keys, values);
    if (!keys.count)
        list_add(arena, &keys, fragment_format(arena, "true"));
    keys = aggregate_plan(block, &keys, &(List){0}, &(List){0}).keys;
    block->top->label = "distinct";
    for (int i = 0; i < values->count; i++)
        values->items[i] = list_at(&keys, i);
}
