/*
 * A non-blocking socket with its two queues, and perhaps TLS. TLS only transforms bytes between the
 * queues and the socket, so it never waits on its own account and holds back no whole record.
 */
#ifndef PROXY_NET_STREAM_H
#define PROXY_NET_STREAM_H

#include <openssl/ssl.h>
#include <stdbool.h>

#include "protocol/buffer.h"

/* Start one as `(Stream){.fd = fd}`. It must not move once it has TLS. */
typedef struct Stream {
    int fd;         /* or -1 */
    bool ended;     /* nothing more will arrive */
    bool broken;    /* nothing more can be sent, and output is discarded */
    bool finishing; /* the peer is told of the end once `out` is empty */
    Buffer in;      /* plain text */
    Buffer out;     /* as it goes on the wire */

    SSL *tls;
    Buffer *records;         /* what TLS has yet to read, during a call */
    unsigned long tls_error; /* why TLS ended the stream, or 0 */
} Stream;

/* Takes what the socket has into `in`, up to 64 kB, in one system call. */
void stream_read(Stream *stream);

/* stream_send is stream_queue followed by stream_flush, which sends what the socket will take. */
void stream_queue(Stream *stream, const void *bytes, size_t length);
void stream_send(Stream *stream, const void *bytes, size_t length);
void stream_flush(Stream *stream);

static inline bool
stream_is_backed_up(const Stream *stream)
{
    return buffer_length(&stream->out) > 0;
}

/* Closes the sending half, after what is queued. */
void stream_finish(Stream *stream);

/* Takes over `tls` and starts the handshake, which stream_read continues. `in` holds its start. */
void stream_start_tls(Stream *stream, SSL *tls);

/* Leaves a stream with no socket, which can be closed again. */
void stream_close(Stream *stream);

#endif
