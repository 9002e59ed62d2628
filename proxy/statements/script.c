/* A query string of several statements. */
#include "proxy/statements/script.h"

#include <string.h>

#include "protocol/message.h"
#include "proxy/session/requests.h"
#include "proxy/statements/answer.h"
#include "proxy/statements/await.h"
#include "proxy/statements/control.h"
#include "proxy/statements/lent_db.h"
#include "proxy/statements/syntax.h"

typedef struct Script {
    Loan *loan;
    const char *text;
    TextRules rules; /* as when the string arrived */
    bool hidden;     /* the open transaction block is the proxy's */
    size_t counted;  /* the bytes before the current statement */
    int offset;      /* and the characters */
    Buffer *answer;
    Error error;
} Script;

static bool
is_idle(const Script *script)
{
    return script->loan->session->tracker.status == TRANSACTION_IDLE;
}

/* Fails as a statement would, which aborts a transaction block. */
static bool
fail(Script *script)
{
    LentDb lent = lent_db_open(script->loan, &script->error, false);
    lent_db_abort(&lent);
    answer_sync(script->loan, script->answer);
    return answer_error(&script->error, script->answer);
}

/* The server would have read the whole string before any of it could change these settings. */
static bool
check_rules(Script *script, Piece piece)
{
    TextRules now = script->loan->session->text_rules;
    for (size_t i = 0; i < piece.length; i++) {
        unsigned char c = (unsigned char)script->text[piece.offset + i];
        if ((c == '\\' && now.backslash_escapes != script->rules.backslash_escapes) ||
            (c >= 0x80 && now.encoding != script->rules.encoding)) {
            error_set(
                &script->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
                "a string with a stream table statement cannot change how its own text is read");
            return error_hint(&script->error, "Set client_encoding and standard_conforming_strings "
                                              "in a string of their own.");
        }
    }
    return true;
}

static bool
end_hidden_block(Script *script, bool commit)
{
    if (!script->hidden)
        return true;
    script->hidden = false;
    bool succeeded = !commit || answer_hidden(script->loan, "COMMIT", script->answer);
    answer_roll_back(script->loan);
    return succeeded;
}

/*
 * Outside a block, COMMIT and ROLLBACK warn and savepoints fail, just as in an implicit block. So
 * the hidden one is ended first, in the way that the statement would have ended it.
 */
static bool
arrange_block(Script *script, Control control)
{
    if (control == CONTROL_COMMIT || control == CONTROL_ROLLBACK || control == CONTROL_NEEDS_BLOCK)
        return end_hidden_block(script, control == CONTROL_COMMIT);
    if (control == CONTROL_BEGIN || !is_idle(script))
        return true;
    script->hidden = true;
    return answer_hidden(script->loan, "BEGIN", script->answer);
}

/* Returns false for an error. A BEGIN that adopts the hidden block must not warn of it. */
static bool
take_reply(Script *script, const Message *reply, bool adopts)
{
    Loan *loan = script->loan;
    bool failed = reply->type == REPLY_ERROR;
    bool answers = tracker_is_answer(&loan->session->tracker, reply->type);
    if (reply->type == REPLY_COMMAND_COMPLETE) {
        buffer_append(script->answer, reply->bytes, reply->size);
    } else if (reply->type == REPLY_ERROR || reply->type == REPLY_NOTICE) {
        Buffer report = {0};
        if (failed || !adopts || !message_has_sqlstate(reply, SQLSTATE_ACTIVE_TRANSACTION))
            message_put_shifted(&report, reply, script->offset);
        loan_reply(loan, &report);
    } else if (reply->type != REPLY_READY || !answers) {
        loan_pass(loan, reply);
        return true;
    }
    loan_drop(loan, reply);
    return !failed;
}

/* As a Query of its own: the extended protocol treats LOCK, SET LOCAL and VACUUM differently. */
static bool
run_ordinary(Script *script, const char *sql, bool adopts)
{
    Loan *loan = script->loan;
    Buffer request = {0};
    wire_put_message(&request, REQUEST_QUERY, sql, strlen(sql) + 1);
    loan_request(loan, &request);
    loan->relays_copy = true;
    bool succeeded = true;
    for (Message reply; !tracker_is_drained(&loan->session->tracker) && loan_peek(loan, &reply);)
        succeeded = take_reply(script, &reply, adopts) && succeeded;
    loan->relays_copy = false;
    return succeeded && !loan->lost;
}

/* A COMMIT that ends an implicit block gives its warning even if the commit then fails. */
static void
warn_before_failure(Script *script, const char *commit)
{
    Buffer failure = {0};
    buffer_swap(&failure, script->answer);
    run_ordinary(script, commit, false);
    buffer_swap(&failure, script->answer);
    buffer_free(&failure);
}

static bool
run_ours(Script *script, const char *sql)
{
    Invocation invocation = {.text = sql, .offset = script->offset, .described = true};
    bool succeeded = answer_statement(script->loan, invocation, script->answer);
    return answer_sync(script->loan, script->answer) && succeeded;
}

static bool
announce_ordinary(Script *script, Piece piece, const char *sql)
{
    Session *session = script->loan->session;
    Reading reading = requests_reading(session);
    Footprint footprint;
    footprint_skim(&reading, piece, &footprint);
    if (requests_may_wait(session, &footprint) && !await_reads(script->loan, sql, &script->error))
        return false;
    reading = requests_reading(session);
    footprint_skim(&reading, piece, &footprint);
    requests_note(session, piece, &footprint);
    return true;
}

static bool
run_piece(Script *script, Piece piece)
{
    loan_reply(script->loan, script->answer); /* of the statement before */
    script->offset += splitter_characters(script->text + script->counted,
                                          piece.offset - script->counted, script->rules);
    script->counted = piece.offset;
    if (!check_rules(script, piece) || loan_take_cancel(script->loan, &script->error))
        return fail(script);
    Control control = control_classify(piece.tokens, piece.length);
    const char *sql = arena_strndup(script->error.arena, script->text + piece.offset, piece.length);
    if (!arrange_block(script, control)) {
        if (control == CONTROL_COMMIT)
            warn_before_failure(script, sql);
        return false;
    }

    bool ordinary = statement_classify(piece.tokens, piece.length) == STATEMENT_NONE;
    if (ordinary && !announce_ordinary(script, piece, sql))
        return fail(script);
    bool succeeded = ordinary
                         ? run_ordinary(script, sql, script->hidden && control == CONTROL_BEGIN)
                         : run_ours(script, sql);
    if (is_idle(script) || (succeeded && control == CONTROL_BEGIN))
        script->hidden = false;
    return succeeded;
}

/* Until Sync, the server reports neither its transaction status nor how it reads text. */
static bool
check_synced(Script *script)
{
    if (!script->loan->session->tracker.executed)
        return true;
    error_set(&script->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
              "a stream table statement among others in one string cannot directly follow Execute");
    return error_hint(&script->error, "Send Sync first.");
}

void
script_run(Loan *loan, const char *text, Buffer *answer)
{
    Script script = {.loan = loan,
                     .text = text,
                     .rules = loan->session->text_rules,
                     .answer = answer,
                     .error = {.arena = arena_new()}};
    bool succeeded =
        (check_synced(&script) && syntax_check(loan, text, &script.error)) || fail(&script);
    succeeded = succeeded && answer_sync(loan, answer);

    Splitter splitter = splitter_start(text, strlen(text), script.rules);
    for (Piece piece; succeeded && splitter_next(&splitter, &piece);)
        succeeded = run_piece(&script, piece);
    splitter_end(&splitter);
    end_hidden_block(&script, succeeded);
    arena_free(script.error.arena);
}
