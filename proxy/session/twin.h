/*
 * In the extended protocol the client's statement is prepared as it was sent, so the server gives
 * it its own types, description and errors. If the statement must log its keys, then a rewritten
 * twin is bound in its place.
 */
#ifndef PROXY_SESSION_TWIN_H
#define PROXY_SESSION_TWIN_H

#include "proxy/session/session.h"

/* As footprint_skim, for the text of a Parse. */
void twin_skim(const Reading *reading, const char *text, Footprint *footprint);

/* Brings a statement's footprints and twin up to date with the map. `skimmed` may be NULL. */
void twin_examine(Session *session, Prepared *prepared, const Footprint *skimmed);

/* If it is, the caller is expected to bind it. */
bool twin_is_usable(Session *session, const Prepared *prepared);

/* Adds the requests that replace a Bind. False if `rest`, the part after its names, is bad. */
bool twin_bind(Session *session, Prepared *prepared, const char *portal, Fields rest,
               Buffer *requests);

/* Adds a Close for each twin that has lost its statement, if they can go before this request. */
void twin_close_orphans(Session *session, Buffer *requests, const Message *request);

/* The server has answered a Parse, which may be a twin's. */
void twin_confirm(Session *session, uint64_t request);

#endif
