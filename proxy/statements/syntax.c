/* Checks the syntax of a whole string before any of it runs. */
#include "proxy/statements/syntax.h"

#include <string.h>

#include "base/sql.h"
#include "proxy/statements/session_db.h"

/* EXECUTE parses all of its text and then stops at this, so only the server's grammar judges. */
static const char FAILING_PREFIX[] = "SELECT 1 OPERATOR(pg_catalog./) 0;";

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
        committed = committed || piece.is.control == CONTROL_COMMIT;
        if (piece.is.command != STATEMENT_NONE)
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
    Classification first = classify(text, strlen(text));
    return session->tracker.status == TRANSACTION_IDLE ||
           (session->tracker.status == TRANSACTION_OPEN && survey->commits_early &&
            first.keyword != KEYWORD_SET && first.keyword != KEYWORD_LOCK &&
            first.verb != VERB_BEGIN);
}

static bool
probe(Exchange *exchange, const Buffer *probed, Error *error)
{
    Arena *arena = error->arena;
    const char *digits = placeholder_hex(arena, buffer_data(probed), buffer_length(probed));
    SessionDb connection = session_db_open(exchange, error, true);
    connection.quiet = true;
    if (db_execute(&connection.db,
                   sql_format(arena, "DO %B", sql_fill(arena, probe_template, {"digits", digits}))))
        return true;
    error->position = connection.internal_position
                          ? connection.internal_position - (int)strlen(FAILING_PREFIX)
                          : 0;
    return false;
}

bool
syntax_check(Exchange *exchange, const char *text, Error *error)
{
    Survey survey = {0};
    buffer_append(&survey.probed, FAILING_PREFIX, strlen(FAILING_PREFIX));
    bool valid =
        survey_text(exchange->session, text, &survey, error) &&
        (!should_probe(exchange->session, text, &survey) || probe(exchange, &survey.probed, error));
    buffer_free(&survey.probed);
    return valid;
}
