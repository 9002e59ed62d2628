/* Plans what varies inside an expression: its subqueries, and the clock. */
#include "dvm/plan/planning.h"

static bool
only_clocks(const List *varying)
{
    for (int i = 0; i < varying->count; i++)
        if (((Hole *)varying->items[i])->kind != HOLE_CLOCK)
            return false;
    return true;
}

/* A stage of one stored row, whose last column is an expression that names no row. */
static Column *
plan_operand(Planner *planner, Span span)
{
    Arena *arena = planner->arena;
    List varying = render_mentions(arena, span).varying;
    if (only_clocks(&varying))
        return stage_add_column(arena, memo_clock(planner), render_span(planner, span));
    Block block = block_start(planner, NULL);
    block.single = true;
    Column *value = block_pin(&block, value_plan(&block, span));
    if (!stage_keeps_state(block.top))
        block_push(&block, STAGE_COPY, "value")->single = true;
    return stage_carry(arena, block.top, value);
}

static void
join_operand(Block *block, Span span)
{
    Column *value = plan_operand(block->planner, span);
    block_cross(block, value->stage);
    render_replace(block->arena, span, fragment_format(block->arena, "%C", value));
}

/* A row's value against an operand: only rows between its old and new values change sides. */
static bool
plan_band(Block *block, Span span)
{
    static const char *const operators[][2] = {{"<", ">"},   {"<=", ">="}, {">", "<"},
                                               {">=", "<="}, {"=", "="},   {"<>", "<>"}};
    Planner *planner = block->planner;
    Arena *arena = block->arena;
    Span sides[2];
    for (int i = 0; i < 12 && planner_caution(planner, planner->current) == CAUTION_NONE; i++) {
        int own = i % 2;
        if (!span_binary(span, operators[i / 2][0], &sides[0], &sides[1]))
            continue;
        Mentions other = render_mentions(arena, sides[!own]);
        if (other.values || !other.varying.count || !render_mentions(arena, sides[own]).values ||
            span_find(span_bare(sides[!own]), "COLLATE") < span_bare(sides[!own]).count)
            continue;

        Fragment *operand = value_plan(block, sides[own]);
        if (!lookup_is_ordered(block, operand)) {
            Column *column = block_pin(block, operand);
            stage_carry(arena, block_push(block, STAGE_COPY, "rows in order"), column);
            operand = fragment_format(arena, "%C", column);
        }
        Column *threshold = plan_operand(planner, sides[!own]);
        Stage *band = block_push(block, STAGE_BAND, "comparison with a moving value");
        stage_add_input(arena, band, threshold->stage);
        band->operand = stage_use(arena, band, operand);
        band->threshold = stage_use(arena, band, fragment_format(arena, "%C", threshold));
        band->comparison = operators[i / 2][own];
        render_replace(arena, span,
                       fragment_format(arena, "%C", stage_add_column(arena, band, NULL)));
        return true;
    }
    return false;
}

/* The length of the self-contained expression that starts a span, with its casts, or 0. */
static int
primary_length(Span span)
{
    const Hole *hole = span.nodes[0]->hole;
    int name = span_is(span, 1, ".") ? 3 : 1;
    bool callable = span_is_name(span, 0) || span_is(span, 0, "EXTRACT") ||
                    span_is(span, 0, "COALESCE") || span_is(span, 0, "GREATEST") ||
                    span_is(span, 0, "LEAST");
    int length = hole ? hole->text.count : callable && span_is_arguments(span, name) ? name + 1 : 0;
    if (!length && span_is(span, 0, "(") && span_is(span, 1, "::"))
        length = 1;
    if (!length || !span_is(span, length, "::"))
        return length;
    do
        length++;
    while (span_is_name(span, length) || span_is(span, length, ".") || span_is(span, length, "[") ||
           span_is_arguments(span, length));
    return length;
}

