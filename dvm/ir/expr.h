/*
 * Expressions. Each keeps the server's own tokens around its arguments, so that printing it cannot
 * change its meaning. None is changed once it is made.
 */
#ifndef DVM_IR_EXPR_H
#define DVM_IR_EXPR_H

#include "dvm/ir/type.h"

/* A value in each row of a relation. Columns are the same only if their addresses are. */
typedef struct Column {
    const char *name; /* for people; it need not be unique */
    Type type;
    const Attribute *attribute; /* what it reads, if it is a scan's */
} Column;

typedef enum {
    EXPR_COLUMN,
    EXPR_CONST,
    EXPR_CALL,    /* of `routine`, which is a function or an operator */
    EXPR_CAST,    /* of its one argument, to its own type */
    EXPR_ANY,     /* the operator `routine`, between a value and any element of an array */
    EXPR_IS_NULL, /* of a value that is not a row */
    EXPR_AND,
    EXPR_OR,
    EXPR_NOT,
    EXPR_AGGREGATE, /* the built-in `aggregate` of one column or none, or see `ordering` */
    EXPR_OPAQUE,    /* any other text, which need not be a whole expression */
} ExprKind;

/*
 * How an aggregate call orders its rows. An ordered-set aggregate has one argument, the column that
 * it sorts. One that concatenates has three: its values, its first sort key, and the rest of its
 * ORDER BY. A fourth is its FILTER.
 */
typedef struct Ordering {
    const char *constant; /* a percentile's fraction, or string_agg's separator */
    bool is_descending;
    bool nests;     /* the values are arrays or rows */
    List fractions; /* if `constant` is an array: the text of each element, or NULL for a NULL */
} Ordering;

/*
 * The rows of its partition on which a window call's result depends. The call's last argument is
 * its ORDER BY list, if it has one.
 */
typedef struct Frame {
    const char *function; /* its name, if it is built in; or "" */
    int partition_keys;
    bool is_ordered;
    bool counts_rows; /* the order of rows that tie would show in the result */
    int preceding;    /* or FRAME_UNBOUNDED */
    int following;
} Frame;

enum {
    FRAME_UNBOUNDED = -1
};

typedef struct Expr {
    ExprKind kind;
    Type type;
    List arguments; /* of Expr */
    List texts;     /* before, between and after them */
    const Column *column;
    const Routine *routine;
    const char *aggregate;
    const Ordering *ordering;
    const Frame *frame; /* of a window call */
    bool is_parenthesized;
    bool is_fallible; /* it may raise an error even if its arguments do not */
    bool is_relabel;  /* a cast that leaves the value as it is, such as from varchar to text */

    double selectivity; /* the share of rows that the server expects a condition to keep, or 0 */

    /* These follow from the above. */
    bool may_fail; /* on some rows and not on others */
    bool has_columns;
    int size; /* in nodes, counting those that are shared each time */
} Expr;

/* An expression in the making. The zero value is empty. */
typedef struct ExprBuilder {
    List arguments;
    List texts;
    List pending; /* the pieces of the text since the last argument */
} ExprBuilder;

void builder_add_text(Arena *arena, ExprBuilder *builder, const char *text);
void builder_add_expr(Arena *arena, ExprBuilder *builder, const Expr *expr);

/* Takes what expr_format does. */
void builder_format(Arena *arena, ExprBuilder *builder, const char *format, ...);

/* An opaque expression that may fail. */
const Expr *builder_finish(Arena *arena, ExprBuilder *builder);

/* Completes a draft, which is usually a changed copy of an expression. */
const Expr *expr_make(Arena *arena, Expr draft);

Column *column_new(Arena *arena, const char *name, Type type);
const Expr *expr_column(Arena *arena, const Column *column);
List expr_of_columns(Arena *arena, const List *columns);
const Expr *expr_boolean(Arena *arena, bool value);

/* Opaque text. It takes %s for formatted SQL, %E for an Expr, %T for one as bare text, and %C. */
const Expr *expr_format(Arena *arena, const char *format, ...);

/* The same expression, declared to have a type and to raise no error of its own. */
const Expr *expr_safe(Arena *arena, const Expr *expr, Type type);

/* The bare texts of expressions, with `separator` between them. */
const Expr *expr_join(Arena *arena, const List *exprs, const char *separator);

const Expr *expr_parenthesize(Arena *arena, const Expr *expr);

/* AND or OR, in parentheses. One operand stands for itself, and none for true or false. */
const Expr *expr_connect(Arena *arena, ExprKind kind, const List *operands);
const Expr *expr_not(Arena *arena, const Expr *operand);
const Expr *expr_is_null(Arena *arena, const Expr *operand);

/* A call of the binary operator `symbol`, which is `routine`. */
const Expr *expr_operator(Arena *arena, const Expr *left, const char *symbol, const Expr *right,
                          const Routine *routine);

/* `argument` is NULL for count(*). */
const Expr *expr_aggregate(Arena *arena, const Glossary *glossary, const char *name,
                           const Column *argument);

const Expr *expr_with_arguments(Arena *arena, const Expr *expr, List arguments);

/* A column, and the expression that gives it. */
typedef struct Assignment {
    const Column *column;
    const Expr *value;
} Assignment;

Assignment *assignment_new(Arena *arena, const Column *column, const Expr *value);

/* Of a new column, which is named after the value. */
Assignment *assignment_named(Arena *arena, const Expr *value);

/* The value that a list of Assignment gives a column, or NULL. */
const Expr *assignment_find(const List *assignments, const Column *column);

/* A value as seen from outside its query, where its COLLATE clause no longer overrides others. */
const Expr *expr_as_output(Arena *arena, const Expr *value);

/* Puts the value of each Assignment in place of its column. */
const Expr *expr_substitute(Arena *arena, const Expr *expr, const List *assignments);
List expr_substitute_all(Arena *arena, const List *exprs, const List *assignments);

/* Adds each column that it names, once. */
void expr_add_columns(Arena *arena, const Expr *expr, List *columns);
List expr_columns(Arena *arena, const Expr *expr);

/* Whether it names no column but these. */
bool expr_is_over(const Expr *expr, const List *columns);

bool expr_equal(const Expr *a, const Expr *b);

/* The index of an equal expression, or -1. */
int expr_find(const List *exprs, const Expr *expr);

typedef const char *ColumnNamer(const void *context, const Column *column);

/* With no namer, columns have their own names, and the text is not SQL. */
const char *expr_print(Arena *arena, const Expr *expr, ColumnNamer *namer, const void *context);

#endif
