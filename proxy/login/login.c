/* Takes a new client as far as AuthenticationOk. */
#include "proxy/login/login.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "dvm/commands/parameters.h"
#include "protocol/message.h"
#include "proxy/login/auth.h"
#include "proxy/login/negotiation.h"
#include "proxy/session/notifications.h"

static const double JOIN_SECONDS = 2;

static Dial
prepare_dial(Attempt *attempt)
{
    return (Dial){.upstream = &attempt->session->context->upstream,
                  .packet = attempt->startup.packet,
                  .size = attempt->startup.size,
                  .answered = attempt->startup.kind == STARTUP_LOGIN,
                  .deadline = attempt->deadline,
                  .pool = attempt->session->context->login_pool,
                  .error = &attempt->error,
                  .stream = &attempt->session->server};
}

/*
 * An unknown key is forwarded too: it may be of a session that a predecessor is draining. Clients
 * take the close to mean that the signal was sent, so it waits for the server's. Any sooner, and
 * the cancel could hit the client's next statement. For the same reason, a session that is parked
 * is woken only afterwards.
 */
static void
forward_cancel(Attempt *attempt)
{
    Session *session = attempt->session;
    Dial dial = prepare_dial(attempt);
    keys_start_cancel(session->context->keys, attempt->startup.key, attempt->startup.key_length,
                      &dial.target);
    if (dial_server(&dial)) {
        attempt->error.message = NULL;
        wait_for_input(&session->server, 1, attempt->deadline);
    } else {
        session->client.broken = true; /* a cancel request is never answered */
    }
    keys_finish_cancel(session->context->keys, attempt->startup.key, attempt->startup.key_length);
}

static bool
admit(Attempt *attempt)
{
    Context *context = attempt->session->context;
    int limit = context->settings->max_connections.number;
    attempt->session->admitted = true;
    if (atomic_fetch_add(&context->admitted, 1) < limit)
        return true;
    error_set(&attempt->error, SQLSTATE_TOO_MANY_CONNECTIONS, "sorry, too many clients already");
    return error_detail(&attempt->error, "Freshet's max_connections is %d.", limit);
}

/* With TLS to the server alone, its hostssl rules would admit a client that has none. */
static bool
check_encryption(Attempt *attempt)
{
    const Session *session = attempt->session;
    const Settings *settings = session->context->settings;
    bool required = settings->client_tls.number == CLIENT_TLS_REQUIRE;
    if (settings->client_tls.number == CLIENT_TLS_AUTO && !address_is_local(attempt->listener))
        required = settings->tls_cert.text || session->server.tls;
    if (!required || session->client.tls || address_is_unix(attempt->listener))
        return true;
    error_set(&attempt->error, SQLSTATE_INVALID_AUTHORIZATION,
              "Freshet accepts only TLS connections on this address");
    if (settings->tls_cert.text)
        return error_hint(&attempt->error, "Connect with sslmode=require or stricter.");
    error_detail(&attempt->error, "The server is reached over TLS, which this login would undo.");
    return error_hint(&attempt->error,
                      "Start Freshet with --tls-cert and --tls-key, or with --client-tls allow.");
}

static bool
reach_server(Attempt *attempt)
{
    Dial dial = prepare_dial(attempt);
    if (!dial_server(&dial))
        return false;
    attempt->error.message = NULL; /* of a host that was passed over */
    attempt->session->target = dial.target;
    return true;
}

static bool
log_in(Attempt *attempt)
{
    Session *session = attempt->session;
    if (!negotiation_run(attempt))
        return false;
    if (attempt->startup.kind == STARTUP_CANCEL) {
        forward_cancel(attempt);
        return false;
    }
    if (!check_encryption(attempt) || !admit(attempt) || !reach_server(attempt) ||
        !check_encryption(attempt) || !auth_run(attempt))
        return false;
    if (session->client.tls)
        SSL_clear_options(session->client.tls, SSL_OP_CLEANSE_PLAINTEXT);
    session->opaque = attempt->startup.replication;
    session->database = memory_checked(strdup(attempt->startup.database));
    session->login = memory_checked(strdup(attempt->startup.user));
    RoleSettings defaults = settings_for_role(session->context->settings, session->login);
    Policy policy = {.consistency = (Consistency)defaults.consistency.number};
    parameters_read_max_wait(defaults.max_wait.text, &policy.max_wait, NULL);
    double now = clock_now();
    bool unknown = false;
    Freshness *freshness =
        session->opaque ? NULL
                        : scheduler_join(session->context->scheduler, session->database, &unknown);
    if (unknown)
        notifications_await_map(freshness, &session->task, now, JOIN_SECONDS);
    writes_start(&session->writes, freshness, session->login, policy);
    session->token = placeholder_token();
    return true;
}

static void
report_failure(Attempt *attempt, const Address *peer)
{
    Error *error = &attempt->error;
    if (!error->message && clock_now() >= attempt->deadline.at)
        error_set(error, SQLSTATE_QUERY_CANCELED, "the login took longer than %d seconds",
                  attempt->session->context->settings->login_timeout.number);
    if (error->message) {
        log_write(LOG_WARNING, "client %s: %s", address_text(error->arena, peer), error->message);
        session_send_fatal(attempt->session, error);
    }
    wait_until_sent(&attempt->session->client, attempt->deadline);
}

bool
login_run(Session *session, const Address *listener, const Address *peer)
{
    const Context *context = session->context;
    Attempt attempt = {
        .session = session,
        .listener = listener,
        .deadline = {&session->task, clock_now() + context->settings->login_timeout.number},
        .error = {.arena = arena_new()}};
    bool succeeded = log_in(&attempt);
    if (!succeeded)
        report_failure(&attempt, peer);
    arena_free(attempt.error.arena);
    return succeeded;
}
