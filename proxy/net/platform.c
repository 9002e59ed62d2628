/* All that differs between Linux and macOS. */
#include "proxy/net/platform.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static const char *
last_bytes(const char *text, size_t most)
{
    size_t length = strlen(text);
    return text + (length > most ? length - most : 0);
}

#ifdef __linux__

const int platform_keepalive_idle = TCP_KEEPIDLE;

static const int STACK_FLAGS = MAP_NORESERVE | MAP_STACK;

bool
platform_peer_user(int fd, uid_t *user)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    *user = peer.uid;
    return true;
}

struct sockaddr_un
platform_local_address(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "freshet:%.96s",
                   last_bytes(name, 96));
    return address;
}

static void
avoid_huge_pages(void *memory, size_t size)
{
    (void)madvise(memory, size, MADV_NOHUGEPAGE);
}

#else

const int platform_keepalive_idle = TCP_KEEPALIVE;

static const int STACK_FLAGS = 0;

bool
platform_peer_user(int fd, uid_t *user)
{
    return getpeereid(fd, user, &(gid_t){0}) == 0;
}

struct sockaddr_un
platform_local_address(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char directory[64] = "/tmp/";
    (void)confstr(_CS_DARWIN_USER_TEMP_DIR, directory, sizeof directory);
    (void)snprintf(
        address.sun_path, sizeof address.sun_path, "%sfreshet:%s", directory,
        last_bytes(name, sizeof address.sun_path - strlen(directory) - sizeof "freshet:"));
    for (char *slash; (slash = strchr(address.sun_path + strlen(directory), '/'));)
        *slash = ':';
    return address;
}

static void
avoid_huge_pages(void *memory, size_t size)
{
    (void)memory, (void)size;
}

#endif

void *
platform_map_stack(size_t size)
{
    void *stack =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | STACK_FLAGS, -1, 0);
    if (stack == MAP_FAILED)
        return NULL;
    avoid_huge_pages(stack, size);
    return stack;
}
