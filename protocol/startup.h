/* The packets that open a connection, and the negotiation of the protocol version. */
#ifndef PROTOCOL_STARTUP_H
#define PROTOCOL_STARTUP_H

#include "base/error.h"
#include "base/list.h"
#include "protocol/wire.h"

enum {
    STARTUP_SMALLEST = 8,
    STARTUP_LARGEST = 10004, /* the server's own limit */
    STARTUP_KEY_LARGEST = 4 + 256,
};

typedef enum {
    STARTUP_LOGIN,
    STARTUP_CANCEL,
    STARTUP_TLS,
    STARTUP_GSS,
} StartupKind;

typedef struct Startup {
    StartupKind kind;
    const char *packet; /* what to send to the server */
    size_t size;

    const char *key; /* STARTUP_CANCEL: the process id and the secret */
    size_t key_length;

    const char *user; /* STARTUP_LOGIN, as are the rest */
    const char *database;
    bool replication;
    uint32_t version; /* no newer than the proxy knows */
    bool lowered;     /* the client asked for a newer one */
    List extensions;  /* names of protocol options, which were left out of `packet` */
} Startup;

/* Reads a whole packet, length included. The result lives in error->arena. */
bool startup_parse(const char *packet, size_t size, Startup *startup, Error *error);

/*
 * Writes the one NegotiateProtocolVersion that the client is owed, if any: for what the proxy
 * declined, merged with the server's own message unless that is NULL.
 */
void startup_put_negotiation(Buffer *buffer, const Startup *startup, const Message *from_server);

void startup_put_tls_request(Buffer *buffer);

#endif
