/*
 * Wire messages. The input is read as a startup packet, as one reply, and as a session's traffic:
 * chunks that each begin with a byte, whose top bit tells who sent it and whose rest is its length.
 */
#include <event2/util.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/message.h"
#include "protocol/startup.h"
#include "proxy/session/relay.h"
#include "tests/fuzz/fuzz.h"

static void
check_startup(const char *packet, size_t size, Error *error)
{
    Startup startup, again;
    if (!startup_parse(packet, size, &startup, error)) {
        fuzz_check_error(error);
        return;
    }
    /* What goes to the server is as valid, and leaves nothing to negotiate. */
    assert(startup_parse(startup.packet, startup.size, &again, error));
    assert(again.kind == startup.kind && !again.lowered && !again.extensions.count);
    assert(startup.kind != STARTUP_LOGIN || strcmp(again.database, startup.database) == 0);
    Buffer negotiation = {0};
    startup_put_negotiation(&negotiation, &startup, NULL);
    buffer_free(&negotiation);
}

static void
check_reply(const Buffer *input, Error *error)
{
    Message reply, copy;
    if (!wire_peek(input, 0, &reply))
        return;
    const char *cells[2];
    message_read_data_row(&reply, error->arena, cells, 2);
    message_read_error(&reply, error);
    placeholder_read(error->arena, &(PlaceholderToken){"0123456789ABCDEF0123456789ABCDEF"}, &reply);

    reply.type = REPLY_ERROR;
    Buffer shifted = {0};
    message_put_shifted(&shifted, &reply, 7);
    assert(wire_peek(&shifted, 0, &copy) && copy.size == buffer_length(&shifted));
    assert(message_is_fatal(&copy) == message_is_fatal(&reply));
    buffer_free(&shifted);
}

/* One direction of a session. */
typedef struct Flow {
    Stream *from;
    int receiver; /* the other end of the socket that it is relayed to */
    Buffer sent;
    Buffer received;
} Flow;

static void
collect(Flow *flow)
{
    char bytes[4096];
    for (ssize_t length; (length = read(flow->receiver, bytes, sizeof bytes)) > 0;)
        buffer_append(&flow->received, bytes, (size_t)length);
}

/* Every byte has been passed on unchanged, or still waits. */
static void
end_flow(Flow *flow, bool unchanged)
{
    buffer_append(&flow->received, buffer_data(&flow->from->in), buffer_length(&flow->from->in));
    size_t length = buffer_length(&flow->sent);
    assert(!unchanged ||
           (buffer_length(&flow->received) == length &&
            memcmp(buffer_data(&flow->received), buffer_data(&flow->sent), length) == 0));
    buffer_free(&flow->sent);
    buffer_free(&flow->received);
    close(flow->receiver);
}

static void
check_relay(Fields input)
{
    int client[2], server[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, client) == 0);
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, server) == 0);
    for (int end = 0; end < 2; end++) {
        evutil_make_socket_nonblocking(client[end]);
        evutil_make_socket_nonblocking(server[end]);
    }
    Context context = {.keys = keys_new()};
    Session *session = session_new(&context, client[0]);
    session->server.fd = server[0];
    Flow requests = {.from = &session->client, .receiver = server[1]};
    Flow replies = {.from = &session->server, .receiver = client[1]};

    bool replaced = false;
    while (input.left) {
        unsigned char head = (unsigned char)wire_read_byte(&input);
        size_t length = head % 128U < input.left ? head % 128U : input.left;
        const char *bytes = wire_read_bytes(&input, length);
        Flow *flow = head < 128 ? &requests : &replies;
        buffer_append(&flow->sent, bytes, length);
        buffer_append(&flow->from->in, bytes, length);
        relay_replies(session);
        while (relay_requests(session))
            session->cleared = true;
        replaced = replaced || intercepted_any(&session->intercepted);
        assert(session->tracker.copy_ends >= 0);
        collect(flow);
    }
    end_flow(&requests, !replaced);
    end_flow(&replies, true);
    session_free(session);
    keys_free(context.keys);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Error error = {.arena = arena_new()};
    check_startup((const char *)data, size, &error);
    check_reply(&(Buffer){.bytes = (char *)data, .end = size, .capacity = size}, &error);
    check_relay((Fields){.next = (const char *)data, .left = size});
    arena_free(error.arena);
    return 0;
}
