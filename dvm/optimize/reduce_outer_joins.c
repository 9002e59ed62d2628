/*
 * Filter(L LEFT JOIN R) = Filter(L JOIN R), if the filter rejects a row in which R is all NULL.
 * The same goes for each side of a full join, and for the conditions of a join further up.
 */
#include "dvm/optimize/pass.h"

static bool
rejects(const List *conditions, const Rel *padded)
{
    for (int i = 0; i < conditions->count; i++)
        if (predicate_rejects_nulls(conditions->items[i], &padded->columns))
            return true;
    return false;
}

static const Rel *
reduce_join(Arena *arena, const Rel *join, const List *conditions)
{
    bool pads[2] = {join->join.kind == JOIN_FULL && !rejects(conditions, rel_input(join, 0)),
                    !rejects(conditions, rel_input(join, 1))};
    if (pads[1] && (pads[0] || join->join.kind == JOIN_LEFT))
        return join;
    List inputs = list_of(arena, rel_input(join, pads[0]));
    list_add(arena, &inputs, rel_input(join, !pads[0]));
    return rel_join(arena, join->origin, pads[0] || pads[1] ? JOIN_LEFT : JOIN_INNER, inputs,
                    join->conditions);
}

static List
below_projection(Arena *arena, const Rel *project, const List *conditions)
{
    List below = {0};
    for (int i = 0; i < conditions->count; i++) {
        const Expr *condition = expr_substitute(arena, conditions->items[i], &project->assignments);
        if (condition->size <= LARGEST_CONDITION)
            list_add(arena, &below, condition);
    }
    return below;
}

/* No row of `rel` matters unless it satisfies `conditions`. */
static const Rel *
reduce(Arena *arena, const Rel *rel, List conditions)
{
    if (rel_is_join(rel, JOIN_LEFT) || rel_is_join(rel, JOIN_FULL))
        rel = reduce_join(arena, rel, &conditions);
    bool is_inner = rel_is_join(rel, JOIN_INNER);
    if (rel->kind == REL_PROJECT) {
        conditions = below_projection(arena, rel, &conditions);
    } else if (rel->kind == REL_FILTER || is_inner) {
        conditions = list_clone(arena, &conditions);
        list_merge(arena, &conditions, &rel->conditions);
    } else if (rel->kind != REL_COMPARE && (rel->kind != REL_JOIN || rel->join.kind == JOIN_FULL)) {
        return rel;
    }
    for (int i = 0; i < (is_inner ? rel->inputs.count : 1); i++)
        rel = rel_with_input(arena, rel, i, reduce(arena, rel_input(rel, i), conditions));
    return rel;
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    if (rel->kind == REL_FILTER || rel_is_join(rel, JOIN_INNER))
        return reduce(arena, rel, (List){0});
    if (rel->kind != REL_JOIN || rel->join.kind == JOIN_FULL)
        return rel;
    for (int i = rel->join.kind != JOIN_SEMI; i < 2; i++)
        rel = rel_with_input(arena, rel, i, reduce(arena, rel_input(rel, i), rel->conditions));
    return rel;
}

const Rel *
reduce_outer_joins(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
