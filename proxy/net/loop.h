/*
 * A libevent loop on a thread of its own. Only that thread touches its events, so the base has no
 * lock for every query to take. Other threads post jobs to it.
 */
#ifndef PROXY_NET_LOOP_H
#define PROXY_NET_LOOP_H

#include <event2/event.h>

#include "base/pool.h"

typedef struct Loop Loop;

/* NULL on failure. */
Loop *loop_start(void);

struct event_base *loop_base(const Loop *loop);

/* Has the loop run a job, in order, unless it is posted already. Safe from any thread. */
void loop_post(Loop *loop, Work *job);

/* Takes a job back, if it is posted. */
void loop_withdraw(Loop *loop, Work *job);

/* Waits until something on the loop has called event_base_loopbreak(), and frees it. */
void loop_join(Loop *loop);

#endif
