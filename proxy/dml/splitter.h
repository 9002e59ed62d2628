/* Cuts a query string into statements where the server would, in time linear in its length. */
#ifndef PROXY_DML_SPLITTER_H
#define PROXY_DML_SPLITTER_H

#include "base/lexer.h"
#include "proxy/dml/classifier.h"

/* The session's settings that decide how its text is read. The zero value suits ASCII. */
typedef struct TextRules {
    int encoding; /* libpq's number for client_encoding */
    int server_encoding;
    bool backslash_escapes;
    bool no_stream_tables; /* so REFRESH MATERIALIZED VIEW is no concern of ours */
} TextRules;

/* One statement, with the space and comments before it and without its semicolon. */
typedef struct Piece {
    size_t offset;
    size_t length;
    const char *tokens; /* its text in a form that the lexer can read, until splitter_end */
    Classification is;
} Piece;

#define PIECE_EMPTY ((Piece){.tokens = "", .is.verb = VERB_RUN})

/* A text that is one statement. */
Piece piece_of(const char *text, size_t length);

/* Which stream table statement the proxy must run for it, if any. */
StatementKind piece_command(const Piece *piece, TextRules rules);

typedef struct Splitter {
    const char *text;
    char *masked; /* a copy with no ASCII byte inside a character, where the encoding has such */
    Lexer lexer;
} Splitter;

/* Whether a character can have an ASCII byte inside it. */
bool splitter_needs_masking(TextRules rules);

bool splitter_is_utf8(TextRules rules);

/* Whether the server takes the client's bytes as they are. */
bool splitter_is_unconverted(TextRules rules);

/* Whether a name, as the lexer spells it, has the bytes that the server's catalog has. */
bool splitter_spells_exactly(TextRules rules, Token name);

/* True for most strings of one statement, and then the lexer can read it as it is. */
bool splitter_is_single(const char *text, TextRules rules);

/* A zero byte must follow the text. */
Splitter splitter_start(const char *text, size_t length, TextRules rules);
/* Skips empty statements. */
bool splitter_next(Splitter *splitter, Piece *piece);
void splitter_end(Splitter *splitter);

/* Whether any statement of the text is a stream table statement. */
bool splitter_finds_ours(const char *text, size_t length, TextRules rules);

/* How many characters the bytes are, as the server counts them in a position. */
int splitter_characters(const char *text, size_t length, TextRules rules);

#endif
