/* A query string of several statements. */
#include "proxy/statements/script.h"

#include <string.h>

#include "protocol/message.h"
#include "proxy/session/requests.h"
#include "proxy/statements/answer.h"
#include "proxy/statements/await.h"
#include "proxy/statements/session_db.h"
#include "proxy/statements/syntax.h"

typedef struct Script {
    Exchange *exchange;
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
    return script->exchange->session->tracker.status == TRANSACTION_IDLE;
}

/* Fails as a statement would, which aborts a transaction block. */
static bool
fail(Script *script)
{
    SessionDb connection = session_db_open(script->exchange, &script->error, false);
    session_db_abort(&connection);
    answer_sync(script->exchange, script->answer);
    return answer_error(&script->error, script->answer);
}

/* The server would have read the whole string before any of it could change these settings. */
static bool
check_rules(Script *script, Piece piece)
{
    TextRules now = script->exchange->session->text_rules;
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
    bool succeeded = !commit || answer_hidden(script->exchange, "COMMIT", script->answer);
    answer_roll_back(script->exchange);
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
    return answer_hidden(script->exchange, "BEGIN", script->answer);
}

/* Returns false for an error. A BEGIN that adopts the hidden block must not warn of it. */
static bool
take_reply(Script *script, const Message *reply, bool adopts)
{
    Exchange *exchange = script->exchange;
    bool failed = reply->type == REPLY_ERROR;
    bool answers = tracker_is_answer(&exchange->session->tracker, reply->type);
    if (reply->type == REPLY_COMMAND_COMPLETE) {
        buffer_append(script->answer, reply->bytes, reply->size);
    } else if (reply->type == REPLY_ERROR || reply->type == REPLY_NOTICE) {
        Buffer report = {0};
        if (failed || !adopts || !message_has_sqlstate(reply, SQLSTATE_ACTIVE_TRANSACTION))
            message_put_shifted(&report, reply, script->offset);
        exchange_reply(exchange, &report);
    } else if (reply->type != REPLY_READY || !answers) {
        exchange_pass(exchange, reply);
        return true;
    }
    exchange_drop(exchange, reply);
    return !failed;
}

/* As a Query of its own: the extended protocol treats LOCK, SET LOCAL and VACUUM differently. */
static bool
run_ordinary(Script *script, const char *sql, bool adopts)
{
    Exchange *exchange = script->exchange;
    Buffer request = {0};
    wire_put_message(&request, REQUEST_QUERY, sql, strlen(sql) + 1);
    exchange_request(exchange, &request);
    exchange->relays_copy = true;
    bool succeeded = true;
    for (Message reply;
         !tracker_is_drained(&exchange->session->tracker) && exchange_peek(exchange, &reply);)
        succeeded = take_reply(script, &reply, adopts) && succeeded;
    exchange->relays_copy = false;
    return succeeded && !exchange->lost;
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
run_ours(Script *script, const char *sql, StatementKind kind)
{
    Invocation invocation = {
        .text = sql, .kind = kind, .offset = script->offset, .described = true};
    bool succeeded = answer_statement(script->exchange, invocation, script->answer);
    return answer_sync(script->exchange, script->answer) && succeeded;
}

static bool
announce_ordinary(Script *script, Piece piece, const char *sql)
{
    Session *session = script->exchange->session;
    Reading reading = requests_reading(session);
    AccessSet access;
    access_scan(&reading, piece, &access);
    if (requests_may_wait(session, &access) && !await_reads(script->exchange, sql, &script->error))
        return false;
    reading = requests_reading(session);
    access_scan(&reading, piece, &access);
    requests_note(session, piece, &access);
    return true;
}

static bool
run_piece(Script *script, Piece piece)
{
    exchange_reply(script->exchange, script->answer); /* of the statement before */
    script->offset += splitter_characters(script->text + script->counted,
                                          piece.offset - script->counted, script->rules);
    script->counted = piece.offset;
    if (!check_rules(script, piece) || exchange_take_cancel(script->exchange, &script->error))
        return fail(script);
    Control control = piece.is.control;
    const char *sql = arena_strndup(script->error.arena, script->text + piece.offset, piece.length);
    if (!arrange_block(script, control)) {
        if (control == CONTROL_COMMIT)
            warn_before_failure(script, sql);
        return false;
    }

    bool ordinary = piece.is.command == STATEMENT_NONE;
    if (ordinary && !announce_ordinary(script, piece, sql))
        return fail(script);
    bool succeeded = ordinary
                         ? run_ordinary(script, sql, script->hidden && control == CONTROL_BEGIN)
                         : run_ours(script, sql, piece.is.command);
    if (is_idle(script) || (succeeded && control == CONTROL_BEGIN))
        script->hidden = false;
    return succeeded;
}

/* Until Sync, the server reports neither its transaction status nor how it reads text. */
static bool
check_synced(Script *script)
{
    if (!script->exchange->session->tracker.executed)
        return true;
    error_set(&script->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
              "a stream table statement among others in one string cannot directly follow Execute");
    return error_hint(&script->error, "Send Sync first.");
}

void
script_run(Exchange *exchange, const char *text, Buffer *answer)
{
    Script script = {.exchange = exchange,
                     .text = text,
                     .rules = exchange->session->text_rules,
                     .answer = answer,
                     .error = {.arena = arena_new()}};
    bool succeeded =
        (check_synced(&script) && syntax_check(exchange, text, &script.error)) || fail(&script);
    succeeded = succeeded && answer_sync(exchange, answer);

    Splitter splitter = splitter_start(text, strlen(text), script.rules);
    for (Piece piece; succeeded && splitter_next(&splitter, &piece);)
        succeeded = run_piece(&script, piece);
    splitter_end(&splitter);
    end_hidden_block(&script, succeeded);
    arena_free(script.error.arena);
}
