/* What a client says before its startup packet. */
#include "proxy/login/negotiation.h"

#include "protocol/message.h"

enum {
    TLS_HANDSHAKE_BYTE = 0x16
};

static bool
offers_tls(const Attempt *attempt)
{
    return attempt->session->context->settings->tls_cert.text &&
           !address_is_unix(attempt->listener);
}

/* A failure leaves no way to reach the client, so the stream is given up. */
static bool
run_handshake(Attempt *attempt)
{
    Stream *client = &attempt->session->client;
    SSL *tls = tls_accepting(attempt->session->context->upstream.tls);
    SSL_set_options(tls, SSL_OP_CLEANSE_PLAINTEXT); /* until the password has passed */
    stream_start_tls(client, tls);
    if (wait_for_handshake(client, attempt->deadline))
        return true;
    client->broken = true;
    return error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION, "TLS failed: %s",
                     tls_failure(tls, client->tls_error));
}

/* Without ALPN the client could be speaking some other protocol to a service it trusts. */
static bool
accept_direct_tls(Attempt *attempt)
{
    Stream *client = &attempt->session->client;
    if (!offers_tls(attempt))
        error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                  "the client began with TLS, which is not offered here");
    else if (run_handshake(attempt) && !tls_agreed_on_postgresql(client->tls))
        error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                  "the client began with TLS, but without ALPN");
    client->broken = client->broken || attempt->error.message;
    return !attempt->error.message;
}

static bool
read_packet(Attempt *attempt)
{
    Stream *client = &attempt->session->client;
    if (!wait_for_input(client, sizeof(uint32_t), attempt->deadline))
        return false;
    size_t size = wire_int32(buffer_data(&client->in));
    if (size < STARTUP_SMALLEST || size > STARTUP_LARGEST)
        return error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                         "invalid length of startup packet");
    if (!wait_for_input(client, size, attempt->deadline) ||
        !startup_parse(buffer_data(&client->in), size, &attempt->startup, &attempt->error))
        return false;
    buffer_consume(&client->in, size);
    return true;
}

/* GSS encryption is always declined, as it would hide the stream from the proxy. */
static bool
answer_request(Attempt *attempt)
{
    Stream *client = &attempt->session->client;
    bool agreed = attempt->startup.kind == STARTUP_TLS && offers_tls(attempt);
    if (buffer_length(&client->in))
        return error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                         "received unencrypted data after a request for encryption");
    stream_send(client, agreed ? "S" : "N", 1);
    return !agreed || run_handshake(attempt);
}

bool
negotiation_run(Attempt *attempt)
{
    Stream *client = &attempt->session->client;
    if (!wait_for_input(client, 1, attempt->deadline))
        return false;
    if (*buffer_data(&client->in) == TLS_HANDSHAKE_BYTE && !accept_direct_tls(attempt))
        return false;

    bool asked[STARTUP_GSS + 1] = {false};
    while (read_packet(attempt)) {
        StartupKind kind = attempt->startup.kind;
        if (kind == STARTUP_LOGIN || kind == STARTUP_CANCEL)
            return true;
        if (asked[kind] || client->tls)
            return error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                             "encryption was already negotiated");
        asked[kind] = true;
        if (!answer_request(attempt))
            return false;
    }
    return false;
}
