/*
 * Hands a listening socket from a running process to its successor. The socket is never closed, so
 * no connection is refused, and none that waits in its queue is lost.
 *
 * Beside each listener is a control socket: a Unix socket that is named after the address. A
 * successor of the same user connects to it, is given both sockets, and sends one byte when it is
 * ready to serve.
 */
#ifndef PROXY_NET_TAKEOVER_H
#define PROXY_NET_TAKEOVER_H

#include <stdbool.h>

/* Each descriptor is -1 where there is none. */
typedef struct Takeover {
    int listening;
    int control;
    int peer; /* the predecessor or the successor, while a takeover is under way */
} Takeover;

/* The first process's side. */
bool takeover_open_control(Takeover *takeover, const char *address);
/* Takes over a connection that was accepted on the control socket. */
void takeover_answer(Takeover *takeover, int peer);
/* Call when the peer is readable. Returns whether it has taken over. */
bool takeover_is_complete(Takeover *takeover);

/* The successor's side. False if no process of this user is listening there. */
bool takeover_request(Takeover *takeover, const char *address);
void takeover_complete(Takeover *takeover);

void takeover_close(Takeover *takeover);

#endif
