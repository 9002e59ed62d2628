/* Follows a column back through the query, looking for choices that SQL leaves to the server. */
#include "dvm/query/doubts.h"

typedef struct Search {
    Arena *arena;
    List seen; /* the spans and queries already searched, which held no doubt */
} Search;

static const char *in_query(Search *search, const Query *query, int column);

static bool
is_new(Search *search, const void *item)
{
    int count = search->seen.count;
    return list_add_once(search->arena, &search->seen, item) == count;
}

static bool
mentions_float(Arena *arena, Span span)
{
    List holes = {0};
    span_holes(arena, span, &holes);
    for (int i = 0; i < holes.count; i++) {
        const Hole *hole = holes.items[i];
        if (hole->kind == HOLE_COLUMN &&
            name_among(hole->column.range->types.items[hole->column.index], "700 701"))
            return true;
    }
    for (int i = 0; i < span.count; i++)
        if (span_is(span, i, "real") || span_is(span, i, "double") ||
            mentions_float(arena, span.nodes[i]->inside))
            return true;
    return false;
}

static const char *
in_call(Arena *arena, const Hole *call)
{
    if (call_depends_on_order(call))
        return "an aggregate or window takes its rows in no fixed order";
    if (call->kind == HOLE_WINDOW &&
        (span_is(call->window->frame, 0, "ROWS") ||
         name_among(call->name, "row_number ntile lag lead first_value last_value nth_value")))
        return "a window's order may have ties";
    if (!call->ordered && !name_among(call->name, "count min max") &&
        mentions_float(arena, call->arguments))
        return "floating-point arithmetic depends on the order of the rows";
    return NULL;
}

static const char *
in_column(Search *search, ColumnRef column)
{
    const Range *range = column.range;
    if (range->kind == RANGE_JOIN && column.index >= 0 && column.index < range->columns.count)
        return in_column(search, ((JoinColumn *)range->columns.items[column.index])->first);
    return range->query ? in_query(search, range->query, column.index) : NULL;
}

static const char *
in_span(Search *search, const Span *span)
{
    List holes = {0};
    if (is_new(search, span))
        span_holes(search->arena, *span, &holes);
    const char *doubt = NULL;
    for (int i = 0; i < holes.count && !doubt; i++) {
        const Hole *hole = holes.items[i];
        if (hole->kind == HOLE_COLUMN || hole->kind == HOLE_ROW)
            doubt = in_column(search, hole->column);
        else if (hole->kind == HOLE_SUBQUERY && hole->test != TEST_EXISTS)
            doubt = in_query(search, hole->query, -1);
        else if (hole->kind == HOLE_AGGREGATE || hole->kind == HOLE_WINDOW)
            doubt = in_call(search->arena, hole);
    }
    return doubt;
}

/* A doubt about which rows there are is one about every column. */
static const char *
in_rows(Search *search, const Query *query)
{
    if (!is_new(search, query))
        return NULL;
    if (query->distinct_on.count || (query->limit.count && !query->with_ties) ||
        query->offset.count)
        return "the order that LIMIT, OFFSET or DISTINCT ON cuts may have ties";
    const char *doubt = in_span(search, &query->where);
    for (int i = 0; i < query->ranges.count && !doubt; i++)
        if (((Range *)query->ranges.items[i])->query)
            doubt = in_rows(search, ((Range *)query->ranges.items[i])->query);
    return doubt ? doubt : in_span(search, &query->having);
}

/* A column of -1 stands for all. */
static const char *
in_query(Search *search, const Query *query, int column)
{
    const char *doubt = in_rows(search, query);
    for (int i = 0; i < query->arms.count && !doubt; i++)
        doubt = in_query(search, query->arms.items[i], column);
    for (int i = 0; i < query->targets.count && !doubt; i++)
        if (column < 0 || i == column || query->kind == QUERY_VALUES)
            doubt = in_span(search, query->targets.items[i]);
    return doubt;
}

const char *
doubts_about(Arena *arena, const Query *query, int column)
{
    return in_query(&(Search){.arena = arena}, query, column);
}
