/* A client and its own connection to the server. */
#include "proxy/session/session.h"

#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/message.h"
#include "proxy/session/requests.h"

enum {
    LARGEST_READ_REPLY = 1024
};

Session *
session_new(Context *context, int fd)
{
    Session *session = memory_checked(calloc(1, sizeof *session));
    session->context = context;
    session->client.fd = fd;
    session->server.fd = -1;
    session->tracker = tracker_start();
    registry_start(&session->registry);
    atomic_fetch_add(&context->sessions, 1);
    return session;
}

void
session_free(Session *session)
{
    Context *context = session->context;
    keys_remove(context->keys, session->key);
    task_destroy(&session->task);
    atomic_fetch_sub(&context->admitted, session->admitted);
    stream_close(&session->server);
    stream_close(&session->client);
    tracker_free(&session->tracker);
    intercepted_free(&session->intercepted);
    registry_free(&session->registry);
    reply_filter_free(&session->filters);
    writes_free(&session->writes);
    definition_cache_clear(&session->definition_cache);
    free(session->database);
    free(session->login);
    free(session);
    atomic_fetch_sub(&context->sessions, 1);
}

bool
session_reads_reply(const Message *reply)
{
    return (reply->type == REPLY_READY || reply->type == REPLY_PARAMETER_STATUS ||
            reply->type == REPLY_KEY_DATA || reply->type == REPLY_COMMAND_COMPLETE) &&
           reply->size <= LARGEST_READ_REPLY;
}

static void
note_parameter(Session *session, Fields fields)
{
    const char *name = wire_read_string(&fields);
    const char *value = wire_read_string(&fields);
    if (strcmp(name, "client_encoding") == 0)
        session->text_rules.encoding = pg_char_to_encoding(value);
    else if (strcmp(name, "server_encoding") == 0)
        session->text_rules.server_encoding = pg_char_to_encoding(value);
    else if (strcmp(name, "application_name") == 0)
        session->dumps = strcmp(value, "pg_dump") == 0;
    else if (strcmp(name, "standard_conforming_strings") == 0)
        session->text_rules.backslash_escapes = strcmp(value, "off") == 0;
    else if (strcmp(name, "in_hot_standby") == 0)
        session->writes.standby = strcmp(value, "on") == 0;
}

static void
note_key(Session *session, Fields fields)
{
    Keys *keys = session->context->keys;
    keys_remove(keys, session->key);
    session->key = keys_add(keys, fields.next, fields.left, &session->target, &session->cancels,
                            &session->task);
}

static void
note_transaction_end(Session *session, uint64_t request)
{
    intercepted_end_transaction(&session->intercepted, request);
    if (session->wake_pending)
        scheduler_wake(session->context->scheduler, session->database);
    session->wake_pending = false;
}

void
session_note_reply(Session *session, const Message *reply)
{
    uint64_t request = session->tracker.current;
    tracker_reply(&session->tracker, reply);
    requests_answered(session, reply, request);
    switch (reply->type) {
    case REPLY_PARSE_COMPLETE:
    case REPLY_BIND_COMPLETE:
    case REPLY_CLOSE_COMPLETE:
        intercepted_confirm(&session->intercepted, request);
        break;
    case REPLY_READY:
        if (session->tracker.status == TRANSACTION_IDLE)
            note_transaction_end(session, request);
        break;
    case REPLY_PARAMETER_STATUS:
        if (session_reads_reply(reply))
            note_parameter(session, wire_fields(reply));
        break;
    case REPLY_KEY_DATA:
        if (session_reads_reply(reply))
            note_key(session, wire_fields(reply));
        break;
    default:
        break;
    }
}

bool
session_is_idle(const Session *session)
{
    const Tracker *tracker = &session->tracker;
    return tracker_is_drained(tracker) && tracker->status == TRANSACTION_IDLE &&
           !tracker->unsynced && !session->request_rest && !session->reply_rest &&
           !buffer_length(&session->client.in) && !stream_is_backed_up(&session->client);
}

void
session_send_fatal(Session *session, const Error *error)
{
    if (session->reply_rest)
        return;
    Buffer report = {0};
    message_put_error(&report, "FATAL", error);
    stream_send(&session->client, buffer_data(&report), buffer_length(&report));
    buffer_free(&report);
}

void
session_terminate(Session *session)
{
    static const Error stopping = {.sqlstate = SQLSTATE_ADMIN_SHUTDOWN,
                                   .message = "terminating connection because Freshet is stopping"};
    if (!session->server.ended)
        session_send_fatal(session, &stopping);
    session->server.ended = true;
}
