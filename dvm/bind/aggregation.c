/* Aggregates by one set of keys. */
#include "dvm/bind/binder.h"

static const Expr *
add_call(Block *block, List *assignments, const Call *call)
{
    Arena *arena = block->arena;
    const Expr *value =
        !call->name ? call->argument
                    : expr_aggregate(arena, block->binder->options->glossary, call->name,
                                     call->argument ? block_pin(block, call->argument) : NULL);
    for (int i = 0; i < assignments->count; i++) {
        const Assignment *assignment = assignments->items[i];
        if (expr_equal(assignment->value, value))
            return expr_column(arena, assignment->column);
    }
    const Assignment *assignment = assignment_named(arena, value);
    list_add(arena, assignments, assignment);
    return expr_column(arena, assignment->column);
}

/* Keys past the first `plain_keys` are exact. */
static Rows
bind_groups(Block *block, const List *keys, int plain_keys, const List *calls, const char *label)
{
    Arena *arena = block->arena;
    Rel draft = {.kind = REL_AGGREGATE, .label = label};
    List columns = block_pin_all(block, keys);
    Rows rows = {.keys = expr_of_columns(arena, &columns)};
    for (int i = 0; i < columns.count; i++) {
        if (i >= plain_keys && !list_has(&draft.keys, columns.items[i]))
            list_add(arena, &draft.aggregate.exact_keys, columns.items[i]);
        list_add_once(arena, &draft.keys, columns.items[i]);
    }
    for (int i = 0; i < calls->count; i++)
        list_add(arena, &rows.values, add_call(block, &draft.assignments, calls->items[i]));
    block_push(block, draft);
    rows.rel = block->top;
    return rows;
}

/* The rows that the calls over DISTINCT `of` see, or with NULL those that the others see. */
static Rows *
bind_arm(Block block, const List *keys, int plain_keys, const List *calls, const Column *of)
{
    Arena *arena = block.arena;
    Rows *arm = arena_make(arena, Rows);
    arm->values = list_clone(arena, keys);
    if (of) {
        List all = list_of(arena, expr_column(arena, of));
        list_extend(arena, &all, keys);
        bind_groups(&block, &all, plain_keys + 1, &(List){0}, "distinct arguments");
    }
    for (int i = 0; i < calls->count; i++) {
        const Call *call = calls->items[i];
        bool seen = of ? call->distinct && call->argument->column == of : !call->distinct;
        list_add(arena, &arm->values, seen ? call->argument : NULL);
    }
    arm->rel = block.top;
    return arm;
}

/* Each DISTINCT argument is first made distinct. A call sees NULL in the rows meant for others. */
static Rows
bind_with_distinct(Block *block, const List *given_keys, int plain_keys, const List *given)
{
    Arena *arena = block->arena;
    List columns = block_pin_all(block, given_keys);
    List keys = expr_of_columns(arena, &columns);
    List calls = {0};
    List kinds = {0};
    for (int i = 0; i < given->count; i++) {
        Call *call = arena_make(arena, Call);
        *call = *(Call *)given->items[i];
        call->argument =
            block_pinned(block, call->argument ? call->argument : scope_true(block->binder));
        list_add(arena, &calls, call);
        list_add_once(arena, &kinds, call->distinct ? call->argument->column : NULL);
    }
    List arms = {0};
    for (int i = 0; i < kinds.count; i++) {
        Block arm = *block;
        arm.top = kinds.count > 1 ? rel_share(arena, block->top) : block->top;
        list_add(arena, &arms, bind_arm(arm, &keys, plain_keys, &calls, kinds.items[i]));
    }
    Rows rows = block_union(block->binder, &arms, "arguments");
    for (int i = 0; i < calls.count; i++)
        ((Call *)list_at(&calls, i))->argument = list_at(&rows.values, keys.count + i);
    rows.values.count = keys.count;
    block->top = rows.rel;
    return bind_groups(block, &rows.values, plain_keys, &calls, NULL);
}

/* Returns the keys, the exact ones last, and a value for each call. */
Rows
aggregation_bind(Block *block, const List *keys, const List *exact_keys, const List *calls,
                 const char *label)
{
    List all = list_clone(block->arena, keys);
    list_extend(block->arena, &all, exact_keys);
    for (int i = 0; i < calls->count; i++)
        if (((Call *)calls->items[i])->distinct)
            return bind_with_distinct(block, &all, keys->count, calls);
    return bind_groups(block, &all, keys->count, calls, label);
}

/* Leaves one row for each distinct list of values, and rewrites the list to name them. */
void
aggregation_distinct(Block *block, List *values)
{
    List keys = values->count ? *values : list_of(block->arena, scope_true(block->binder));
    keys = bind_groups(block, &keys, keys.count, &(List){0}, "distinct").keys;
    keys.count = values->count;
    *values = keys;
}
