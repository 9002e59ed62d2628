/* Hands a listening socket from a running process to its successor. */
#include "proxy/net/takeover.h"

#include <stdalign.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    HANDED = 2, /* the listening socket and the door */
    ANSWER_SECONDS = 5,
};

typedef struct Parcel {
    char byte;
    struct iovec content;
    alignas(struct cmsghdr) char control[CMSG_SPACE(HANDED * sizeof(int))];
    struct msghdr message;
} Parcel;

static void
parcel_start(Parcel *parcel)
{
    *parcel = (Parcel){.content = {&parcel->byte, 1}};
    parcel->message = (struct msghdr){.msg_iov = &parcel->content,
                                      .msg_iovlen = 1,
                                      .msg_control = parcel->control,
                                      .msg_controllen = sizeof parcel->control};
}

/* Of an address that is too long for the name, the end is kept, as it holds the port. */
static struct sockaddr_un
door_name(const char *address)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    size_t length = strlen(address);
    (void)snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "freshet:%.96s",
                   address + (length > 96 ? length - 96 : 0));
    return name;
}

/* Abstract sockets have no permissions, so both sides check who the other is. */
static bool
is_same_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

static void
close_descriptor(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

bool
takeover_open_door(Takeover *takeover, const char *address)
{
    struct sockaddr_un name = door_name(address);
    takeover->door = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (takeover->door >= 0 && bind(takeover->door, (struct sockaddr *)&name, sizeof name) == 0 &&
        listen(takeover->door, 1) == 0)
        return true;
    close_descriptor(&takeover->door);
    return false;
}

void
takeover_answer(Takeover *takeover)
{
    int peer = accept4(takeover->door, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (peer < 0 || !is_same_user(peer)) {
        close_descriptor(&peer);
        return;
    }
    Parcel parcel;
    parcel_start(&parcel);
    int handed[HANDED] = {takeover->listening, takeover->door};
    struct cmsghdr *header = (struct cmsghdr *)parcel.control;
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof handed);
    memcpy(CMSG_DATA(header), handed, sizeof handed);
    (void)sendmsg(peer, &parcel.message, MSG_NOSIGNAL); /* a failure shows in takeover_hear */
    close_descriptor(&takeover->peer);
    takeover->peer = peer;
}

bool
takeover_hear(Takeover *takeover)
{
    char byte;
    bool ready = recv(takeover->peer, &byte, 1, 0) == 1;
    close_descriptor(&takeover->peer);
    return ready;
}

static bool
receive_sockets(Takeover *takeover)
{
    struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    Parcel parcel;
    parcel_start(&parcel);
    int handed[HANDED];
    const struct cmsghdr *header = (const struct cmsghdr *)parcel.control;
    if (setsockopt(takeover->peer, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        recvmsg(takeover->peer, &parcel.message, MSG_CMSG_CLOEXEC) != 1 ||
        header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(sizeof handed))
        return false;
    memcpy(handed, CMSG_DATA(header), sizeof handed);
    takeover->listening = handed[0];
    takeover->door = handed[1];
    return true;
}

bool
takeover_request(Takeover *takeover, const char *address)
{
    struct sockaddr_un name = door_name(address);
    takeover->peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (takeover->peer >= 0 &&
        connect(takeover->peer, (struct sockaddr *)&name, sizeof name) == 0 &&
        is_same_user(takeover->peer) && receive_sockets(takeover))
        return true;
    close_descriptor(&takeover->peer);
    return false;
}

void
takeover_complete(Takeover *takeover)
{
    if (takeover->peer >= 0)
        (void)send(takeover->peer, "", 1, MSG_NOSIGNAL);
    close_descriptor(&takeover->peer);
}

void
takeover_close(Takeover *takeover)
{
    close_descriptor(&takeover->listening);
    close_descriptor(&takeover->door);
    close_descriptor(&takeover->peer);
}
