/*
 * Follows a lookup down to the table that it would search. A state table gets an index, a source
 * gets advice, and rows that no index could find are stored where one can.
 */
#include "dvm/plan/planning.h"

/* The column of which a value is at most a cast to text, as varchar's operators need. */
static Column *
plain_column(const Fragment *value)
{
    Column *column = NULL;
    for (int i = 0; value && i < value->pieces.count; i++) {
        const Piece *piece = value->pieces.items[i];
        if (piece->column ? column || piece->as_null : !name_among(piece->text, "( ) :: text"))
            return NULL;
        column = piece->column ? piece->column : column;
    }
    return column;
}

/*
 * Adds the stored columns that give a value that `stage` shows. Returns false if they are not all
 * there is to it. The server passes a list of values into the arms of a union, but not a join.
 */
static bool
trace(Arena *arena, Stage *stage, const Fragment *value, bool by_join, List *found)
{
    Column *column = plain_column(value);
    if (!column)
        return false;
    while (stage && stage != column->origin->stage && !stage_keeps_state(stage))
        stage = stage_input_with(stage, column);
    if (!stage)
        return false;
    if (stage->kind == STAGE_SOURCE || stage_keeps_state(stage)) {
        list_add(arena, found, stage_carry(arena, stage, column));
        return stage->kind != STAGE_AGGREGATE || list_index(&stage->keys, column->origin) >= 0;
    }
    column = column->origin;
    bool traced = !column->arms.count || !by_join;
    for (int i = 0; i < column->arms.count; i++) {
        const Fragment *arm = column->arms.items[i];
        if (fragment_columns(arena, arm).count)
            traced &= trace(arena, stage->inputs.items[i], arm, by_join, found);
    }
    if (column->arms.count)
        return traced;
    return stage->input && trace(arena, stage->input, column->value, by_join, found);
}

/* Sees to it that the block's rows can be found by at least one of the values. */
void
lookup_prepare(Block *block, List *values, bool by_join)
{
    Arena *arena = block->arena;
    for (int i = 0; i < values->count; i++)
        if (trace(arena, block->top, values->items[i], by_join, &(List){0}))
            return;
    if (!values->count || block->top->single)
        return;
    for (int i = 0; i < values->count; i++)
        values->items[i] = block_pinned(block, values->items[i]);
    block_push(block, STAGE_COPY, "rows stored for lookups");
}

bool
lookup_is_ordered(Block *block, Fragment *value)
{
    List found = {0};
    if (block->top->single)
        return true;
    if (!trace(block->arena, block->top, value, false, &found))
        return false;
    for (int i = 0; i < found.count; i++) {
        const Column *column = found.items[i];
        const Relation *relation = column->stage->relation;
        if (relation && !relation->compared && list_find(&relation->ordered, column->name) < 0)
            return false;
    }
    return true;
}

static void
advise(Arena *arena, Plan *plan, const List *columns)
{
    for (int i = 0; i < columns->count; i++) {
        const Stage *source = ((Column *)columns->items[i])->stage;
        Lookup *lookup = arena_make(arena, Lookup);
        lookup->relation = source->relation;
        for (int j = 0; j < columns->count; j++) {
            const Column *column = columns->items[j];
            if (column->stage == source)
                list_add_once(arena, &lookup->columns, column->name);
        }
        if (source->kind == STAGE_SOURCE)
            list_add(arena, &plan->lookups, lookup);
    }
}

static void
record(Arena *arena, Plan *plan, Stage *input, const List *values)
{
    List found = {0};
    for (int i = 0; i < values->count; i++)
        trace(arena, input, values->items[i], false, &found);
    for (int i = 0; i < found.count; i++)
        ((Column *)found.items[i])->sought = true;
    advise(arena, plan, &found);
}

static void
record_pairs(Arena *arena, Plan *plan, const Stage *stage, int side)
{
    List values = {0};
    for (int i = 0; i < stage->pairs.count; i++)
        list_add(arena, &values, ((Pair *)stage->pairs.items[i])->sides[side]);
    record(arena, plan, stage->inputs.items[side], &values);
}

static void
record_watch(Arena *arena, Plan *plan, const Stage *stage, const Watch *watch)
{
    for (int i = 0; i < stage->inputs.count; i++) {
        List values = {0};
        for (int j = 0; j < watch->sought.count; j++) {
            const Column *column = plain_column(watch->sought.items[j]);
            if (column && stage_input_with(stage, column) == stage->inputs.items[i])
                list_add(arena, &values, watch->sought.items[j]);
        }
        record(arena, plan, stage->inputs.items[i], &values);
    }
}

static void
record_keys(Arena *arena, Plan *plan, const Stage *stage)
{
    List values = stage_key_values(arena, stage);
    /* An input with the same keys is found by their hash. */
    bool same = stage->input->keys.count == values.count;
    for (int i = 0; same && i < values.count; i++)
        same = fragment_column(values.items[i])->origin ==
               ((Column *)stage->input->keys.items[i])->origin;
    if (!same)
        record(arena, plan, stage->input, &values);
}

void
plan_record_lookups(Arena *arena, Plan *plan, const Stage *stage)
{
    if (stage->kind == STAGE_BAND) {
        List operand = {0};
        list_add(arena, &operand, stage->operand);
        record(arena, plan, stage->input, &operand);
    } else if (stage->kind == STAGE_JOIN) {
        for (int side = 0; side < 2 - stage->null_safe; side++)
            if (((Stage *)stage->inputs.items[!side])->varies)
                record_pairs(arena, plan, stage, side);
    } else if (stage->watches.count) {
        for (int i = 0; i < stage->watches.count; i++)
            record_watch(arena, plan, stage, stage->watches.items[i]);
    } else if (stage->input && (stage->kind == STAGE_BY_KEY || stage->kind == STAGE_RESERVE ||
                                (stage->kind == STAGE_AGGREGATE && !stage->running))) {
        record_keys(arena, plan, stage);
    }
}
