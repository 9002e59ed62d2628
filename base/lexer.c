/* Cuts SQL into tokens as PostgreSQL does. */
#include "base/lexer.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

Lexer
lexer_start(const char *text, size_t length)
{
    return (Lexer){.next = text, .end = text + length};
}

static bool
one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool
starts_name(char c)
{
    return isalpha((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

static bool
inside_name(char c)
{
    return starts_name(c) || isdigit((unsigned char)c);
}

/* The byte `ahead` places on, or 0 past the end. */
static char
peek(const Lexer *lexer, size_t ahead)
{
    if (ahead >= (size_t)(lexer->end - lexer->next))
        return '\0';
    return lexer->next[ahead];
}

static bool
at(const Lexer *lexer, const char pair[static 2])
{
    return peek(lexer, 0) == pair[0] && peek(lexer, 1) == pair[1];
}

static bool
skip_block_comment(Lexer *lexer)
{
    size_t depth = 0;
    while (lexer->next < lexer->end) {
        if (at(lexer, "/*")) {
            depth++;
            lexer->next += 2;
        } else if (at(lexer, "*/")) {
            lexer->next += 2;
            if (--depth == 0)
                return true;
        } else {
            lexer->next++;
        }
    }
    return false;
}

static void
skip_space_and_line_comments(Lexer *lexer)
{
    for (;;) {
        if (at(lexer, "--")) {
            while (lexer->next < lexer->end && !one_of(*lexer->next, "\r\n"))
                lexer->next++;
        } else if (isspace((unsigned char)peek(lexer, 0))) {
            lexer->next++;
        } else {
            return;
        }
    }
}

/* After a closing quote: a string carries on if a line break and another quote follow. */
static bool
continue_string(Lexer *lexer)
{
    Lexer ahead = *lexer;
    skip_space_and_line_comments(&ahead);
    if (peek(&ahead, 0) != '\'' || !memchr(lexer->next, '\n', (size_t)(ahead.next - lexer->next)))
        return false;
    lexer->next = ahead.next + 1;
    return true;
}

static TokenKind
scan_quoted(Lexer *lexer, bool escapes)
{
    char quote = *lexer->next++;
    while (lexer->next < lexer->end) {
        char c = *lexer->next++;
        if (lexer->next < lexer->end &&
            ((c == '\\' && escapes) || (c == quote && *lexer->next == quote)))
            lexer->next++;
        else if (c == quote && quote == '"')
            return TOKEN_QUOTED;
        else if (c == quote && !continue_string(lexer))
            return TOKEN_STRING;
    }
    return TOKEN_UNTERMINATED;
}

static TokenKind
scan_dollar(Lexer *lexer)
{
    size_t length = 1;
    if (starts_name(peek(lexer, 1)))
        while (inside_name(peek(lexer, length)))
            length++;
    if (peek(lexer, length++) != '$') {
        lexer->next++;
        return TOKEN_SYMBOL;
    }
    const char *body = lexer->next + length;
    const char *close = memmem(body, (size_t)(lexer->end - body), lexer->next, length);
    lexer->next = close ? close + length : lexer->end;
    return close ? TOKEN_STRING : TOKEN_UNTERMINATED;
}

static TokenKind
scan_symbol(Lexer *lexer)
{
    static const char operator_characters[] = "+-*/<>=~!@#%^&|`?";
    if (at(lexer, "::")) {
        lexer->next += 2;
    } else if (one_of(*lexer->next++, operator_characters)) {
        while (one_of(peek(lexer, 0), operator_characters) && !at(lexer, "--") && !at(lexer, "/*"))
            lexer->next++;
    }
    return TOKEN_SYMBOL;
}

static TokenKind
scan(Lexer *lexer)
{
    char c = *lexer->next;
    if (c == '\'' || c == '"')
        return scan_quoted(lexer, c == '\'' && lexer->backslash_escapes);
    if (at(lexer, "E'") || at(lexer, "e'")) {
        lexer->next++;
        return scan_quoted(lexer, true);
    }
    if (c == '$')
        return scan_dollar(lexer);
    if (starts_name(c)) {
        while (inside_name(peek(lexer, 0)) || peek(lexer, 0) == '$')
            lexer->next++;
        return TOKEN_WORD;
    }
    if (isdigit((unsigned char)c)) {
        while (isdigit((unsigned char)peek(lexer, 0)) || peek(lexer, 0) == '.')
            lexer->next++;
        return TOKEN_NUMBER;
    }
    return scan_symbol(lexer);
}

Token
lexer_next(Lexer *lexer)
{
    Token token = {.kind = TOKEN_END};
    for (;;) {
        skip_space_and_line_comments(lexer);
        token.start = lexer->next;
        if (!at(lexer, "/*"))
            break;
        if (!skip_block_comment(lexer)) {
            token.kind = TOKEN_UNTERMINATED;
            break;
        }
    }
    if (lexer->next < lexer->end)
        token.kind = scan(lexer);
    token.length = (size_t)(lexer->next - token.start);
    return token;
}

bool
token_is(Token token, const char *text)
{
    return (token.kind == TOKEN_WORD || token.kind == TOKEN_SYMBOL) &&
           token.length == strlen(text) && strncasecmp(token.start, text, token.length) == 0;
}

bool
token_is_among(Token token, const char *words)
{
    return token.kind == TOKEN_WORD && text_find_any_case(words, token.start, token.length) >= 0;
}

bool
token_is_name(Token token)
{
    return token.kind == TOKEN_WORD || token.kind == TOKEN_QUOTED;
}

char *
token_value(Arena *arena, Token token)
{
    if (token.kind != TOKEN_QUOTED && token.kind != TOKEN_STRING) {
        char *word = arena_strndup(arena, token.start, token.length);
        for (char *c = word; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        return word;
    }
    if (*token.start == '$') {
        size_t tag = strcspn(token.start + 1, "$") + 2;
        return arena_strndup(arena, token.start + tag, token.length - 2 * tag);
    }
    const char *last = token.start + token.length - 1;
    char *value = arena_alloc(arena, token.length);
    char *end = value;
    for (const char *c = token.start + (*token.start == *last ? 1 : 2); c < last; c++) {
        *end++ = *c;
        if (*c == *last)
            c++;
    }
    return value;
}

void
token_spell(Token token, char name[static NAME_SIZE])
{
    bool quoted = token.kind == TOKEN_QUOTED || token.kind == TOKEN_STRING;
    size_t length = 0;
    for (size_t i = quoted; i + quoted < token.length && length < NAME_SIZE; i++) {
        name[length++] = (char)(quoted ? token.start[i] : tolower((unsigned char)token.start[i]));
        i += quoted && token.start[i] == *token.start;
    }
    if (length == NAME_SIZE)
        for (length--; length && ((unsigned char)name[length] & 0xC0) == 0x80;)
            length--;
    name[length] = '\0';
}
