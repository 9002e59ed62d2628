/* Logs in by SCRAM for a client that gives its password inside TLS. */
#include "proxy/login/bridge.h"

#include <openssl/crypto.h>
#include <string.h>

#include "protocol/message.h"
#include "protocol/scram.h"

static void
ask_for_password(Stream *client)
{
    Buffer request = {0};
    size_t begun = wire_begin(&request, REPLY_AUTHENTICATION);
    wire_put_int32(&request, AUTHENTICATION_PASSWORD);
    wire_end(&request, begun);
    attempt_send(client, &request);
}

static void
send_first(Stream *server, const char *first)
{
    Buffer response = {0};
    size_t begun = wire_begin(&response, REQUEST_PASSWORD);
    wire_put_string(&response, SCRAM_MECHANISM_PLUS);
    wire_put_int32(&response, (uint32_t)strlen(first));
    buffer_append(&response, first, strlen(first));
    wire_end(&response, begun);
    attempt_send(server, &response);
}

/* In particular, an AuthenticationOk that comes before the server's proof is refused. */
static bool
receive_step(Attempt *attempt, AuthenticationCode expected, Fields *content)
{
    Stream *server = &attempt->session->server;
    Message message;
    if (!attempt_receive(attempt, server, &message))
        return false;
    buffer_consume(&server->in, message.size);
    if (message.type == REPLY_ERROR) {
        message_read_error(&message, &attempt->error);
        return false;
    }
    *content = wire_fields(&message);
    return (message.type == REPLY_AUTHENTICATION && wire_read_int32(content) == expected) ||
           error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                     "the server broke off the SCRAM exchange");
}

static bool
exchange(Attempt *attempt, const char *password)
{
    Stream *server = &attempt->session->server;
    unsigned char binding[EVP_MAX_MD_SIZE];
    Scram scram = {.nonce = scram_nonce(attempt->error.arena),
                   .binding = binding,
                   .binding_length = tls_binding(server->tls, binding),
                   .most_iterations = SCRAM_MOST_ITERATIONS,
                   .error = &attempt->error};
    if (!scram.binding_length)
        return error_set(&attempt->error, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         "the server's certificate has no hash for channel binding");
    send_first(server, scram_first(&scram));

    Fields content = {0};
    if (!receive_step(attempt, AUTHENTICATION_SASL_CONTINUE, &content))
        return false;
    task_move(&attempt->session->task, attempt->session->context->login_pool);
    const char *final = scram_final(&scram, password, content);
    if (!final)
        return false;
    Buffer response = {0};
    wire_put_message(&response, REQUEST_PASSWORD, final, strlen(final));
    attempt_send(server, &response);
    return receive_step(attempt, AUTHENTICATION_SASL_FINAL, &content) &&
           scram_verify(&scram, content);
}

bool
bridge_run(Attempt *attempt)
{
    Buffer *input = &attempt->session->client.in;
    ask_for_password(&attempt->session->client);
    Message message;
    if (!attempt_receive_password(attempt, &message))
        return false;

    /* The password is used where it lies, so that there is one copy to wipe. */
    Fields fields = wire_fields(&message);
    const char *password = wire_read_string(&fields);
    bool proved = fields.failed || fields.left
                      ? error_set(&attempt->error, SQLSTATE_PROTOCOL_VIOLATION,
                                  "invalid password packet size")
                      : exchange(attempt, password);
    OPENSSL_cleanse(input->bytes + input->start, message.size);
    buffer_consume(input, message.size);
    return proved;
}
