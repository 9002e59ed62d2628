/* A queue of bytes. */
#include "protocol/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

enum {
    SMALLEST_CAPACITY = 256
};

char *
buffer_reserve(Buffer *buffer, size_t room)
{
    if (buffer->bytes && buffer->capacity - buffer->end >= room)
        return buffer->bytes + buffer->end;

    size_t length = buffer_length(buffer);
    if (buffer->bytes && buffer->start) {
        memmove(buffer->bytes, buffer->bytes + buffer->start, length);
        buffer->start = 0;
        buffer->end = length;
    }
    /* Half of the length is kept free, so that moving it is paid for by what gets appended. */
    size_t needed = length + length / 2 + room;
    if (!buffer->bytes || buffer->capacity < needed) {
        buffer->capacity = needed < SMALLEST_CAPACITY ? SMALLEST_CAPACITY : needed;
        buffer->bytes = memory_checked(realloc(buffer->bytes, buffer->capacity));
    }
    return buffer->bytes + buffer->end;
}

void
buffer_append(Buffer *buffer, const void *bytes, size_t length)
{
    if (!length)
        return;
    memcpy(buffer_reserve(buffer, length), bytes, length);
    buffer->end += length;
}

void
buffer_swap(Buffer *one, Buffer *other)
{
    Buffer kept = *one;
    *one = *other;
    *other = kept;
}

void
buffer_free(Buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (Buffer){0};
}
