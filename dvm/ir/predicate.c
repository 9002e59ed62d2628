#include "dvm/ir/predicate.h"

#include <string.h>

void
predicate_flatten(Arena *arena, const Expr *expr, ExprKind kind, List *operands)
{
    if (expr->kind != kind)
        list_add(arena, operands, expr);
    for (int i = 0; expr->kind == kind && i < expr->arguments.count; i++)
        predicate_flatten(arena, expr->arguments.items[i], kind, operands);
}

Comparison
predicate_comparison(const Expr *expr)
{
    return expr->kind == EXPR_CALL && expr->arguments.count == 2 ? expr->routine->comparison
                                                                 : COMPARE_NONE;
}

const Expr *
predicate_side(const Expr *expr, int side)
{
    return list_at(&expr->arguments, side);
}

const Expr *
predicate_with_side(Arena *arena, const Expr *expr, int side, const Expr *value)
{
    List sides = list_clone(arena, &expr->arguments);
    sides.items[side] = (void *)expr_parenthesize(arena, value);
    return expr_with_arguments(arena, expr, sides);
}

static bool
is_mirrored(const Expr *a, const Expr *b)
{
    return predicate_comparison(a) == COMPARE_EQUAL && predicate_comparison(b) == COMPARE_EQUAL &&
           a->routine->family && b->routine->family &&
           strcmp(a->routine->family, b->routine->family) == 0 &&
           expr_equal(predicate_side(a, 0), predicate_side(b, 1)) &&
           expr_equal(predicate_side(a, 1), predicate_side(b, 0));
}

int
predicate_find(const List *conditions, const Expr *condition)
{
    for (int i = 0; i < conditions->count; i++)
        if (expr_equal(conditions->items[i], condition) ||
            is_mirrored(conditions->items[i], condition))
            return i;
    return -1;
}

Comparison
comparison_commute(Comparison comparison)
{
    switch (comparison) {
    case COMPARE_LESS:
        return COMPARE_GREATER;
    case COMPARE_LESS_OR_EQUAL:
        return COMPARE_GREATER_OR_EQUAL;
    case COMPARE_GREATER_OR_EQUAL:
        return COMPARE_LESS_OR_EQUAL;
    case COMPARE_GREATER:
        return COMPARE_LESS;
    default:
        return comparison;
    }
}

const char *
comparison_symbol(Comparison comparison)
{
    static const char *const symbols[] = {
        [COMPARE_LESS] = "<",    [COMPARE_LESS_OR_EQUAL] = "<=",    [COMPARE_EQUAL] = "=",
        [COMPARE_GREATER] = ">", [COMPARE_GREATER_OR_EQUAL] = ">=", [COMPARE_NOT_EQUAL] = "<>"};
    return symbols[comparison];
}

const Column *
expr_plain_column(const Expr *expr)
{
    while (expr->is_relabel)
        expr = expr->arguments.items[0];
    return expr->column;
}

static const Column *
ordered_column(const Expr *expr, int side)
{
    const Column *column = expr_plain_column(predicate_side(expr, side));
    return column && type_is_ordered_by(column->type, expr->routine) ? column : NULL;
}

const Column *
predicate_key_column(const Expr *expr, int side)
{
    return predicate_comparison(expr) == COMPARE_EQUAL ? ordered_column(expr, side) : NULL;
}

bool
predicate_is(const Expr *expr, bool value)
{
    return expr->kind == EXPR_CONST && strcmp(expr->texts.items[0], value ? "true" : "false") == 0;
}

const Expr *
predicate_fold(Arena *arena, const Expr *expr)
{
    if (expr->kind == EXPR_NOT) {
        const Expr *operand = predicate_fold(arena, predicate_side(expr, 0));
        if (predicate_is(operand, true) || predicate_is(operand, false))
            return expr_safe(arena, expr_boolean(arena, predicate_is(operand, false)), expr->type);
        return expr_with_arguments(arena, expr, list_of(arena, expr_parenthesize(arena, operand)));
    }
    if (expr->kind != EXPR_AND && expr->kind != EXPR_OR)
        return expr;
    List operands = {0};
    for (int i = 0; i < expr->arguments.count; i++) {
        const Expr *operand = predicate_fold(arena, expr->arguments.items[i]);
        if (predicate_is(operand, expr->kind == EXPR_OR))
            return operand;
        if (!predicate_is(operand, expr->kind == EXPR_AND))
            predicate_flatten(arena, operand, expr->kind, &operands);
    }
    return expr_connect(arena, expr->kind, &operands);
}

static bool
is_null(const Expr *expr, const List *columns)
{
    /* A cast that may fail may also be a function that is not strict. */
    bool is_strict = expr->kind == EXPR_CALL   ? expr->routine->is_strict
                     : expr->kind == EXPR_CAST ? !expr->is_fallible
                                               : expr->kind == EXPR_NOT;
    for (int i = 0; is_strict && i < expr->arguments.count; i++)
        if (is_null(expr->arguments.items[i], columns))
            return true;
    return expr->kind == EXPR_COLUMN && list_has(columns, expr->column);
}

bool
predicate_rejects_nulls(const Expr *expr, const List *columns)
{
    if (expr->kind == EXPR_AND || expr->kind == EXPR_OR) {
        int rejecting = 0;
        for (int i = 0; i < expr->arguments.count; i++)
            rejecting += predicate_rejects_nulls(expr->arguments.items[i], columns);
        return rejecting >= (expr->kind == EXPR_AND ? 1 : expr->arguments.count);
    }
    if (expr->kind == EXPR_ANY)
        return expr->routine->is_strict && is_null(predicate_side(expr, 0), columns);
    if (expr->kind == EXPR_NOT && predicate_side(expr, 0)->kind == EXPR_IS_NULL)
        return is_null(predicate_side(predicate_side(expr, 0), 0), columns);
    return is_null(expr, columns);
}

bool
predicate_respects_equality(const Expr *expr)
{
    bool compares = predicate_comparison(expr) != COMPARE_NONE ||
                    (expr->kind == EXPR_ANY && expr->routine->comparison != COMPARE_NONE);
    for (int i = 0; expr->has_columns && i < expr->arguments.count; i++) {
        const Expr *argument = expr->arguments.items[i];
        bool is_blind = compares ? ordered_column(expr, i) != NULL
                                 : expr->kind == EXPR_IS_NULL && expr_plain_column(argument);
        if (!is_blind && !predicate_respects_equality(argument))
            return false;
    }
    return expr->kind != EXPR_COLUMN || expr->type.is_exact;
}

const Expr *
predicate_restrict(Arena *arena, const Expr *expr, const List *columns)
{
    if (!expr->may_fail && expr_is_over(expr, columns))
        return expr;
    if (expr->kind != EXPR_AND && expr->kind != EXPR_OR)
        return NULL;
    List parts = {0};
    for (int i = 0; i < expr->arguments.count; i++) {
        const Expr *part = predicate_restrict(arena, expr->arguments.items[i], columns);
        if (!part && expr->kind == EXPR_OR)
            return NULL;
        if (part && expr_find(&parts, part) < 0)
            list_add(arena, &parts, part);
    }
    return parts.count ? expr_connect(arena, expr->kind, &parts) : NULL;
}
