/* The framing and the field types of the wire protocol. */
#include "protocol/wire.h"

#include <arpa/inet.h>
#include <string.h>

Fields
wire_fields(const Message *message)
{
    return (Fields){.next = message->bytes + WIRE_HEADER_SIZE,
                    .left = message->arrived - WIRE_HEADER_SIZE};
}

const char *
wire_read_bytes(Fields *fields, size_t length)
{
    if (fields->failed || length > fields->left) {
        fields->failed = true;
        return NULL;
    }
    const char *bytes = fields->next;
    fields->next += length;
    fields->left -= length;
    return bytes;
}

char
wire_read_byte(Fields *fields)
{
    const char *bytes = wire_read_bytes(fields, 1);
    if (!bytes)
        return '\0';
    return *bytes;
}

uint16_t
wire_read_int16(Fields *fields)
{
    const unsigned char *bytes = (const unsigned char *)wire_read_bytes(fields, 2);
    return bytes ? (uint16_t)(bytes[0] << 8 | bytes[1]) : 0;
}

uint32_t
wire_read_int32(Fields *fields)
{
    const char *bytes = wire_read_bytes(fields, 4);
    return bytes ? wire_int32(bytes) : 0;
}

const char *
wire_read_string(Fields *fields)
{
    const char *text = wire_read_bytes(fields, strnlen(fields->next, fields->left) + 1);
    return text ? text : "";
}

size_t
wire_begin(Buffer *buffer, char type)
{
    if (type)
        wire_put_byte(buffer, type);
    size_t begun = buffer_length(buffer);
    wire_put_int32(buffer, 0);
    return begun;
}

void
wire_put_byte(Buffer *buffer, char value)
{
    *buffer_reserve(buffer, 1) = value;
    buffer->end++;
}

void
wire_put_int16(Buffer *buffer, uint16_t value)
{
    uint16_t ordered = htons(value);
    buffer_append(buffer, &ordered, sizeof ordered);
}

void
wire_put_int32(Buffer *buffer, uint32_t value)
{
    uint32_t ordered = htonl(value);
    buffer_append(buffer, &ordered, sizeof ordered);
}

void
wire_put_string(Buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text) + 1);
}

void
wire_end(Buffer *buffer, size_t begun)
{
    uint32_t ordered = htonl((uint32_t)(buffer_length(buffer) - begun));
    memcpy(buffer->bytes + buffer->start + begun, &ordered, sizeof ordered);
}

void
wire_put_message(Buffer *buffer, char type, const void *body, size_t length)
{
    size_t begun = wire_begin(buffer, type);
    buffer_append(buffer, body, length);
    wire_end(buffer, begun);
}
