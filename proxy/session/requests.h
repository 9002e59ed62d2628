/*
 * Examines the requests that are passed on: notes what they write, rewrites those that must log
 * their keys, and picks out the reads that may have to wait. Each function may be called again for
 * the same request, and has no effect until it says to pass it on or to replace it.
 */
#ifndef PROXY_SESSION_REQUESTS_H
#define PROXY_SESSION_REQUESTS_H

#include "proxy/session/intercept.h"

Interception requests_query(Session *session, const char *text, size_t length, Buffer *replacement);
Interception requests_parse(Session *session, const char *name, Piece piece, Fields types);

/* `rest` is what has arrived after the two names. */
Interception requests_bind(Session *session, const Message *request, const char *portal,
                           const char *statement, Fields rest, Buffer *replacement);

/* For Describe, Execute and Close. */
Interception requests_refer(Session *session, const Message *request, Buffer *replacement);

/* A fast-path call. Its function stands in the map by its OID, and the text is a call of that. */
Interception requests_call(Session *session, const Message *request);
const char *requests_call_text(Arena *arena, const Message *request);

/* Given a Parse or a Bind in the client's input, notes whether it starts a batch. */
void requests_look_ahead(Session *session, const Message *request);

/* Whether a statement that is about to be sent must be deferred first. */
bool requests_may_wait(Session *session, const AccessSet *access);

/* A Query or a Parse that is passed on unread. */
void requests_unread(Session *session, const Message *request);

/* Notes one statement that is sent as it is. */
void requests_note(Session *session, Piece piece, const AccessSet *access);

Reading requests_reading(Session *session);

/* Keeps the session's writes and the registry in step with a reply to `request`. */
void requests_answered(Session *session, const Message *reply, uint64_t request);

#endif
