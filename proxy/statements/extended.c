/* Stream table statements in the extended protocol. */
#include "proxy/statements/extended.h"

#include <string.h>

#include "proxy/session/intercept.h"
#include "proxy/statements/answer.h"

enum {
    LARGEST_ECHO = 2 * INTERCEPT_LARGEST + 4096
};

/* Some clients write each message by itself. After a Flush, others are waiting for the reply. */
static const double SYNC_SECONDS = 0.1;
static const double SYNC_AFTER_FLUSH_SECONDS = 0.02;

typedef struct Execution {
    Exchange *exchange;
    Arena *arena;
    const char *portal;
    int32_t limit;   /* on rows, if positive */
    uint64_t number; /* of the Execute */
    bool synced; /* the client's Sync went with it, so the ReadyForQuery is the proxy's to send */
} Execution;

static bool
is_bare(const Message *request, RequestType type)
{
    return request->type == (char)type && request->size == WIRE_HEADER_SIZE;
}

/* Takes Sync from the client's input if it is next. */
static bool
take_sync(Exchange *exchange)
{
    Buffer *input = &exchange->session->client.in;
    Message next;
    if (!exchange_peek_request(exchange, 0, SYNC_SECONDS, &next))
        return false;
    size_t offset = is_bare(&next, REQUEST_FLUSH) ? next.size : 0;
    if (!exchange_peek_request(exchange, offset, SYNC_AFTER_FLUSH_SECONDS, &next) ||
        !is_bare(&next, REQUEST_SYNC))
        return false;
    buffer_consume(input, offset + next.size);
    return true;
}

/* The Sync may go ahead of the statement only if it has no earlier work to commit. */
static void
forward(Execution *execution, const Message *execute)
{
    Session *session = execution->exchange->session;
    Buffer requests = {0};
    buffer_append(&requests, execute->bytes, execute->size);
    buffer_consume(&session->client.in, execute->size);
    execution->synced = !session->tracker.executed && take_sync(execution->exchange);
    wire_put_message(&requests, execution->synced ? REQUEST_SYNC : REQUEST_FLUSH, NULL, 0);
    exchange_request(execution->exchange, &requests);
}

/* Sends rows up to the limit, then PortalSuspended or the answer's last message, which it keeps. */
static void
fetch(const Execution *execution, Buffer *answer)
{
    Buffer replies = {0};
    Message next;
    for (int32_t sent = 0; wire_peek(answer, 0, &next); sent++) {
        if (execution->limit > 0 && sent == execution->limit) {
            wire_put_message(&replies, REPLY_PORTAL_SUSPENDED, NULL, 0);
            break;
        }
        buffer_append(&replies, next.bytes, next.size);
        if (next.type != REPLY_DATA_ROW)
            break;
        buffer_consume(answer, next.size);
    }
    exchange_reply(execution->exchange, &replies);
}

/* A placeholder that has given its row completes at once, which shows that its portal lives. */
static void
resume(const Execution *execution, const Message *reply)
{
    InterceptedName *entry = intercepted_find(&execution->exchange->session->intercepted,
                                              OBJECT_PORTAL, execution->portal);
    if (reply->type != REPLY_COMMAND_COMPLETE || !entry || !buffer_length(&entry->answer))
        return;
    exchange_drop(execution->exchange, reply);
    fetch(execution, &entry->answer);
}

/* Reads up to the Execute's first answer. Returns the statement if a placeholder sent one back. */
static const char *
await_echo(const Execution *execution)
{
    Exchange *exchange = execution->exchange;
    Session *session = exchange->session;
    for (Message reply; exchange_peek(exchange, &reply); exchange_pass(exchange, &reply)) {
        if ((reply.type == REPLY_NOTICE || reply.type == REPLY_DATA_ROW) &&
            reply.size <= LARGEST_ECHO) {
            if (!exchange_complete(exchange, &reply))
                return NULL;
            const char *text = placeholder_read(execution->arena, &session->token, &reply);
            if (text) {
                exchange_drop(exchange, &reply);
                return text;
            }
        }
        if (tracker_is_answer(&session->tracker, reply.type)) {
            resume(execution, &reply);
            return NULL;
        }
    }
    return NULL;
}

/* Swallows the rest of the placeholder's answer. An error, such as a cancel, is the client's. */
static bool
finish_placeholder(Exchange *exchange)
{
    const Tracker *tracker = &exchange->session->tracker;
    while (!tracker_is_drained(tracker)) {
        Message reply;
        if (!exchange_peek(exchange, &reply) || !exchange_complete(exchange, &reply) ||
            reply.type == REPLY_ERROR)
            return false;
        if (tracker_is_answer(tracker, reply.type))
            exchange_drop(exchange, &reply);
        else
            exchange_pass(exchange, &reply);
    }
    return true;
}

static void
run_statement(const Execution *execution, const char *text)
{
    Exchange *exchange = execution->exchange;
    Session *session = exchange->session;
    bool alone = execution->synced && session->tracker.status == TRANSACTION_IDLE;
    StatementKind kind = classify(text, strlen(text)).command;
    Buffer answer = {0};
    bool succeeded = answer_statement(
        exchange, (Invocation){.text = text, .kind = kind, .stands_alone = alone}, &answer);
    if (execution->synced)
        succeeded = answer_sync(exchange, &answer) && succeeded;
    fetch(execution, &answer);

    if (succeeded && !alone && placeholder_columns(kind)) {
        InterceptedName *entry = intercepted_keep(&session->intercepted, OBJECT_PORTAL,
                                                  execution->portal, execution->number);
        buffer_swap(&entry->answer, &answer);
    }
    buffer_free(&answer);
    if (execution->synced)
        answer_ready(exchange, &answer);
}

void
extended_execute(Exchange *exchange, const Message *execute)
{
    const Tracker *tracker = &exchange->session->tracker;
    Execution execution = {
        .exchange = exchange, .arena = arena_new(), .number = tracker_next(tracker)};
    Fields fields = wire_fields(execute);
    execution.portal = arena_strdup(execution.arena, wire_read_string(&fields));
    execution.limit = (int32_t)wire_read_int32(&fields);

    forward(&execution, execute);
    if (exchange_catch_up(exchange, execution.number) && tracker->current == execution.number) {
        const char *text = await_echo(&execution);
        if (text && finish_placeholder(exchange))
            run_statement(&execution, text);
    }
    arena_free(execution.arena);
}
