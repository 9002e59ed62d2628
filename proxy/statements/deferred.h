/* Runs the request that relay_requests stopped at. It belongs in the session's task. */
#ifndef PROXY_STATEMENTS_DEFERRED_H
#define PROXY_STATEMENTS_DEFERRED_H

#include "proxy/session/session.h"

/* Afterwards the session can be relayed again. */
void deferred_run(Session *session);

#endif
