#include "dvm/sql/ties.h"

static bool
has_column(const List *keys, const Range *range, const Attribute *attribute)
{
    for (int i = 0; i < keys->count; i++) {
        const Hole *hole = span_hole(span_at(keys, i), HOLE_COLUMN);
        if (hole && hole->column.range == range && hole->column.index >= 0 &&
            range->relation->columns.items[hole->column.index] == attribute)
            return true;
    }
    return false;
}

/* Whether the keys hold the primary key of everything in FROM. */
static bool
identify_input(const Query *query, const List *keys)
{
    for (int i = 0; i < query->ranges.count; i++) {
        const Range *range = query->ranges.items[i];
        if (range->kind == RANGE_JOIN)
            continue;
        if (range->kind != RANGE_TABLE || !range->relation->key.count ||
            !range->relation->has_unique_key)
            return false;
        for (int j = 0; j < range->relation->key.count; j++)
            if (!has_column(keys, range, range->relation->key.items[j]))
                return false;
    }
    return query->kind == QUERY_SELECT;
}

static bool
has_span(const List *keys, Span wanted)
{
    for (int i = 0; i < keys->count; i++)
        if (span_equal(span_bare(span_at(keys, i)), span_bare(wanted)))
            return true;
    return false;
}

/* The same for the rows that there are after grouping. */
static bool
identify_rows(const Query *query, const List *keys)
{
    for (int i = 0; i < query->group.count; i++)
        if (!has_span(keys, span_at(&query->group, i)))
            return false;
    return query_is_grouped(query) ? query->sets.count <= 1 : identify_input(query, keys);
}

static void
add_order(Arena *arena, List *keys, const List *order)
{
    for (int i = 0; i < order->count; i++)
        list_add(arena, keys, &((SortItem *)order->items[i])->expression);
}

bool
ties_absent_from_rows(Arena *arena, const Query *query)
{
    List keys = {0};
    add_order(arena, &keys, &query->order);
    return !query_has_call(query, HOLE_SET_FUNCTION) && identify_rows(query, &keys);
}

bool
ties_absent_from_call(Arena *arena, const Query *query, const Hole *call)
{
    List keys = {0};
    if (call->kind == HOLE_WINDOW) {
        list_extend(arena, &keys, &call->window->partition);
        add_order(arena, &keys, &call->window->order);
        return identify_rows(query, &keys);
    }
    if (!call->ordered)
        return false;
    keys =
        span_split(arena, span_from(call->arguments, span_find(call->arguments, "ORDER") + 2), ",");
    for (int i = 0; i < keys.count; i++) {
        Span *key = keys.items[i];
        for (int j = 1; j < key->count; j++)
            if (span_is(*key, j, "DESC") || span_is(*key, j, "NULLS"))
                key->count = j;
    }
    return identify_input(query, &keys);
}
