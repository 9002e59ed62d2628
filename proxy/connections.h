/* The sessions that one event loop serves, from accept to close. For the main thread to call. */
#ifndef PROXY_CONNECTIONS_H
#define PROXY_CONNECTIONS_H

#include "proxy/session/session.h"

typedef struct Connections Connections;

/* Starts the loop and its thread. NULL on failure. */
Connections *connections_start(void);

/* Takes over a new session, and logs it in. `listener` must outlive it. */
void connections_adopt(Connections *connections, Session *session, const Address *listener,
                       const Address *peer);

/* From now on, closes each session when it is idle. */
void connections_drain(Connections *connections);

/* Closes every session, waits for the thread, and frees all. */
void connections_stop(Connections *connections);

#endif
