/* The main thread of a running proxy: it accepts clients, and acts on signals. */
#ifndef PROXY_SERVE_H
#define PROXY_SERVE_H

#include "proxy/net/listener.h"
#include "proxy/session/context.h"

typedef struct Listeners {
    List clients; /* of Listener */
    List scrapers;
} Listeners;

/* Keeps signals waiting for serve(), and away from other threads. Call it before any is started. */
void serve_block_signals(void);

/*
 * Returns once every session is closed: at once after SIGINT, or after the drain that SIGTERM or a
 * successor starts. False if it could not begin.
 */
bool serve(Context *context, Listeners *listeners, Error *error);

#endif
