/* Describes a program: to a later compilation, and to the user. */
#include "dvm/codegen/rule.h"

static const char *
outline_columns(Arena *arena, const List *columns)
{
    List items = {0};
    for (int i = 0; i < columns->count; i++) {
        const Field *column = columns->items[i];
        list_add(arena, &items,
                 arena_printf(arena, "%d%s", column->number, column->logged ? column->logged : ""));
    }
    return list_join(arena, &items, " ");
}

static const char *
outline_source(Arena *arena, const Stage *stage)
{
    if (!stage_is_source(stage))
        return "";
    List numbers = {0};
    for (int i = 0; i < stage->fields.count; i++)
        list_add(arena, &numbers, ((Field *)stage->fields.items[i])->attribute->number);
    return arena_printf(arena, "%s %d %s [%s]", stage->source.relation->oid, stage->source.only,
                        stage->source.log ? stage->source.log : "",
                        list_join(arena, &numbers, " "));
}

const char *
program_outline(const Program *program)
{
    Arena *arena = program->arena;
    const Plan *plan = program->plan;
    if (!plan)
        return "";
    List lines = {0};
    for (int i = 0; i < plan->stages.count; i++) {
        const Stage *stage = plan->stages.items[i];
        list_add(arena, &lines,
                 arena_printf(arena, "%d %d %s %d %s (%s) (%s)", stage->number, (int)stage->kind,
                              stage->rule->name, stage->varies, outline_source(arena, stage),
                              outline_columns(arena, &stage->keys),
                              outline_columns(arena, &stage->fields)));
        /* A foreign key must have held at the frontier, and not only from now on. */
        for (int j = 0; stage->kind == STAGE_INNER_JOIN && j < stage->terms.count; j++)
            if (((JoinTerm *)stage->terms.items[j])->referenced.count)
                list_add(arena, &lines, arena_printf(arena, "referenced %d", j));
    }
    return arena_printf(arena, "%s; %d (%s)", list_join(arena, &lines, ", "),
                        plan->root.stage->number, outline_columns(arena, &plan->outputs));
}

/* For each input of a wide join, the order in which its changes meet the others. */
static const char *
explain_orders(Arena *arena, const Stage *stage)
{
    List orders = {0};
    for (int i = 0;
         stage->kind == STAGE_INNER_JOIN && stage->inputs.count > 2 && i < stage->terms.count;
         i++) {
        const List *steps = &((JoinTerm *)stage->terms.items[i])->steps;
        List numbers = {0};
        for (int j = 0; j < steps->count; j++)
            list_add(arena, &numbers,
                     arena_printf(
                         arena, "%d",
                         stage_input(stage, ((JoinStep *)steps->items[j])->input)->stage->number));
        list_add(arena, &orders, list_join(arena, &numbers, "-"));
    }
    return orders.count ? arena_printf(arena, ", in the orders %s", list_join(arena, &orders, ", "))
                        : "";
}

const char *
program_explain(const Program *program, Stage *stage)
{
    Arena *arena = program->arena;
    List inputs = {0};
    for (int i = 0; i < stage->inputs.count; i++)
        list_add(arena, &inputs, arena_printf(arena, "%d", stage_input(stage, i)->stage->number));
    const Rule *rule = stage->rule->in_effect ? stage->rule->in_effect(stage) : stage->rule;
    const char *cost = rule->cost;
    if (!stage->varies || stage_is_clock(stage))
        cost = "nothing";
    else if ((rule == &by_key_rule && by_key_rereads(stage)) ||
             (rule == &window_rule && window_rereads(stage)) ||
             (rule == &inner_join_rule && inner_join_rereads(arena, stage)))
        cost = "its whole input";
    return arena_printf(arena, "%d. %s%s%s%s%s: %s; cost follows %s", stage->number, stage->label,
                        inputs.count ? " of " : "", list_join(arena, &inputs, ", "), stage->detail,
                        explain_orders(arena, stage), rule->name, cost);
}
