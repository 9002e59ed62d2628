/* What all sessions share. Its parts are fixed once the program serves, or are thread-safe. */
#ifndef PROXY_SESSION_CONTEXT_H
#define PROXY_SESSION_CONTEXT_H

#include <poll.h>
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
    int stop_fd;     /* becomes readable when the program stops */

    atomic_int sessions; /* from accept to close */
    atomic_int admitted; /* those that count towards max_connections */
} Context;

static inline bool
context_is_stopping(const Context *context)
{
    return poll(&(struct pollfd){.fd = context->stop_fd, .events = POLLIN}, 1, 0) > 0;
}

#endif
