/* The columns and expressions in a plan's text: the part of the reader that knows no nodes. */
#ifndef DVM_IR_READING_H
#define DVM_IR_READING_H

#include "dvm/ir/expr_parser.h"

/* After a problem, each function still returns something that is safe to use. */
typedef struct Reading {
    Arena *arena;
    const Glossary *glossary;
    List columns;        /* all so far; in the text, each has a name of its own */
    const char *problem; /* the first */
} Reading;

void reading_fail(Reading *reading, const char *what, Span where);

/* The column of that name, which is made if it is new. */
Column *reading_define(Reading *reading, Span name, Type type);

const Column *reading_column(Reading *reading, Span name);
List reading_columns(Reading *reading, Span list);

const Expr *reading_expr(Reading *reading, Span span);
List reading_exprs(Reading *reading, Span list);

/* An item of FROM, or a column of one, which may have names that the plan does not know. */
const Expr *reading_item(Reading *reading, Span span);

const Expr *reading_aggregate(Reading *reading, Span span);
int reading_number(Reading *reading, Span span);

#endif
