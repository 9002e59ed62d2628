/*
 * Turns the server's canonical text into a typed expression. That text puts every operator in
 * parentheses and prints every cast, so there is no precedence to know and no type to guess.
 */
#ifndef DVM_IR_EXPR_PARSER_H
#define DVM_IR_EXPR_PARSER_H

#include "dvm/ir/expr.h"
#include "dvm/sql/query.h"

typedef struct ExprParser ExprParser;
struct ExprParser {
    Arena *arena;
    const Glossary *glossary;
    /*
     * It is offered each whole expression, outermost first and without parentheses. It returns a
     * value, or NULL to have the expression taken apart. It must give one for every column.
     */
    const Expr *(*resolve)(const ExprParser *parser, Span expression);
    void *context;
};

/* `span` is one whole expression. */
const Expr *expr_parse(const ExprParser *parser, Span span);

/* The same, without offering the span itself. */
const Expr *expr_parse_parts(const ExprParser *parser, Span span);

/* Any text that has expressions in it. */
const Expr *expr_parse_text(const ExprParser *parser, Span span);

bool span_is_one_expression(Span span);

/* "left operator right". The operator is one token, or OPERATOR(schema.name). */
typedef struct Binary {
    Span sides[2];
    Span operator;
} Binary;

/* Splits a comparison, and says which it is whatever the types; or returns COMPARE_NONE. */
Comparison span_comparison(const ExprParser *parser, Span span, Binary *binary);

/* Which operator this is between two types. An empty span is the = of USING or IN. */
const Routine *expr_find_operator(const ExprParser *parser, Span operator, Type left, Type right,
                                  bool lacks_casts);

/* A call of it. */
const Expr *expr_apply_operator(const ExprParser *parser, const Expr *left, Span operator,
                                const Expr * right, bool lacks_casts);

#endif
