/* Runs statements on a client's own connection, and writes down their outcome. */
#include "proxy/statements/answer.h"

#include <string.h>

#include "base/clock.h"
#include "protocol/message.h"
#include "proxy/session/requests.h"
#include "proxy/statements/await.h"
#include "proxy/statements/subscriber.h"

enum {
    ROLLBACK_TRIES = 3 /* a further cancel request can hit the ROLLBACK itself */
};

static const double ANNOUNCE_SECONDS = 5;

bool
answer_error(const Error *error, Buffer *answer)
{
    buffer_free(answer);
    message_put_error(answer, "ERROR", error);
    return false;
}

static void
put_result(Invocation invocation, const CommandResult *result, Buffer *answer)
{
    const char *const *columns = placeholder_columns(invocation.kind);
    if (columns && invocation.described)
        message_put_row_description(answer, columns);
    const DbRows *rows = &result->rows;
    for (int row = 0; columns && row < rows->count; row++)
        message_put_data_row(answer, rows->cells + (ptrdiff_t)row * rows->width, rows->width);
    wire_put_message(answer, REPLY_COMMAND_COMPLETE, result->tag, strlen(result->tag) + 1);
}

/* Once a statement has returned, every session must reckon with what it made. */
static void
announce(Session *session, bool committed, bool wrote, StatementKind kind)
{
    double now = clock_now();
    session->wake_pending = !committed;
    if (wrote || !committed)
        writes_note(&session->writes,
                    &(AccessSet){.verb = VERB_DEFINE,
                                 .defines = true,
                                 .invalidates_map = !wrote || kind != STATEMENT_REFRESH_VIEW},
                    session->tracker.current);
    if (committed) {
        scheduler_wake(session->context->scheduler, session->database);
        notifications_await_map(session->writes.freshness, &session->task, now, ANNOUNCE_SECONDS);
        writes_settle(&session->writes, session->tracker.current, true, true);
    }
}

/* The server is left to refresh a materialized view, which may read stream tables. */
static bool
may_read(Session *session, const char *text)
{
    Reading reading = requests_reading(session);
    AccessSet access;
    access_scan_text(&reading, piece_of(text, strlen(text)), &access);
    return requests_may_wait(session, &access);
}

bool
answer_statement(Exchange *exchange, Invocation invocation, Buffer *answer)
{
    Session *session = exchange->session;
    Error error = {.arena = arena_new()};
    SessionDb connection = session_db_open(exchange, &error, invocation.stands_alone);
    connection.keeps_error = true;
    CommandResult result = {0};
    Message raw;
    StatementKind kind = invocation.kind;
    CommandSettings settings = session->context->commands;
    RoleSettings defaults = settings_for_role(session->context->settings, session->login);
    settings.consistency = defaults.consistency.text;
    settings.max_wait = defaults.max_wait.text;
    settings.definition_cache = &session->definition_cache;
    settings.has_scheduler = session->writes.freshness;
    Subscriber subscriber;
    subscriber_start(&subscriber, &connection);
    settings.change_waiter = &subscriber.waiter;
    bool succeeded = (kind != STATEMENT_REFRESH_VIEW || !may_read(session, invocation.text) ||
                      await_reads(exchange, invocation.text, &error)) &&
                     session_db_command(&connection, &settings, invocation.text, &result);
    subscriber_stop(&subscriber);

    if (succeeded) {
        put_result(invocation, &result, answer);
    } else if (result.verbatim && wire_peek(&connection.raw_error, 0, &raw)) {
        buffer_free(answer);
        message_put_shifted(answer, &raw, invocation.offset);
    } else {
        error.position += error.position ? invocation.offset : 0;
        answer_error(&error, answer);
    }
    connection.keeps_error = false;
    buffer_free(&connection.raw_error);
    if (invocation.stands_alone)
        answer_roll_back(exchange);
    else if (!succeeded)
        session_db_abort(&connection);

    session->writes.transaction.has_snapshot |= !invocation.stands_alone;
    if (result.wake_scheduler && session->writes.freshness)
        announce(session, invocation.stands_alone, result.verbatim, kind);
    arena_free(error.arena);
    return succeeded;
}

bool
answer_hidden(Exchange *exchange, const char *sql, Buffer *answer)
{
    Error error = {.arena = arena_new()};
    SessionDb connection = session_db_open(exchange, &error, true);
    bool succeeded = db_execute(&connection.db, sql);
    error.position = 0;
    if (!succeeded)
        answer_error(&error, answer);
    arena_free(error.arena);
    return succeeded;
}

bool
answer_sync(Exchange *exchange, Buffer *answer)
{
    if (!exchange->session->tracker.unsynced)
        return true;
    Error error = {.arena = arena_new()};
    SessionDb connection = session_db_open(exchange, &error, true);
    bool succeeded = session_db_sync(&connection) || answer_error(&error, answer);
    arena_free(error.arena);
    return succeeded;
}

void
answer_roll_back(Exchange *exchange)
{
    for (int tries = 0; exchange->session->tracker.status != TRANSACTION_IDLE && !exchange->lost;
         tries++) {
        Buffer unwanted = {0};
        if (tries == ROLLBACK_TRIES)
            exchange_end(exchange);
        else
            answer_hidden(exchange, "ROLLBACK", &unwanted);
        buffer_free(&unwanted);
    }
}

void
answer_ready(Exchange *exchange, Buffer *answer)
{
    wire_put_message(answer, REPLY_READY, &exchange->session->tracker.status, 1);
    exchange_reply(exchange, answer);
}
