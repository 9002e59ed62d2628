/* Runs a held request: a stream table statement, or a read that must wait first. */
#include "proxy/statements/held.h"

#include <string.h>

#include "protocol/message.h"
#include "proxy/session/requests.h"
#include "proxy/statements/answer.h"
#include "proxy/statements/await.h"
#include "proxy/statements/extended.h"
#include "proxy/statements/lent_db.h"
#include "proxy/statements/script.h"
#include "proxy/statements/steps.h"

/* Waits for every earlier reply. The server may then turn out to be skipping or copying. */
static bool
claim(Loan *loan)
{
    const Tracker *tracker = &loan->session->tracker;
    if (tracker->unsynced && !tracker_is_drained(tracker)) {
        Buffer flush = {0};
        wire_put_message(&flush, REQUEST_FLUSH, NULL, 0);
        loan_request(loan, &flush);
    }
    return loan_catch_up(loan, tracker_next(tracker)) && tracker_is_drained(tracker) &&
           !tracker->skipping;
}

/* If that fails, the client has an error in `answer`, and the server skips to the next Sync. */
static bool
wait_to_read(Loan *loan, const char *text, Buffer *answer)
{
    Error error = {.arena = arena_new()};
    bool succeeded = await_reads(loan, text, &error);
    if (!succeeded) {
        LentDb lent = lent_db_open(loan, &error, false);
        lent_db_abort(&lent);
        answer_error(&error, answer);
    }
    arena_free(error.arena);
    return succeeded;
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
answer_query(Loan *loan, char *text, Buffer *answer)
{
    Session *session = loan->session;
    close_unnamed(session, OBJECT_STATEMENT);
    if (session->tracker.status != TRANSACTION_FAILED)
        close_unnamed(session, OBJECT_PORTAL);
    Piece piece;
    if (find_only_piece(text, session->text_rules, &piece))
        run_single(loan, text, piece, answer);
    else
        script_run(loan, text, answer);
}

/* The text is looked at again, as the server may read it in another way than was assumed. */
static void
run_query(Loan *loan, const Message *query, Arena *arena)
{
    Session *session = loan->session;
    char *text = arena_strdup(arena, query->bytes + WIRE_HEADER_SIZE);
    Buffer answer = {0};
    bool claimed = claim(loan);
    bool stepwise = claimed && steps_are_needed(session, text);
    bool ours = claimed && (splitter_finds_ours(text, strlen(text), session->text_rules) ||
                            (stepwise && !session->tracker.executed));
    session->cleared = !ours && (!claimed || stepwise || wait_to_read(loan, text, &answer));
    if (session->cleared)
        return;
    buffer_consume(&session->client.in, query->size);
    registry_remove(&session->registry, OBJECT_STATEMENT, "");
    if (ours)
        answer_query(loan, text, &answer);
    else
        answer_sync(loan, &answer);
    answer_ready(loan, &answer);
}

/* A Parse or a Bind. It is passed on either way, and after a failure the server skips it. */
static void
run_read(Loan *loan, const Message *request, Arena *arena)
{
    Session *session = loan->session;
    Fields fields = wire_fields(request);
    wire_read_string(&fields);
    const char *text = wire_read_string(&fields);
    if (request->type == REQUEST_BIND) {
        const Prepared *prepared = registry_find(&session->registry, OBJECT_STATEMENT, text);
        text = prepared ? prepared->text : NULL;
    }
    text = arena_strdup(arena, text);
    Buffer answer = {0};
    if (claim(loan) && !wait_to_read(loan, text, &answer))
        loan_reply(loan, &answer);
    session->cleared = true;
}

/* The server would not answer a call that it skips, so after a failure it is not sent. */
static void
run_call(Loan *loan, const Message *call, Arena *arena)
{
    Session *session = loan->session;
    const char *text = requests_call_text(arena, call);
    Buffer answer = {0};
    session->cleared = !claim(loan) || wait_to_read(loan, text, &answer);
    if (session->cleared)
        return;
    buffer_consume(&session->client.in, call->size);
    answer_sync(loan, &answer);
    answer_ready(loan, &answer);
}

void
held_run(Session *session)
{
    Loan loan = {.session = session};
    Message request;
    if (!wire_peek(&session->client.in, 0, &request))
        return;
    Arena *arena = arena_new();
    if (request.type == REQUEST_QUERY)
        run_query(&loan, &request, arena);
    else if (request.type == REQUEST_EXECUTE)
        extended_execute(&loan, &request);
    else if (request.type == REQUEST_FUNCTION_CALL)
        run_call(&loan, &request, arena);
    else
        run_read(&loan, &request, arena);
    arena_free(arena);
    stream_flush(&session->client);
}
