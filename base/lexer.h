/*
 * Cuts SQL into tokens as PostgreSQL does, skipping white space and comments. It allocates nothing
 * and takes any bytes, provided that no multibyte character contains an ASCII byte.
 */
#ifndef BASE_LEXER_H
#define BASE_LEXER_H

#include <stdbool.h>

#include "base/arena.h"

enum {
    NAME_SIZE = 64 /* the server cuts names to fit this, with a zero byte */
};

typedef enum {
    TOKEN_END,
    TOKEN_WORD,   /* a keyword or an unquoted name */
    TOKEN_QUOTED, /* a name in double quotes */
    TOKEN_STRING, /* in single or dollar quotes, with any E prefix */
    TOKEN_NUMBER,
    TOKEN_SYMBOL,       /* an operator, "::" or one punctuation mark */
    TOKEN_UNTERMINATED, /* a quote or comment that runs to the end */
} TokenKind;

typedef struct Token {
    TokenKind kind;
    const char *start;
    size_t length;
} Token;

typedef struct Lexer {
    const char *next;
    const char *end;
    bool backslash_escapes; /* standard_conforming_strings is off */
} Lexer;

Lexer lexer_start(const char *text, size_t length);
Token lexer_next(Lexer *lexer);

/* Whether the token is this word or symbol, in any letter case. */
bool token_is(Token token, const char *text);
/* Whether it is one of these words, which have spaces between them. */
bool token_is_among(Token token, const char *words);
/* Whether it is a word, or a name in double quotes. */
bool token_is_name(Token token);

/* What a name or string stands for: words in lower case, quotes removed. Escapes are kept. */
char *token_value(Arena *arena, Token token);

/* The same for a name, or for a short string in single quotes, cut as the server would in UTF8. */
void token_spell(Token token, char name[static NAME_SIZE]);

#endif
