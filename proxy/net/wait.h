/* Blocking on streams, for worker threads. */
#ifndef PROXY_NET_WAIT_H
#define PROXY_NET_WAIT_H

#include "proxy/net/stream.h"

/* When to give up. */
typedef struct Patience {
    int stop_fd;     /* becomes readable when the program stops */
    double deadline; /* by clock_now(), or INFINITY */
} Patience;

typedef struct Watch {
    Stream *stream; /* or NULL */
    bool read;
} Watch;

/*
 * Waits until some queued output can be sent or some wanted input has come, and moves it. Each of
 * these functions returns false if patience runs out, or if what it waits for can no longer happen.
 */
bool wait_for_either(Watch one, Watch other, Patience patience);

bool wait_for_input(Stream *stream, size_t length, Patience patience);
bool wait_until_sent(Stream *stream, Patience patience);
bool wait_for_handshake(Stream *stream, Patience patience);

/* Waits for the outcome of a non-blocking connect(). Returns it as an errno value. */
int wait_for_connection(int fd, Patience patience);

#endif
