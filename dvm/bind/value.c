/*
 * Binds an expression. What varies inside it, its subqueries and the clock, is joined to the block.
 */
#include "dvm/bind/binder.h"
#include "dvm/ir/predicate.h"

static bool
only_clocks(const List *varying)
{
    for (int i = 0; i < varying->count; i++)
        if (((Hole *)varying->items[i])->kind != HOLE_CLOCK)
            return false;
    return true;
}

/* A relation of one row, and its column for an expression that names no row. */
static Rows
bind_operand(Binder *binder, Span span)
{
    Arena *arena = binder->arena;
    List varying = scope_mentions(binder, span).varying;
    if (only_clocks(&varying)) {
        const Assignment *value = assignment_named(arena, text_value(binder, span));
        Rel clock = {.kind = REL_CLOCK,
                     .origin = scope_origin(binder),
                     .assignments = list_of(arena, value)};
        return (Rows){
            rel_make(arena, clock), list_of(arena, expr_column(arena, value->column)), {0}};
    }
    Block block = block_start(binder, NULL);
    block.is_value = true;
    List values = list_of(arena, block_pinned(&block, value_bind(&block, span)));
    return (Rows){block.top, values, {0}};
}

/* A row's value against an operand: only rows between its old and new values change sides. */
static const Expr *
bind_comparison(Block *block, const ExprParser *parser, Span span)
{
    Binder *binder = block->binder;
    Arena *arena = block->arena;
    Binary binary;
    Comparison comparison = span_comparison(parser, span, &binary);
    if (comparison == COMPARE_NONE || binary.operator.count> 1 || scope_origin(binder).is_plain)
        return NULL;
    for (int own = 0; own < 2; own++) {
        Span moving = span_bare(binary.sides[!own]);
        Mentions other = scope_mentions(binder, moving);
        Mentions mentions = scope_mentions(binder, binary.sides[own]);
        if (other.values || !other.varying.count || !mentions.values || mentions.sets ||
            span_find(moving, "COLLATE") < moving.count)
            continue;
        const Expr *value = value_bind(block, binary.sides[own]);
        Rows threshold = bind_operand(binder, moving);
        Routine *routine = arena_make(arena, Routine);
        *routine = (Routine){.schema = "",
                             .name = "",
                             .comparison = own ? comparison_commute(comparison) : comparison};
        const Expr *test = expr_operator(arena, value, comparison_symbol(routine->comparison),
                                         threshold.values.items[0], routine);
        const Assignment *result =
            assignment_named(arena, expr_safe(arena, test, scope_type(binder, "boolean")));
        block_push(block, (Rel){.kind = REL_COMPARE,
                                .inputs = list_of(arena, threshold.rel),
                                .assignments = list_of(arena, result)});
        return expr_column(arena, result->column);
    }
    return NULL;
}

static const Expr *
resolve(const ExprParser *parser, Span span)
{
    Block *block = parser->context;
    Binder *binder = block->binder;
    Mentions mentions = scope_mentions(binder, span);
    if (!mentions.varying.count)
        return text_value(binder, span);
    /* No column can hold a row that has no named type. */
    if (!mentions.values && !span_is(span, 0, "ROW") &&
        (!block->is_value || only_clocks(&mentions.varying))) {
        Rows operand = bind_operand(binder, span);
        block_cross(block, operand.rel);
        return operand.values.items[0];
    }
    const Expr *comparison = bind_comparison(block, parser, span);
    const Hole *hole = span_hole(span, HOLE_SUBQUERY);
    if (comparison)
        return comparison;
    return hole && query_varies(hole->query)
               ? expr_parenthesize(block->arena, subquery_value(block, parser, hole))
               : text_resolve(binder, parser, span);
}

ExprParser
value_parser(Block *block)
{
    return (ExprParser){block->arena, block->binder->options->glossary, resolve, block};
}

static bool
has_case(Span span)
{
    for (int i = 0; i < span.count; i++)
        if (!span.nodes[i]->hole && (span_is(span, i, "CASE") || has_case(span.nodes[i]->inside)))
            return true;
    return false;
}

/* CASE may keep a subquery from rows on which it would fail, so the two are evaluated together. */
static bool
is_guarded(Binder *binder, Span span)
{
    Mentions mentions = scope_mentions(binder, span);
    for (int i = 0; !mentions.sets && i < mentions.varying.count; i++)
        if (subquery_is_applied(binder, mentions.varying.items[i]))
            return has_case(span);
    return false;
}

/* Gives an expression over the block's top. */
const Expr *
value_bind(Block *block, Span span)
{
    ExprParser parser = value_parser(block);
    return is_guarded(block->binder, span) ? apply_value(block, span) : expr_parse(&parser, span);
}

/* Plain conditions come first, so that the others see fewer rows. */
void
value_filter(Block *block, const List *conjuncts)
{
    Arena *arena = block->arena;
    ExprParser parser = value_parser(block);
    List plain = {0};
    List varying = {0};
    for (int i = 0; i < conjuncts->count; i++) {
        Span span = span_at(conjuncts, i);
        if (scope_mentions(block->binder, span).varying.count)
            list_add(arena, &varying, conjuncts->items[i]);
        else
            list_add(arena, &plain, text_value(block->binder, span));
    }
    block_filter(block, plain);
    for (int i = 0; i < varying.count; i++) {
        if (subquery_filter(block, &parser, span_at(&varying, i)))
            continue;
        List condition = list_of(arena, value_bind(block, span_at(&varying, i)));
        block_filter(block, condition);
    }
}

/* Makes columns of those of the `values` of `spans` that call set functions. */
void
value_expand_sets(Block *block, const List *spans, List *values)
{
    Arena *arena = block->arena;
    Rel draft = {.kind = REL_PROJECT_SET};
    for (int i = 0; i < values->count; i++) {
        if (!scope_mentions(block->binder, span_at(spans, i)).sets)
            continue;
        const Assignment *assignment = assignment_named(arena, values->items[i]);
        list_add(arena, &draft.assignments, assignment);
        values->items[i] = (void *)expr_column(arena, assignment->column);
    }
    if (draft.assignments.count)
        block_push(block, draft);
}
