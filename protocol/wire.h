/* The framing and the field types of PostgreSQL's wire protocol. */
#ifndef PROTOCOL_WIRE_H
#define PROTOCOL_WIRE_H

#include <stdbool.h>
#include <stdint.h>

#include "protocol/buffer.h"

enum {
    WIRE_HEADER_SIZE = 5
};

typedef enum {
    REQUEST_BIND = 'B',
    REQUEST_CLOSE = 'C',
    REQUEST_COPY_DONE = 'c',
    REQUEST_COPY_FAIL = 'f',
    REQUEST_DESCRIBE = 'D',
    REQUEST_EXECUTE = 'E',
    REQUEST_FLUSH = 'H',
    REQUEST_FUNCTION_CALL = 'F',
    REQUEST_PARSE = 'P',
    REQUEST_PASSWORD = 'p',
    REQUEST_QUERY = 'Q',
    REQUEST_SYNC = 'S',
    REQUEST_TERMINATE = 'X',
} RequestType;

typedef enum {
    REPLY_AUTHENTICATION = 'R',
    REPLY_BIND_COMPLETE = '2',
    REPLY_CLOSE_COMPLETE = '3',
    REPLY_COMMAND_COMPLETE = 'C',
    REPLY_COPY_DATA = 'd',
    REPLY_COPY_IN = 'G',
    REPLY_COPY_OUT = 'H',
    REPLY_DATA_ROW = 'D',
    REPLY_EMPTY_QUERY = 'I',
    REPLY_ERROR = 'E',
    REPLY_KEY_DATA = 'K',
    REPLY_NEGOTIATE = 'v',
    REPLY_NO_DATA = 'n',
    REPLY_NOTICE = 'N',
    REPLY_NOTIFICATION = 'A',
    REPLY_PARAMETER_STATUS = 'S',
    REPLY_PARSE_COMPLETE = '1',
    REPLY_PORTAL_SUSPENDED = 's',
    REPLY_READY = 'Z',
    REPLY_ROW_DESCRIPTION = 'T',
} ReplyType;

/* What an authentication message asks for or says. */
typedef enum {
    AUTHENTICATION_OK = 0,
    AUTHENTICATION_PASSWORD = 3,
    AUTHENTICATION_GSS_CONTINUE = 8,
    AUTHENTICATION_SASL = 10,
    AUTHENTICATION_SASL_CONTINUE = 11,
    AUTHENTICATION_SASL_FINAL = 12,
} AuthenticationCode;

/* What Close and Describe refer to. */
typedef enum {
    OBJECT_PORTAL = 'P',
    OBJECT_STATEMENT = 'S',
} ObjectType;

/* A view of a message of which at least the header has arrived. */
typedef struct Message {
    char type;
    const char *bytes; /* from the header on */
    size_t size;       /* with the header; SIZE_MAX if its length field is impossible */
    size_t arrived;    /* at most `size` */
} Message;

static inline uint32_t
wire_int32(const char *bytes)
{
    const unsigned char *b = (const unsigned char *)bytes;
    return (uint32_t)b[0] << 24 | (uint32_t)b[1] << 16 | (uint32_t)b[2] << 8 | b[3];
}

/* Views the message that starts `offset` bytes into the buffer. False if its header is not in. */
static inline bool
wire_peek(const Buffer *buffer, size_t offset, Message *message)
{
    size_t available = buffer_length(buffer) - offset;
    if (available < WIRE_HEADER_SIZE)
        return false;
    const char *bytes = buffer_data(buffer) + offset;
    uint32_t length = wire_int32(bytes + 1);
    size_t size = length < 4 || length > INT32_MAX ? SIZE_MAX : (size_t)length + 1;
    *message = (Message){*bytes, bytes, size, available < size ? available : size};
    return true;
}

static inline bool
wire_is_whole(const Message *message)
{
    return message->arrived == message->size;
}

/* Reads fields in turn. Past the end it sets `failed`, and yields zeros and empty strings. */
typedef struct Fields {
    const char *next;
    size_t left;
    bool failed;
} Fields;

/* The part of the message's body that has arrived. */
Fields wire_fields(const Message *message);
char wire_read_byte(Fields *fields);
uint16_t wire_read_int16(Fields *fields);
uint32_t wire_read_int32(Fields *fields);
const char *wire_read_string(Fields *fields);
/* NULL if there are too few. */
const char *wire_read_bytes(Fields *fields, size_t length);

/* wire_begin returns what wire_end needs to fill in the length. Type 0 writes no type byte. */
size_t wire_begin(Buffer *buffer, char type);
void wire_put_byte(Buffer *buffer, char value);
void wire_put_int16(Buffer *buffer, uint16_t value);
void wire_put_int32(Buffer *buffer, uint32_t value);
void wire_put_string(Buffer *buffer, const char *text);
void wire_end(Buffer *buffer, size_t begun);

/* A whole message. */
void wire_put_message(Buffer *buffer, char type, const void *body, size_t length);

#endif
