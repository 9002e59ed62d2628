/* Binds FROM and WHERE: joins the items two at a time, along the conditions that relate them. */
#include "dvm/bind/binder.h"
#include "dvm/ir/predicate.h"

typedef struct Conjunct {
    Span span;
    const JoinColumn *using; /* instead of a span */
    Mentions mentions;
    bool done;
} Conjunct;

static Block bind_items(Binder *binder, const List *from, const List *pool);

static void
add_conjuncts(Binder *binder, List *pool, const List *spans)
{
    for (int i = 0; i < spans->count; i++) {
        Conjunct *conjunct = arena_make(binder->arena, Conjunct);
        conjunct->span = span_at(spans, i);
        conjunct->mentions = scope_mentions(binder, conjunct->span);
        list_add(binder->arena, pool, conjunct);
    }
}

static void
add_join_conjuncts(Binder *binder, List *pool, const Range *join)
{
    Arena *arena = binder->arena;
    List spans = span_conjuncts(arena, join->on);
    add_conjuncts(binder, pool, &spans);
    for (int i = 0; i < join->using.count; i++) {
        Conjunct *conjunct = arena_make(arena, Conjunct);
        conjunct->using = join->using.items[i];
        list_add(arena, &conjunct->mentions.ranges, conjunct->using->first.range);
        list_add(arena, &conjunct->mentions.ranges, conjunct->using->second.range);
        list_add(arena, pool, conjunct);
    }
}

static bool
is_on(const Block *block, const List *ranges)
{
    return list_has_all(&block->ranges, ranges);
}

static const Expr *
bind_conjunct(Binder *binder, const Conjunct *conjunct)
{
    if (!conjunct->using)
        return text_value(binder, conjunct->span);
    ExprParser parser = text_parser(binder);
    return expr_apply_operator(&parser, scope_column(binder, conjunct->using->first), (Span){0},
                               scope_column(binder, conjunct->using->second), true);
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
            list_add(block->arena, &equalities, bind_conjunct(block->binder, conjunct));
        else
            list_add(block->arena, &spans, &conjunct->span);
    }
    block_filter(block, equalities);
    value_filter(block, &spans);
}

static bool
connects(const Conjunct *conjunct, const Block *left, const Block *right)
{
    const List *ranges = &conjunct->mentions.ranges;
    for (int i = 0; i < ranges->count; i++)
        if (!list_has(&left->ranges, ranges->items[i]) &&
            !list_has(&right->ranges, ranges->items[i]))
            return false;
    return !conjunct->done;
}

/* Whether an inner join of the two could test it. */
static bool
can_join_on(const Conjunct *conjunct, const Block *left, const Block *right)
{
    return connects(conjunct, left, right) && !conjunct->mentions.varying.count &&
           !is_on(left, &conjunct->mentions.ranges);
}

/* Whether it compares a value of one block with a value of the other. */
static bool
compares(const Expr *condition, const Block *left, const Block *right)
{
    for (int side = 0; side < 2 && condition->kind == EXPR_CALL && condition->arguments.count == 2;
         side++)
        if (expr_is_over(predicate_side(condition, side), &left->top->columns) &&
            expr_is_over(predicate_side(condition, !side), &right->top->columns))
            return !condition->is_fallible || condition->routine->comparison != COMPARE_NONE ||
                   name_among(condition->routine->name, "&& @> <@");
    return false;
}

/* 2 for an equality, 1 for any other condition, and 0 for a cross product. */
static int
closeness(const Block *left, const Block *right, const List *pool)
{
    int best = 0;
    for (int i = 0; i < pool->count && best < 2; i++) {
        if (!can_join_on(pool->items[i], left, right))
            continue;
        const Expr *condition = bind_conjunct(left->binder, pool->items[i]);
        best = 1 + (predicate_comparison(condition) == COMPARE_EQUAL &&
                    compares(condition, left, right));
    }
    return best;
}

static void
join_blocks(Block *left, const Block *right, JoinKind kind, const List *pool)
{
    List conditions = {0};
    bool can_wait = kind == JOIN_INNER && closeness(left, right, pool) == 2;
    for (int i = 0; i < pool->count; i++) {
        Conjunct *conjunct = pool->items[i];
        if (!(kind == JOIN_INNER ? can_join_on : connects)(conjunct, left, right))
            continue;
        const Expr *condition = bind_conjunct(left->binder, conjunct);
        /* A join's terms pair rows that never coexisted, so what might fail on them waits. */
        if (can_wait && condition->may_fail && !compares(condition, left, right))
            continue;
        list_add(left->arena, &conditions, condition);
        conjunct->done = true;
    }
    block_join(left, right->top, kind, conditions);
    list_extend(left->arena, &left->ranges, &right->ranges);
}

/* The ranges outside an item of FROM that it reads. */
static List
lateral_ranges(const Binder *binder, const Range *range)
{
    List ranges = {0};
    if (range->kind == RANGE_FUNCTION)
        return scope_mentions(binder, range->text).ranges;
    for (int i = 0; range->query && i < range->query->outer.count; i++) {
        const Hole *hole = range->query->outer.items[i];
        if (hole->kind != HOLE_CTE)
            list_add_once(binder->arena, &ranges, hole->column.range);
    }
    return ranges;
}

