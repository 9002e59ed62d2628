/* Aggregates by one set of keys. */
#include "dvm/bind/binder.h"
#include "dvm/ir/estimates.h"

static const Expr *
call_expr(Block *block, const Call *call)
{
    Arena *arena = block->arena;
    if (!call->name)
        return call->argument;
    const Column *argument = call->argument ? block_pin(block, call->argument) : NULL;
    if (!call->ordering)
        return expr_aggregate(arena, block->binder->options->glossary, call->name, argument);
    Expr draft = *expr_format(arena, "%s(%s) WITHIN GROUP (ORDER BY %C%s)", call->name,
                              call->ordering->constant, argument,
                              call->ordering->is_descending ? " DESC" : "");
    draft.kind = EXPR_AGGREGATE;
    draft.aggregate = call->name;
    draft.ordering = call->ordering;
    return expr_make(arena, draft);
}

static const Expr *
add_call(Block *block, List *assignments, const Call *call)
{
    Arena *arena = block->arena;
    const Expr *value = call_expr(block, call);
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

static bool
is_mode(const Call *call)
{
    return call->name && name_among(call->name, "mode");
}

/* Whether two calls, whose arguments are columns, can read the same rows. */
static bool
share_rows(const Call *a, const Call *b)
{
    if (is_mode(a) || is_mode(b))
        return a == b;
    return a->distinct == b->distinct &&
           (!a->distinct || a->argument->column == b->argument->column);
}

/* Leaves the most frequent value of each group. NULL counts as never occurring. */
static void
keep_mode(Block *block, const List *keys, const Call *call, const Expr *count)
{
    Arena *arena = block->arena;
    SortKey *order = arena_alloc(arena, 2 * sizeof(SortKey));
    order[0] = (SortKey){count->column, "DESC"};
    order[1] = (SortKey){call->argument->column, call->ordering->is_descending ? "DESC" : ""};
    Rel draft = {.kind = REL_TOP_K, .label = "most frequent argument", .ranking.limit = 1};
    draft.ranking.order = list_of(arena, &order[0]);
    list_add(arena, &draft.ranking.order, &order[1]);
    List columns = block_pin_all(block, keys);
    list_merge(arena, &draft.keys, &columns);
    block_push(block, draft);
}

/* The rows that the calls like `first` see. */
static Rows *
bind_arm(Block block, const List *keys, int plain_keys, const List *calls, const Call *first)
{
    Arena *arena = block.arena;
    Rows *arm = arena_make(arena, Rows);
    arm->values = list_clone(arena, keys);
    List all = list_of(arena, first->argument);
    list_extend(arena, &all, keys);
    if (first->distinct) {
        bind_groups(&block, &all, plain_keys + 1, &(List){0}, "distinct arguments");
    } else if (is_mode(first)) {
        List count = list_of(arena, &(Call){"count", .argument = first->argument});
        Rows counts = bind_groups(&block, &all, plain_keys + 1, &count, "counts of arguments");
        keep_mode(&block, keys, first, list_at(&counts.values, 0));
    }
    for (int i = 0; i < calls->count; i++) {
        const Call *call = calls->items[i];
        list_add(arena, &arm->values, share_rows(call, first) ? call->argument : NULL);
    }
    arm->rel = block.top;
    return arm;
}

/*
 * Each DISTINCT argument is first made distinct, and that of mode() is reduced to its one answer. A
 * call sees NULL in the rows meant for others.
 */
static Rows
bind_with_arms(Block *block, const List *given_keys, int plain_keys, const List *given)
{
    static const Ordering first_value = {.constant = "0::float8"};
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
        bool is_new = true;
        for (int j = 0; j < kinds.count; j++)
            is_new &= !share_rows(call, kinds.items[j]);
        if (is_new)
            list_add(arena, &kinds, call);
    }
    List arms = {0};
    for (int i = 0; i < kinds.count; i++) {
        Block arm = *block;
        arm.top = kinds.count > 1 ? rel_share(arena, block->top) : block->top;
        list_add(arena, &arms, bind_arm(arm, &keys, plain_keys, &calls, kinds.items[i]));
    }
    Rows rows = block_union(block->binder, &arms, "arguments");
    for (int i = 0; i < calls.count; i++) {
        Call *call = calls.items[i];
        /* Unlike min(), this picks the one value whatever its type, and keeps that type. */
        if (is_mode(call))
            *call = (Call){"percentile_disc", .ordering = &first_value};
        call->argument = list_at(&rows.values, keys.count + i);
    }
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
    List columns = block_pin_all(block, &all);
    for (int i = 0; i < calls->count; i++) {
        const Call *call = calls->items[i];
        if (call->distinct || (is_mode(call) && !estimate_groups_are_small(block->top, &columns)))
            return bind_with_arms(block, &all, keys->count, calls);
    }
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
