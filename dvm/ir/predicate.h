/* Questions about conditions. Operators are known by their operator family, never by spelling. */
#ifndef DVM_IR_PREDICATE_H
#define DVM_IR_PREDICATE_H

#include "dvm/ir/expr.h"

/* Adds the operands of AND, or of OR, at any depth. Any other expression is its own operand. */
void predicate_flatten(Arena *arena, const Expr *expr, ExprKind kind, List *operands);

/* COMPARE_NONE, unless it is a call of a comparison operator on its two sides. */
Comparison predicate_comparison(const Expr *expr);
const Expr *predicate_side(const Expr *expr, int side);

const Expr *predicate_with_side(Arena *arena, const Expr *expr, int side, const Expr *value);

/* The index of an equal condition, or of the same equality with its sides exchanged; or -1. */
int predicate_find(const List *conditions, const Expr *condition);

/* The comparison that holds with the sides exchanged. */
Comparison comparison_commute(Comparison comparison);

/* Its usual operator. */
const char *comparison_symbol(Comparison comparison);

/* The column that an expression is, apart from casts that leave the value as it is; or NULL. */
const Column *expr_plain_column(const Expr *expr);

/* The column on one side of an equality, if grouping by it keeps together the rows that match. */
const Column *predicate_key_column(const Expr *expr, int side);

/* Whether it is this constant. */
bool predicate_is(const Expr *expr, bool value);

/* Removes the constants true and false from AND, OR and NOT. */
const Expr *predicate_fold(Arena *arena, const Expr *expr);

/* Whether it cannot be true when all of `columns` are NULL. */
bool predicate_rejects_nulls(const Expr *expr, const List *columns);

/* Whether it gives the same for equal values of its columns, so that it can precede grouping. */
bool predicate_respects_equality(const Expr *expr);

/* A condition on `columns` alone that it implies, and that cannot fail; or NULL. */
const Expr *predicate_restrict(Arena *arena, const Expr *expr, const List *columns);

#endif
