/* Binds ORDER BY, and hands a sorted subquery's order up to what relies on it: see regular.c. */
#include "dvm/bind/binder.h"

/* A SortKey for each SortItem. */
List
order_bind(Block *block, const List *items)
{
    Arena *arena = block->arena;
    List order = {0};
    for (int i = 0; i < items->count; i++) {
        const SortItem *item = items->items[i];
        SortKey *key = arena_make(arena, SortKey);
        key->column = block_pin(block, value_bind(block, item->expression));
        key->direction = span_text(arena, item->direction);
        list_add(arena, &order, key);
    }
    return order;
}

/* The order in which a query expects the rows of its FROM; it may be empty. */
List
order_inherit(Block *block, const Query *query)
{
    Binder *binder = block->binder;
    if (!regular_relies_on_order(query))
        return (List){0};
    const Query *inner = ((Range *)query->from.items[0])->query;
    if (scope_level(binder, inner) == FALLBACK_AS_WRITTEN)
        scope_abandon(binder, query, "it relies on the order of a block that is");
    const Query *own = binder->query;
    binder->query = inner;
    List order = order_bind(block, &inner->order);
    binder->query = own;
    return order;
}

/* The query's own order, with ties broken by the one that it inherited. */
List
order_complete(Block *block, const Query *query)
{
    List order = order_bind(block, &query->order);
    if (!order.count || !query->with_ties)
        list_extend(block->arena, &order, &block->order);
    return order;
}

/* An aggregate's call, with the inherited order written into it if it depends on that. */
const Expr *
order_call(Block *block, const Hole *call)
{
    ExprParser parser = value_parser(block);
    if (!block->order.count || !call_depends_on_order(call))
        return expr_parse_parts(&parser, call->text);
    int bracket = span_find(call->text, "(");
    const Expr *arguments = expr_parse_text(&parser, call->arguments);
    return expr_format(block->arena, "%s(%T ORDER BY %T) %T",
                       span_text(block->arena, span_slice(call->text, 0, bracket)), arguments,
                       sort_keys_text(block->arena, &block->order),
                       expr_parse_text(&parser, span_from(call->text, bracket + 1)));
}
