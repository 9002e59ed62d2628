/* Talks with both sides of a session for a deferred request. */
#include "proxy/statements/exchange.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "protocol/message.h"
#include "proxy/session/relay.h"

static const double FIRST_NOTICE_SECONDS = 3;
static const double LONGEST_SILENCE = 30;

enum {
    MOST_READ_AHEAD = 64 * 1024 /* of a client's later requests, in order to see it leave */
};

static bool
is_copying(const Exchange *exchange)
{
    const Session *session = exchange->session;
    return session->request_rest ||
           (exchange->relays_copy && tracker_wants_copy_data(&session->tracker));
}

static void
continue_copy(const Exchange *exchange)
{
    if (!is_copying(exchange))
        return;
    relay_copy_data(exchange->session);
    if (is_copying(exchange) && exchange->session->client.ended)
        stream_finish(&exchange->session->server);
}

void
exchange_end(Exchange *exchange)
{
    exchange->lost = exchange->session->server.ended = true;
    buffer_consume(&exchange->session->server.in, buffer_length(&exchange->session->server.in));
}

/* Returns when it should next be called. */
static double
report_activity(Exchange *exchange)
{
    double now = clock_now();
    if (!exchange->activity || exchange->session->reply_rest)
        return INFINITY;
    if (!exchange->started) {
        exchange->started = now;
        exchange->next_notice = now + FIRST_NOTICE_SECONDS;
    }
    if (now >= exchange->next_notice) {
        char text[200];
        Buffer notice = {0};
        (void)snprintf(text, sizeof text, "%s: %.0f s so far", exchange->activity,
                       now - exchange->started);
        message_put_notice(&notice, "NOTICE", &(Error){.sqlstate = "00000", .message = text});
        exchange_reply(exchange, &notice);
        exchange->next_notice = now + fmin(now - exchange->started, LONGEST_SILENCE);
    }
    return exchange->next_notice;
}

/* Moves whatever can move, waiting until something does. */
static bool
transfer_until(Exchange *exchange, double until, bool reads_client)
{
    Session *session = exchange->session;
    stream_flush(&session->client);
    Interest client = {&session->client, reads_client};
    Interest server = {&session->server, relay_wants_replies(session)};
    Deadline deadline = {&session->task, until};
    if (exchange->lost || session->server.ended || session->client.broken ||
        (!wait_for_either(client, server, deadline) && clock_now() < until)) {
        session_terminate(session);
        exchange_end(exchange);
        return false;
    }
    return true;
}

static bool
transfer(Exchange *exchange)
{
    if (!transfer_until(exchange, report_activity(exchange),
                        is_copying(exchange) && relay_wants_requests(exchange->session)))
        return false;
    continue_copy(exchange);
    return true;
}

void
exchange_request(Exchange *exchange, Buffer *messages)
{
    Session *session = exchange->session;
    while (session->request_rest && transfer(exchange))
        continue; /* a COPY failed while the client was in the middle of a message */
    if (!exchange->lost) {
        Message message;
        for (size_t offset = 0; wire_peek(messages, offset, &message); offset += message.size)
            tracker_request(&session->tracker, message.type);
        stream_send(&session->server, buffer_data(messages), buffer_length(messages));
    }
    buffer_free(messages);
}

void
exchange_flush(Exchange *exchange)
{
    Buffer flush = {0};
    wire_put_message(&flush, REQUEST_FLUSH, NULL, 0);
    exchange_request(exchange, &flush);
}

void
exchange_reply(Exchange *exchange, Buffer *messages)
{
    if (!exchange->lost)
        stream_queue(&exchange->session->client, buffer_data(messages), buffer_length(messages));
    buffer_free(messages);
}

static bool
finish_passing(Exchange *exchange)
{
    Session *session = exchange->session;
    while (session->reply_rest) {
        size_t length = buffer_length(&session->server.in);
        length = length < session->reply_rest ? length : session->reply_rest;
        stream_queue(&session->client, buffer_data(&session->server.in), length);
        buffer_consume(&session->server.in, length);
        session->reply_rest -= length;
        if (session->reply_rest && !transfer(exchange))
            return false;
    }
    return !exchange->lost;
}