/* Subqueries and clocks in an outer join's condition are computed on the side that they name. */
static void
prepare_condition(Block *left, Block *right, const List *on)
{
    Binder *binder = left->binder;
    for (int i = 0; i < on->count; i++) {
        const Conjunct *conjunct = on->items[i];
        if (conjunct->done || !conjunct->mentions.varying.count)
            continue;
        if (is_on(left, &conjunct->mentions.ranges)) {
            scope_define(binder, conjunct->span, value_bind(left, conjunct->span));
            continue;
        }
        for (int j = 0; j < conjunct->mentions.varying.count; j++) {
            Span text = ((Hole *)conjunct->mentions.varying.items[j])->text;
            List ranges = scope_mentions(binder, text).ranges;
            Block *side = is_on(left, &ranges) ? left : right;
            if (!side || !is_on(side, &ranges))
                scope_abandon(binder, binder->query,
                              "a subquery in an outer join's condition names both sides");
            scope_define(binder, text, value_bind(side, text));
        }
    }
}

static Block
bind_side(Binder *binder, const Range *side, const List *pool)
{
    List from = list_of(binder->arena, side);
    return bind_items(binder, &from, pool);
}

static Block
bind_outer_join(Binder *binder, const Range *join, const List *pool)
{
    const List none = {0};
    bool full = join->join == WRITTEN_FULL;
    const Range *optional = join->join == WRITTEN_RIGHT ? join->left : join->right;
    List on = {0};
    add_join_conjuncts(binder, &on, join);
    Block left =
        bind_side(binder, optional == join->left ? join->right : join->left, full ? &none : pool);

    List outside = lateral_ranges(binder, optional);
    if (outside.count &&
        (join->join != WRITTEN_LEFT || join->using.count || !is_on(&left, &outside)))
        scope_abandon(binder, binder->query, "an outer join in it has a lateral item of this kind");
    Block right = outside.count ? left : bind_side(binder, optional, full ? &none : &on);
    int computed = binder->computed.count;
    prepare_condition(&left, outside.count ? NULL : &right, &on);
    if (outside.count) {
        range_join_lateral(&left, optional, JOIN_LEFT, join->on);
    } else {
        range_prepare_padding(&right);
        if (full)
            range_prepare_padding(&left);
        join_blocks(&left, &right, full ? JOIN_FULL : JOIN_LEFT, &on);
    }
    scope_forget(binder, computed);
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
flatten(Binder *binder, const Range *range, List *items, List *pool)
{
    if (range->kind != RANGE_JOIN || range->join != WRITTEN_INNER || merges_columns(range)) {
        list_add(binder->arena, items, range);
        return;
    }
    flatten(binder, range->left, items, pool);
    flatten(binder, range->right, items, pool);
    add_join_conjuncts(binder, pool, range);
}

static Block
bind_item(Binder *binder, const Range *range, const List *pool)
{
    Arena *arena = binder->arena;
    if (range->kind != RANGE_JOIN)
        return range_bind(binder, range);
    Block block;
    if (range->join == WRITTEN_INNER) {
        List sides = list_of(arena, range->left);
        List inner_pool = {0};
        list_add(arena, &sides, range->right);
        add_join_conjuncts(binder, &inner_pool, range);
        list_extend(arena, &inner_pool, pool);
        block = bind_items(binder, &sides, &inner_pool);
    } else {
        block = bind_outer_join(binder, range, pool);
    }
    range_bind_join(&block, range);
    return block;
}

static bool
join_next(Block *block, List *waiting, List *laterals, const List *pool)
{
    int next = -1;
    int best = -1;
    for (int i = 0; i < waiting->count && best < 2; i++) {
        int score = waiting->items[i] ? closeness(block, waiting->items[i], pool) : -1;
        if (score > best) {
            best = score;
            next = i;
        }
    }
    for (int i = 0; i < laterals->count && best < 1; i++) {
        const Range *range = laterals->items[i];
        List outside = range ? lateral_ranges(block->binder, range) : (List){0};
        if (range && is_on(block, &outside)) {
            laterals->items[i] = NULL;
            apply_conjuncts(block, pool);
            range_join_lateral(block, range, JOIN_INNER, (Span){0});
            apply_conjuncts(block, pool);
            return true;
        }
    }
    if (next < 0)
        return false;
    join_blocks(block, waiting->items[next], JOIN_INNER, pool);
    waiting->items[next] = NULL;
    return true;
}

static Block
bind_items(Binder *binder, const List *from, const List *outer_pool)
{
    Arena *arena = binder->arena;
    List items = {0};
    List pool = {0};
    for (int i = 0; i < from->count; i++)
        flatten(binder, from->items[i], &items, &pool);
    list_extend(arena, &pool, outer_pool);

    List waiting = {0};
    List laterals = {0};
    for (int i = 0; i < items.count; i++) {
        if (lateral_ranges(binder, items.items[i]).count) {
            list_add(arena, &laterals, items.items[i]);
            continue;
        }
        Block *item = arena_make(arena, Block);
        *item = bind_item(binder, items.items[i], &pool);
        apply_conjuncts(item, &pool);
        list_add(arena, &waiting, item);
    }
    Block block = waiting.count ? *(Block *)waiting.items[0] : block_start(binder, NULL);
    if (waiting.count)
        waiting.items[0] = NULL;
    while (join_next(&block, &waiting, &laterals, &pool))
        continue;
    apply_conjuncts(&block, &pool);

    for (int i = 0; i < laterals.count; i++)
        if (laterals.items[i])
            scope_abandon(binder, binder->query,
                          "a lateral item in it reads beyond the outer join that it stands in");
    return block;
}

Block
from_bind(Binder *binder, const Query *query, const List *conjuncts)
{
    List pool = {0};
    add_conjuncts(binder, &pool, conjuncts);
    return bind_items(binder, &query->from, &pool);
}
