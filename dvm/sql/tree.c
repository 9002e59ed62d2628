/* The server's canonical text as a tree of brackets. */
#include "dvm/sql/tree.h"

#include <ctype.h>
#include <string.h>

static TreeResult
read_level(Arena *arena, Lexer *lexer, int depth, const char *closer, Span *level)
{
    if (depth > TREE_DEEPEST)
        return TREE_TOO_DEEP;
    List nodes = {0};
    for (;;) {
        const char *previous_end = lexer->next;
        Token token = lexer_next(lexer);
        if (token.kind == TOKEN_END || token_is(token, ";") || token_is(token, ")") ||
            token_is(token, "]")) {
            *level = (Span){(Node **)nodes.items, nodes.count};
            bool closed = closer ? token_is(token, closer) : !token.length || *token.start == ';';
            return closed ? TREE_READ : TREE_MALFORMED;
        }
        if (token.kind == TOKEN_UNTERMINATED)
            return TREE_MALFORMED;

        Node *node = arena_make(arena, Node);
        *node = (Node){.token = token, .spaced = token.start != previous_end};
        list_add(arena, &nodes, node);
        if (token_is(token, "(") || token_is(token, "[")) {
            TreeResult result =
                read_level(arena, lexer, depth + 1, *token.start == '(' ? ")" : "]", &node->inside);
            if (result != TREE_READ)
                return result;
        }
    }
}

TreeResult
tree_read(Arena *arena, const char *text, Span *tree)
{
    Lexer lexer = lexer_start(text, strlen(text));
    return read_level(arena, &lexer, 0, NULL, tree);
}

static Token
token_at(Span span, int index)
{
    return index >= 0 && index < span.count ? span.nodes[index]->token : (Token){.start = ""};
}

bool
span_is(Span span, int index, const char *keyword_or_symbol)
{
    Token token = token_at(span, index);
    return token.length == strlen(keyword_or_symbol) &&
           memcmp(token.start, keyword_or_symbol, token.length) == 0;
}

bool
span_is_keyword(Span span, int index)
{
    Token token = token_at(span, index);
    return token.kind == TOKEN_WORD && isupper((unsigned char)*token.start);
}

bool
span_is_name(Span span, int index)
{
    TokenKind kind = token_at(span, index).kind;
    return kind == TOKEN_QUOTED || (kind == TOKEN_WORD && !span_is_keyword(span, index));
}

bool
span_is_operator(Span span, int index)
{
    Token token = token_at(span, index);
    return token.kind == TOKEN_SYMBOL && !strchr("([.,:", *token.start) &&
           !span_is(span, index - 1, ".");
}

bool
span_is_arguments(Span span, int index)
{
    return span_is(span, index, "(") && !span.nodes[index]->spaced;
}

int
span_find(Span span, const char *keyword_or_symbol)
{
    int index = 0;
    while (index < span.count && !span_is(span, index, keyword_or_symbol))
        index++;
    return index;
}

Span
span_slice(Span span, int from, int to)
{
    from = from < 0 ? 0 : from;
    to = to > span.count ? span.count : to;
    return from < to ? (Span){span.nodes + from, to - from} : (Span){0};
}

Span
span_from(Span span, int from)
{
    return span_slice(span, from, span.count);
}

Span
span_bare(Span span)
{
    while (span.count == 1 && span_is(span, 0, "(") && !span.nodes[0]->hole &&
           span_find(span.nodes[0]->inside, ",") == span.nodes[0]->inside.count)
        span = span.nodes[0]->inside;
    return span;
}

Span *
span_copy(Arena *arena, Span span)
{
    Span *copy = arena_make(arena, Span);
    *copy = span;
    return copy;
}

Span
span_at(const List *spans, int index)
{
    return *(const Span *)spans->items[index];
}

List
span_split(Arena *arena, Span span, const char *separator)
{
    List parts = {0};
    while (span.count) {
        int end = span_find(span, separator);
        list_add(arena, &parts, span_copy(arena, span_slice(span, 0, end)));
        span = span_from(span, end + 1);
    }
    return parts;
}

const char *
span_name(Arena *arena, Span span, int index)
{
    return token_value(arena, token_at(span, index));
}

bool
span_equal(Span a, Span b)
{
    if (a.count != b.count)
        return false;
    for (int i = 0; i < a.count; i++) {
        Token x = a.nodes[i]->token;
        Token y = b.nodes[i]->token;
        if (x.length != y.length || memcmp(x.start, y.start, x.length) != 0 ||
            !span_equal(a.nodes[i]->inside, b.nodes[i]->inside))
            return false;
    }
    return true;
}

const char *
span_text(Arena *arena, Span span)
{
    List texts = {0};
    for (int i = 0; i < span.count; i++) {
        const Node *node = span.nodes[i];
        list_add(arena, &texts, i && node->spaced ? " " : "");
        list_add(arena, &texts, arena_strndup(arena, node->token.start, node->token.length));
        list_add(arena, &texts, span_text(arena, node->inside));
        list_add(arena, &texts, span_is(span, i, "(") ? ")" : span_is(span, i, "[") ? "]" : "");
    }
    return list_join(arena, &texts, "");
}

bool
span_has_keyword(Span span, const char *keyword)
{
    for (int i = 0; i < span.count; i++)
        if (span_is(span, i, keyword) || span_has_keyword(span.nodes[i]->inside, keyword))
            return true;
    return false;
}
