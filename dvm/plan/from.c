/* Plans FROM and WHERE: applies each condition as early as it can, and joins along conditions. */
#include "dvm/plan/planning.h"

typedef struct Conjunct {
    Span span;
    const JoinColumn *using; /* instead of a span */
    Mentions mentions;
    bool done;
} Conjunct;

static Block plan_items(Planner *planner, const List *from, const List *pool);

List
from_conjuncts(Arena *arena, Span condition)
{
    List conjuncts = {0};
    condition = span_bare(condition);
    const Replacement *replacement = condition.count ? condition.nodes[0]->annotation : NULL;
    int first = span_find(condition, "AND");
    if (condition.count &&
        (first == condition.count || (replacement && replacement->length > first))) {
        list_add(arena, &conjuncts, span_copy(arena, condition));
        return conjuncts;
    }
    List parts = span_split(arena, condition, "AND");
    for (int i = 0; i < parts.count; i++) {
        List more = from_conjuncts(arena, span_at(&parts, i));
        list_extend(arena, &conjuncts, &more);
    }
    return conjuncts;
}

static void
add_conjuncts(Arena *arena, List *pool, const List *spans)
{
    for (int i = 0; i < spans->count; i++) {
        Conjunct *conjunct = arena_make(arena, Conjunct);
        conjunct->span = span_at(spans, i);
        conjunct->mentions = render_mentions(arena, conjunct->span);
        list_add(arena, pool, conjunct);
    }
}

static void
add_join_conjuncts(Arena *arena, List *pool, const Range *join)
{
    List spans = from_conjuncts(arena, join->on);
    add_conjuncts(arena, pool, &spans);
    for (int i = 0; i < join->using.count; i++) {
        Conjunct *conjunct = arena_make(arena, Conjunct);
        conjunct->using = join->using.items[i];
        list_add(arena, &conjunct->mentions.ranges, conjunct->using->first.range);
        list_add(arena, &conjunct->mentions.ranges, conjunct->using->second.range);
        list_add(arena, pool, conjunct);
    }
}

static bool
is_within(const List *ranges, const List *a, const List *b)
{
    for (int i = 0; i < ranges->count; i++)
        if (list_index(a, ranges->items[i]) < 0 && list_index(b, ranges->items[i]) < 0)
            return false;
    return true;
}

static bool
is_on(const Block *block, const List *ranges)
{
    return is_within(ranges, &block->ranges, &block->ranges);
}

static Fragment *
render_using(Arena *arena, const JoinColumn *using)
{
    return fragment_format(arena, "(%F) = (%F)", render_column(using->first),
                           render_column(using->second));
}

static void
apply_conjuncts(Block *block, const List *pool)
{
    List spans = {0};
    List equalities = {0};
    for (int i = 0; i < pool->count; i++) {
        Conjunct *conjunct = pool->items[i];
        if (conjunct->done || !is_on(block, &conjunct->mentions.ranges))
            continue;
        conjunct->done = true;
        if (conjunct->using)
            list_add(block->arena, &equalities, render_using(block->arena, conjunct->using));
        else
            list_add(block->arena, &spans, &conjunct->span);
    }
    block_filter(block, &equalities);
    value_filter(block, &spans);
}

/* Whether a conjunct compares a value of one block with a value of the other. */
static bool
compares(const Conjunct *conjunct, const char *operators, const Block *left, const Block *right,
         Fragment *sides[2])
{
    List ranges[2] = {0};
    Span spans[2] = {0};
    if (conjunct->using) {
        list_add(left->arena, &ranges[0], conjunct->using->first.range);
        list_add(left->arena, &ranges[1], conjunct->using->second.range);
    } else if (span_binary(conjunct->span, operators, &spans[0], &spans[1])) {
        ranges[0] = render_mentions(left->arena, spans[0]).ranges;
        ranges[1] = render_mentions(left->arena, spans[1]).ranges;
    }
    for (int first = 0; first < 2 && ranges[0].count && ranges[1].count; first++) {
        if (!is_on(left, &ranges[first]) || !is_on(right, &ranges[!first]))
            continue;
        for (int i = 0; sides && i < 2; i++)
            sides[i != first] = conjunct->using ? render_column(i ? conjunct->using->second
                                                                  : conjunct->using->first)
                                                : render_span(left->planner, spans[i]);
        return true;
    }
    return false;
}

