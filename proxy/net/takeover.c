/* Hands a listening socket from a running process to its successor. */
#include "proxy/net/takeover.h"

#include <event2/util.h>
#include <stdalign.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "proxy/net/platform.h"

enum {
    HANDED = 2, /* the listening socket and the control socket */
    ANSWER_SECONDS = 5,
};

typedef struct DescriptorMessage {
    char byte;
    struct iovec content;
    alignas(struct cmsghdr) char control[CMSG_SPACE(HANDED * sizeof(int))];
    struct msghdr message;
} DescriptorMessage;

static void
start_message(DescriptorMessage *handover)
{
    *handover = (DescriptorMessage){.content = {&handover->byte, 1}};
    handover->message = (struct msghdr){.msg_iov = &handover->content,
                                        .msg_iovlen = 1,
                                        .msg_control = handover->control,
                                        .msg_controllen = sizeof handover->control};
}

static int
open_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd >= 0)
        evutil_make_socket_closeonexec(fd);
    return fd;
}

/* Abstract sockets have no permissions, so both sides check who the other is. */
static bool
is_same_user(int fd)
{
    uid_t peer;
    return platform_peer_user(fd, &peer) && peer == geteuid();
}

static void
close_descriptor(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

bool
takeover_open_control(Takeover *takeover, const char *address)
{
    struct sockaddr_un name = platform_local_address(address);
    if (*name.sun_path) /* the caller has just bound the address, so such a file is stale */
        unlink(name.sun_path);
    takeover->control = open_socket();
    if (takeover->control >= 0 && evutil_make_socket_nonblocking(takeover->control) == 0 &&
        bind(takeover->control, (struct sockaddr *)&name, sizeof name) == 0 &&
        listen(takeover->control, 1) == 0)
        return true;
    close_descriptor(&takeover->control);
    return false;
}

void
takeover_answer(Takeover *takeover, int peer)
{
    if (!is_same_user(peer)) {
        close_descriptor(&peer);
        return;
    }
    DescriptorMessage handover;
    start_message(&handover);
    int handed[HANDED] = {takeover->listening, takeover->control};
    struct cmsghdr *header = (struct cmsghdr *)handover.control;
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof handed);
    memcpy(CMSG_DATA(header), handed, sizeof handed);
    (void)sendmsg(peer, &handover.message, MSG_NOSIGNAL); /* a failure shows in the reply */
    close_descriptor(&takeover->peer);
    takeover->peer = peer;
}

bool
takeover_is_complete(Takeover *takeover)
{
    char byte;
    bool ready = recv(takeover->peer, &byte, 1, 0) == 1;
    close_descriptor(&takeover->peer);
    return ready;
}

static bool
receive_sockets(Takeover *takeover)
{
    struct timeval limit = {.tv_sec = ANSWER_SECONDS};
    DescriptorMessage handover;
    start_message(&handover);
    int handed[HANDED];
    const struct cmsghdr *header = (const struct cmsghdr *)handover.control;
    if (setsockopt(takeover->peer, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) != 0 ||
        recvmsg(takeover->peer, &handover.message, 0) != 1 || header->cmsg_type != SCM_RIGHTS ||
        header->cmsg_len != CMSG_LEN(sizeof handed))
        return false;
    memcpy(handed, CMSG_DATA(header), sizeof handed);
    for (int i = 0; i < HANDED; i++)
        evutil_make_socket_closeonexec(handed[i]);
    takeover->listening = handed[0];
    takeover->control = handed[1];
    return true;
}

bool
takeover_request(Takeover *takeover, const char *address)
{
    struct sockaddr_un name = platform_local_address(address);
    takeover->peer = open_socket();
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
    close_descriptor(&takeover->control);
    close_descriptor(&takeover->peer);
}
