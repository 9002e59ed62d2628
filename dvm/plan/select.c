/* Plans a SELECT, one clause after another. */
#include "dvm/plan/planning.h"

/* Its rows are just those of FROM and WHERE. */
bool
select_is_plain(const Query *query)
{
    return query->kind == QUERY_SELECT && !query_is_grouped(query) && !query->calls.count &&
           !query->distinct && !query->distinct_on.count && !query->limit.count &&
           !query->offset.count;
}

static bool
is_small_constant(Span span)
{
    return !span.count || span_integer(span) >= 0;
}

/* Whether the query means the same when it is taken apart into stages. */
bool
select_is_regular(const Query *query)
{
    bool cut = query->distinct_on.count || query->limit.count || query->offset.count;
    return !query->irregular && query->kind != QUERY_VALUES && is_small_constant(query->limit) &&
           is_small_constant(query->offset) && !(query_has_call(query, HOLE_SET_FUNCTION) && cut) &&
           order_can_follow(query);
}

/* The steps up to and including GROUP BY. */
Block
select_rows(Planner *planner, Query *query, const Correlation *correlation)
{
    List conjuncts =
        correlation ? correlation->local : from_conjuncts(planner->arena, query->where);
    Block block = from_plan(planner, query, &conjuncts);
    for (int i = 0; correlation && i < correlation->inner.count; i++)
        list_add(block.arena, &block.keys, render_span(planner, span_at(&correlation->inner, i)));
    block.order = order_inherit(&block, query);
    if (query_is_grouped(query)) {
        grouping_plan(&block, query);
        block.order = NULL;
    }
    return block;
}

/* Set functions advance together and decide the number of rows, so all are kept in one stage. */
void
select_expand_sets(Block *block, const List *spans, List *values)
{
    Arena *arena = block->arena;
    Stage *stage = NULL;
    for (int i = 0; i < values->count; i++) {
        if (!render_mentions(arena, span_at(spans, i)).sets)
            continue;
        stage = stage ? stage : block_push(block, STAGE_LINEAR, "rows from each row");
        stage->multiplies = true;
        Column *column = stage_add_column(arena, stage, values->items[i]);
        values->items[i] = fragment_format(arena, "%C", column);
        list_add(arena, &stage->required, column);
    }
}

/* The index of the target that a sort key repeats. There must be one. */
static int
find_target(Block *block, const Query *query, Span key)
{
    for (int i = 0; i < query->targets.count; i++)
        if (span_equal(span_bare(key), span_bare(span_at(&query->targets, i))))
            return i;
    planner_abandon(block->planner, query->serial);
}

static void
plan_distinct(Block *block, Query *query, List *values)
{
    Arena *arena = block->arena;
    List keys = {0};
    list_extend(arena, &keys, values);
    list_extend(arena, &keys, &block->keys);
    aggregate_distinct(block, &keys);
    for (int i = 0; i < block->keys.count; i++)
        block->keys.items[i] = keys.items[values->count + i];
    for (int i = 0; i < values->count; i++)
        values->items[i] = keys.items[i];

    /* With DISTINCT, whatever ORDER BY sorts by is in the select list. */
    for (int i = 0; i < query->order.count; i++) {
        Span key = span_bare(((SortItem *)query->order.items[i])->expression);
        render_replace(arena, key, list_at(values, find_target(block, query, key)));
    }
}

static bool
window_returns_set(Arena *arena, const Window *window)
{
    bool sets = false;
    for (int i = 0; i < window->partition.count; i++)
        sets |= render_mentions(arena, span_at(&window->partition, i)).sets;
    for (int i = 0; i < window->order.count; i++)
        sets |= render_mentions(arena, ((SortItem *)window->order.items[i])->expression).sets;
    return sets;
}

Rows
select_plan(Planner *planner, Query *query, const Correlation *correlation)
{
    Arena *arena = planner->arena;
    Block block = select_rows(planner, query, correlation);
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *call = query->calls.items[i];
        if (call->kind == HOLE_WINDOW && window_returns_set(arena, call->window))
            planner_abandon(planner, query->serial);
    }
    List having = from_conjuncts(arena, query->having);
    value_filter(&block, &having);
    ranking_windows(&block, query);

    List values = {0};
    for (int i = 0; i < query->targets.count && !(correlation && correlation->existence); i++)
        list_add(arena, &values, value_plan(&block, span_at(&query->targets, i)));
    for (int i = 0; i < query->order.count; i++) {
        Span key = ((SortItem *)query->order.items[i])->expression;
        if (render_mentions(arena, key).sets)
            find_target(&block, query, key);
    }
    select_expand_sets(&block, &query->targets, &values);
    if (query->distinct)
        plan_distinct(&block, query, &values);
    if (query->distinct_on.count)
        ranking_distinct_on(&block, query);
    ranking_limit(&block, query);
    return (Rows){block.top, values, block.keys};
}