static bool
connects(const Conjunct *conjunct, const Block *left, const Block *right)
{
    return !conjunct->done && is_within(&conjunct->mentions.ranges, &left->ranges, &right->ranges);
}

static void
join_blocks(Block *left, const Block *right, Match match, const List *pool)
{
    Arena *arena = left->arena;
    List pairs = {0};
    List others = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < pool->count; i++) {
            Conjunct *conjunct = pool->items[i];
            Fragment *sides[2] = {0};
            if (!connects(conjunct, left, right) ||
                (match == MATCH_INNER && conjunct->mentions.varying.count))
                continue;
            if (compares(conjunct, "=", left, right, sides))
                block_add_pair(arena, &pairs, sides[0], sides[1]);
            /* A join's terms pair rows that never coexisted, so what might fail on them waits. */
            else if (pass && (match != MATCH_INNER || !pairs.count ||
                              compares(conjunct, "< <= > >= <> && @> <@", left, right, NULL)))
                list_add(arena, &others, render_span(left->planner, conjunct->span));
            else
                continue;
            conjunct->done = true;
        }
    }
    block_join(left, right->top, match, &pairs, &others);
    list_extend(arena, &left->ranges, &right->ranges);
}

/* The ranges outside an item of FROM that it reads. */
static List
lateral_ranges(Arena *arena, const Range *range)
{
    List ranges = {0};
    if (range->kind == RANGE_FUNCTION)
        return render_mentions(arena, range->text).ranges;
    for (int i = 0; range->query && i < range->query->outer.count; i++) {
        const Hole *hole = range->query->outer.items[i];
        if (hole->kind != HOLE_CTE)
            list_add_once(arena, &ranges, hole->column.range);
    }
    return ranges;
}

/* Subqueries and clocks in an outer join's condition are computed on the side that they name. */
static void
prepare_condition(Block *left, Block *right, const List *on)
{
    for (int i = 0; i < on->count; i++) {
        const Conjunct *conjunct = on->items[i];
        if (conjunct->done || !conjunct->mentions.varying.count)
            continue;
        if (is_on(left, &conjunct->mentions.ranges)) {
            value_prepare(left, conjunct->span);
            continue;
        }
        for (int j = 0; j < conjunct->mentions.varying.count; j++) {
            Span text = ((Hole *)conjunct->mentions.varying.items[j])->text;
            List ranges = render_mentions(left->arena, text).ranges;
            Block *side = is_on(left, &ranges) ? left : right;
            if (!side || !is_on(side, &ranges))
                planner_abandon(left->planner, left->planner->current);
            value_prepare(side, text);
        }
    }
}

static Block
plan_side(Planner *planner, Range *side, const List *pool)
{
    List from = {0};
    list_add(planner->arena, &from, side);
    return plan_items(planner, &from, pool);
}

static Block
plan_outer_join(Planner *planner, Range *join, const List *pool)
{
    Arena *arena = planner->arena;
    const List none = {0};
    bool full = join->join == JOIN_FULL;
    Range *optional = join->join == JOIN_RIGHT ? join->left : join->right;
    List on = {0};
    add_join_conjuncts(arena, &on, join);
    Block left =
        plan_side(planner, optional == join->left ? join->right : join->left, full ? &none : pool);

    List outside = lateral_ranges(arena, optional);
    if (outside.count) {
        if (join->join != JOIN_LEFT || join->using.count || !is_on(&left, &outside))
            planner_abandon(planner, planner->current);
        prepare_condition(&left, NULL, &on);
        range_join_lateral(&left, optional, MATCH_LEFT, join->on);
        return left;
    }
    Block right = plan_side(planner, optional, full ? &none : &on);
    prepare_condition(&left, &right, &on);
    range_seal(&right);
    if (full)
        range_seal(&left);
    join_blocks(&left, &right, full ? MATCH_FULL : MATCH_LEFT, &on);
    return left;
}

