/* A non-blocking socket with its two queues, and perhaps TLS. */
#include "proxy/net/stream.h"

#include <errno.h>
#include <openssl/err.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/arena.h"

enum {
    READ_SIZE = 64 * 1024,
    RECORD_SIZE = 16 * 1024,
    IDLE_OUTPUT_CAPACITY = 2048, /* a larger queue is freed whenever it empties */
};

static BIO_METHOD *queue_method;

static int
read_records(BIO *bio, char *bytes, size_t room, size_t *length)
{
    Buffer *records = ((Stream *)BIO_get_data(bio))->records;
    size_t available = records ? buffer_length(records) : 0;
    *length = available < room ? available : room;
    if (!*length) {
        BIO_set_retry_read(bio);
        return 0;
    }
    BIO_clear_retry_flags(bio);
    memcpy(bytes, buffer_data(records), *length);
    buffer_consume(records, *length);
    return 1;
}

static int
write_records(BIO *bio, const char *bytes, size_t length, size_t *written)
{
    buffer_append(&((Stream *)BIO_get_data(bio))->out, bytes, length);
    *written = length;
    return 1;
}

static long
control_records(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void
make_queue_method(void)
{
    queue_method =
        memory_checked(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "queue"));
    BIO_meth_set_read_ex(queue_method, read_records);
    BIO_meth_set_write_ex(queue_method, write_records);
    BIO_meth_set_ctrl(queue_method, control_records);
}

static void
end_tls(Stream *stream)
{
    stream->tls_error = ERR_peek_error();
    ERR_clear_error();
    stream->ended = true;
}

/* Decrypts every whole record. TLS keeps the start of a further one. */
static void
decrypt(Stream *stream, Buffer *records)
{
    stream->records = records;
    do {
        size_t length = 0;
        if (!SSL_read_ex(stream->tls, buffer_reserve(&stream->in, RECORD_SIZE), RECORD_SIZE,
                         &length)) {
            if (!SSL_want_read(stream->tls))
                end_tls(stream);
            break;
        }
        stream->in.end += length;
    } while (buffer_length(records) || SSL_has_pending(stream->tls));
    stream->records = NULL;
    stream_flush(stream); /* its part of a handshake, or an alert */
}

void
stream_start_tls(Stream *stream, SSL *tls)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_queue_method);
    BIO *bio = memory_checked(BIO_new(queue_method));
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    stream->tls = tls;

    Buffer records = {0};
    buffer_swap(&records, &stream->in);
    decrypt(stream, &records);
    buffer_free(&records);
}

static size_t
receive(Stream *stream, char *bytes)
{
    ssize_t length = recv(stream->fd, bytes, READ_SIZE, 0);
    if (length > 0)
        return (size_t)length;
    if (length == 0 || (errno != EAGAIN && errno != EINTR))
        stream->ended = true;
    return 0;
}

/* It is not inlined, so that a stream without TLS does not pay for its frame. */
__attribute__((noinline)) static void
read_encrypted(Stream *stream)
{
    char bytes[READ_SIZE];
    size_t length = receive(stream, bytes);
    if (length)
        decrypt(stream, &(Buffer){.bytes = bytes, .end = length, .capacity = sizeof bytes});
}

void
stream_read(Stream *stream)
{
    if (stream->tls) {
        read_encrypted(stream);
        return;
    }
    size_t length = receive(stream, buffer_reserve(&stream->in, READ_SIZE));
    stream->in.end += length;
}

/* Returns how many bytes are dealt with: all of them, once the stream is broken. */
static size_t
transmit(Stream *stream, const char *bytes, size_t length)
{
    ssize_t sent = stream->broken ? -1 : send(stream->fd, bytes, length, MSG_NOSIGNAL);
    if (sent >= 0)
        return (size_t)sent;
    stream->broken = stream->broken || (errno != EAGAIN && errno != EINTR);
    return stream->broken ? length : 0;
}

void
stream_flush(Stream *stream)
{
    Buffer *out = &stream->out;
    if (!buffer_length(out))
        return;
    buffer_consume(out, transmit(stream, buffer_data(out), buffer_length(out)));
    if (buffer_length(out))
        return;
    if (out->capacity > IDLE_OUTPUT_CAPACITY)
        buffer_free(out);
    if (stream->finishing)
        shutdown(stream->fd, SHUT_WR);
}

void
stream_queue(Stream *stream, const void *bytes, size_t length)
{
    if (!length || stream->broken || stream->finishing)
        return;
    if (!stream->tls) {
        buffer_append(&stream->out, bytes, length);
        return;
    }
    size_t written;
    buffer_reserve(&stream->out, length + length / 256); /* with the framing of its records */
    if (!SSL_write_ex(stream->tls, bytes, length, &written)) {
        end_tls(stream);
        stream->broken = true;
    }
}

void
stream_send(Stream *stream, const void *bytes, size_t length)
{
    if (stream->tls || stream->finishing || stream_is_backed_up(stream)) {
        stream_queue(stream, bytes, length);
        stream_flush(stream);
    } else if (length) {
        size_t sent = transmit(stream, bytes, length);
        stream_queue(stream, (const char *)bytes + sent, length - sent);
    }
}

void
stream_finish(Stream *stream)
{
    if (stream->finishing)
        return;
    stream->finishing = true;
    if (stream->tls && !stream->tls_error && SSL_is_init_finished(stream->tls) &&
        SSL_shutdown(stream->tls) < 0)
        ERR_clear_error();
    if (stream_is_backed_up(stream))
        stream_flush(stream);
    else
        shutdown(stream->fd, SHUT_WR);
}

void
stream_close(Stream *stream)
{
    if (stream->fd >= 0) {
        stream_flush(stream);
        stream_finish(stream);
        close(stream->fd);
    }
    SSL_free(stream->tls);
    buffer_free(&stream->in);
    buffer_free(&stream->out);
    *stream = (Stream){.fd = -1};
}