bool
exchange_complete(Exchange *exchange, Message *reply)
{
    while (!wire_peek(&exchange->session->server.in, 0, reply) || !wire_is_whole(reply))
        if (!transfer(exchange))
            return false;
    return true;
}

static ReplyFilter *
current_filter(const Exchange *exchange)
{
    return reply_filter_current(&exchange->session->filters, exchange->session->tracker.current);
}

bool
exchange_peek(Exchange *exchange, Message *reply)
{
    if (!finish_passing(exchange))
        return false;
    while (!wire_peek(&exchange->session->server.in, 0, reply))
        if (!transfer(exchange))
            return false;
    return ((reply->type == REPLY_DATA_ROW || reply->type == REPLY_COPY_DATA) &&
            !current_filter(exchange)) ||
           exchange_complete(exchange, reply);
}

void
exchange_drop(Exchange *exchange, const Message *reply)
{
    /* A cancel request that was waiting has found its statement. */
    if (reply->type == REPLY_ERROR && message_has_sqlstate(reply, SQLSTATE_QUERY_CANCELED))
        atomic_store(&exchange->session->cancels.pending, false);
    session_note_reply(exchange->session, reply);
    buffer_consume(&exchange->session->server.in, reply->arrived);
}

void
exchange_pass(Exchange *exchange, const Message *reply)
{
    Buffer filtered = {0};
    if (current_filter(exchange))
        reply_filter_apply(current_filter(exchange), reply, &filtered);
    else
        stream_queue(&exchange->session->client, reply->bytes, reply->arrived);
    exchange_reply(exchange, &filtered);
    exchange->session->reply_rest = reply->size - reply->arrived;
    exchange_drop(exchange, reply);
    continue_copy(exchange);
}

bool
exchange_catch_up(Exchange *exchange, uint64_t request)
{
    const Tracker *tracker = &exchange->session->tracker;
    while (tracker->current < request && !tracker_wants_copy_data(tracker)) {
        Message reply;
        if (!exchange_peek(exchange, &reply))
            return false;
        exchange_pass(exchange, &reply);
    }
    return finish_passing(exchange);
}

bool
exchange_peek_request(Exchange *exchange, size_t offset, double seconds, Message *request)
{
    Stream *client = &exchange->session->client;
    Deadline deadline = {&exchange->session->task, clock_now() + seconds};
    return wait_for_input(client, offset + WIRE_HEADER_SIZE, deadline) &&
           wire_peek(&client->in, offset, request);
}

static bool
may_read_ahead(const Stream *client)
{
    return !client->ended && buffer_length(&client->in) < MOST_READ_AHEAD;
}

bool
exchange_park(Exchange *exchange, double deadline, bool watches_client)
{
    Session *session = exchange->session;
    if (!transfer_until(exchange, deadline, watches_client && may_read_ahead(&session->client)))
        return false;
    for (Message reply; wire_peek(&session->server.in, 0, &reply) && wire_is_whole(&reply);)
        exchange_pass(exchange, &reply);
    return true;
}

/* The server starts those timers at ReadyForQuery, and stops them at any message. */
void
exchange_suspend_idle_timeouts(Exchange *exchange)
{
    uint64_t last_sync = exchange->session->tracker.last_sync;
    if (exchange->flushed_after != last_sync)
        exchange_flush(exchange);
    exchange->flushed_after = last_sync;
}

bool
exchange_client_has_left(Exchange *exchange)
{
    Stream *client = &exchange->session->client;
    Message next;
    if (may_read_ahead(client))
        stream_read(client);
    return client->ended || (wire_peek(&client->in, 0, &next) && next.type == REQUEST_TERMINATE);
}

void
exchange_outwait_cancels(Exchange *exchange)
{
    while (atomic_load(&exchange->session->cancels.forwarding) > 0 &&
           exchange_park(exchange, INFINITY, false))
        continue;
}

bool
exchange_take_cancel(Exchange *exchange, Error *error)
{
    if (!atomic_exchange(&exchange->session->cancels.pending, false))
        return false;
    error_set(error, SQLSTATE_QUERY_CANCELED, "canceling statement due to user request");
    return true;
}
