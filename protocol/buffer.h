/* A queue of bytes. The zero value is empty and owns no memory. */
#ifndef PROTOCOL_BUFFER_H
#define PROTOCOL_BUFFER_H

#include <assert.h>
#include <stddef.h>

typedef struct Buffer {
    char *bytes;
    size_t start;
    size_t end;
    size_t capacity;
} Buffer;

static inline size_t
buffer_length(const Buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline const char *
buffer_data(const Buffer *buffer)
{
    return buffer->bytes ? buffer->bytes + buffer->start : "";
}

/* Makes room for at least `room` bytes and returns where it begins. Add what is used to `end`. */
char *buffer_reserve(Buffer *buffer, size_t room);
void buffer_append(Buffer *buffer, const void *bytes, size_t length);

/* Drops bytes from the front. They stay readable until the buffer is next added to. */
static inline void
buffer_consume(Buffer *buffer, size_t length)
{
    assert(length <= buffer_length(buffer));
    buffer->start += length;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
}

void buffer_swap(Buffer *one, Buffer *other);

/* Leaves the buffer empty and usable. */
void buffer_free(Buffer *buffer);

#endif
