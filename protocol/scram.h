/* The client's side of SCRAM-SHA-256-PLUS (RFC 5802, 7677), as PostgreSQL uses it. */
#ifndef PROTOCOL_SCRAM_H
#define PROTOCOL_SCRAM_H

#include "base/error.h"
#include "protocol/wire.h"

#define SCRAM_MECHANISM_PLUS "SCRAM-SHA-256-PLUS"

enum {
    SCRAM_KEY_SIZE = 32,
    SCRAM_MOST_ITERATIONS = 1000000,
};

/* The caller sets all but the signature. Results live in error->arena. */
typedef struct Scram {
    const char *nonce;            /* printable, with no comma */
    const unsigned char *binding; /* the hash of the server's certificate */
    size_t binding_length;
    int most_iterations; /* bounds the work that a server can ask for */
    Error *error;

    const char *server_signature; /* what the server must prove, once the password is known */
} Scram;

/* A fresh random nonce. */
const char *scram_nonce(Arena *arena);

const char *scram_first(const Scram *scram);

/* Answers the server's first message, or returns NULL. */
const char *scram_final(Scram *scram, const char *password, Fields server_first);

/* Checks from its final message that the server knew the password. */
bool scram_verify(const Scram *scram, Fields server_final);

#endif
