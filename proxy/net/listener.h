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

/* Adds a Listener for each address of the listen setting. They need closing even on failure. */
bool listeners_open(const Settings *settings, List *listeners, Error *error);

/* Logs the addresses, and tells any predecessor to drain. */
void listeners_announce(const List *listeners);

bool listeners_are_local(const List *listeners);

void listeners_close(List *listeners);

#endif
