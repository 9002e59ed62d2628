/* Checks the syntax of a whole string before any of it runs. */
#include "proxy/statements/syntax.h"

#include <string.h>

#include "base/sql.h"
#include "proxy/statements/control.h"
#include "proxy/statements/lent_db.h"

/* EXECUTE parses all of its text and then stops at this, so only the server's grammar judges. */
static const char trip[] = "SELECT 1 OPERATOR(pg_catalog./) 0;";

static const char probe_template[] =
    "BEGIN EXECUTE pg_catalog.convert_from(pg_catalog.decode(${digits:L}, 'hex'),"
    " pg_catalog.pg_client_encoding());"
    " EXCEPTION WHEN division_by_zero THEN NULL; END";

typedef struct Survey {
    Buffer probed; /* the text, with spaces for the characters of stream table statements */
    size_t copied; /* the bytes of the text that it covers */
    int offset;    /* and the characters */
    bool commits_early;
} Survey;

static bool
check_ours(const Session *session, const char *text, int offset, Error *error)
{
    Dialect dialect = {.utf8 = splitter_is_utf8(session->text_rules),
                       .backslash_escapes = session->text_rules.backslash_escapes};
    Statement statement;
    if (statement_parse(text, dialect, &session->context->commands.defaults, &statement, error) ||
        !error_is(error, SQLSTATE_SYNTAX_ERROR))
        return true; /* any other error waits for its turn */
    error->position += error->position ? offset : 0;
    return false;
}

static bool
blank_ours(const Session *session, const char *text, Piece piece, Survey *survey, Error *error)
{
    size_t gap = piece.offset - survey->copied;
    buffer_append(&survey->probed, text + survey->copied, gap);
    int offset =
        survey->offset + splitter_characters(text + survey->copied, gap, session->text_rules);
    int width = splitter_characters(text + piece.offset, piece.length, session->text_rules);
    memset(buffer_reserve(&survey->probed, (size_t)width), ' ', (size_t)width);
    survey->probed.end += (size_t)width;
    survey->copied = piece.offset + piece.length;
    survey->offset = offset + width;
    return check_ours(session, arena_strndup(error->arena, piece.tokens, piece.length), offset,
                      error);
}

static bool
survey_text(const Session *session, const char *text, Survey *survey, Error *error)
{
    Splitter splitter = splitter_start(text, strlen(text), session->text_rules);
    bool valid = true;
    bool committed = false;
    for (Piece piece; valid && splitter_next(&splitter, &piece);) {
        survey->commits_early = committed;
        committed = committed || control_classify(piece.tokens, piece.length) == CONTROL_COMMIT;
        if (statement_classify(piece.tokens, piece.length) != STATEMENT_NONE)
            valid = blank_ours(session, text, piece, survey, error);
    }
    splitter_end(&splitter);
    buffer_append(&survey->probed, text + survey->copied, strlen(text + survey->copied));
    return valid;
}

/*
 * In an open transaction the probe takes a snapshot, which SET TRANSACTION and LOCK must precede.
 * There it is kept for the one case in which a late error would leave something committed.
 */
static bool
should_probe(const Session *session, const char *text, const Survey *survey)
{
    Lexer lexer = lexer_start(text, strlen(text));
    Token first = lexer_next(&lexer);
    return session->tracker.status == TRANSACTION_IDLE ||
           (session->tracker.status == TRANSACTION_OPEN && survey->commits_early &&
            !token_is_among(first, "set lock begin"));
}

static bool
probe(Loan *loan, const Buffer *probed, Error *error)
{
    Arena *arena = error->arena;
    const char *digits = placeholder_hex(arena, buffer_data(probed), buffer_length(probed));
    LentDb lent = lent_db_open(loan, error, true);
    lent.quiet = true;
    if (db_execute(&lent.db,
                   sql_format(arena, "DO %B", sql_fill(arena, probe_template, {"digits", digits}))))
        return true;
    error->position = lent.internal_position ? lent.internal_position - (int)strlen(trip) : 0;
    return false;
}

bool
syntax_check(Loan *loan, const char *text, Error *error)
{
    Survey survey = {0};
    buffer_append(&survey.probed, trip, strlen(trip));
    bool valid =
        survey_text(loan->session, text, &survey, error) &&
        (!should_probe(loan->session, text, &survey) || probe(loan, &survey.probed, error));
    buffer_free(&survey.probed);
    return valid;
}