static bool
merges_columns(const Range *join)
{
    for (int i = 0; i < join->columns.count; i++)
        if (join->used.items[i] && ((JoinColumn *)join->columns.items[i])->second.range)
            return true;
    return join->whole;
}

static void
flatten(Arena *arena, Range *range, List *items, List *pool)
{
    if (range->kind != RANGE_JOIN || range->join != JOIN_INNER || merges_columns(range)) {
        list_add(arena, items, range);
        return;
    }
    flatten(arena, range->left, items, pool);
    flatten(arena, range->right, items, pool);
    add_join_conjuncts(arena, pool, range);
}

static Block
plan_item(Planner *planner, Range *range, const List *pool)
{
    Arena *arena = planner->arena;
    if (range->kind != RANGE_JOIN)
        return range_plan(planner, range);
    Block block;
    if (range->join == JOIN_INNER) {
        List sides = {0};
        List inner_pool = {0};
        list_add(arena, &sides, range->left);
        list_add(arena, &sides, range->right);
        add_join_conjuncts(arena, &inner_pool, range);
        list_extend(arena, &inner_pool, pool);
        block = plan_items(planner, &sides, &inner_pool);
    } else {
        block = plan_outer_join(planner, range, pool);
    }
    range_bind_join(&block, range);
    return block;
}

/* 2 for an equality, 1 for any other condition, and 0 for a cross product. */
static int
closeness(const Block *block, const Block *item, const List *pool)
{
    int best = 0;
    for (int i = 0; i < pool->count && best < 2; i++)
        if (connects(pool->items[i], block, item))
            best = 1 + compares(pool->items[i], "=", block, item, NULL);
    return best;
}

static bool
join_next(Block *block, List *waiting, List *laterals, const List *pool)
{
    int next = -1;
    int best = -1;
    for (int i = 0; i < waiting->count; i++) {
        int score = waiting->items[i] ? closeness(block, waiting->items[i], pool) : -1;
        if (score > best) {
            best = score;
            next = i;
        }
    }
    for (int i = 0; i < laterals->count && best < 1; i++) {
        Range *range = laterals->items[i];
        List outside = range ? lateral_ranges(block->arena, range) : (List){0};
        if (range && is_on(block, &outside)) {
            laterals->items[i] = NULL;
            range_join_lateral(block, range, MATCH_INNER, (Span){0});
            return true;
        }
    }
    if (next < 0)
        return false;
    join_blocks(block, waiting->items[next], MATCH_INNER, pool);
    waiting->items[next] = NULL;
    return true;
}

static Block
plan_items(Planner *planner, const List *from, const List *outer_pool)
{
    Arena *arena = planner->arena;
    List items = {0};
    List pool = {0};
    for (int i = 0; i < from->count; i++)
        flatten(arena, from->items[i], &items, &pool);
    list_extend(arena, &pool, outer_pool);

    List waiting = {0};
    List laterals = {0};
    for (int i = 0; i < items.count; i++) {
        if (lateral_ranges(arena, items.items[i]).count) {
            list_add(arena, &laterals, items.items[i]);
            continue;
        }
        Block *item = arena_make(arena, Block);
        *item = plan_item(planner, items.items[i], &pool);
        apply_conjuncts(item, &pool);
        list_add(arena, &waiting, item);
    }
    Block block = waiting.count ? *(Block *)waiting.items[0] : block_start(planner, NULL);
    if (waiting.count)
        waiting.items[0] = NULL;
    do
        apply_conjuncts(&block, &pool);
    while (join_next(&block, &waiting, &laterals, &pool));

    /* What is left reads a range beyond the outer join that it stands in. */
    for (int i = 0; i < laterals.count; i++)
        if (laterals.items[i])
            planner_abandon(planner, planner->current);
    return block;
}

Block
from_plan(Planner *planner, Query *query, const List *conjuncts)
{
    List pool = {0};
    add_conjuncts(planner->arena, &pool, conjuncts);
    return plan_items(planner, &query->from, &pool);
}
