/*
 * (L LEFT JOIN R) JOIN D = (L JOIN D) LEFT JOIN R, if D is joined with L alone. The same goes for a
 * semi, anti or mark join, and for a filter on top of any of them.
 *
 * These cost several lookups for each changed row, so they wait for a join that drops most rows.
 */
#include "dvm/optimize/pass.h"

static const double LARGEST_SHARE = 0.25; /* of L's rows, that the inner join may keep */

/*
 * Whether the join's conditions can do without all that `rows` adds to `left`, or removes from it.
 */
static bool
can_precede(Arena *arena, const Rel *join, const Rel *rows, const Rel *left)
{
    for (int i = 0; i < join->conditions.count; i++) {
        const Expr *condition = join->conditions.items[i];
        List named = expr_columns(arena, condition);
        for (int j = 0; j < named.count; j++)
            if (list_has(&rows->columns, named.items[j]) &&
                (condition->may_fail || !list_has(&left->columns, named.items[j])))
                return false;
    }
    return true;
}

/* A copy of a node with another input, all of whose columns it passes on. */
static const Rel *
over(Arena *arena, const Rel *rel, int index, const Rel *input)
{
    Rel draft = *rel;
    draft.inputs = list_clone(arena, &rel->inputs);
    draft.inputs.items[index] = (void *)input;
    return rel_make(arena, draft);
}

static const Rel *
step(Optimizer *optimizer, const Rel *join)
{
    Arena *arena = optimizer->arena;
    for (int i = 0;
         rel_is_join(join, JOIN_INNER) && !join->properties.feedback && i < join->inputs.count;
         i++) {
        const Rel *rows = rel_input(join, i);
        const Rel *outer = rows->kind == REL_FILTER ? rel_input(rows, 0) : rows;
        if (outer->kind != REL_JOIN || outer->join.kind == JOIN_INNER ||
            outer->join.kind == JOIN_FULL || !can_precede(arena, join, rows, rel_input(outer, 0)))
            continue;
        const Rel *inner = over(arena, join, i, rel_input(outer, 0));
        if (inner->properties.rows > LARGEST_SHARE * rel_input(outer, 0)->properties.rows)
            continue;
        const Rel *postponed = over(arena, outer, 0, step(optimizer, inner));
        return rows == outer ? postponed : over(arena, rows, 0, postponed);
    }
    return join;
}

const Rel *
postpone_outer_joins(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
