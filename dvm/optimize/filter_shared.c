/*
 * If every use of a shared relation filters it, the relation needs only the rows that one of the
 * filters keeps. Each use keeps its own filter.
 */
#include "dvm/optimize/pass.h"

/* What the filter on an alias says, in terms of the shared relation; or NULL. */
static const Expr *
wanted_by(Arena *arena, const List *nodes, const Rel *alias)
{
    for (int i = 0; i < nodes->count; i++) {
        const Rel *filter = nodes->items[i];
        if (filter->kind != REL_FILTER || rel_input(filter, 0) != alias)
            continue;
        const Expr *safe = predicate_restrict(
            arena, expr_connect(arena, EXPR_AND, &filter->conditions), &alias->columns);
        return safe ? expr_substitute(arena, safe, &alias->assignments) : NULL;
    }
    return NULL;
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel, const Rel *was, const List *nodes)
{
    Arena *arena = optimizer->arena;
    List aliases = walk_aliases(arena, nodes, was);
    List arms = {0};
    for (int i = 0; i < aliases.count; i++) {
        const Expr *wanted = wanted_by(arena, nodes, aliases.items[i]);
        if (!wanted)
            return rel;
        if (expr_find(&arms, wanted) < 0)
            list_add(arena, &arms, wanted);
    }
    List conditions = {0};
    if (arms.count)
        predicate_flatten(arena, expr_connect(arena, EXPR_OR, &arms), EXPR_AND, &conditions);
    return rel_filter(arena, rel->origin, rel, conditions);
}

const Rel *
filter_shared(Optimizer *optimizer, const Rel *rel)
{
    return walk_plan(optimizer, rel, step);
}
