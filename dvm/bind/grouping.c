/* Binds GROUP BY, and makes the clauses above it read the groups. */
#include "base/sql.h"
#include "dvm/bind/binder.h"

typedef struct Grouping {
    Block *block;
    Binder *binder;
    Arena *arena;
    const Query *query;
    List dependents; /* of Hole: columns that a grouped primary key determines */
    List holes;      /* the aggregates */
    List calls;      /* a Call for each */
} Grouping;

static const Hole *
as_reference(Span span)
{
    const Hole *hole = span_hole(span, HOLE_COLUMN);
    return hole ? hole : span_hole(span, HOLE_ROW);
}

static bool
same_reference(const Hole *a, const Hole *b)
{
    return a && b && a->column.range == b->column.range && a->column.index == b->column.index;
}

static void
note_reference(Grouping *grouping, const Hole *hole)
{
    const Query *query = grouping->query;
    if ((hole->kind != HOLE_COLUMN && hole->kind != HOLE_ROW) || hole->column.range->owner != query)
        return;
    for (int i = 0; i < query->group.count; i++)
        if (same_reference(hole, as_reference(span_at(&query->group, i))))
            return;
    for (int i = 0; i < grouping->dependents.count; i++)
        if (same_reference(hole, grouping->dependents.items[i]))
            return;
    const Range *range = hole->column.range;
    if (range->kind != RANGE_JOIN && !(range->relation && range->relation->key.count))
        scope_abandon(grouping->binder, query, "its select list spells a grouping key otherwise");
    list_add(grouping->arena, &grouping->dependents, hole);
}

/* Only the columns that this meets outside keys and aggregates are of interest, and no value. */
static const Expr *
find_dependents(const ExprParser *parser, Span span)
{
    Grouping *grouping = parser->context;
    const Hole *hole = span.nodes[0]->hole;
    const Expr *done = scope_true(grouping->binder);
    for (int i = 0; i < grouping->query->group.count; i++)
        if (span_equal(span, span_at(&grouping->query->group, i)))
            return done;
    if (!hole || hole->text.count != span.count || hole->kind == HOLE_WINDOW ||
        hole->kind == HOLE_SET_FUNCTION)
        return NULL;
    note_reference(grouping, hole);
    if (hole->kind == HOLE_SUBQUERY) {
        for (int i = 0; i < hole->query->outer.count; i++)
            note_reference(grouping, hole->query->outer.items[i]);
        expr_parse_text(parser, hole->left);
    }
    return done;
}

static void
scan_all(const ExprParser *parser, const List *spans, const List *sort_items)
{
    for (int i = 0; i < spans->count; i++)
        expr_parse(parser, span_at(spans, i));
    for (int i = 0; i < sort_items->count; i++)
        expr_parse(parser, ((SortItem *)sort_items->items[i])->expression);
}

static void
scan_clauses(Grouping *grouping)
{
    const Query *query = grouping->query;
    ExprParser parser = {grouping->arena, grouping->binder->options->glossary, find_dependents,
                         grouping};
    scan_all(&parser, &query->targets, &query->order);
    scan_all(&parser, &query->distinct_on, &(List){0});
    expr_parse_text(&parser, query->having);
    for (int i = 0; i < query->windows.count; i++) {
        const Window *window = query->windows.items[i];
        scan_all(&parser, &window->partition, &window->order);
    }
}

static void
bind_calls(Grouping *grouping)
{
    const Query *query = grouping->query;
    for (int i = 0; i < query->calls.count; i++)
        if (((Hole *)query->calls.items[i])->kind == HOLE_AGGREGATE)
            list_add(grouping->arena, &grouping->holes, query->calls.items[i]);
    grouping->calls = calls_bind(grouping->block, &grouping->holes,
                                 scope_level(grouping->binder, query) == FALLBACK_NONE);
}

static const Expr *
grouping_mask(const Grouping *grouping, const Hole *call, const List *set)
{
    Arena *arena = grouping->arena;
    List arguments = span_split(arena, call->arguments, ",");
    int mask = 0;
    for (int i = 0; i < arguments.count; i++) {
        bool grouped = false;
        for (int j = 0; j < set->count; j++)
            grouped |= span_equal(span_bare(span_at(&arguments, i)), span_at(set, j));
        mask = mask * 2 + !grouped;
    }
    return expr_make(arena, (Expr){.kind = EXPR_CONST,
                                   .type = scope_type(grouping->binder, "integer"),
                                   .texts = list_of(arena, sql_format(arena, "%d", mask))});
}

