/*
 * In the extended protocol the client's statement is prepared as it was sent, so the server gives
 * it its own types, description and errors. If the statement must log its keys, then a rewritten
 * statement is prepared beside it, and is bound in its place.
 */
#ifndef PROXY_SESSION_REWRITTEN_H
#define PROXY_SESSION_REWRITTEN_H

#include "proxy/session/session.h"

/* Brings a statement's access sets and rewritten text up to date. `scanned` may be NULL. */
void rewritten_examine(Session *session, Prepared *prepared, const AccessSet *scanned);

/* If it is, the caller is expected to bind it. */
bool rewritten_is_usable(Session *session, const Prepared *prepared);

/* Adds the requests that replace a Bind. False if `rest`, the part after its names, is bad. */
bool rewritten_bind(Session *session, Prepared *prepared, const char *portal, Fields rest,
                    Buffer *requests);

/* Adds a Close for each rewritten statement whose original is gone, if that can go first. */
void rewritten_close_orphans(Session *session, Buffer *requests, const Message *request);

/* The server has answered a Parse, which may be that of a rewritten statement. */
void rewritten_confirm(Session *session, uint64_t request);

#endif
