/* The ways in which passes walk a plan. */
#include "dvm/optimize/pass.h"

typedef struct Walk {
    Optimizer *optimizer;
    Pass *step;
    PlanStep *plan_step;
    const List *nodes;
    const List *replacements; /* one for each of those */
} Walk;

static const Rel *
visit(void *context, const Rel *rel, const Rel *was)
{
    const Walk *walk = context;
    if (walk->step)
        return walk->step(walk->optimizer, rel);
    if (walk->plan_step)
        return walk->plan_step(walk->optimizer, rel, was, walk->nodes);
    int index = list_index(walk->nodes, was);
    return index < 0 ? rel : walk->replacements->items[index];
}

const Rel *
walk_nodes(Optimizer *optimizer, const Rel *rel, Pass *step)
{
    return rel_rewrite(optimizer->arena, rel, visit, &(Walk){optimizer, .step = step});
}

const Rel *
walk_plan(Optimizer *optimizer, const Rel *rel, PlanStep *step)
{
    List nodes = rel_nodes(optimizer->arena, rel);
    return rel_rewrite(optimizer->arena, rel, visit,
                       &(Walk){optimizer, .plan_step = step, .nodes = &nodes});
}

const Rel *
walk_replace(Optimizer *optimizer, const Rel *rel, const List *from, const List *to)
{
    return rel_rewrite(optimizer->arena, rel, visit,
                       &(Walk){optimizer, .nodes = from, .replacements = to});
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
