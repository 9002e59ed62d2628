/* Socket addresses. */
#include "proxy/net/address.h"

#include <errno.h>
#include <event2/util.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "proxy/net/platform.h"

/* A peer that has vanished is noticed within two minutes, and its locks are released. */
enum {
    KEEPALIVE_IDLE_SECONDS = 60,
    KEEPALIVE_INTERVAL_SECONDS = 10,
    KEEPALIVE_PROBES = 6,
};

static bool
resolve_unix(const char *directory, const char *port, List *addresses, Error *error)
{
    const char *path = arena_printf(error->arena, "%s/.s.PGSQL.%s", directory, port);
    Address *address = arena_make(error->arena, Address);
    struct sockaddr_un *name = (struct sockaddr_un *)&address->storage;
    if (strlen(path) >= sizeof name->sun_path)
        return error_set(error, SQLSTATE_CONNECTION_FAILURE, "socket path \"%s\" is too long",
                         path);
    name->sun_family = AF_UNIX;
    memcpy(name->sun_path, path, strlen(path));
    address->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    if (*path == '@')
        name->sun_path[0] = '\0';
    list_add(error->arena, addresses, address);
    return true;
}

bool
address_is_name(const char *host)
{
    struct in6_addr number;
    return *host != '/' && *host != '@' && evutil_inet_pton(AF_INET, host, &number) != 1 &&
           evutil_inet_pton(AF_INET6, host, &number) != 1;
}

bool
address_resolve(const char *host, const char *port, List *addresses, Error *error)
{
    if (!*port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > 65535)
        return error_set(error, SQLSTATE_CONNECTION_FAILURE, "invalid port number");
    if (host && (*host == '/' || *host == '@'))
        return resolve_unix(host, port, addresses, error);

    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE | AI_NUMERICSERV};
    struct addrinfo *found;
    int failure = getaddrinfo(host, port, &hints, &found);
    if (failure)
        return error_set(error, SQLSTATE_CONNECTION_FAILURE, "could not resolve host \"%s\": %s",
                         host ? host : "*", gai_strerror(failure));
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next) {
        Address *address = arena_make(error->arena, Address);
        memcpy(&address->storage, entry->ai_addr, entry->ai_addrlen);
        address->length = entry->ai_addrlen;
        list_add(error->arena, addresses, address);
    }
    freeaddrinfo(found);
    return true;
}

bool
address_is_unix(const Address *address)
{
    return address->storage.ss_family == AF_UNIX;
}

const char *
address_path(const Address *address)
{
    const char *path = ((const struct sockaddr_un *)&address->storage)->sun_path;
    return address_is_unix(address) && *path ? path : NULL;
}

const char *
address_text(Arena *arena, const Address *address)
{
    if (address_is_unix(address)) {
        const char *path = ((const struct sockaddr_un *)&address->storage)->sun_path;
        if (*path)
            return arena_strdup(arena, path);
        return path[1] ? arena_printf(arena, "@%s", path + 1) : "[local]";
    }
    char host[NI_MAXHOST] = "?";
    char port[NI_MAXSERV] = "?";
    (void)getnameinfo((const struct sockaddr *)&address->storage, address->length, host,
                      sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return arena_printf(arena, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

bool
address_is_local(const Address *address)
{
    const struct sockaddr_in *four = (const struct sockaddr_in *)&address->storage;
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)&address->storage;
    if (address->storage.ss_family == AF_INET)
        return ntohl(four->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return address_is_unix(address) || IN6_IS_ADDR_LOOPBACK(&six->sin6_addr);
}

static void
set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

int
address_socket(const Address *address)
{
    int fd = socket(address->storage.ss_family, SOCK_STREAM, 0);
    if (fd < 0)
        return fd;
    evutil_make_socket_nonblocking(fd);
    evutil_make_socket_closeonexec(fd);
    if (address_is_unix(address))
        return fd;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, platform_keepalive_idle, KEEPALIVE_IDLE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    return fd;
}

int
address_connect(const Address *address, int *fd)
{
    *fd = address_socket(address);
    bool connected =
        *fd >= 0 && connect(*fd, (const struct sockaddr *)&address->storage, address->length) == 0;
    return connected ? 0 : errno;
}

int
address_connect_result(int fd)
{
    int failure = 0;
    socklen_t size = sizeof failure;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 ? failure : errno;
}
