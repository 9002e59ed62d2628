/*
 * A client and its own connection to the server. It belongs to one event loop, which relays it.
 * For the login, and for each request that is deferred, the session's task has it instead.
 */
#ifndef PROXY_SESSION_SESSION_H
#define PROXY_SESSION_SESSION_H

#include "protocol/intercepted.h"
#include "protocol/tracker.h"
#include "proxy/dml/reply_filter.h"
#include "proxy/dml/scan_cache.h"
#include "proxy/dml/session_writes.h"
#include "proxy/dml/splitter.h"
#include "proxy/session/context.h"
#include "proxy/session/placeholder.h"

typedef struct Session {
    Context *context;
    Task task;
    ScanCache *scan_cache; /* its loop's, so only the relay may use it */
    Stream client;
    Stream server;
    size_t request_rest; /* bytes still to come of the message that is being passed on */
    size_t reply_rest;

    Tracker tracker;
    InterceptedNames intercepted;
    Registry registry;
    ReplyFilters filters;
    SessionWrites writes;
    DefinitionCache definition_cache;
    TextRules text_rules;
    bool dumps;        /* the client is pg_dump, which must get even a broken table's rows */
    bool cleared;      /* the next request was deferred once, and may now be passed on */
    bool opaque;       /* a replication connection, of which no message is looked at */
    bool wake_pending; /* the scheduler will have work once the transaction ends */
    bool admitted;

    char *database;
    char *login;
    PlaceholderToken token;
    Target target;
    Key *key;        /* or NULL */
    Cancels cancels; /* changed from any thread */
} Session;

/* Takes over the client's socket. */
Session *session_new(Context *context, int fd);
void session_free(Session *session);

/* Whether session_note_reply needs all of this reply. */
bool session_reads_reply(const Message *reply);

/* Keeps track of a reply from the server, whether or not the client will get it. */
void session_note_reply(Session *session, const Message *reply);

/* Outside any transaction, with nothing asked or half sent. */
bool session_is_idle(const Session *session);

/* Tells the client why its connection ends, unless that would land inside another message. */
void session_send_fatal(Session *session, const Error *error);

/* Ends the session because the program is stopping, unless the server has ended it already. */
void session_terminate(Session *session);

#endif
