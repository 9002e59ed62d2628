/* The database interface over a client's own connection. */
#include "proxy/statements/lent_db.h"

#include <string.h>

#include "base/sql.h"
#include "protocol/message.h"

/* A simple Query would commit, and the unnamed statement and portal are the client's. */
#define STEP_NAME "freshet step"

typedef struct Result {
    bool succeeded;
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
    *result = (Result){.succeeded = result->succeeded, .width = wire_read_int16(&fields)};
}

static void
note_row(LentDb *lent, const Message *reply, Result *result)
{
    Arena *arena = lent->db.arena;
    for (int column = 0; column < result->width; column++)
        list_add(arena, &result->cells, NULL);
    const char **row =
        result->width ? (const char **)result->cells.items + (result->cells.count - result->width)
                      : NULL;
    result->count++;
    if (!message_read_data_row(reply, arena, row, result->width))
        result->succeeded = error_set(lent->db.error, SQLSTATE_PROTOCOL_VIOLATION,
                                      "the server sent a malformed row");
}

static void
note_error(LentDb *lent, const Message *reply, Result *result)
{
    if (result->succeeded) {
        message_read_error(reply, lent->db.error);
        buffer_free(&lent->raw_error);
        if (lent->keeps_error)
            buffer_append(&lent->raw_error, reply->bytes, reply->size);
        lent->internal_position = message_position(reply, FIELD_INTERNAL_POSITION);
    }
    result->succeeded = false;
}

/* Its position would point into SQL that the client never sent. */
static void
relay_notice(LentDb *lent, const Message *reply)
{
    Buffer notice = {0};
    if (!lent->quiet)
        message_put_unplaced(&notice, reply);
    loan_reply(lent->loan, &notice);
}

static void
take_reply(LentDb *lent, const Message *reply, bool wants_rows, Result *result)
{
    if (reply->type == REPLY_ERROR && message_is_fatal(reply)) {
        note_error(lent, reply, result);
        loan_pass(lent->loan, reply);
        loan_end(lent->loan);
        return;
    }
    if (reply->type == REPLY_NOTICE) {
        relay_notice(lent, reply);
    } else if (reply->type == REPLY_COPY_DATA ||
               (reply->type == REPLY_COPY_OUT && !lent->copying)) {
        lent->copying = true;
        loan_pass(lent->loan, reply);
        return;
    } else if (!tracker_is_answer(&lent->loan->session->tracker, reply->type)) {
        loan_pass(lent->loan, reply);
        return;
    } else if (reply->type == REPLY_ERROR) {
        note_error(lent, reply, result);
    } else if (wants_rows && reply->type == REPLY_ROW_DESCRIPTION) {
        note_description(reply, result);
    } else if (wants_rows && reply->type == REPLY_DATA_ROW) {
        note_row(lent, reply, result);
    }
    loan_drop(lent->loan, reply);
}

/* One round trip. */
static bool
exchange(LentDb *lent, Buffer *requests, RequestType ending, DbRows *rows)
{
    Loan *loan = lent->loan;
    wire_put_message(requests, (char)ending, NULL, 0);
    loan_request(loan, requests);

    loan->activity = lent->db.activity;
    Result result = {.succeeded = true};
    Message reply;
    while (!tracker_is_drained(&loan->session->tracker) && loan_peek(loan, &reply) &&
           loan_complete(loan, &reply))
        take_reply(lent, &reply, rows, &result);
    loan->activity = NULL;
    if (loan->lost && result.succeeded)
        return error_set(lent->db.error, SQLSTATE_CONNECTION_FAILURE, "the connection was lost");
    if (rows && result.succeeded)
        *rows = (DbRows){result.count, result.width, (const char **)result.cells.items};
    return result.succeeded;
}

static bool
starts_with(const char *sql, const char *word)
{
    Lexer lexer = lexer_start(sql, strlen(sql));
    return token_is(lexer_next(&lexer), word);
}

/* A pipeline is a transaction but no block, and there LOCK works only inside a function. */
static const char *
fit_for_pipeline(const LentDb *lent, const char *sql)
{
    Arena *arena = lent->db.arena;
    if (lent->db.stands_alone || !starts_with(sql, "lock"))
        return sql;
    return sql_format(arena, "DO %B", sql_format(arena, "BEGIN %s; END", sql));
}

static bool
run_steps(LentDb *lent, const char *const *statements, int count, DbRows *rows)
{
    if (count && !starts_with(statements[0], "rollback") &&
        loan_take_cancel(lent->loan, lent->db.error))
        return false;
    Buffer requests = {0};
    put_closes(&requests); /* of what an earlier error left behind */
    for (int i = 0; i < count; i++)
        put_step(&requests, fit_for_pipeline(lent, statements[i]), rows);
    return exchange(lent, &requests, lent->db.stands_alone ? REQUEST_SYNC : REQUEST_FLUSH, rows);
}

static bool
run(Db *db, const char *const *statements, int count, DbRows *rows)
{
    LentDb *lent = (LentDb *)db;
    if (lent->failed)
        return false;
    /* A stream has no end but the client's leaving, which no write may come to show. */
    if (lent->copying && !lent->deserted && loan_is_deserted(lent->loan)) {
        lent->deserted = true;
        return error_set(db->error, SQLSTATE_CONNECTION_FAILURE, "the client has left");
    }
    bool succeeded = run_steps(lent, statements, count, rows);
    lent->failed = !succeeded && !db->stands_alone;
    return succeeded;
}

LentDb
lent_db_open(Loan *loan, Error *error, bool stands_alone)
{
    return (LentDb){
        .db = {.run = run, .arena = error->arena, .error = error, .stands_alone = stands_alone},
        .loan = loan};
}

void
lent_db_abort(LentDb *lent)
{
    if (lent->loan->session->tracker.skipping)
        return;
    Error cause = *lent->db.error;
    Buffer requests = {0};
    message_put_parse(&requests, STEP_NAME, "Freshet aborts the transaction of a failed statement");
    exchange(lent, &requests, REQUEST_FLUSH, NULL);
    *lent->db.error = cause;
}

bool
lent_db_sync(LentDb *lent)
{
    Buffer requests = {0};
    return exchange(lent, &requests, REQUEST_SYNC, NULL);
}
