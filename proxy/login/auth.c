/* Relays authentication, and refuses the logins that relaying would weaken. */
#include "proxy/login/auth.h"

#include <openssl/crypto.h>
#include <string.h>

#include "protocol/message.h"
#include "protocol/scram.h"
#include "proxy/login/bridge.h"

typedef struct Authentication {
    Attempt *attempt;
    bool challenged; /* the server has asked for some proof */
    bool bound;      /* that proof is tied to the server's certificate */
    bool finished;
} Authentication;

static void
pass_message(Stream *from, Stream *to, const Message *message)
{
    stream_send(to, message->bytes, message->size);
    buffer_consume(&from->in, message->size);
}

static bool
negotiate(Attempt *attempt)
{
    Session *session = attempt->session;
    Message first;
    if (!attempt_receive(attempt, &session->server, &first))
        return false;
    bool by_server = first.type == REPLY_NEGOTIATE;
    Buffer message = {0};
    startup_put_negotiation(&message, &attempt->startup, by_server ? &first : NULL);
    attempt_send(&session->client, &message);
    buffer_consume(&session->server.in, by_server ? first.size : 0);
    return true;
}

static bool
refuse_unbound(Attempt *attempt)
{
    error_set(&attempt->error, SQLSTATE_INVALID_AUTHORIZATION,
              "the upstream has channel_binding=require, but this login cannot be bound to it");
    return error_hint(&attempt->error,
                      "It takes SCRAM, and TLS both to Freshet and to the server.");
}

static bool
requires_binding(const Attempt *attempt)
{
    return attempt->session->context->upstream.conninfo->binding_required;
}

/* The client's answer names its mechanism first. */
static bool
relay_response(Authentication *auth)
{
    Attempt *attempt = auth->attempt;
    Stream *client = &attempt->session->client;
    Message response;
    if (!attempt_receive_password(attempt, &response))
        return false;
    Fields fields = wire_fields(&response);
    if (!auth->challenged)
        auth->bound = strcmp(wire_read_string(&fields), SCRAM_MECHANISM_PLUS) == 0;
    auth->challenged = true;
    bool allowed = auth->bound || !requires_binding(attempt) || refuse_unbound(attempt);
    if (allowed)
        stream_send(&attempt->session->server, response.bytes, response.size);
    OPENSSL_cleanse(client->in.bytes + client->in.start, response.size);
    buffer_consume(&client->in, response.size);
    return allowed;
}

/* Only the client can tell whether a GSS token needs an answer, so either side may speak next. */
static bool
relay_optional_response(Authentication *auth)
{
    Session *session = auth->attempt->session;
    while (!buffer_length(&session->server.in) && !session->server.ended) {
        if (buffer_length(&session->client.in) || session->client.ended)
            return relay_response(auth);
        if (!wait_for_either((Interest){&session->client, true}, (Interest){&session->server, true},
                             auth->attempt->deadline))
            return false;
    }
    return true;
}

/* Writes the offer without SCRAM-SHA-256-PLUS. Returns whether that was in it. */
static bool
strip_binding(Fields mechanisms, Buffer *offer)
{
    bool offered = false;
    size_t begun = wire_begin(offer, REPLY_AUTHENTICATION);
    wire_put_int32(offer, AUTHENTICATION_SASL);
    for (const char *name; *(name = wire_read_string(&mechanisms));) {
        if (strcmp(name, SCRAM_MECHANISM_PLUS) == 0)
            offered = true;
        else
            wire_put_string(offer, name);
    }
    wire_put_byte(offer, 0);
    wire_end(offer, begun);
    return offered;
}

static bool
needs_bridge(const Session *session)
{
    return session->client.tls && session->server.tls &&
           session->context->settings->auth.number == AUTH_BRIDGE &&
           !tls_same_certificate(session->client.tls, session->server.tls);
}

static bool
relay_offer(Authentication *auth, const Message *offer, Fields mechanisms)
{
    Session *session = auth->attempt->session;
    Buffer stripped = {0};
    bool binding = strip_binding(mechanisms, &stripped);
    bool bridged = binding && needs_bridge(session);
    if (binding && !session->client.tls) /* libpq takes that offer for a sign of an attack */
        stream_send(&session->client, buffer_data(&stripped), buffer_length(&stripped));
    else if (!bridged)
        stream_send(&session->client, offer->bytes, offer->size);
    buffer_free(&stripped);
    buffer_consume(&session->server.in, offer->size);
    if (!bridged)
        return relay_response(auth);
    auth->challenged = auth->bound = true;
    return bridge_run(auth->attempt);
}

/*
 * A rule that asks for no proof (trust, peer, ident) judged the proxy and not its client. That is
 * the same only if every client is on this machine, and comes to the server by TCP as it would.
 */
static bool
allows_unchallenged(const Session *session)
{
    return session->context->settings->allow_trust.number ||
           (session->context->only_local && !address_is_unix(&session->target.address));
}

static bool
relay_success(Authentication *auth, const Message *message)
{
    Attempt *attempt = auth->attempt;
    if (!auth->challenged && !allows_unchallenged(attempt->session)) {
        error_set(&attempt->error, SQLSTATE_INVALID_AUTHORIZATION,
                  "the server asked for no password, so Freshet refuses the login");
        error_detail(&attempt->error,
                     "A trust, peer or ident rule would admit everyone who can reach Freshet.");
        return error_hint(&attempt->error, "Have pg_hba.conf ask for a password on Freshet's "
                                           "connections, or start Freshet with --allow-trust.");
    }
    if (!auth->bound && requires_binding(attempt))
        return refuse_unbound(attempt);
    /* It goes out with the messages that follow it. */
    stream_queue(&attempt->session->client, message->bytes, message->size);
    buffer_consume(&attempt->session->server.in, message->size);
    auth->finished = true;
    return true;
}

static bool
relay_request(Authentication *auth, const Message *message)
{
    Session *session = auth->attempt->session;
    Fields fields = wire_fields(message);
    uint32_t code = wire_read_int32(&fields);
    if (fields.failed)
        return error_set(&auth->attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                         "the server sent a malformed authentication request");
    if (code == AUTHENTICATION_OK)
        return relay_success(auth, message);
    if (code == AUTHENTICATION_SASL)
        return relay_offer(auth, message, fields);
    if (code != AUTHENTICATION_SASL_CONTINUE && code != AUTHENTICATION_SASL_FINAL &&
        requires_binding(auth->attempt))
        return refuse_unbound(auth->attempt);

    pass_message(&session->server, &session->client, message);
    if (code == AUTHENTICATION_GSS_CONTINUE)
        return relay_optional_response(auth);
    return code == AUTHENTICATION_SASL_FINAL || relay_response(auth);
}

bool
auth_run(Attempt *attempt)
{
    Session *session = attempt->session;
    Authentication auth = {.attempt = attempt};
    if (!negotiate(attempt))
        return false;
    while (!auth.finished) {
        Message message;
        if (!attempt_receive(attempt, &session->server, &message))
            return false;
        if (message.type == REPLY_AUTHENTICATION) {
            if (!relay_request(&auth, &message))
                return false;
        } else if (message.type == REPLY_NOTICE || message.type == REPLY_ERROR) {
            pass_message(&session->server, &session->client, &message);
            if (message.type == REPLY_ERROR)
                return false;
        } else {
            return error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                             "the server sent an unexpected message during authentication");
        }
    }
    return true;
}
