/*
 * "x IS NULL" is false where x is proven NOT NULL, and an anti join on false keeps every row.
 * So NOT IN over such columns becomes one anti join, and count(x) no longer needs x.
 */
#include "dvm/optimize/pass.h"

/* Whether a projection further down has made the column false. */
static bool
is_false(const Rel *rel, const Column *column)
{
    for (; rel; rel = walk_origin(rel, &column)) {
        const Expr *value = assignment_find(&rel->assignments, column);
        if (value && rel->kind == REL_PROJECT && predicate_is(value, false))
            return true;
    }
    return false;
}

static const Expr *
fold(Optimizer *optimizer, const Rel *rel, const Expr *expr, bool is_operand)
{
    Arena *arena = optimizer->arena;
    const Column *column =
        expr->kind == EXPR_IS_NULL ? expr_plain_column(predicate_side(expr, 0)) : expr->column;
    int input = column ? rel_input_with(rel, column) : -1;
    const ColumnFacts *facts = input < 0 ? NULL : rel_facts(rel_input(rel, input), column);
    if (facts && (expr->column ? is_operand && is_false(rel_input(rel, input), column)
                               : facts->is_not_null)) {
        list_merge(arena, &optimizer->proofs, &facts->proofs);
        return expr_parenthesize(arena, expr_safe(arena, expr_boolean(arena, false), expr->type));
    }
    List arguments = {0};
    bool changed = false;
    for (int i = 0; expr->has_columns && i < expr->arguments.count; i++) {
        list_add(arena, &arguments,
                 fold(optimizer, rel, expr->arguments.items[i], expr->kind == EXPR_OR));
        changed |= arguments.items[i] != expr->arguments.items[i];
    }
    if (!changed)
        return expr;
    const Expr *folded = predicate_fold(arena, expr_with_arguments(arena, expr, arguments));
    return expr->is_parenthesized ? expr_parenthesize(arena, folded) : folded;
}

static const Rel *
fold_assignments(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    Rel draft = *rel;
    draft.assignments = (List){0};
    for (int i = 0; i < rel->assignments.count; i++) {
        const Assignment *assignment = rel->assignments.items[i];
        list_add(arena, &draft.assignments,
                 assignment_new(arena, assignment->column,
                                fold(optimizer, rel, assignment->value, false)));
    }
    return rel_make(arena, draft);
}

static const Rel *
step(Optimizer *optimizer, const Rel *rel)
{
    Arena *arena = optimizer->arena;
    if (rel->kind == REL_PROJECT)
        return fold_assignments(optimizer, rel);
    if (rel->kind != REL_FILTER && rel->kind != REL_JOIN)
        return rel;
    List conditions = {0};
    for (int i = 0; i < rel->conditions.count; i++) {
        const Expr *condition = fold(optimizer, rel, rel->conditions.items[i], false);
        if (predicate_is(condition, false) && rel_is_join(rel, JOIN_ANTI))
            return rel_input(rel, 0);
        if (predicate_is(condition, false) && rel_is_join(rel, JOIN_MARK)) {
            const Column *mark = ((Assignment *)rel->assignments.items[0])->column;
            return rel_project(arena, rel->origin, rel_input(rel, 0),
                               list_of(arena, assignment_new(arena, mark, condition)));
        }
        if (!predicate_is(condition, true))
            list_add(arena, &conditions, condition);
    }
    return rel_with_conditions(arena, rel, conditions);
}

const Rel *
fold_null_tests(Optimizer *optimizer, const Rel *rel)
{
    return walk_nodes(optimizer, rel, step);
}
