/* The ways in which passes walk a plan. */
#include "dvm/optimize/pass.h"

typedef struct Walk {
    Optimizer *optimizer;
    Pass *step;
    PlanStep *plan_step;
    List nodes;
    List from; /* nodes whose replacements are known */
    List to;
} Walk;

static const Rel *
visit(Walk *walk, const Rel *rel, bool is_shared)
{
    Arena *arena = walk->optimizer->arena;
    int known = list_index(&walk->from, rel);
    if (known >= 0)
        return walk->to.items[known];
    List inputs = {0};
    for (int i = 0; i < rel->inputs.count; i++)
        list_add(arena, &inputs, visit(walk, rel_input(rel, i), rel->kind == REL_ALIAS));
    const Rel *result = rel_with_inputs(arena, rel, inputs);
    if (walk->step)
        result = walk->step(walk->optimizer, result);
    if (walk->plan_step)
        result = walk->plan_step(walk->optimizer, result, rel, &walk->nodes);
    if (is_shared) {
        list_add(arena, &walk->from, rel);
        list_add(arena, &walk->to, result);
    }
    return result;
}

const Rel *
walk_nodes(Optimizer *optimizer, const Rel *rel, Pass *step)
{
    return visit(&(Walk){.optimizer = optimizer, .step = step}, rel, false);
}

const Rel *
walk_plan(Optimizer *optimizer, const Rel *rel, PlanStep *step)
{
    return visit(&(Walk){optimizer, .plan_step = step, .nodes = rel_nodes(optimizer->arena, rel)},
                 rel, false);
}

const Rel *
walk_replace(Optimizer *optimizer, const Rel *rel, const List *from, const List *to)
{
    Arena *arena = optimizer->arena;
    return visit(&(Walk){optimizer, .from = list_copy(arena, from), .to = list_copy(arena, to)},
                 rel, false);
}

List
walk_aliases(Arena *arena, const List *nodes, const Rel *shared)
{
    List aliases = {0};
    for (int i = 0; i < nodes->count; i++) {
        const Rel *node = nodes->items[i];
        if (node->kind == REL_ALIAS && rel_input(node, 0) == shared)
            list_add(arena, &aliases, node);
    }
    return aliases;
}

const Rel *
walk_origin(const Rel *rel, const Column **column)
{
    const Expr *value = assignment_find(&rel->assignments, *column);
    if (value && value->kind == EXPR_COLUMN &&
        (rel->kind == REL_ALIAS || rel->kind == REL_PROJECT)) {
        *column = value->column;
        return rel_input(rel, 0);
    }
    int input = rel_input_with(rel, *column);
    bool is_padded = rel_is_join(rel, JOIN_FULL) || (input > 0 && rel_is_join(rel, JOIN_LEFT));
    if (input < 0 || is_padded || !(rel_passes_columns(rel, input) || rel->kind == REL_AGGREGATE))
        return NULL;
    return rel_input(rel, input);
}
