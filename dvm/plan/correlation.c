/* Turns a correlated subquery into one query for all outer rows, to be joined with them. */
#include "dvm/plan/planning.h"

/* Built-in aggregates that give NULL for no rows. */
static const char NULL_FOR_NONE[] =
    "sum avg min max bool_and bool_or every bit_and bit_or bit_xor array_agg string_agg json_agg "
    "jsonb_agg json_object_agg jsonb_object_agg stddev stddev_pop stddev_samp variance var_pop "
    "var_samp percentile_cont percentile_disc mode range_agg";

static int
count_outer(Arena *arena, const Query *query, Span span, bool *own)
{
    List holes = {0};
    span_holes(arena, span, &holes);
    int count = 0;
    for (int i = 0; i < holes.count; i++) {
        const Hole *hole = holes.items[i];
        bool reference = hole->kind == HOLE_COLUMN || hole->kind == HOLE_ROW;
        if (reference && hole->column.range->owner != query)
            count++;
        else if (reference && own)
            *own = true;
    }
    return count;
}

static bool
has_keyword(Span span, const char *keyword)
{
    for (int i = 0; i < span.count; i++)
        if (span_is(span, i, keyword) || has_keyword(span.nodes[i]->inside, keyword))
            return true;
    return false;
}

/* Whether grouping by one side of an equality puts together just the rows that it would match. */
bool
correlation_can_group(const Planner *planner, Span equality)
{
    return !planner->cautions->inexact_text && !has_keyword(equality, "COLLATE");
}

static bool
add_equality(Planner *planner, const Query *query, Span conjunct, Correlation *correlation)
{
    Arena *arena = planner->arena;
    Span sides[2];
    if (!span_binary(conjunct, "=", &sides[0], &sides[1]) ||
        !correlation_can_group(planner, conjunct))
        return false;
    for (int inner = 0; inner < 2; inner++) {
        bool inner_has_own = false;
        bool outer_has_own = false;
        int strays = count_outer(arena, query, sides[inner], &inner_has_own);
        count_outer(arena, query, sides[!inner], &outer_has_own);
        if (!strays && inner_has_own && !outer_has_own) {
            list_add(arena, &correlation->inner, span_copy(arena, sides[inner]));
            list_add(arena, &correlation->outer, span_copy(arena, sides[!inner]));
            return true;
        }
    }
    return false;
}

/* An aggregate with no GROUP BY: it gives a row even where no row matches. */
bool
correlation_is_total(const Query *query)
{
    for (int i = 0; i < query->sets.count; i++)
        if (!((List *)query->sets.items[i])->count)
            return true;
    return query_is_grouped(query) && !query->sets.count;
}

static bool
is_plain_around_calls(Span span)
{
    for (int i = 0; i < span.count; i++) {
        const Hole *hole = span.nodes[i]->hole;
        if (hole && hole->kind == HOLE_AGGREGATE)
            i += hole->text.count - 1;
        else if (hole || !is_plain_around_calls(span.nodes[i]->inside))
            return false;
    }
    return true;
}

static bool
total_can_join(const Query *query)
{
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *call = query->calls.items[i];
        if (call->kind != HOLE_AGGREGATE ||
            !(name_among(call->name, NULL_FOR_NONE) || name_among(call->name, "count")))
            return false;
    }
    for (int i = 0; i < query->targets.count; i++)
        if (!is_plain_around_calls(span_at(&query->targets, i)))
            return false;
    return !query->sets.count && !query->having.count && !query->limit.count &&
           !query->offset.count;
}

/* Returns false unless the outer query is named only by conditions of WHERE that can be moved. */
bool
correlation_read(Planner *planner, const Query *query, bool existence, Correlation *correlation)
{
    Arena *arena = planner->arena;
    *correlation = (Correlation){.existence = existence && select_is_plain(query)};
    if (query->kind != QUERY_SELECT || !select_is_regular(query) ||
        planner_caution(planner, query->serial) != CAUTION_NONE ||
        (correlation_is_total(query) && !total_can_join(query)))
        return false;

    int moved = 0;
    for (int i = 0; correlation->existence && i < query->targets.count; i++)
        moved += count_outer(arena, query, span_at(&query->targets, i), NULL);
    List conjuncts = from_conjuncts(arena, query->where);
    for (int i = 0; i < conjuncts.count; i++) {
        Span conjunct = span_at(&conjuncts, i);
        int references = count_outer(arena, query, conjunct, NULL);
        moved += references;
        if (!references)
            list_add(arena, &correlation->local, conjuncts.items[i]);
        else if (has_keyword(conjunct, "SELECT") || render_mentions(arena, conjunct).varying.count)
            return false;
        else if (!add_equality(planner, query, conjunct, correlation))
            list_add(arena, &correlation->others, conjuncts.items[i]);
    }
    /* References from FROM, or from a subquery's subquery, were not counted. */
    for (int i = 0; i < query->ranges.count; i++) {
        const Range *range = query->ranges.items[i];
        if (range->kind == RANGE_FUNCTION && count_outer(arena, query, range->text, NULL))
            return false;
    }
    return moved == query->outer.count && (!correlation->others.count || select_is_plain(query));
}

static void
add_pairs(Block *block, const Correlation *correlation, const List *keys, List *pairs)
{
    for (int i = 0; i < keys->count; i++)
        block_add_pair(block->arena, pairs,
                       render_span(block->planner, span_at(&correlation->outer, i)),
                       keys->items[i]);
}

/* The subquery's rows, and the conditions on which they join the block's. */
Rows
correlation_plan(Block *block, Query *query, const Correlation *correlation, List *pairs,
                 List *others)
{
    Planner *planner = block->planner;
    int outer = planner->current;
    planner->current = query->serial;
    Rows rows = select_plan(planner, query, correlation);
    planner->current = outer;
    add_pairs(block, correlation, &rows.keys, pairs);
    for (int i = 0; i < correlation->others.count; i++)
        list_add(block->arena, others, render_span(planner, span_at(&correlation->others, i)));
    return rows;
}

/* Joins an aggregate with no GROUP BY, and returns its values. */
List
correlation_join_total(Block *block, Query *query, const Correlation *correlation)
{
    Planner *planner = block->planner;
    Arena *arena = block->arena;
    int outer = planner->current;
    planner->current = query->serial;
    Block inner = select_rows(planner, query, correlation);
    planner->current = outer;

    List pairs = {0};
    add_pairs(block, correlation, &inner.keys, &pairs);
    block_join(block, inner.top, MATCH_LEFT, &pairs, &(List){0});
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *call = query->calls.items[i];
        Replacement *replacement = call->text.nodes[0]->annotation;
        if (name_among(call->name, "count"))
            replacement->value = fragment_format(arena, "COALESCE(%F, 0)", replacement->value);
    }
    List values = {0};
    for (int i = 0; i < query->targets.count; i++)
        list_add(arena, &values, render_span(planner, span_at(&query->targets, i)));
    return values;
}
