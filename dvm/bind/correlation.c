/* Turns a correlated subquery into one query for all outer rows, to be joined with them. */
#include "dvm/bind/binder.h"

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

/* Grouping by one side must put together just the rows that the equality would match. */
static bool
add_link(Binder *binder, const Query *query, Span conjunct, Correlation *correlation)
{
    Arena *arena = binder->arena;
    ExprParser parser = text_parser(binder);
    Link *link = arena_make(arena, Link);
    if (span_comparison(&parser, conjunct, &link->text) != COMPARE_EQUAL ||
        binder->options->inexact_text || span_has_keyword(conjunct, "COLLATE"))
        return false;
    for (link->inner = 0; link->inner < 2; link->inner++) {
        bool inner_has_own = false;
        bool outer_has_own = false;
        int strays = count_outer(arena, query, link->text.sides[link->inner], &inner_has_own);
        count_outer(arena, query, link->text.sides[!link->inner], &outer_has_own);
        if (!strays && inner_has_own && !outer_has_own) {
            list_add(arena, &correlation->links, link);
            return true;
        }
    }
    return false;
}

/* An aggregate with no GROUP BY: it gives a row even where no row matches. */
static bool
is_total(const Query *query)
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
correlation_read(Binder *binder, const Query *query, bool existence, Correlation *correlation)
{
    Arena *arena = binder->arena;
    *correlation =
        (Correlation){.existence = existence && query_is_plain(query), .is_total = is_total(query)};
    if (query->kind != QUERY_SELECT || !regular_query(query) ||
        scope_level(binder, query) != FALLBACK_NONE ||
        (correlation->is_total && !total_can_join(query)))
        return false;

    int moved = 0;
    for (int i = 0; correlation->existence && i < query->targets.count; i++)
        moved += count_outer(arena, query, span_at(&query->targets, i), NULL);
    List conjuncts = span_conjuncts(arena, query->where);
    for (int i = 0; i < conjuncts.count; i++) {
        Span conjunct = span_at(&conjuncts, i);
        int references = count_outer(arena, query, conjunct, NULL);
        List holes = {0};
        span_holes(arena, conjunct, &holes);
        for (int j = 0; references && j < holes.count; j++)
            if (((Hole *)holes.items[j])->kind == HOLE_SUBQUERY ||
                ((Hole *)holes.items[j])->kind == HOLE_CLOCK)
                return false;
        moved += references;
        if (!references)
            list_add(arena, &correlation->local, conjuncts.items[i]);
        else if (!add_link(binder, query, conjunct, correlation))
            list_add(arena, &correlation->others, conjuncts.items[i]);
    }
    /* References from FROM, or from a subquery's subquery, were not counted. */
    for (int i = 0; i < query->ranges.count; i++) {
        const Range *range = query->ranges.items[i];
        if (range->kind == RANGE_FUNCTION && count_outer(arena, query, range->text, NULL))
            return false;
    }
    return moved == query->outer.count && (!correlation->others.count || query_is_plain(query));
}

/* The conditions on which the subquery's rows, with `keys` for its links, join the outer ones. */
List
correlation_conditions(Binder *binder, const Correlation *correlation, const List *keys)
{
    Arena *arena = binder->arena;
    ExprParser parser = text_parser(binder);
    List conditions = {0};
    for (int i = 0; i < correlation->links.count; i++) {
        const Link *link = correlation->links.items[i];
        const Expr *sides[2];
        sides[link->inner] = list_at(keys, i);
        sides[!link->inner] = text_value(binder, link->text.sides[!link->inner]);
        list_add(arena, &conditions,
                 expr_apply_operator(&parser, sides[0], link->text.operator, sides[1], false));
    }
    for (int i = 0; i < correlation->others.count; i++)
        list_add(arena, &conditions, text_value(binder, span_at(&correlation->others, i)));
    return conditions;
}

/* Joins an aggregate with no GROUP BY, and returns its values. */
List
correlation_join_total(Block *block, const Query *query, const Correlation *correlation)
{
    Binder *binder = block->binder;
    Arena *arena = block->arena;
    Rows groups = binder->bind(binder, query, correlation);
    block_join(block, groups.rel, JOIN_LEFT,
               correlation_conditions(binder, correlation, &groups.keys));

    const Query *outer = binder->query;
    binder->query = query;
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *call = query->calls.items[i];
        const Expr *count = scope_find(binder, call->text);
        if (name_among(call->name, "count"))
            scope_define(
                binder, call->text,
                expr_safe(arena, expr_format(arena, "COALESCE(%E, 0)", count), count->type));
    }
    List values = {0};
    for (int i = 0; i < query->targets.count; i++)
        list_add(arena, &values,
                 expr_as_output(arena, text_value(binder, span_at(&query->targets, i))));
    binder->query = outer;
    return values;
}
