/* The main thread of a running proxy: it accepts clients, and acts on signals. */
#ifndef PROXY_SERVE_H
#define PROXY_SERVE_H

#include "proxy/net/listener.h"
#include "proxy/session/context.h"

typedef struct Entrances {
    List clients; /* of Listener */
    List scrapers;
} Entrances;

/* Blocks the signals that serve() reads. Call it before any thread is started. */
void serve_block_signals(void);

/*
 * Returns once every session is closed: at once after SIGINT, or after the drain that SIGTERM or a
 * successor starts. False if it could not begin.
 */
bool serve(Context *context, Entrances *entrances, Error *error);

#endif
