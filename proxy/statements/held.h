/* Runs the request that relay_requests stopped at. It blocks, so it belongs on a worker thread. */
#ifndef PROXY_STATEMENTS_HELD_H
#define PROXY_STATEMENTS_HELD_H

#include "proxy/session/session.h"

/* Afterwards the session can be relayed again. */
void held_run(Session *session);

#endif
