/*
 * (a AND b) OR (a AND c) = a AND (b OR c), also where they are NULL.
 *
 * Afterwards each condition is one conjunct, so an equality that every arm repeats can join tables.
 */
#include "dvm/optimize/pass.h"

static List
conjuncts_of(Arena *arena, const Expr *expr)
{
    List conjuncts = {0};
    predicate_flatten(arena, expr, EXPR_AND, &conjuncts);
    return conjuncts;
}

static List
common_conjuncts(Arena *arena, const List *arms)
{
    List common = conjuncts_of(arena, list_at(arms, 0));
    for (int i = 1; i < arms->count && common.count; i++) {
        List conjuncts = conjuncts_of(arena, arms->items[i]);
        List kept = {0};
        for (int j = 0; j < common.count; j++)
            if (predicate_find(&conjuncts, common.items[j]) >= 0)
                list_add(arena, &kept, common.items[j]);
        common = kept;
    }
    return common;
}

static const Expr *
factor(Arena *arena, const Expr *expr)
{
    if (expr->kind != EXPR_AND && expr->kind != EXPR_OR)
        return expr;
    List operands = {0};
    for (int i = 0; i < expr->arguments.count; i++)
        predicate_flatten(arena, factor(arena, expr->arguments.items[i]), expr->kind, &operands);
    List common = expr->kind == EXPR_OR ? common_conjuncts(arena, &operands) : (List){0};
    for (int i = 0; common.count && i < operands.count; i++) {
        List conjuncts = conjuncts_of(arena, operands.items[i]);
        List rest = {0};
        for (int j = 0; j < conjuncts.count; j++)
            if (predicate_find(&common, conjuncts.items[j]) < 0)
                list_add(arena, &rest, conjuncts.items[j]);
        operands.items[i] = (void *)expr_connect(arena, EXPR_AND, &rest);
    }
    list_add(arena, &common, expr_connect(arena, expr->kind, &operands));
    return expr_connect(arena, EXPR_AND, &common);
}

static const Rel *
normalize(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    if (!rel->conditions.count || rel->kind == REL_APPLY)
        return rel;
    const Expr *all = expr_connect(arena, EXPR_AND, &rel->conditions);
    List conjuncts = conjuncts_of(arena, predicate_fold(arena, factor(arena, all)));
    List conditions = {0};
    for (int i = 0; i < conjuncts.count; i++)
        if (!predicate_is(conjuncts.items[i], true) &&
            predicate_find(&conditions, conjuncts.items[i]) < 0)
            list_add(arena, &conditions, conjuncts.items[i]);
    return rel_with_conditions(arena, rel, conditions);
}

const Rel *
normalize_predicates(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, normalize);
}
