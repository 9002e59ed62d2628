/* Finds sessions by their cancel keys, which are the server's own. Safe from any thread. */
#ifndef PROXY_SESSION_KEYS_H
#define PROXY_SESSION_KEYS_H

#include <stdatomic.h>

#include "proxy/net/dial.h"

typedef struct Keys Keys;
typedef struct Key Key;

Keys *keys_new(void);
void keys_free(Keys *keys);

/* The last three arguments must last until the key is removed. NULL if it is already there. */
Key *keys_add(Keys *keys, const char *bytes, size_t length, const Target *target,
              atomic_bool *cancelled, Task *task);
void keys_remove(Keys *keys, Key *key);

/* If the key is known, raises its session's flag and tells which server that session uses. */
void keys_cancel(Keys *keys, const char *bytes, size_t length, Target *target);

/* If the key is known, wakes its session's task, which may be parked with the server idle. */
void keys_wake(Keys *keys, const char *bytes, size_t length);

#endif
