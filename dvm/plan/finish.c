/* Finishes a plan: finds the columns that are needed, and puts the stages in order. */
#include "dvm/plan/planning.h"

static void need(Planner *planner, Column *column);

static void
need_fragment(Planner *planner, const Stage *stage, const Fragment *fragment)
{
    for (int i = 0; fragment && i < fragment->pieces.count; i++) {
        const Piece *piece = fragment->pieces.items[i];
        if (piece->column && !piece->as_null && !stage_input_with(stage, piece->column))
            planner_abandon(planner, stage->blame);
        if (piece->column)
            need(planner,
                 piece->as_null ? piece->column : stage_read(planner->arena, stage, piece->column));
    }
}

static void
need(Planner *planner, Column *column)
{
    if (column->needed)
        return;
    column->needed = true;
    need_fragment(planner, column->stage, column->value);
    for (int i = 0; i < column->arms.count; i++)
        need_fragment(planner, column->stage, column->arms.items[i]);
}

static void
visit(Planner *planner, Stage *stage, List *order)
{
    if (list_index(order, stage) >= 0)
        return;
    for (int i = 0; i < stage->inputs.count; i++)
        visit(planner, stage->inputs.items[i], order);
    list_add(planner->arena, order, stage);
    for (int i = 0; i < stage->uses.count; i++)
        need_fragment(planner, stage, stage->uses.items[i]);
    for (int i = 0; i < stage->keys.count; i++)
        need(planner, stage->keys.items[i]);
    for (int i = 0; i < stage->required.count; i++)
        need(planner, stage->required.items[i]);
}

static void
keep_columns(Arena *arena, Stage *stage)
{
    bool carries = true;
    for (int i = 0; i < stage->columns.count; i++) {
        Column *column = stage->columns.items[i];
        if (column->needed) {
            column->number = list_add(arena, &stage->kept, column) + 1;
            carries &= fragment_column(column->value) != NULL;
        }
    }
    if (stage->kind == STAGE_LINEAR && stage->input && carries && !stage->condition &&
        !stage->multiplies)
        stage->kind = STAGE_ALIAS;
}

Plan *
finish_plan(Planner *planner, Rows rows)
{
    Arena *arena = planner->arena;
    Plan *plan = arena_make(arena, Plan);
    Block block = block_start(planner, rows.stage);
    List values = {0};
    for (int i = 0; i < rows.values.count; i++)
        list_add(arena, &values, block_pin(&block, rows.values.items[i]));
    plan->root = block.top;
    for (int i = 0; i < values.count; i++) {
        Column *output = stage_carry(arena, plan->root, values.items[i]);
        list_add(arena, &plan->outputs, output);
        need(planner, output);
    }
    plan->key = key_among(arena, plan->root, &plan->outputs);

    List order = {0};
    visit(planner, plan->root, &order);
    int aliases = 0;
    for (int i = 0; i < order.count; i++)
        keep_columns(arena, order.items[i]);
    for (int i = 0; i < order.count; i++) {
        Stage *stage = order.items[i];
        if (stage->kind == STAGE_ALIAS)
            continue;
        stage->number = list_add(arena, &plan->stages, stage) + 1;
        for (int j = 0; j < stage->inputs.count; j++)
            stage_real(stage->inputs.items[j])->consolidates |=
                stage->kind != STAGE_LINEAR && stage->kind != STAGE_UNION &&
                stage->kind != STAGE_AGGREGATE && stage->kind != STAGE_FIXPOINT;
    }
    for (int i = 0; i < order.count; i++)
        if (!((Stage *)order.items[i])->number)
            ((Stage *)order.items[i])->number = plan->stages.count + ++aliases;
    return plan;
}
