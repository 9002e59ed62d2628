/* What all sessions share. Its parts are fixed once the program serves, or are thread-safe. */
#ifndef PROXY_SESSION_CONTEXT_H
#define PROXY_SESSION_CONTEXT_H

#include <stdatomic.h>

#include "dvm/commands/command.h"
#include "dvm/refresh/scheduler.h"
#include "proxy/net/dial.h"
#include "proxy/session/keys.h"

typedef struct Context {
    const Settings *settings;
    Upstream upstream;
    CommandSettings commands;
    Scheduler *scheduler;
    Keys *keys;
    bool only_local; /* no listener can be reached from another machine */

    /* A task gives their thread back whenever it waits for its session's sockets. */
    Pool *login_pool;   /* name resolution, the choice of a host, and SCRAM's key derivation */
    Pool *command_pool; /* stream table statements, and parsing long reads */

    atomic_bool stopping;
    atomic_int sessions; /* from accept to close */
    atomic_int admitted; /* those that count towards max_connections */
} Context;

static inline bool
context_is_stopping(const Context *context)
{
    return atomic_load(&context->stopping);
}

#endif
