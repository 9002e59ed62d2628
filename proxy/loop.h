/* An event loop on a thread of its own, which relays sessions. Safe from any thread. */
#ifndef PROXY_LOOP_H
#define PROXY_LOOP_H

#include "proxy/pool.h"
#include "proxy/session/session.h"

typedef struct Loop Loop;

/* `pool` runs the stream table statements. NULL on failure. */
Loop *loop_start(Pool *pool, Error *error);

/* Takes over a session that has logged in. */
void loop_adopt(Loop *loop, Session *session);

/* From now on, closes each session when it is idle. */
void loop_drain(Loop *loop);

/* Closes every session, and frees the loop. The pool must have stopped. */
void loop_stop(Loop *loop);

#endif
