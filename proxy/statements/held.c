/* Runs a held request: a Query here, an Execute in extended.c. */
#include "proxy/statements/held.h"

#include <string.h>

#include "protocol/message.h"
#include "proxy/statements/answer.h"
#include "proxy/statements/extended.h"
#include "proxy/statements/script.h"

/*
 * Waits for every earlier reply. The server may then turn out to be skipping or copying, or to read
 * text in another way than was assumed, and in each case the Query is not the proxy's to answer.
 */
static bool
claim_query(Loan *loan, const char *text)
{
    const Session *session = loan->session;
    const Tracker *tracker = &session->tracker;
    if (tracker->unsynced && !tracker_is_drained(tracker)) {
        Buffer flush = {0};
        wire_put_message(&flush, REQUEST_FLUSH, NULL, 0);
        loan_request(loan, &flush);
    }
    return loan_catch_up(loan, tracker_next(tracker)) && tracker_is_drained(tracker) &&
           !tracker->skipping && splitter_finds_ours(text, strlen(text), session->text_rules);
}

static bool
find_only_piece(const char *text, TextRules rules, Piece *piece)
{
    Splitter splitter = splitter_start(text, strlen(text), rules);
    Piece second;
    bool only = splitter_next(&splitter, piece) && !splitter_next(&splitter, &second);
    splitter_end(&splitter);
    return only;
}

/* Any Query does away with these. The requests go out with the first step. */
static void
close_unnamed(Session *session, ObjectType object)
{
    Buffer request = {0};
    message_put_about(&request, REQUEST_CLOSE, object, "");
    tracker_request(&session->tracker, REQUEST_CLOSE);
    stream_queue(&session->server, buffer_data(&request), buffer_length(&request));
    buffer_free(&request);
}

static void
run_single(Loan *loan, char *text, Piece piece, Buffer *answer)
{
    Session *session = loan->session;
    text[piece.offset + piece.length] = '\0';
    Invocation invocation = {.text = text + piece.offset,
                             .offset = splitter_characters(text, piece.offset, session->text_rules),
                             .stands_alone = session->tracker.status == TRANSACTION_IDLE &&
                                             !session->tracker.executed,
                             .described = true};
    answer_statement(loan, invocation, answer);
    answer_sync(loan, answer);
}

static void
run_query(Loan *loan, const Message *query)
{
    Session *session = loan->session;
    Arena *arena = arena_new();
    char *text = arena_strdup(arena, query->bytes + WIRE_HEADER_SIZE);
    session->cleared = !claim_query(loan, text);
    if (!session->cleared) {
        buffer_consume(&session->client.in, query->size);
        close_unnamed(session, OBJECT_STATEMENT);
        if (session->tracker.status != TRANSACTION_FAILED)
            close_unnamed(session, OBJECT_PORTAL);
        Buffer answer = {0};
        Piece piece;
        if (find_only_piece(text, session->text_rules, &piece))
            run_single(loan, text, piece, &answer);
        else
            script_run(loan, text, &answer);
        answer_ready(loan, &answer);
    }
    arena_free(arena);
}

void
held_run(Session *session)
{
    Loan loan = {.session = session};
    Message request;
    if (!wire_peek(&session->client.in, 0, &request))
        return;
    if (request.type == REQUEST_QUERY)
        run_query(&loan, &request);
    else
        extended_execute(&loan, &request);
    stream_flush(&session->client);
}
