/* Passes on what a session's streams have received, in one write each way. It never blocks. */
#ifndef PROXY_SESSION_RELAY_H
#define PROXY_SESSION_RELAY_H

#include "proxy/session/session.h"

/*
 * Returns true if it stopped at a request that must be deferred, which is then first in the input.
 */
bool relay_requests(Session *session);

/* Passes on only what a COPY in progress is waiting for, and the rest of a started message. */
void relay_copy_data(Session *session);

void relay_replies(Session *session);

/* Back-pressure: whether to take more from each side. */
bool relay_wants_requests(const Session *session);
bool relay_wants_replies(const Session *session);

#endif
