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

/* A recursion's rows come level by level, and LIMIT may stop one that would never end. */
static bool
reads_sorted_rows(const Query *query)
{
    for (int i = 0; i < query->ranges.count; i++) {
        const Range *range = query->ranges.items[i];
        const Query *inner = range->query;
        if (inner && (inner->order.count || (range->cte && range->cte->recursive) ||
                      (select_is_plain(inner) && reads_sorted_rows(inner))))
            return true;
    }
    return false;
}

static bool
depends_on_input_order(const Query *query)
{
    for (int i = 0; i < query->calls.count; i++)
        if (call_depends_on_order(query->calls.items[i]))
            return true;
    return ((query->limit.count || query->offset.count) && !query->order.count) ||
           (query->distinct_on.count && query->order.count <= query->distinct_on.count);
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
           is_small_constant(query->offset) &&
           !(query_has_call(query, HOLE_SET_FUNCTION) && (cut || query->sets.count)) &&
           /* Stages keep no order, and people do sort a subquery to order an aggregate. */
           !(depends_on_input_order(query) && reads_sorted_rows(query));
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
    if (query_is_grouped(query))
        grouping_plan(&block, query);
    return block;
}

static bool
returns_set(Arena *arena, Span span)
{
    List holes = {0};
    span_holes(arena, span, &holes);
    for (int i = 0; i < holes.count; i++)
        if (((Hole *)holes.items[i])->kind == HOLE_SET_FUNCTION)
            return true;
    return false;
}

/* Set functions advance together and decide the number of rows, so all are kept in one stage. */
static void
expand_sets(Block *block, Query *query, List *values)
{
    Arena *arena = block->arena;
    for (int i = 0; i < query->order.count; i++) {
        Span key = ((SortItem *)query->order.items[i])->expression;
        if (returns_set(arena, key))
            planner_abandon(block->planner, query->serial);
    }
    Stage *stage = block_push(block, STAGE_LINEAR, "rows from each row");
    stage->multiplies = true;
    for (int i = 0; i < values->count; i++) {
        if (!returns_set(arena, span_at(&query->targets, i)))
            continue;
        Column *column = stage_add_column(arena, stage, values->items[i]);
        values->items[i] = fragment_format(arena, "%C", column);
        list_add(arena, &stage->required, column);
    }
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
        int target = 0;
        while (target < values->count &&
               !span_equal(key, span_bare(span_at(&query->targets, target))))
            target++;
        if (target == values->count)
            planner_abandon(block->planner, query->serial);
        render_replace(arena, key, values->items[target]);
    }
}

Rows
select_plan(Planner *planner, Query *query, const Correlation *correlation)
{
    Arena *arena = planner->arena;
    Block block = select_rows(planner, query, correlation);
    List having = from_conjuncts(arena, query->having);
    value_filter(&block, &having);
    ranking_windows(&block, query);

    List values = {0};
    for (int i = 0; i < query->targets.count && !(correlation && correlation->existence); i++)
        list_add(arena, &values, value_plan(&block, span_at(&query->targets, i)));
    if (query_has_call(query, HOLE_SET_FUNCTION))
        expand_sets(&block, query, &values);
    if (query->distinct)
        plan_distinct(&block, query, &values);
    if (query->distinct_on.count)
        ranking_distinct_on(&block, query);
    ranking_limit(&block, query);
    return (Rows){block.top, values, block.keys};
}
