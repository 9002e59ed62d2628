/* Sending and receiving during a login. */
#include "proxy/login/attempt.h"

#include "protocol/message.h"

enum {
    LARGEST_MESSAGE = 65535 + WIRE_HEADER_SIZE /* the server's limit on a password or a token */
};

bool
attempt_receive(Attempt *attempt, Stream *from, Message *message)
{
    Session *session = attempt->session;
    Stream *other = from == &session->client ? &session->server : &session->client;
    for (;;) {
        if (wire_peek(&from->in, 0, message)) {
            if (message->size > LARGEST_MESSAGE)
                return error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                                 "invalid message length during authentication");
            if (wire_is_whole(message))
                return true;
        }
        if (from->ended && from == &session->server)
            return error_set(&attempt->error, SQLSTATE_CONNECTION_FAILURE,
                             "the server closed the connection during authentication");
        if (from->ended ||
            !wait_for_either((Interest){from, true}, (Interest){other, false}, attempt->deadline))
            return false;
    }
}

bool
attempt_receive_password(Attempt *attempt, Message *message)
{
    if (!attempt_receive(attempt, &attempt->session->client, message) ||
        message->type == REQUEST_TERMINATE)
        return false;
    return message->type == REQUEST_PASSWORD ||
           error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                     "expected password response, got message type %d", message->type);
}

void
attempt_send(Stream *to, Buffer *messages)
{
    stream_send(to, buffer_data(messages), buffer_length(messages));
    buffer_free(messages);
}
