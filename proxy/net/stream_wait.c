/* Waiting on streams, for code in a task. */
#include "proxy/net/stream_wait.h"

#include <errno.h>

#include "proxy/net/address.h"

static TaskSocket
socket_of(Interest interest)
{
    const Stream *stream = interest.stream;
    if (!stream)
        return (TaskSocket){.fd = -1};
    return (TaskSocket){stream->fd, (short)((interest.read && !stream->ended ? EV_READ : 0) |
                                            (stream_is_backed_up(stream) ? EV_WRITE : 0))};
}

static void
transfer(Stream *stream, short ready)
{
    if (ready & EV_WRITE)
        stream_flush(stream);
    if (ready & EV_READ)
        stream_read(stream);
}

bool
wait_for_either(Interest one, Interest other, Deadline deadline)
{
    TaskSocket sockets[] = {socket_of(one), socket_of(other)};
    if ((!sockets[0].events && !sockets[1].events) ||
        !task_wait(deadline.task, sockets, 2, deadline.at))
        return false;
    transfer(one.stream, sockets[0].events);
    transfer(other.stream, sockets[1].events);
    return true;
}

bool
wait_for_input(Stream *stream, size_t length, Deadline deadline)
{
    while (buffer_length(&stream->in) < length)
        if (!wait_for_either((Interest){stream, true}, (Interest){0}, deadline))
            return false;
    return true;
}

bool
wait_until_sent(Stream *stream, Deadline deadline)
{
    while (stream_is_backed_up(stream))
        if (!wait_for_either((Interest){stream, false}, (Interest){0}, deadline))
            return false;
    return !stream->broken;
}

bool
wait_for_handshake(Stream *stream, Deadline deadline)
{
    while (!SSL_is_init_finished(stream->tls))
        if (!wait_for_either((Interest){stream, true}, (Interest){0}, deadline))
            return false;
    return true;
}

int
wait_for_connection(int fd, Deadline deadline)
{
    for (;;) {
        TaskSocket socket = {fd, EV_WRITE};
        if (!task_wait(deadline.task, &socket, 1, deadline.at))
            return ETIMEDOUT;
        if (socket.events)
            return address_connect_result(fd);
    }
}
