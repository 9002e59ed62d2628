/*
 * Under a filter such as "row_number <= 3", a window that only ranks its rows needs to see just the
 * first rows of each partition. Their ranks do not depend on the rest.
 */
#include <stdlib.h>
#include <string.h>

#include "dvm/optimize/pass.h"

enum {
    MOST_DIGITS = 7
};

/* The greatest value of one of the window's columns that a condition lets pass, or -1. */
static int
upper_bound(const Expr *condition, const Rel *window)
{
    Comparison comparison = predicate_comparison(condition);
    for (int side = 0; side < 2 && comparison != COMPARE_NONE; side++) {
        const Expr *bound = predicate_side(condition, !side);
        const char *digits = bound->kind == EXPR_CONST ? bound->texts.items[0] : "";
        bool is_upper = comparison == COMPARE_LESS || comparison == COMPARE_LESS_OR_EQUAL ||
                        comparison == COMPARE_EQUAL;
        if (is_upper &&
            assignment_find(&window->assignments, predicate_side(condition, side)->column) &&
            *digits && strlen(digits) <= MOST_DIGITS && !digits[strspn(digits, "0123456789")])
            return (int)strtol(digits, NULL, 10);
        comparison = comparison_commute(comparison);
    }
    return -1;
}

static const Rel *
limit_below(Arena *arena, const Rel *rel, const Expr *condition)
{
    if (rel->kind == REL_FILTER || rel->kind == REL_PROJECT)
        return rel_with_input(arena, rel, 0, limit_below(arena, rel_input(rel, 0), condition));
    int bound =
        rel->kind == REL_WINDOW && rel->ranking.order.count ? upper_bound(condition, rel) : -1;
    if (bound < 0 || (rel->ranking.limit >= 0 && rel->ranking.limit <= bound))
        return rel;
    Rel draft = *rel;
    draft.ranking.limit = bound;
    return rel_make(arena, draft);
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    for (int i = 0; rel->kind == REL_FILTER && i < rel->conditions.count; i++)
        rel = limit_below(optimizer->arena, rel, rel->conditions.items[i]);
    return rel;
}

const Rel *
limit_ranks(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
