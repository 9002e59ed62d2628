/* Blocking on streams. */
#include "proxy/net/wait.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"

enum {
    STOP,
    FIRST,
    SECOND,
    POLLED
};

static bool
poll_patiently(struct pollfd polled[static POLLED], Patience patience)
{
    polled[STOP] = (struct pollfd){.fd = patience.stop_fd, .events = POLLIN};
    for (;;) {
        double left = patience.deadline - clock_now();
        if (left <= 0)
            return false;
        int ready = poll(polled, POLLED, isinf(left) ? -1 : (int)(left * 1000) + 1);
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return ready > 0 && !polled[STOP].revents;
    }
}

static struct pollfd
interest(Watch watch)
{
    short events = 0;
    if (watch.stream && watch.read && !watch.stream->ended)
        events |= POLLIN;
    if (watch.stream && stream_is_backed_up(watch.stream))
        events |= POLLOUT;
    return (struct pollfd){.fd = events ? watch.stream->fd : -1, .events = events};
}

static void
serve(Watch watch, struct pollfd polled)
{
    if (polled.fd < 0 || !polled.revents)
        return;
    stream_flush(watch.stream);
    if (polled.events & POLLIN && polled.revents != POLLOUT)
        stream_read(watch.stream);
}

bool
wait_for_either(Watch one, Watch other, Patience patience)
{
    struct pollfd polled[POLLED] = {[FIRST] = interest(one), [SECOND] = interest(other)};
    if ((polled[FIRST].fd < 0 && polled[SECOND].fd < 0) || !poll_patiently(polled, patience))
        return false;
    serve(one, polled[FIRST]);
    serve(other, polled[SECOND]);
    return true;
}

bool
wait_for_input(Stream *stream, size_t length, Patience patience)
{
    while (buffer_length(&stream->in) < length)
        if (!wait_for_either((Watch){stream, true}, (Watch){0}, patience))
            return false;
    return true;
}

bool
wait_until_sent(Stream *stream, Patience patience)
{
    while (stream_is_backed_up(stream))
        if (!wait_for_either((Watch){stream, false}, (Watch){0}, patience))
            return false;
    return !stream->broken;
}

bool
wait_for_handshake(Stream *stream, Patience patience)
{
    while (!SSL_is_init_finished(stream->tls))
        if (!wait_for_either((Watch){stream, true}, (Watch){0}, patience))
            return false;
    return true;
}

int
wait_for_connection(int fd, Patience patience)
{
    struct pollfd polled[POLLED] = {[FIRST] = {.fd = fd, .events = POLLOUT}, [SECOND] = {.fd = -1}};
    if (!poll_patiently(polled, patience))
        return ETIMEDOUT;
    int failure = 0;
    socklen_t size = sizeof failure;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 ? failure : errno;
}
