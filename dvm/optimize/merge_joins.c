/*
 * (A JOIN B) JOIN C = JOIN(A, B, C), and a projection between the two can follow both.
 *
 * One join of many inputs can be ordered for each, and stores no delta between its steps.
 */
#include "dvm/ir/join_graph.h"
#include "dvm/optimize/pass.h"

/* The steps of one join pair rows that never coexisted, on which a condition must not fail. */
static bool
keeps_errors_away(Arena *arena, const List *conditions, const Rel *inner)
{
    for (int i = 0; i < conditions->count; i++) {
        const Expr *condition = conditions->items[i];
        InputSet named = condition->may_fail ? join_inputs_named(arena, inner, condition) : 0;
        if (named & (named - 1))
            return false;
    }
    return true;
}

static bool
can_postpone(Arena *arena, const Rel *project, const List *conditions)
{
    List named = expr_columns(arena, expr_connect(arena, EXPR_AND, conditions));
    for (int i = 0; i < project->assignments.count; i++) {
        const Assignment *assignment = project->assignments.items[i];
        if (assignment->value->kind != EXPR_COLUMN && list_has(&named, assignment->column))
            return false;
    }
    return true;
}

static const Rel *
step(Optimizer *optimizer, const Rel *join)
{
    Arena *arena = optimizer->arena;
    if (!rel_is_join(join, JOIN_INNER) || !join->inputs.count)
        return join;
    List inputs = {0};
    List conditions = join->conditions;
    List inner_conditions = {0};
    List assignments = {0};
    for (int i = 0; i < join->inputs.count; i++) {
        const Rel *input = rel_input(join, i);
        bool is_projected = input->kind == REL_PROJECT && can_postpone(arena, input, &conditions);
        const Rel *inner = is_projected ? rel_input(input, 0) : input;
        List renamed = is_projected ? expr_substitute_all(arena, &conditions, &input->assignments)
                                    : conditions;
        int width = inputs.count + inner->inputs.count + join->inputs.count - i - 1;
        if (!rel_is_join(inner, JOIN_INNER) || !inner->inputs.count || width > MOST_JOIN_INPUTS ||
            !keeps_errors_away(arena, &renamed, inner)) {
            list_add(arena, &inputs, input);
            continue;
        }
        conditions = renamed;
        list_extend(arena, &inputs, &inner->inputs);
        list_extend(arena, &inner_conditions, &inner->conditions);
        if (is_projected)
            list_extend(arena, &assignments, &input->assignments);
    }
    if (inputs.count == join->inputs.count)
        return join;
    list_extend(arena, &inner_conditions, &conditions);
    return rel_project(arena, join->origin,
                       rel_join(arena, join->origin, JOIN_INNER, inputs, inner_conditions),
                       assignments);
}

const Rel *
merge_joins(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
