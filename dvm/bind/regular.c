/*
 * Tells whether a query means the same when it is taken apart. People sort a subquery to order the
 * aggregate, window, DISTINCT ON or LIMIT above it, and a relation keeps no order.
 */
#include "dvm/bind/binder.h"

/* A recursion's rows come level by level, and LIMIT may stop one that would never end. */
static bool
reads_sorted_rows(const Query *query)
{
    for (int i = 0; i < query->ranges.count; i++) {
        const Range *range = query->ranges.items[i];
        const Query *inner = range->query;
        if (inner && (inner->order.count || (range->cte && range->cte->recursive) ||
                      (query_is_plain(inner) && reads_sorted_rows(inner))))
            return true;
    }
    return false;
}

bool
regular_relies_on_order(const Query *query)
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
static bool
can_follow_order(const Query *query)
{
    for (int i = 0; i < query->calls.count; i++)
        if (call_depends_on_order(query->calls.items[i]) && !takes_order(query->calls.items[i]))
            return false;
    const Query *inner = query->from.count == 1 ? ((Range *)query->from.items[0])->query : NULL;
    return inner && inner->order.count && inner->references <= 1 && query_varies(inner) &&
           !query->distinct && !query_has_call(inner, HOLE_SET_FUNCTION) && regular_query(inner);
}

static bool
is_small_constant(Span span)
{
    return !span.count || span_integer(span) >= 0;
}

bool
regular_query(const Query *query)
{
    bool cut = query->distinct_on.count || query->limit.count || query->offset.count;
    return !query->irregular && query->kind != QUERY_VALUES && is_small_constant(query->limit) &&
           is_small_constant(query->offset) && !(query_has_call(query, HOLE_SET_FUNCTION) && cut) &&
           (!regular_relies_on_order(query) || can_follow_order(query));
}
