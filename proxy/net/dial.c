/* Connects to the server as libpq would. */
#include "proxy/net/dial.h"

#include <errno.h>
#include <math.h>
#include <pwd.h>
#include <string.h>

#include "base/clock.h"
#include "protocol/message.h"
#include "protocol/startup.h"
#include "proxy/net/platform.h"

enum {
    LARGEST_ANSWER = 32 * 1024
};

typedef enum {
    ENCRYPT_NEVER,
    ENCRYPT_IF_OFFERED,
    ENCRYPT_ALWAYS,
} Encryption;

typedef enum {
    DIAL_CONNECTED,
    DIAL_UNREACHABLE, /* another host may do */
    DIAL_DECLINED,    /* the same host may do, with the other kind of encryption */
    DIAL_REJECTED,    /* likewise, and the server's reason is in the stream */
} Outcome;

static Outcome
fail(const Dial *dial, Outcome outcome, const char *cause)
{
    /* Under this SQLSTATE, clients with several hosts try their next, and pg_isready says no. */
    error_set(dial->error, SQLSTATE_CANNOT_CONNECT_NOW,
              "Freshet could not connect to the server at %s: %s",
              address_text(dial->error->arena, &dial->target.address), cause);
    return outcome;
}

/*
 * The next wait takes the task back to its loop. False if it is too late by now: behind a resolver
 * that does not answer, the queue must still empty.
 */
static bool
allow_blocking(const Dial *dial)
{
    Task *task = dial->deadline.task;
    task_move(task, dial->pool);
    return (clock_now() < dial->deadline.at && !atomic_load(&task->interrupted)) ||
           error_set(dial->error, SQLSTATE_CANNOT_CONNECT_NOW,
                     "Freshet could not connect to the server in time");
}

static bool
is_run_by(const Dial *dial, const char *user)
{
    uid_t peer;
    struct passwd account;
    struct passwd *found = NULL;
    char texts[4096];
    return allow_blocking(dial) && platform_peer_user(dial->stream->fd, &peer) &&
           getpwuid_r(peer, &account, texts, sizeof texts, &found) == 0 && found &&
           strcmp(found->pw_name, user) == 0;
}

static Outcome
open_socket(const Dial *dial, Deadline deadline)
{
    const Address *address = &dial->target.address;
    stream_close(dial->stream);
    int failure = address_connect(address, &dial->stream->fd);
    if (failure == EINPROGRESS)
        failure = wait_for_connection(dial->stream->fd, deadline);
    if (failure)
        return fail(dial, DIAL_UNREACHABLE, strerror(failure));
    const char *user = dial->upstream->conninfo->peer_user;
    if (user && address_is_unix(address) && !is_run_by(dial, user))
        return fail(dial, DIAL_UNREACHABLE, "it is not run by the user that requirepeer names");
    return DIAL_CONNECTED;
}

/* Anything but a single byte is not from a server that can be trusted yet, so it is not shown. */
static Outcome
encrypt_stream(const Dial *dial, Encryption encryption, Deadline deadline)
{
    Stream *stream = dial->stream;
    startup_put_tls_request(&stream->out);
    stream_flush(stream);
    if (!wait_for_input(stream, 1, deadline))
        return fail(dial, DIAL_UNREACHABLE, "it did not answer");
    char answer = *buffer_data(&stream->in);
    buffer_consume(&stream->in, 1);
    if (buffer_length(&stream->in) || (answer != 'S' && answer != 'N'))
        return fail(dial, DIAL_UNREACHABLE, "it gave an invalid answer to the request for TLS");
    if (answer == 'N')
        return encryption == ENCRYPT_IF_OFFERED
                   ? DIAL_CONNECTED
                   : fail(dial, DIAL_UNREACHABLE, "it does not offer TLS, which is required");

    const char *host = dial->target.host->name;
    stream_start_tls(stream, tls_connecting(dial->upstream->tls, host));
    if (!wait_for_handshake(stream, deadline))
        return fail(dial, DIAL_DECLINED,
                    arena_printf(dial->error->arena, "TLS failed: %s",
                                 tls_failure(stream->tls, stream->tls_error)));
    if (dial->upstream->conninfo->sslmode == SSLMODE_VERIFY_FULL &&
        !tls_names_host(stream->tls, host))
        return fail(dial, DIAL_UNREACHABLE,
                    arena_printf(dial->error->arena, "its certificate is not for \"%s\"", host));
    return DIAL_CONNECTED;
}

