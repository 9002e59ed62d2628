/* Questions about a resolved query. */
#include "dvm/sql/query.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

void
span_holes(Arena *arena, Span span, List *holes)
{
    for (int i = 0; i < span.count; i++) {
        Hole *hole = span.nodes[i]->hole;
        if (hole)
            list_add(arena, holes, hole);
        if (hole && hole->kind == HOLE_SUBQUERY) {
            span_holes(arena, hole->left, holes);
            i += hole->text.count - 1;
        } else {
            span_holes(arena, span.nodes[i]->inside, holes);
        }
    }
}

Hole *
span_hole(Span span, HoleKind kind)
{
    span = span_bare(span);
    Hole *hole = span.count ? span.nodes[0]->hole : NULL;
    return hole && hole->kind == kind && hole->text.count == span.count ? hole : NULL;
}

bool
name_among(const char *name, const char *names)
{
    return text_find(names, name, strlen(name)) >= 0;
}

List
span_sort_items(Arena *arena, Span list)
{
    List items = span_split(arena, list, ",");
    for (int i = 0; i < items.count; i++) {
        Span part = span_at(&items, i);
        int end = 0;
        while (end < part.count && !span_is(part, end, "DESC") && !span_is(part, end, "USING") &&
               !span_is(part, end, "NULLS"))
            end++;
        SortItem *item = items.items[i] = arena_make(arena, SortItem);
        *item = (SortItem){span_slice(part, 0, end), span_from(part, end)};
    }
    return items;
}

List
span_conjuncts(Arena *arena, Span condition)
{
    List parts = span_split(arena, span_bare(condition), "AND");
    if (parts.count == 1)
        return parts;
    List conjuncts = {0};
    for (int i = 0; i < parts.count; i++) {
        List more = span_conjuncts(arena, span_at(&parts, i));
        list_extend(arena, &conjuncts, &more);
    }
    return conjuncts;
}

int
span_integer(Span span)
{
    span = span_bare(span);
    if (span.count != 1)
        return -1;
    Token token = span.nodes[0]->token;
    if (token.length > 7 || strspn(token.start, "0123456789") != token.length)
        return -1;
    return (int)strtol(token.start, NULL, 10);
}

bool
call_depends_on_order(const Hole *call)
{
    static const char indifferent[] =
        "count sum avg min max bool_and bool_or every bit_and bit_or bit_xor variance var_pop "
        "var_samp stddev stddev_pop stddev_samp corr covar_pop covar_samp regr_avgx regr_avgy "
        "regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy range_agg "
        "range_intersect_agg rank dense_rank percent_rank cume_dist";
    if (call->kind == HOLE_WINDOW)
        return !call->window->order.count &&
               (!name_among(call->name, indifferent) || span_is(call->window->frame, 0, "ROWS"));
    return call->kind == HOLE_AGGREGATE && !call->ordered && !call->distinct &&
           !name_among(call->name, indifferent);
}

bool
query_has_call(const Query *query, HoleKind kind)
{
    for (int i = 0; i < query->calls.count; i++)
        if (((Hole *)query->calls.items[i])->kind == kind)
            return true;
    return false;
}

bool
query_is_grouped(const Query *query)
{
    return query->sets.count || query->having.count || query_has_call(query, HOLE_AGGREGATE);
}

bool
query_varies(const Query *query)
{
    return query->tables.count || query->clocks.count;
}

bool
query_is_correlated(const Query *query)
{
    for (int i = 0; i < query->outer.count; i++)
        if (((Hole *)query->outer.items[i])->kind != HOLE_CTE)
            return true;
    return false;
}

bool
query_is_plain(const Query *query)
{
    return query->kind == QUERY_SELECT && !query_is_grouped(query) && !query->calls.count &&
           !query->distinct && !query->distinct_on.count && !query->limit.count &&
           !query->offset.count;
}

bool
query_is_within(const Query *query, const Query *outer)
{
    while (query && query != outer)
        query = query->parent;
    return query != NULL;
}
