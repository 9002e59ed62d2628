/* Finds sessions by their cancel keys, which are the server's own. Safe from any thread. */
#ifndef PROXY_SESSION_KEYS_H
#define PROXY_SESSION_KEYS_H

#include <stdatomic.h>

#include "proxy/net/dial.h"

typedef struct Keys Keys;
typedef struct Key Key;

/* What a session knows of the cancel requests for it. */
typedef struct Cancels {
    atomic_bool pending;   /* one has yet to fail a statement */
    atomic_int forwarding; /* those on their way to the server */
} Cancels;

Keys *keys_new(void);
void keys_free(Keys *keys);

/* The last three arguments must last until the key is removed. NULL if it is already there. */
Key *keys_add(Keys *keys, const char *bytes, size_t length, const Target *target, Cancels *cancels,
              Task *task);
void keys_remove(Keys *keys, Key *key);

/* If the key is known, tells its session of a cancel request, and says which server that uses. */
void keys_start_cancel(Keys *keys, const char *bytes, size_t length, Target *target);

/* Follows the forwarding, and wakes the session's task, which may be parked with the server idle.
 */
void keys_finish_cancel(Keys *keys, const char *bytes, size_t length);

#endif