static bool
wait_for_answer(Stream *stream, size_t offset, Message *answer, Deadline deadline)
{
    return wait_for_input(stream, offset + WIRE_HEADER_SIZE, deadline) &&
           wire_peek(&stream->in, offset, answer) && answer->size <= LARGEST_ANSWER &&
           wait_for_input(stream, offset + answer->size, deadline) &&
           wire_peek(&stream->in, offset, answer);
}

static Outcome
judge_answer(const Dial *dial, Deadline deadline)
{
    Message answer;
    if (!wait_for_answer(dial->stream, 0, &answer, deadline) ||
        (answer.type == REPLY_NEGOTIATE &&
         !wait_for_answer(dial->stream, answer.size, &answer, deadline)))
        return fail(dial, DIAL_UNREACHABLE, "it did not answer as PostgreSQL does");
    if (answer.type != REPLY_ERROR)
        return DIAL_CONNECTED;
    message_read_error(&answer, dial->error);
    if (error_is(dial->error, SQLSTATE_CANNOT_CONNECT_NOW))
        return DIAL_UNREACHABLE;
    return error_is(dial->error, SQLSTATE_INVALID_AUTHORIZATION) ? DIAL_REJECTED : DIAL_CONNECTED;
}

static Outcome
attempt(const Dial *dial, Encryption encryption)
{
    Deadline deadline = dial->deadline;
    deadline.at = fmin(deadline.at, clock_now() + dial->upstream->conninfo->connect_timeout);

    Outcome outcome = open_socket(dial, deadline);
    if (dial->upstream->conninfo->hosts.count == 1)
        deadline = dial->deadline; /* with no other to try, a slow server is worth waiting for */
    if (outcome == DIAL_CONNECTED && encryption != ENCRYPT_NEVER)
        outcome = encrypt_stream(dial, encryption, deadline);
    if (outcome != DIAL_CONNECTED)
        return outcome;
    stream_send(dial->stream, dial->packet, dial->size);
    return dial->answered ? judge_answer(dial, deadline) : DIAL_CONNECTED;
}

/* Under allow and prefer, libpq gives the other kind of encryption a turn. */
static Outcome
try_target(const Dial *dial)
{
    SslMode mode = dial->upstream->conninfo->sslmode;
    if (mode == SSLMODE_DISABLE || address_is_unix(&dial->target.address))
        return attempt(dial, ENCRYPT_NEVER);
    if (mode >= SSLMODE_REQUIRE)
        return attempt(dial, ENCRYPT_ALWAYS);

    Outcome first = attempt(dial, mode == SSLMODE_ALLOW ? ENCRYPT_NEVER : ENCRYPT_IF_OFFERED);
    if (first < DIAL_DECLINED || (mode == SSLMODE_PREFER && !dial->stream->tls))
        return first;
    return attempt(dial, mode == SSLMODE_ALLOW ? ENCRYPT_IF_OFFERED : ENCRYPT_NEVER);
}

static bool
reach_target(const Dial *dial)
{
    Outcome outcome = try_target(dial);
    return outcome == DIAL_CONNECTED || outcome == DIAL_REJECTED;
}

static bool
reach_host(Dial *dial, const Host *host)
{
    List addresses = {0};
    if (address_is_name(host->location) && !allow_blocking(dial))
        return false;
    if (!address_resolve(host->location, host->port, &addresses, dial->error))
        return error_set(dial->error, SQLSTATE_CANNOT_CONNECT_NOW,
                         "Freshet could not connect to the server: %s", dial->error->message);
    for (int i = 0; i < addresses.count; i++) {
        dial->target = (Target){host, *(const Address *)addresses.items[i]};
        if (reach_target(dial))
            return true;
    }
    return false;
}

static bool
reach_any_host(Dial *dial)
{
    List hosts = route_hosts(dial->upstream->route, dial->error->arena);
    if (!hosts.count)
        return error_set(dial->error, SQLSTATE_CANNOT_CONNECT_NOW,
                         "Freshet could not connect to a server that suits target_session_attrs");
    for (int i = 0; i < hosts.count; i++)
        if (reach_host(dial, hosts.items[i]))
            return true;
    return false;
}

bool
dial_server(Dial *dial)
{
    if (dial->target.host)
        return reach_target(dial);
    if (!dial->upstream->conninfo->selective)
        return reach_any_host(dial);
    return (allow_blocking(dial) && reach_any_host(dial)) ||
           (allow_blocking(dial) && route_invalidate(dial->upstream->route) &&
            reach_any_host(dial));
}
