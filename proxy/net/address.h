/* Socket addresses: IPv4, IPv6 and Unix. */
#ifndef PROXY_NET_ADDRESS_H
#define PROXY_NET_ADDRESS_H

#include <sys/socket.h>

#include "base/error.h"
#include "base/list.h"

typedef struct Address {
    struct sockaddr_storage storage;
    socklen_t length;
} Address;

/*
 * Adds the Address of each meaning of a host, named as for libpq: a name, a number, or the
 * directory of a Unix socket. NULL means every interface. It may block on DNS.
 */
bool address_resolve(const char *host, const char *port, List *addresses, Error *error);

const char *address_text(Arena *arena, const Address *address);

bool address_is_unix(const Address *address);

/* Whether only this machine can reach it. */
bool address_is_local(const Address *address);

/* The file of a Unix socket, or NULL. */
const char *address_path(const Address *address);

/* Sets the options that every TCP connection of the proxy has. */
void address_tune_socket(const Address *address, int fd);

#endif
