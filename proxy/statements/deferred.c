/* Runs a deferred request: a stream table statement, or a read that must wait first. */
#include "proxy/statements/deferred.h"

#include <string.h>

#include "protocol/message.h"
#include "proxy/session/requests.h"
#include "proxy/statements/answer.h"
#include "proxy/statements/await.h"
#include "proxy/statements/extended.h"
#include "proxy/statements/script.h"
#include "proxy/statements/session_db.h"
#include "proxy/statements/steps.h"

/* Waits for every earlier reply. The server may then turn out to be skipping or copying. */
static bool
await_earlier_replies(Exchange *exchange)
{
    const Tracker *tracker = &exchange->session->tracker;
    if (tracker->unsynced && !tracker_is_drained(tracker))
        exchange_flush(exchange);
    return exchange_catch_up(exchange, tracker_next(tracker)) && tracker_is_drained(tracker) &&
           !tracker->skipping;
}

/* If that fails, the client has an error in `answer`, and the server skips to the next Sync. */
static bool
wait_to_read(Exchange *exchange, const char *text, Buffer *answer)
{
    Error error = {.arena = arena_new()};
    bool succeeded = await_reads(exchange, text, &error);
    if (!succeeded) {
        SessionDb connection = session_db_open(exchange, &error, false);
        session_db_abort(&connection);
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
run_single(Exchange *exchange, char *text, Piece piece, Buffer *answer)
{
    Session *session = exchange->session;
    text[piece.offset + piece.length] = '\0';
    Invocation invocation = {.text = text + piece.offset,
                             .kind = piece.is.command,
                             .offset = splitter_characters(text, piece.offset, session->text_rules),
                             .stands_alone = session->tracker.status == TRANSACTION_IDLE &&
                                             !session->tracker.executed,
                             .described = true};
    answer_statement(exchange, invocation, answer);
    answer_sync(exchange, answer);
}

static void
answer_query(Exchange *exchange, char *text, Buffer *answer)
{
    Session *session = exchange->session;
    close_unnamed(session, OBJECT_STATEMENT);
    if (session->tracker.status != TRANSACTION_FAILED)
        close_unnamed(session, OBJECT_PORTAL);
    Piece piece;
    if (find_only_piece(text, session->text_rules, &piece))
        run_single(exchange, text, piece, answer);
    else
        script_run(exchange, text, answer);
}

/* The text is looked at again, as the server may read it in another way than was assumed. */
static void
run_query(Exchange *exchange, const Message *query, Arena *arena)
{
    Session *session = exchange->session;
    char *text = arena_strdup(arena, query->bytes + WIRE_HEADER_SIZE);
    Buffer answer = {0};
    bool ready = await_earlier_replies(exchange);
    bool stepwise = ready && steps_are_needed(session, text);
    bool ours = ready && (splitter_finds_ours(text, strlen(text), session->text_rules) ||
                          (stepwise && !session->tracker.executed));
    session->cleared = !ours && (!ready || stepwise || wait_to_read(exchange, text, &answer));
    if (session->cleared)
        return;
    buffer_consume(&session->client.in, query->size);
    registry_remove(&session->registry, OBJECT_STATEMENT, "");
    if (ours)
        answer_query(exchange, text, &answer);
    else
        answer_sync(exchange, &answer);
    answer_ready(exchange, &answer);
}

/* A Parse or a Bind. It is passed on either way, and after a failure the server skips it. */
static void
run_read(Exchange *exchange, const Message *request, Arena *arena)
{
    Session *session = exchange->session;
    Fields fields = wire_fields(request);
    wire_read_string(&fields);
    const char *text = wire_read_string(&fields);
    if (request->type == REQUEST_BIND) {
        const Prepared *prepared = registry_find(&session->registry, OBJECT_STATEMENT, text);
        text = prepared ? prepared->piece.tokens : NULL;
    }
    text = arena_strdup(arena, text);
    Buffer answer = {0};
    if (await_earlier_replies(exchange) && !wait_to_read(exchange, text, &answer))
        exchange_reply(exchange, &answer);
    session->cleared = true;
}

/* The server would not answer a call that it skips, so after a failure it is not sent. */
static void
run_call(Exchange *exchange, const Message *call, Arena *arena)
{
    Session *session = exchange->session;
    const char *text = requests_call_text(arena, call);
    Buffer answer = {0};
    session->cleared = !await_earlier_replies(exchange) || wait_to_read(exchange, text, &answer);
    if (session->cleared)
        return;
    buffer_consume(&session->client.in, call->size);
    answer_sync(exchange, &answer);
    answer_ready(exchange, &answer);
}

void
deferred_run(Session *session)
{
    Exchange exchange = {.session = session};
    Message request;
    if (!wire_peek(&session->client.in, 0, &request))
        return;
    Arena *arena = arena_new();
    if (request.type == REQUEST_QUERY)
        run_query(&exchange, &request, arena);
    else if (request.type == REQUEST_EXECUTE)
        extended_execute(&exchange, &request);
    else if (request.type == REQUEST_FUNCTION_CALL)
        run_call(&exchange, &request, arena);
    else
        run_read(&exchange, &request, arena);
    arena_free(arena);
    stream_flush(&session->client);
}
