/* Passes on what a session's streams have received. */
#include "proxy/session/relay.h"

#include "proxy/session/intercept.h"

enum {
    /* Sockets bound the requests in flight, unless the server is discarding them unseen. */
    MOST_PENDING = 1024 * 1024
};

/* Moves `offset` over as much of the current message as has come. True if that ends it. */
static bool
advance(const Buffer *input, size_t *offset, size_t *rest)
{
    size_t available = buffer_length(input) - *offset;
    size_t step = *rest < available ? *rest : available;
    *offset += step;
    *rest -= step;
    return !*rest;
}

static void
pass_on(Stream *from, Stream *to, size_t length)
{
    stream_send(to, buffer_data(&from->in), length);
    buffer_consume(&from->in, length);
}

/* Queues what came before the request and then its replacement, and drops both from the input. */
static void
replace(Session *session, size_t offset, const Message *request, Buffer *replacement)
{
    stream_queue(&session->server, buffer_data(&session->client.in), offset);
    stream_queue(&session->server, buffer_data(replacement), buffer_length(replacement));
    buffer_consume(&session->client.in, offset + request->size);
    buffer_free(replacement);
}

bool
relay_requests(Session *session)
{
    const Buffer *input = &session->client.in;
    size_t offset = session->opaque ? buffer_length(input) : 0;
    Interception verdict = INTERCEPT_PASS;
    Message request;
    while (advance(input, &offset, &session->request_rest) && wire_peek(input, offset, &request)) {
        Buffer replacement = {0};
        verdict = intercept_request(session, &request, &replacement);
        if (verdict == INTERCEPT_WAIT || verdict == INTERCEPT_DEFER)
            break;
        tracker_request(&session->tracker, request.type);
        if (verdict == INTERCEPT_REPLACE) {
            replace(session, offset, &request, &replacement);
            offset = 0;
        } else {
            session->request_rest = request.size;
        }
    }
    pass_on(&session->client, &session->server, offset);
    return verdict == INTERCEPT_DEFER;
}

void
relay_copy_data(Session *session)
{
    const Buffer *input = &session->client.in;
    size_t offset = 0;
    Message request;
    while (advance(input, &offset, &session->request_rest) &&
           tracker_wants_copy_data(&session->tracker) && wire_peek(input, offset, &request)) {
        tracker_request(&session->tracker, request.type);
        session->request_rest = request.size;
    }
    pass_on(&session->client, &session->server, offset);
}

/* Replies that rewriting concerns are taken whole. Returns false if it stopped for want of one. */
static bool
relay_filtered(Session *session)
{
    Buffer *input = &session->server.in;
    Buffer output = {0};
    Message reply;
    ReplyFilter *filter;
    while ((filter = reply_filter_current(&session->filters, session->tracker.current)) &&
           wire_peek(input, 0, &reply) && wire_is_whole(&reply)) {
        reply_filter_apply(filter, &reply, &output);
        session_note_reply(session, &reply);
        buffer_consume(input, reply.size);
    }
    stream_queue(&session->client, buffer_data(&output), buffer_length(&output));
    buffer_free(&output);
    return !filter;
}

void
relay_replies(Session *session)
{
    const Buffer *input = &session->server.in;
    size_t offset = 0;
    Message reply;
    while (advance(input, &offset, &session->reply_rest) && wire_peek(input, offset, &reply)) {
        if (session->filters.first &&
            reply_filter_current(&session->filters, session->tracker.current)) {
            stream_queue(&session->client, buffer_data(input), offset);
            buffer_consume(&session->server.in, offset);
            offset = 0;
            if (!relay_filtered(session))
                break;
            continue;
        }
        if (reply.type != REPLY_DATA_ROW && reply.type != REPLY_COPY_DATA) {
            if (session_reads_reply(&reply) && !wire_is_whole(&reply))
                break;
            session_note_reply(session, &reply);
        }
        session->reply_rest = reply.size;
    }
    pass_on(&session->server, &session->client, offset);
}

bool
relay_wants_requests(const Session *session)
{
    return !session->client.ended && !stream_is_backed_up(&session->server) &&
           buffer_length(&session->tracker.pending) < MOST_PENDING;
}

bool
relay_wants_replies(const Session *session)
{
    return !session->server.ended && !stream_is_backed_up(&session->client);
}
