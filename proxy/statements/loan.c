/* A session while a worker thread has it. */
#include "proxy/statements/loan.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "protocol/message.h"
#include "proxy/session/relay.h"

static const double FIRST_NOTICE_SECONDS = 3;
static const double LONGEST_SILENCE = 30;

static bool
is_copying(const Loan *loan)
{
    const Session *session = loan->session;
    return session->request_rest ||
           (loan->relays_copy && tracker_wants_copy_data(&session->tracker));
}

static void
continue_copy(const Loan *loan)
{
    if (!is_copying(loan))
        return;
    relay_copy_data(loan->session);
    if (is_copying(loan) && loan->session->client.ended)
        stream_finish(&loan->session->server);
}

void
loan_end(Loan *loan)
{
    loan->lost = loan->session->server.ended = true;
    buffer_consume(&loan->session->server.in, buffer_length(&loan->session->server.in));
}

/* Returns when it should next be called. */
static double
report_activity(Loan *loan)
{
    double now = clock_now();
    if (!loan->activity || loan->session->reply_rest)
        return INFINITY;
    if (!loan->started) {
        loan->started = now;
        loan->next_notice = now + FIRST_NOTICE_SECONDS;
    }
    if (now >= loan->next_notice) {
        char text[200];
        Buffer notice = {0};
        (void)snprintf(text, sizeof text, "%s: %.0f s so far", loan->activity, now - loan->started);
        message_put_notice(&notice, "NOTICE", &(Error){.sqlstate = "00000", .message = text});
        loan_reply(loan, &notice);
        loan->next_notice = now + fmin(now - loan->started, LONGEST_SILENCE);
    }
    return loan->next_notice;
}

/* Moves whatever can move, waiting until something does. */
static bool
pump(Loan *loan)
{
    Session *session = loan->session;
    double deadline = report_activity(loan);
    stream_flush(&session->client);
    Watch client = {&session->client, is_copying(loan) && relay_wants_requests(session)};
    Watch server = {&session->server, relay_wants_replies(session)};
    Patience patience = {session->context->stop_fd, deadline};
    if (loan->lost || session->server.ended || session->client.broken ||
        (!wait_for_either(client, server, patience) && clock_now() < deadline)) {
        session_terminate(session);
        loan_end(loan);
        return false;
    }
    continue_copy(loan);
    return true;
}

void
loan_request(Loan *loan, Buffer *messages)
{
    Session *session = loan->session;
    while (session->request_rest && pump(loan))
        continue; /* a COPY failed while the client was in the middle of a message */
    if (!loan->lost) {
        Message message;
        for (size_t offset = 0; wire_peek(messages, offset, &message); offset += message.size)
            tracker_request(&session->tracker, message.type);
        stream_send(&session->server, buffer_data(messages), buffer_length(messages));
    }
    buffer_free(messages);
}

void
loan_reply(Loan *loan, Buffer *messages)
{
    if (!loan->lost)
        stream_queue(&loan->session->client, buffer_data(messages), buffer_length(messages));
    buffer_free(messages);
}

static bool
finish_passing(Loan *loan)
{
    Session *session = loan->session;
    while (session->reply_rest) {
        size_t length = buffer_length(&session->server.in);
        length = length < session->reply_rest ? length : session->reply_rest;
        stream_queue(&session->client, buffer_data(&session->server.in), length);
        buffer_consume(&session->server.in, length);
        session->reply_rest -= length;
        if (session->reply_rest && !pump(loan))
            return false;
    }
    return !loan->lost;
}

bool
loan_complete(Loan *loan, Message *reply)
{
    while (!wire_peek(&loan->session->server.in, 0, reply) || !wire_is_whole(reply))
        if (!pump(loan))
            return false;
    return true;
}

static Amendment *
current_amendment(const Loan *loan)
{
    return amend_current(&loan->session->amendments, loan->session->tracker.current);
}

bool
loan_peek(Loan *loan, Message *reply)
{
    if (!finish_passing(loan))
        return false;
    while (!wire_peek(&loan->session->server.in, 0, reply))
        if (!pump(loan))
            return false;
    return ((reply->type == REPLY_DATA_ROW || reply->type == REPLY_COPY_DATA) &&
            !current_amendment(loan)) ||
           loan_complete(loan, reply);
}

void
loan_drop(Loan *loan, const Message *reply)
{
    /* A cancel request that was waiting has found its statement. */
    if (reply->type == REPLY_ERROR && message_has_sqlstate(reply, SQLSTATE_QUERY_CANCELED))
        atomic_store(&loan->session->cancelled, false);
    session_note_reply(loan->session, reply);
    buffer_consume(&loan->session->server.in, reply->arrived);
}

void
loan_pass(Loan *loan, const Message *reply)
{
    Buffer amended = {0};
    if (current_amendment(loan))
        amend_reply(current_amendment(loan), reply, &amended);
    else
        stream_queue(&loan->session->client, reply->bytes, reply->arrived);
    loan_reply(loan, &amended);
    loan->session->reply_rest = reply->size - reply->arrived;
    loan_drop(loan, reply);
    continue_copy(loan);
}

bool
loan_catch_up(Loan *loan, uint64_t request)
{
    const Tracker *tracker = &loan->session->tracker;
    while (tracker->current < request && !tracker_wants_copy_data(tracker)) {
        Message reply;
        if (!loan_peek(loan, &reply))
            return false;
        loan_pass(loan, &reply);
    }
    return finish_passing(loan);
}

bool
loan_glimpse_request(Loan *loan, size_t offset, double seconds, Message *request)
{
    Stream *client = &loan->session->client;
    Patience patience = {loan->session->context->stop_fd, clock_now() + seconds};
    return wait_for_input(client, offset + WIRE_HEADER_SIZE, patience) &&
           wire_peek(&client->in, offset, request);
}

bool
loan_is_deserted(Loan *loan)
{
    Stream *client = &loan->session->client;
    Message next;
    if (!wire_peek(&client->in, 0, &next) && !client->ended)
        stream_read(client);
    return client->ended || (wire_peek(&client->in, 0, &next) && next.type == REQUEST_TERMINATE);
}

bool
loan_take_cancel(Loan *loan, Error *error)
{
    if (!atomic_exchange(&loan->session->cancelled, false))
        return false;
    error_set(error, SQLSTATE_QUERY_CANCELED, "canceling statement due to user request");
    return true;
}