/* Gives the query's keys, the block's keys, the dependents, then every aggregate and GROUPING(). */
static Rows *
bind_set(const Grouping *grouping, const List *set, const List *values, const List *dependents)
{
    Arena *arena = grouping->arena;
    const Query *query = grouping->query;
    Block block = *grouping->block;
    if (query->sets.count > 1)
        block.top = rel_share(arena, block.top);
    List keys = {0};
    for (int i = 0; i < set->count; i++)
        list_add(arena, &keys, values->items[list_index(&query->group, set->items[i])]);
    list_extend(arena, &keys, &block.keys);
    Rows groups = aggregation_bind(&block, &keys, dependents, &grouping->calls, NULL);

    Rows *rows = arena_make(arena, Rows);
    rows->rel = block.top;
    for (int i = 0; i < values->count; i++) {
        int index = list_index(set, query->group.items[i]);
        list_add(arena, &rows->values, index >= 0 ? groups.keys.items[index] : NULL);
    }
    for (int i = set->count; i < groups.keys.count; i++)
        list_add(arena, &rows->values, groups.keys.items[i]);
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *call = query->calls.items[i];
        if (call->kind == HOLE_AGGREGATE)
            list_add(arena, &rows->values, groups.values.items[list_index(&grouping->holes, call)]);
        else if (call->kind == HOLE_GROUPING)
            list_add(arena, &rows->values, grouping_mask(grouping, call, set));
    }
    return rows;
}

static void
rebind(const Binder *binder, const Hole *reference, const Expr *value)
{
    Binding *binding = scope_binding(binder, reference->column.range);
    if (reference->column.index < 0)
        binding->whole = value;
    else
        binding->values.items[reference->column.index] = (void *)value;
}

static void
read_groups(const Grouping *grouping, void **value)
{
    Binder *binder = grouping->binder;
    const Query *query = grouping->query;
    for (int i = 0; i < query->group.count; i++, value++) {
        Span key = span_at(&query->group, i);
        List holes = {0};
        span_holes(grouping->arena, key, &holes);
        if (as_reference(key))
            rebind(binder, as_reference(key), *value);
        else if (holes.count)
            scope_define(binder, key, *value);
    }
    for (int i = 0; i < grouping->block->keys.count; i++)
        grouping->block->keys.items[i] = *value++;
    for (int i = 0; i < grouping->dependents.count; i++)
        rebind(binder, grouping->dependents.items[i], *value++);
    for (int i = 0; i < query->calls.count; i++) {
        const Hole *call = query->calls.items[i];
        if (call->kind == HOLE_AGGREGATE || call->kind == HOLE_GROUPING)
            scope_define(binder, call->text, *value++);
    }
}

static void
pin_in_place(Block *block, List *values)
{
    for (int i = 0; i < values->count; i++)
        values->items[i] = (void *)block_pinned(block, values->items[i]);
}

void
grouping_bind(Block *block, const Query *query)
{
    Arena *arena = block->arena;
    Grouping grouping = {.block = block, .binder = block->binder, .arena = arena, .query = query};
    scan_clauses(&grouping);

    List values = {0};
    List dependents = {0};
    for (int i = 0; i < query->group.count; i++)
        list_add(arena, &values, value_bind(block, span_at(&query->group, i)));
    for (int i = 0; i < grouping.dependents.count; i++)
        list_add(arena, &dependents,
                 scope_column(block->binder, ((Hole *)grouping.dependents.items[i])->column));
    value_expand_sets(block, &query->group, &values);
    bind_calls(&grouping);
    pin_in_place(block, &values);
    pin_in_place(block, &dependents);
    pin_in_place(block, &block->keys);

    List arms = {0};
    for (int i = 0; i < query->sets.count || !i; i++)
        list_add(arena, &arms,
                 bind_set(&grouping, query->sets.count ? query->sets.items[i] : &(List){0}, &values,
                          &dependents));
    Rows rows = block_union(block->binder, &arms, "grouping sets");
    block->top = rows.rel;
    read_groups(&grouping, rows.values.items);
}
