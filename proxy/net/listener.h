/* The sockets on which clients arrive. */
#ifndef PROXY_NET_LISTENER_H
#define PROXY_NET_LISTENER_H

#include "conf/settings.h"
#include "proxy/net/address.h"
#include "proxy/net/takeover.h"

typedef struct Listener {
    Address address;
    const char *text;
    Takeover sockets;
    bool shared; /* with another process, so its socket file is not ours to remove */
} Listener;

/* Adds a Listener for each address of a setting. They need closing even on failure. */
bool listeners_open(const Setting *setting, bool take_over, List *listeners, Error *error);

/* Logs "`activity` on" each address, and tells any predecessor to drain. */
void listeners_announce(const List *listeners, const char *activity);

bool listeners_are_local(const List *listeners);

void listeners_close(List *listeners);

#endif
