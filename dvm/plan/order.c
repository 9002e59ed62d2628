/*
 * People sort a subquery to order the aggregate, window, DISTINCT ON or LIMIT above it. Stages keep
 * no order, so that one is handed up to them where it can be.
 */
#include "dvm/plan/planning.h"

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
relies_on_order(const Query *query)
{
    bool relies = ((query->limit.count || query->offset.count) && !query->order.count) ||
                  (query->distinct_on.count && query->order.count <= query->distinct_on.count);
    for (int i = 0; i < query->calls.count; i++)
        relies |= call_depends_on_order(query->calls.items[i]);
    return relies && reads_sorted_rows(query);
}

static bool
takes_order(const Hole *call)
{
    return call->window ? !call->window->frame.count || span_is(call->window->frame, 0, "ROWS")
                        : !span_is_keyword(call->text, 0);
}

/* Whether a query that relies on its input's order can be given that order explicitly. */
bool
order_can_follow(const Query *query)
{
    if (!relies_on_order(query))
        return true;
    for (int i = 0; i < query->calls.count; i++)
        if (call_depends_on_order(query->calls.items[i]) && !takes_order(query->calls.items[i]))
            return false;
    const Query *inner = query->from.count == 1 ? ((Range *)query->from.items[0])->query : NULL;
    return inner && inner->order.count && inner->references <= 1 && query_varies(inner) &&
           !query->distinct && !query_has_call(inner, HOLE_SET_FUNCTION) &&
           select_is_regular(inner);
}

/* An ORDER BY list, of columns that the block shows. NULL for no items. */
Fragment *
order_plan(Block *block, const List *items)
{
    Arena *arena = block->arena;
    List parts = {0};
    for (int i = 0; i < items->count; i++) {
        const SortItem *item = items->items[i];
        Column *column = block_pin(block, value_plan(block, item->expression));
        list_add(
            arena, &parts,
            fragment_format(arena, "%C %F", column, render_span(block->planner, item->direction)));
    }
    return fragment_join(arena, &parts, ", ");
}

/* The order in which a query expects the rows of its FROM, or NULL. */
Fragment *
order_inherit(Block *block, const Query *query)
{
    if (!relies_on_order(query))
        return NULL;
    const Query *inner = ((Range *)query->from.items[0])->query;
    if (planner_caution(block->planner, inner->serial) == CAUTION_WHOLE)
        planner_abandon(block->planner, query->serial);
    return order_plan(block, &inner->order);
}

/* The query's own order, with ties broken by the one that it inherited. */
Fragment *
order_complete(Block *block, const Query *query)
{
    Fragment *own = order_plan(block, &query->order);
    if (!own || !block->order || query->with_ties)
        return own ? own : block->order;
    return fragment_format(block->arena, "%F, %F", own, block->order);
}

/* An aggregate's call, with the inherited order written into it if it depends on that. */
Fragment *
order_call(Block *block, const Hole *call)
{
    Planner *planner = block->planner;
    if (!block->order || !call_depends_on_order(call))
        return render_span(planner, call->text);
    int arguments = span_find(call->text, "(");
    return fragment_format(block->arena, "%F(%F ORDER BY %F) %F",
                           render_as_bound(planner, span_slice(call->text, 0, arguments)),
                           render_span(planner, call->arguments), block->order,
                           render_span(planner, span_from(call->text, arguments + 1)));
}
