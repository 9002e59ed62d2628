/* The database interface over a client's own connection. */
#include "proxy/statements/session_db.h"

#include <string.h>

#include "base/sql.h"
#include "protocol/message.h"
#include "proxy/statements/encoding_escape.h"

/* A simple Query would commit, and the unnamed statement and portal are the client's. */
#define STEP_NAME "freshet step"

typedef struct Result {
    bool succeeded;
    const DbRequest *request; /* the one that is being answered */
    int unanswered;
    int count;
    int width;
    List cells;
} Result;

static void
put_closes(Buffer *requests)
{
    message_put_about(requests, REQUEST_CLOSE, OBJECT_PORTAL, STEP_NAME);
    message_put_about(requests, REQUEST_CLOSE, OBJECT_STATEMENT, STEP_NAME);
}

static void
put_step(Buffer *requests, const char *sql, bool described)
{
    message_put_parse(requests, STEP_NAME, sql);
    message_put_bind(requests, STEP_NAME, STEP_NAME);
    if (described)
        message_put_about(requests, REQUEST_DESCRIBE, OBJECT_PORTAL, STEP_NAME);
    message_put_execute(requests, STEP_NAME);
    put_closes(requests);
}

static void
note_description(const Message *reply, Result *result)
{
    Fields fields = wire_fields(reply);
    result->width = wire_read_int16(&fields);
}

static DbRows *
wanted_rows(const Result *result)
{
    return result->unanswered ? result->request->rows : NULL;
}

static void
note_completion(Result *result)
{
    DbRows *rows = wanted_rows(result);
    if (rows)
        *rows = (DbRows){result->count, result->width, (const char **)result->cells.items};
    if (result->unanswered)
        *result =
            (Result){result->succeeded, result->request + 1, .unanswered = result->unanswered - 1};
}

static void
note_row(SessionDb *connection, const Message *reply, Result *result)
{
    Arena *arena = connection->db.arena;
    for (int column = 0; column < result->width; column++)
        list_add(arena, &result->cells, NULL);
    const char **row =
        result->width ? (const char **)result->cells.items + (result->cells.count - result->width)
                      : NULL;
    result->count++;
    if (!message_read_data_row(reply, arena, row, result->width))
        result->succeeded = error_set(connection->db.error, SQLSTATE_PROTOCOL_VIOLATION,
                                      "the server sent a malformed row");
}

static void
note_error(SessionDb *connection, const Message *reply, Result *result)
{
    if (result->succeeded) {
        message_read_error(reply, connection->db.error);
        buffer_free(&connection->raw_error);
        if (connection->keeps_error)
            buffer_append(&connection->raw_error, reply->bytes, reply->size);
        connection->internal_position = message_position(reply, FIELD_INTERNAL_POSITION);
    }
    result->succeeded = false;
}

/* Its position would point into SQL that the client never sent. */
static void
relay_notice(SessionDb *connection, const Message *reply)
{
    Buffer notice = {0};
    if (!connection->quiet)
        message_put_unplaced(&notice, reply);
    exchange_reply(connection->exchange, &notice);
}

static void
take_reply(SessionDb *connection, const Message *reply, Result *result)
{
    if (reply->type == REPLY_ERROR && message_is_fatal(reply)) {
        note_error(connection, reply, result);
        exchange_pass(connection->exchange, reply);
        exchange_end(connection->exchange);
        return;
    }
    if (reply->type == REPLY_NOTICE) {
        relay_notice(connection, reply);
    } else if (reply->type == REPLY_COPY_DATA ||
               (reply->type == REPLY_COPY_OUT && !connection->copying)) {
        connection->copying = true;
        exchange_pass(connection->exchange, reply);
        return;
    } else if (!tracker_is_answer(&connection->exchange->session->tracker, reply->type)) {
        exchange_pass(connection->exchange, reply);
        return;
    } else if (reply->type == REPLY_ERROR) {
        note_error(connection, reply, result);
    } else if (reply->type == REPLY_ROW_DESCRIPTION) {
        note_description(reply, result);
    } else if (reply->type == REPLY_DATA_ROW && wanted_rows(result)) {
        note_row(connection, reply, result);
    } else if (reply->type == REPLY_COMMAND_COMPLETE || reply->type == REPLY_EMPTY_QUERY) {
        note_completion(result);
    }
    exchange_drop(connection->exchange, reply);
}

