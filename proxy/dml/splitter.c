/* Cuts a query string into statements where the server would. */
#include "proxy/dml/splitter.h"

#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static size_t
character_length(const char *text, TextRules rules)
{
    return (unsigned char)*text < 0x80 ? 1 : (size_t)PQmblenBounded(text, rules.encoding);
}

/* That is so of the encodings that only clients may use. */
bool
splitter_needs_masking(TextRules rules)
{
    return rules.encoding > 0 && !pg_valid_server_encoding_id(rules.encoding);
}

bool
splitter_is_utf8(TextRules rules)
{
    return strcmp(pg_encoding_to_char(rules.encoding), "UTF8") == 0;
}

/* SQL_ASCII is number 0. */
bool
splitter_is_unconverted(TextRules rules)
{
    return rules.encoding == rules.server_encoding || !rules.encoding ||
           (!rules.server_encoding && !splitter_needs_masking(rules));
}

/* In an encoding of single bytes, the server also folds letters beyond ASCII to lower case. */
bool
splitter_spells_exactly(TextRules rules, Token name)
{
    return text_is_ascii(name.start, name.length) ||
           (splitter_is_unconverted(rules) &&
            (name.kind == TOKEN_QUOTED || PQmblen("\xc4", rules.server_encoding) > 1));
}

bool
splitter_is_single(const char *text, TextRules rules)
{
    const char *semicolon = strchr(text, ';');
    return (!semicolon || (semicolon > text + strspn(text, " \t\r\n") &&
                           !semicolon[strspn(semicolon, "; \t\r\n")])) &&
           !splitter_needs_masking(rules);
}

static char *
mask_characters(const char *text, size_t length, TextRules rules)
{
    char *masked = memory_checked(strndup(text, length));
    for (char *c = masked; *c;) {
        size_t size = character_length(c, rules);
        memset(c + 1, 0x80, size - 1);
        c += size;
    }
    return masked;
}

Splitter
splitter_start(const char *text, size_t length, TextRules rules)
{
    Splitter splitter = {.text = text};
    if (splitter_needs_masking(rules))
        splitter.text = splitter.masked = mask_characters(text, length, rules);
    splitter.lexer = lexer_start(splitter.text, length);
    splitter.lexer.backslash_escapes = rules.backslash_escapes;
    return splitter;
}

void
splitter_end(Splitter *splitter)
{
    free(splitter->masked);
    splitter->masked = NULL;
}

static bool
is_symbol(Token token, char symbol)
{
    return token.kind == TOKEN_SYMBOL && *token.start == symbol;
}

/* Given a statement's first token, and a lexer just after it. */
static bool
creates_routine(Token first, Lexer lexer)
{
    if (!token_is(first, "create"))
        return false;
    Token word = lexer_next(&lexer);
    if (token_is(word, "or") && token_is(lexer_next(&lexer), "replace"))
        word = lexer_next(&lexer);
    return token_is(word, "function") || token_is(word, "procedure");
}

/* A routine's body ends with END where a statement could begin. Any other END closes a CASE. */
static void
skip_atomic_body(Lexer *lexer)
{
    bool between = true;
    for (Token token = lexer_next(lexer); token.kind != TOKEN_END; token = lexer_next(lexer)) {
        if (between && token_is(token, "end"))
            return;
        between = is_symbol(token, ';');
    }
}

/* Returns the semicolon that ends the statement, or the end of the text. */
static Token
skip_statement(Lexer *lexer, Token token)
{
    bool routine = creates_routine(token, *lexer);
    size_t depth = 0;
    while (token.kind != TOKEN_END && (depth || !is_symbol(token, ';'))) {
        if (is_symbol(token, '('))
            depth++;
        else if (depth && is_symbol(token, ')'))
            depth--;
        bool after_begin = routine && !depth && token_is(token, "begin");
        token = lexer_next(lexer);
        if (after_begin && token_is(token, "atomic"))
            skip_atomic_body(lexer);
    }
    return token;
}

bool
splitter_next(Splitter *splitter, Piece *piece)
{
    const char *start;
    Token first;
    do {
        start = splitter->lexer.next;
        first = lexer_next(&splitter->lexer);
    } while (is_symbol(first, ';'));
    if (first.kind == TOKEN_END)
        return false;
    Token end = skip_statement(&splitter->lexer, first);
    *piece = piece_of(start, (size_t)(end.start - start));
    piece->offset = (size_t)(start - splitter->text);
    return true;
}

Piece
piece_of(const char *text, size_t length)
{
    return (Piece){.length = length, .tokens = text, .is = classify(text, length)};
}

StatementKind
piece_command(const Piece *piece, TextRules rules)
{
    StatementKind kind = piece->is.command;
    return kind == STATEMENT_REFRESH_VIEW && rules.no_stream_tables ? STATEMENT_NONE : kind;
}

bool
splitter_finds_ours(const char *text, size_t length, TextRules rules)
{
    Splitter splitter = splitter_start(text, length, rules);
    bool found = false;
    for (Piece piece; !found && splitter_next(&splitter, &piece);)
        found = piece_command(&piece, rules) != STATEMENT_NONE;
    splitter_end(&splitter);
    return found;
}

int
splitter_characters(const char *text, size_t length, TextRules rules)
{
    int count = 0;
    for (size_t i = 0; i < length; i += character_length(text + i, rules))
        count++;
    return count;
}
