/*
 * A client and its own connection to the server. One thread has a session at a time: a worker for
 * the login, then an event loop, which lends it to a worker for each stream table statement.
 */
#ifndef PROXY_SESSION_SESSION_H
#define PROXY_SESSION_SESSION_H

#include "protocol/marks.h"
#include "protocol/tracker.h"
#include "proxy/dml/amend.h"
#include "proxy/dml/ledger.h"
#include "proxy/dml/splitter.h"
#include "proxy/session/context.h"
#include "proxy/session/placeholder.h"

typedef struct Session {
    Context *context;
    Stream client;
    Stream server;
    size_t request_rest; /* bytes still to come of the message that is being passed on */
    size_t reply_rest;

    Tracker tracker;
    Marks marks;
    Registry registry;
    Amendments amendments;
    Ledger ledger;
    Recall recall;
    TextRules text_rules;
    bool dumps;        /* the client is pg_dump, which must get even a broken table's rows */
    bool cleared;      /* a worker has found that the next request need not be held again */
    bool opaque;       /* a replication connection, of which no message is looked at */
    bool wake_pending; /* the scheduler will have work once the transaction ends */
    bool admitted;

    char *database;
    char *login;
    PlaceholderToken token;
    Target target;
    Key *key;              /* or NULL */
    atomic_bool cancelled; /* raised from any thread */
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