/* Sends `messages`, which execute `requests`. */
static bool
round_trip(SessionDb *connection, Buffer *messages, RequestType ending, const DbRequest *requests,
           int count)
{
    Exchange *exchange = connection->exchange;
    wire_put_message(messages, (char)ending, NULL, 0);
    exchange_request(exchange, messages);

    exchange->activity = connection->db.activity;
    Result result = {.succeeded = true, .request = requests, .unanswered = count};
    Message reply;
    while (!tracker_is_drained(&exchange->session->tracker) && exchange_peek(exchange, &reply) &&
           exchange_complete(exchange, &reply))
        take_reply(connection, &reply, &result);
    exchange->activity = NULL;
    if (exchange->lost && result.succeeded)
        return error_set(connection->db.error, SQLSTATE_CONNECTION_FAILURE,
                         "the connection was lost");
    return result.succeeded;
}

static bool
starts_with(const char *sql, Keyword keyword)
{
    return classify(sql, strlen(sql)).keyword == keyword;
}

/* A pipeline is a transaction but no block, and there LOCK works only inside a function. */
static const char *
fit_for_pipeline(const SessionDb *connection, const char *sql)
{
    Arena *arena = connection->db.arena;
    if (connection->db.stands_alone || !starts_with(sql, KEYWORD_LOCK))
        return sql;
    return sql_format(arena, "DO %B", sql_format(arena, "BEGIN %s; END", sql));
}

/* A cancel request fails one step. Were it still on its way, it could also fail the cleanup. */
static bool
run_steps(SessionDb *connection, const DbRequest *requests, int count)
{
    exchange_outwait_cancels(connection->exchange);
    if (!starts_with(requests[0].sql, KEYWORD_ROLLBACK) &&
        exchange_take_cancel(connection->exchange, connection->db.error))
        return false;
    Buffer messages = {0};
    put_closes(&messages); /* of what an earlier error left behind */
    for (int i = 0; i < count; i++)
        put_step(&messages, fit_for_pipeline(connection, requests[i].sql), requests[i].rows);
    return round_trip(connection, &messages,
                      connection->db.stands_alone ? REQUEST_SYNC : REQUEST_FLUSH, requests, count);
}

static bool
run(Db *db, const DbRequest *requests, int count)
{
    SessionDb *connection = (SessionDb *)db;
    if (connection->failed)
        return false;
    /* A stream has no end but the client's leaving, which no write may come to show. */
    if (connection->copying && !connection->client_left &&
        exchange_client_has_left(connection->exchange)) {
        connection->client_left = true;
        return error_set(db->error, SQLSTATE_CONNECTION_FAILURE, "the client has left");
    }
    bool succeeded = run_steps(connection, requests, count);
    connection->failed = !succeeded && !db->stands_alone;
    if (connection->pool)
        task_move(&connection->exchange->session->task, connection->pool);
    return succeeded;
}

SessionDb
session_db_open(Exchange *exchange, Error *error, bool stands_alone)
{
    return (SessionDb){
        .db = {.run = run, .arena = error->arena, .error = error, .stands_alone = stands_alone},
        .exchange = exchange};
}

bool
session_db_command(SessionDb *connection, const CommandSettings *settings, const char *text,
                   CommandResult *result)
{
    Session *session = connection->exchange->session;
    connection->pool = session->context->command_pool;
    task_move(&session->task, connection->pool);
    bool succeeded =
        encoding_escape_run(settings, &connection->db, session->text_rules, text, result);
    connection->pool = NULL;
    return succeeded;
}

void
session_db_abort(SessionDb *connection)
{
    if (connection->exchange->session->tracker.skipping)
        return;
    Error cause = *connection->db.error;
    Buffer requests = {0};
    message_put_parse(&requests, STEP_NAME, "Freshet aborts the transaction of a failed statement");
    round_trip(connection, &requests, REQUEST_FLUSH, NULL, 0);
    *connection->db.error = cause;
}

bool
session_db_sync(SessionDb *connection)
{
    Buffer requests = {0};
    return round_trip(connection, &requests, REQUEST_SYNC, NULL, 0);
}