/* Plans a span that is one whole expression, if one rule covers it. */
static bool
prepare_whole(Block *block, Span span)
{
    Mentions mentions = render_mentions(block->arena, span);
    if (!mentions.varying.count)
        return true;
    if (!mentions.values && (!block->single || only_clocks(&mentions.varying))) {
        join_operand(block, span);
        return true;
    }
    return plan_band(block, span);
}

/* Whether a parenthesis holds an operator's expression, and not a list or special syntax. */
static bool
holds_expression(Span span, int index)
{
    Span inside = span.nodes[index]->inside;
    return span_is(span, index, "(") && !span.nodes[index]->hole &&
           !span_is_name(span, index - 1) &&
           !(span_is_keyword(span, index - 1) && !span.nodes[index]->spaced) &&
           !span_is(span, index - 1, "OVER") && !span_is(span, index - 1, "GROUP") &&
           !span_is(span, index - 1, "FILTER") && span_find(inside, ",") == inside.count;
}

/* Like value_prepare, for nodes that need not be one expression. */
void
value_prepare_parts(Block *block, Span span)
{
    for (int i = 0; i < span.count; i++) {
        Node *node = span.nodes[i];
        int length = node->annotation || span_is(span, i - 1, "::") || span_is(span, i - 1, ".")
                         ? 0
                         : primary_length(span_from(span, i));
        if (length && prepare_whole(block, span_slice(span, i, i + length))) {
            i += length - 1;
            continue;
        }
        if (!node->annotation && node->hole && node->hole->kind == HOLE_SUBQUERY) {
            if (query_varies(node->hole->query))
                render_replace(block->arena, node->hole->text, subquery_value(block, node->hole));
            else
                value_prepare_parts(block, node->hole->left);
            i += node->hole->text.count - 1;
        } else if (node->annotation) {
            i += ((Replacement *)node->annotation)->length - 1;
        } else if (!holds_expression(span, i) || !prepare_whole(block, span_bare(node->inside))) {
            value_prepare_parts(block, node->inside);
        }
    }
}

static bool
has_case(Span span)
{
    for (int i = 0; i < span.count; i++)
        if (!span.nodes[i]->hole && !span.nodes[i]->annotation &&
            (span_is(span, i, "CASE") || has_case(span.nodes[i]->inside)))
            return true;
    return false;
}

/* CASE may keep a subquery from rows on which it would fail, so the two are evaluated together. */
static bool
is_guarded(Block *block, Span span)
{
    List holes = {0};
    span_holes(block->arena, span, &holes);
    for (int i = 0; i < holes.count; i++)
        if (((Hole *)holes.items[i])->kind == HOLE_SET_FUNCTION)
            return false;
    List varying = render_mentions(block->arena, span).varying;
    for (int i = 0; i < varying.count; i++)
        if (subquery_needs_memo(block->planner, varying.items[i]))
            return has_case(span);
    return false;
}

/* Afterwards the span renders as an expression over the block's top. */
void
value_prepare(Block *block, Span span)
{
    span = span_bare(span);
    if (is_guarded(block, span))
        render_replace(block->arena, span, memo_value(block, span));
    else if (!prepare_whole(block, span))
        value_prepare_parts(block, span);
}

Fragment *
value_plan(Block *block, Span span)
{
    value_prepare(block, span);
    return render_span(block->planner, span);
}

/* Plain conditions come first, so that the others see fewer rows. */
void
value_filter(Block *block, const List *conjuncts)
{
    List plain = {0};
    List varying = {0};
    for (int i = 0; i < conjuncts->count; i++) {
        Span span = span_at(conjuncts, i);
        if (render_mentions(block->arena, span).varying.count) {
            list_add(block->arena, &varying, conjuncts->items[i]);
        } else {
            ranking_note_filter(block, span);
            list_add(block->arena, &plain, render_span(block->planner, span));
        }
    }
    block_filter(block, &plain);
    for (int i = 0; i < varying.count; i++) {
        if (subquery_filter(block, span_at(&varying, i)))
            continue;
        List condition = {0};
        list_add(block->arena, &condition, value_plan(block, span_at(&varying, i)));
        block_filter(block, &condition);
    }
}
