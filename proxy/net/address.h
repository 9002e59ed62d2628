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

/* Whether address_resolve would have to ask the resolver about this host. */
bool address_is_name(const char *host);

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

/* A non-blocking socket for it, with the options that every connection has. -1 and errno if not. */
int address_socket(const Address *address);

/* Makes such a socket, or -1, and starts to connect it. Returns 0 or an errno value. */
int address_connect(const Address *address, int *fd);

/* After EINPROGRESS, once the socket is writable: 0 or an errno value. */
int address_connect_result(int fd);

#endif
