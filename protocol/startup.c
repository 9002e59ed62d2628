/* The packets that open a connection. */
#include "protocol/startup.h"

#include <string.h>
#include <strings.h>

#include "protocol/message.h"

enum {
    CODE_CANCEL = 1234 << 16 | 5678,
    CODE_TLS = 1234 << 16 | 5679,
    CODE_GSS = 1234 << 16 | 5680,
    NEWEST_VERSION = 3 << 16 | 2,
    NAME_LONGEST = 63,
};

/* The server takes any prefix of a boolean's name, and refuses what is not one. */
static bool
is_false(const char *value)
{
    size_t length = strlen(value);
    return strncasecmp(value, "false", length) == 0 || strncasecmp(value, "no", length) == 0 ||
           strncasecmp(value, "off", length) == 0 || strcmp(value, "0") == 0;
}

static void
note_parameter(Startup *startup, Arena *arena, const char *name, const char *value)
{
    if (strcmp(name, "user") == 0)
        startup->user = arena_strndup(arena, value, strnlen(value, NAME_LONGEST));
    else if (strcmp(name, "database") == 0)
        startup->database = arena_strndup(arena, value, strnlen(value, NAME_LONGEST));
    else if (strcmp(name, "replication") == 0)
        startup->replication = !is_false(value);
}

/* A newer version or a protocol option could change the framing, so neither is passed on. */
static void
copy_login(Fields *fields, Startup *startup, Arena *arena)
{
    Buffer packet = {0};
    size_t begun = wire_begin(&packet, 0);
    wire_put_int32(&packet, startup->version);
    for (const char *name; *(name = wire_read_string(fields));) {
        const char *value = wire_read_string(fields);
        if (strncmp(name, "_pq_.", 5) == 0) {
            list_add(arena, &startup->extensions, arena_strdup(arena, name));
            continue;
        }
        note_parameter(startup, arena, name, value);
        wire_put_string(&packet, name);
        wire_put_string(&packet, value);
    }
    wire_put_byte(&packet, 0);
    wire_end(&packet, begun);
    startup->size = buffer_length(&packet);
    startup->packet = arena_strndup(arena, buffer_data(&packet), startup->size);
    buffer_free(&packet);
}

static bool
parse_login(Fields *fields, uint32_t version, Startup *startup, Error *error)
{
    if (version >> 16 != 3)
        return error_set(error, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         "unsupported frontend protocol %u.%u: Freshet supports 3.0 to 3.2",
                         version >> 16, version & 0xffff);
    startup->kind = STARTUP_LOGIN;
    startup->lowered = version > NEWEST_VERSION;
    startup->version = startup->lowered ? NEWEST_VERSION : version;
    copy_login(fields, startup, error->arena);
    if (fields->failed || fields->left)
        return error_set(error, SQLSTATE_PROTOCOL_VIOLATION,
                         "invalid startup packet layout: expected terminator as last byte");
    if (!startup->user || !*startup->user)
        return error_set(error, SQLSTATE_INVALID_AUTHORIZATION,
                         "no PostgreSQL user name specified in startup packet");
    if (!startup->database || !*startup->database)
        startup->database = startup->user;
    return true;
}

bool
startup_parse(const char *packet, size_t size, Startup *startup, Error *error)
{
    *startup = (Startup){.packet = arena_strndup(error->arena, packet, size), .size = size};
    Fields fields = {.next = startup->packet, .left = size};
    bool sized = wire_read_int32(&fields) == size && size <= STARTUP_LARGEST;
    uint32_t code = wire_read_int32(&fields);

    if (code == CODE_CANCEL) {
        startup->kind = STARTUP_CANCEL;
        startup->key = fields.next;
        startup->key_length = fields.left;
        sized = sized && fields.left > 4 && fields.left <= STARTUP_KEY_LARGEST;
    } else if (code == CODE_TLS || code == CODE_GSS) {
        startup->kind = code == CODE_TLS ? STARTUP_TLS : STARTUP_GSS;
        sized = sized && !fields.left;
    } else if (sized && !fields.failed) {
        return parse_login(&fields, code, startup, error);
    }
    return (sized && !fields.failed) ||
           error_set(error, SQLSTATE_PROTOCOL_VIOLATION, "invalid length of startup packet");
}

void
startup_put_negotiation(Buffer *buffer, const Startup *startup, const Message *from_server)
{
    if (!from_server && !startup->lowered && !startup->extensions.count)
        return;
    uint32_t version = startup->version;
    if (from_server) {
        /* The server was sent no options, so it can have declined only the version. */
        Fields fields = wire_fields(from_server);
        version = wire_read_int32(&fields);
    }
    size_t begun = wire_begin(buffer, REPLY_NEGOTIATE);
    wire_put_int32(buffer, version);
    wire_put_int32(buffer, (uint32_t)startup->extensions.count);
    for (int i = 0; i < startup->extensions.count; i++)
        wire_put_string(buffer, startup->extensions.items[i]);
    wire_end(buffer, begun);
}

void
startup_put_tls_request(Buffer *buffer)
{
    size_t begun = wire_begin(buffer, 0);
    wire_put_int32(buffer, CODE_TLS);
    wire_end(buffer, begun);
}
