/* All that differs between Linux and macOS. */
#ifndef PROXY_NET_PLATFORM_H
#define PROXY_NET_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/un.h>

/* The TCP option for the idle seconds before the first keepalive probe. */
extern const int platform_keepalive_idle;

/* The user at the other end of a Unix socket. */
bool platform_peer_user(int fd, uid_t *user);

/*
 * The address of a Unix socket by which this user's processes find each other: abstract on Linux,
 * and elsewhere a temporary file. Of a name that is too long, the end is kept.
 */
struct sockaddr_un platform_local_address(const char *name);

/* Memory for a stack, which costs only the pages that are touched. NULL on failure. */
void *platform_map_stack(size_t size);

#endif
