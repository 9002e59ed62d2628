/* The steps that every kind of query takes: computing a value, filtering and joining. */
#include "dvm/plan/planning.h"

/* With no `top`, the block starts from one row of no columns. */
Block
block_start(Planner *planner, Stage *top)
{
    Block block = {.planner = planner, .arena = planner->arena, .top = top};
    if (!top)
        block_push(&block, STAGE_LINEAR, "one row")->single = true;
    return block;
}

Stage *
block_push(Block *block, StageKind kind, const char *label)
{
    block->top = stage_new(block->arena, kind, label, block->planner->current, block->top);
    return block->top;
}

static bool
can_compute(const Block *block, const Fragment *value)
{
    const Stage *top = block->top;
    List columns = fragment_columns(block->arena, value);
    for (int i = 0; i < columns.count; i++)
        if (((Column *)columns.items[i])->origin->stage == top)
            return false;
    return top->kind == STAGE_LINEAR && !top->multiplies;
}

/* A column that holds a value, computed from the rows as they are now. */
Column *
block_pin(Block *block, Fragment *value)
{
    Column *column = fragment_column(value);
    if (column)
        return column;
    if (!can_compute(block, value)) {
        bool single = block->top->single;
        block_push(block, STAGE_LINEAR, "projection")->single = single;
    }
    for (int i = 0; i < block->top->columns.count; i++) {
        column = block->top->columns.items[i];
        if (fragment_equal(column->value, value))
            return column;
    }
    return stage_add_column(block->arena, block->top, value);
}

/* The same as a value. NULL stays NULL. */
Fragment *
block_pinned(Block *block, Fragment *value)
{
    return value ? fragment_format(block->arena, "%C", block_pin(block, value)) : NULL;
}

/* Makes a value, which must be a column already, a key of the top stage. */
Column *
block_add_key(Block *block, Fragment *value)
{
    Column *key = stage_carry(block->arena, block->top, fragment_column(value));
    list_add_once(block->arena, &block->top->keys, key);
    return key;
}

static Fragment *
conjunction(Arena *arena, const List *conditions)
{
    Fragment *joined = fragment_join(arena, conditions, ") AND (");
    return joined ? fragment_format(arena, "(%F)", joined) : NULL;
}

void
block_filter(Block *block, const List *conditions)
{
    if (!conditions->count)
        return;
    Stage *stage = block_push(block, STAGE_LINEAR, "filter");
    stage->condition = stage_use(block->arena, stage, conjunction(block->arena, conditions));
}

void
block_add_pair(Arena *arena, List *pairs, Fragment *left, Fragment *right)
{
    Pair *pair = arena_make(arena, Pair);
    *pair = (Pair){{left, right}};
    list_add(arena, pairs, pair);
}

/* With `others` NULL, the pairs match as exact keys do. */
Stage *
block_join(Block *block, Stage *right, Match match, const List *pairs, const List *others)
{
    static const char *const labels[] = {"join",      "left join", "full join",
                                         "semi join", "anti join", "existence test"};
    Arena *arena = block->arena;
    Block other = block_start(block->planner, right);
    List sides[2] = {0};
    List conditions = {0};
    for (int i = 0; i < pairs->count; i++) {
        const Pair *pair = pairs->items[i];
        list_add(arena, &sides[0], pair->sides[0]);
        list_add(arena, &sides[1], pair->sides[1]);
    }
    if (right->varies)
        lookup_prepare(block, &sides[0], others != NULL);
    if (block->top->varies)
        lookup_prepare(&other, &sides[1], others != NULL);
    for (int i = 0; i < pairs->count; i++)
        list_add(arena, &conditions,
                 fragment_format(arena, "(%F) = (%F)", sides[0].items[i], sides[1].items[i]));
    if (others)
        list_extend(arena, &conditions, others);

    bool single =
        block->top->single && (match == MATCH_MARK || (right->single && !conditions.count));
    Stage *join = block_push(block, STAGE_JOIN, labels[match]);
    stage_add_input(arena, join, other.top);
    join->match = match;
    join->single = single;
    join->null_safe = !others;
    join->only_pairs = conditions.count == pairs->count;
    join->condition = stage_use(arena, join, conjunction(arena, &conditions));
    join->condition = others ? join->condition : NULL;
    for (int i = 0; i < pairs->count; i++)
        block_add_pair(arena, &join->pairs, sides[0].items[i], sides[1].items[i]);
    return join;
}

/* Gives every row the columns of a stage of one row. */
void
block_cross(Block *block, Stage *row)
{
    const Stage *top = block->top;
    if (top->kind == STAGE_LINEAR && !top->input && !top->columns.count)
        block->top = row;
    else
        block_join(block, row, MATCH_INNER, &(List){0}, &(List){0});
}
