/* Binds a SELECT, one clause after another. */
#include "dvm/bind/binder.h"

/* The steps up to and including GROUP BY. */
static Block
bind_rows(Binder *binder, const Query *query, const Correlation *correlation)
{
    List conjuncts = correlation ? correlation->local : span_conjuncts(binder->arena, query->where);
    Block block = from_bind(binder, query, &conjuncts);
    for (int i = 0; correlation && i < correlation->links.count; i++) {
        const Link *link = correlation->links.items[i];
        list_add(block.arena, &block.keys, text_value(binder, link->text.sides[link->inner]));
    }
    block.order = order_inherit(&block, query);
    if (query_is_grouped(query)) {
        grouping_bind(&block, query);
        block.order = (List){0};
    }
    return block;
}

/* The index of the target that a sort key repeats. There must be one. */
static int
find_target(Binder *binder, const Query *query, Span key)
{
    for (int i = 0; i < query->targets.count; i++)
        if (span_equal(span_bare(key), span_bare(span_at(&query->targets, i))))
            return i;
    scope_abandon(binder, query, "its ORDER BY spells a column of its select list otherwise");
}

static void
bind_distinct(Block *block, const Query *query, List *values)
{
    Arena *arena = block->arena;
    List keys = list_clone(arena, values);
    list_extend(arena, &keys, &block->keys);
    aggregation_distinct(block, &keys);
    for (int i = 0; i < block->keys.count; i++)
        block->keys.items[i] = keys.items[values->count + i];
    for (int i = 0; i < values->count; i++)
        values->items[i] = keys.items[i];

    /* With DISTINCT, whatever ORDER BY sorts by is in the select list, or is a constant. */
    for (int i = 0; i < query->order.count; i++) {
        Span key = ((SortItem *)query->order.items[i])->expression;
        List holes = {0};
        span_holes(arena, key, &holes);
        if (holes.count)
            scope_define(block->binder, key,
                         list_at(values, find_target(block->binder, query, key)));
    }
}

static bool
window_returns_set(const Binder *binder, const Window *window)
{
    bool sets = false;
    for (int i = 0; i < window->partition.count; i++)
        sets |= scope_mentions(binder, span_at(&window->partition, i)).sets;
    for (int i = 0; i < window->order.count; i++)
        sets |= scope_mentions(binder, ((SortItem *)window->order.items[i])->expression).sets;
    return sets;
}

Rows
select_bind(Binder *binder, const Query *query, const Correlation *correlation)
{
    Arena *arena = binder->arena;
    Block block = bind_rows(binder, query, correlation);
    if (correlation && correlation->is_total)
        return (Rows){.rel = block.top, .keys = block.keys};
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *call = query->calls.items[i];
        if (call->kind == HOLE_WINDOW && window_returns_set(binder, call->window))
            scope_abandon(binder, query, "a window in it is defined by a set function");
    }
    List having = scope_find(binder, query->having) ? list_of(arena, &query->having)
                                                    : span_conjuncts(arena, query->having);
    value_filter(&block, &having);
    ranking_windows(&block, query);

    List values = {0};
    for (int i = 0; i < query->targets.count && !(correlation && correlation->existence); i++)
        list_add(arena, &values, value_bind(&block, span_at(&query->targets, i)));
    for (int i = 0; i < query->order.count; i++) {
        Span key = ((SortItem *)query->order.items[i])->expression;
        if (scope_mentions(binder, key).sets)
            find_target(binder, query, key);
    }
    value_expand_sets(&block, &query->targets, &values);
    if (query->distinct)
        bind_distinct(&block, query, &values);
    if (query->distinct_on.count)
        ranking_distinct_on(&block, query);
    ranking_limit(&block, query);
    return (Rows){block.top, values, block.keys};
}
