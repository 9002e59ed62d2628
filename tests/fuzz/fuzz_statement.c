/* Query strings: how they are split, and the stream table statements in them. */
#include <libpq-fe.h>

#include "dvm/commands/statement.h"
#include "proxy/dml/scan_cache.h"
#include "tests/fuzz/fuzz.h"

static void
check_statement(const char *text, Dialect dialect)
{
    Error error = {.arena = arena_new()};
    Statement statement;
    if (statement_parse(text, dialect, &options_default, &statement, &error)) {
        assert(statement.kind != STATEMENT_NONE);
        assert(statement.kind == statement_classify(text, strlen(text)));
        assert(statement.tables.count > 0 || statement.roles.count > 0 ||
               statement.kind == STATEMENT_SHOW || statement.kind == STATEMENT_SHOW_CONSISTENCY ||
               statement.kind == STATEMENT_SHOW_MAX_WAIT);
        assert(!statement.query || strstr(text, statement.query));
    } else {
        fuzz_check_error(&error);
        assert(error.position >= 0 && (size_t)error.position <= strlen(text) + 1);
    }
    arena_free(error.arena);
}

/* The classifier's short cuts must miss no statement of ours, nor must those for a lone one. */
static void
check_pieces(const char *text, TextRules rules)
{
    size_t length = strlen(text);
    size_t covered = 0;
    bool found = false;
    Splitter splitter = splitter_start(text, length, rules);
    for (Piece piece; splitter_next(&splitter, &piece); covered = piece.offset + piece.length) {
        assert(piece.offset >= covered && piece.length && piece.offset + piece.length <= length);
        assert(piece.is.command == statement_classify(piece.tokens, piece.length));
        found = found || piece.is.command != STATEMENT_NONE;
    }
    splitter_end(&splitter);
    assert(splitter_finds_ours(text, length, rules) == found);
    assert(!splitter_is_single(text, rules) ||
           (classify(text, length).command != STATEMENT_NONE) == found);
    assert((size_t)splitter_characters(text, length, rules) <= length);
}

/* What the scan cache takes for one statement must differ from it only in constants. */
static void
check_normalizing(const char *text, bool escapes)
{
    char copy[SCAN_CACHE_LONGEST];
    Lexer normal = lexer_start(copy, scan_cache_normalize(text, strlen(text), copy));
    Lexer lexer = lexer_start(text, strlen(text));
    lexer.backslash_escapes = escapes;
    for (bool more = normal.end > copy; more;) {
        Token one = lexer_next(&lexer);
        Token other = lexer_next(&normal);
        assert(one.kind == other.kind);
        assert(one.kind == TOKEN_STRING || one.kind == TOKEN_NUMBER ||
               (one.length == other.length && memcmp(one.start, other.start, one.length) == 0));
        more = one.kind != TOKEN_END;
    }
}

/* The first byte chooses the session's settings. */
int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const encodings[] = {"UTF8", "LATIN1", "SJIS", "GB18030"};
    if (!size)
        return 0;
    char *text = fuzz_text(data + 1, size - 1);
    bool escapes = *data & 4;
    check_statement(text, (Dialect){.utf8 = *data % 4 == 0, .backslash_escapes = escapes});
    check_pieces(
        text, (TextRules){pg_char_to_encoding(encodings[*data % 4]), .backslash_escapes = escapes});
    check_normalizing(text, escapes);
    free(text);
    return 0;
}
