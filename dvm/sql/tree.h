/*
 * The server's canonical text as a tree of brackets. That text parenthesises every operator, and
 * writes keywords in upper case and names in lower case or quoted, so no more grammar is needed.
 */
#ifndef DVM_SQL_TREE_H
#define DVM_SQL_TREE_H

#include "base/lexer.h"
#include "base/list.h"

enum {
    TREE_DEEPEST = 1000
};

typedef struct Node Node;

/* Consecutive nodes at one level. */
typedef struct Span {
    Node **nodes;
    int count;
} Span;

struct Node {
    Token token;
    bool spaced;       /* white space comes before it */
    Span inside;       /* of a bracket, which stands for its closing partner too */
    struct Hole *hole; /* what this node and its followers stand for, if not just text */
};

typedef enum {
    TREE_READ,
    TREE_MALFORMED,
    TREE_TOO_DEEP
} TreeResult;

TreeResult tree_read(Arena *arena, const char *text, Span *tree);

/* Each is false for an index outside the span. */
bool span_is(Span span, int index, const char *keyword_or_symbol);
bool span_is_name(Span span, int index);
bool span_is_keyword(Span span, int index);
bool span_is_operator(Span span, int index);
bool span_is_arguments(Span span, int index); /* a parenthesis with no space before it */

/* The first index of a keyword or symbol, or span.count. */
int span_find(Span span, const char *keyword_or_symbol);

/* Indexes are clamped to the span. */
Span span_slice(Span span, int from, int to);
Span span_from(Span span, int from);

/* Removes parentheses that only group. */
Span span_bare(Span span);

/* A list of Span; empty for an empty span. */
List span_split(Arena *arena, Span span, const char *separator);
Span *span_copy(Arena *arena, Span span);
Span span_at(const List *spans, int index);

const char *span_name(Arena *arena, Span span, int index);

/* Its tokens, with one space wherever there was white space. */
const char *span_text(Arena *arena, Span span);

/* At any depth. */
bool span_has_keyword(Span span, const char *keyword);

/* Whether both are the same tokens. */
bool span_equal(Span a, Span b);

#endif
