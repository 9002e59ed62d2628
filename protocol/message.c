/* Whole messages that the proxy itself speaks. */
#include "protocol/message.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TEXT_TYPE_OID = 25
};

void
message_put_parse(Buffer *buffer, const char *name, const char *sql)
{
    size_t begun = wire_begin(buffer, REQUEST_PARSE);
    wire_put_string(buffer, name);
    wire_put_string(buffer, sql);
    wire_put_int16(buffer, 0);
    wire_end(buffer, begun);
}

void
message_put_bind(Buffer *buffer, const char *portal, const char *statement)
{
    size_t begun = wire_begin(buffer, REQUEST_BIND);
    wire_put_string(buffer, portal);
    wire_put_string(buffer, statement);
    wire_put_int16(buffer, 0); /* parameter formats */
    wire_put_int16(buffer, 0); /* parameters */
    wire_put_int16(buffer, 0); /* result formats */
    wire_end(buffer, begun);
}

void
message_put_execute(Buffer *buffer, const char *portal)
{
    size_t begun = wire_begin(buffer, REQUEST_EXECUTE);
    wire_put_string(buffer, portal);
    wire_put_int32(buffer, 0); /* no row limit */
    wire_end(buffer, begun);
}

void
message_put_about(Buffer *buffer, RequestType type, ObjectType object, const char *name)
{
    size_t begun = wire_begin(buffer, (char)type);
    wire_put_byte(buffer, (char)object);
    wire_put_string(buffer, name);
    wire_end(buffer, begun);
}

void
message_put_row_description(Buffer *buffer, const char *const *names)
{
    uint16_t width = 0;
    while (names[width])
        width++;
    size_t begun = wire_begin(buffer, REPLY_ROW_DESCRIPTION);
    wire_put_int16(buffer, width);
    for (; *names; names++) {
        wire_put_string(buffer, *names);
        wire_put_int32(buffer, 0); /* of no table */
        wire_put_int16(buffer, 0);
        wire_put_int32(buffer, TEXT_TYPE_OID);
        wire_put_int16(buffer, UINT16_MAX); /* of any length */
        wire_put_int32(buffer, UINT32_MAX); /* with no modifier */
        wire_put_int16(buffer, 0);          /* in text format */
    }
    wire_end(buffer, begun);
}

void
message_put_data_row(Buffer *buffer, const char *const *cells, int width)
{
    size_t begun = wire_begin(buffer, REPLY_DATA_ROW);
    wire_put_int16(buffer, (uint16_t)width);
    for (int column = 0; column < width; column++) {
        size_t length = cells[column] ? strlen(cells[column]) : 0;
        wire_put_int32(buffer, cells[column] ? (uint32_t)length : UINT32_MAX);
        buffer_append(buffer, cells[column], length);
    }
    wire_end(buffer, begun);
}

static void
put_field(Buffer *buffer, char field, const char *value)
{
    if (!value)
        return;
    wire_put_byte(buffer, field);
    wire_put_string(buffer, value);
}

static void
put_position(Buffer *buffer, long long position)
{
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%lld", position);
    put_field(buffer, FIELD_POSITION, position > 0 ? digits : NULL);
}

static void
put_report(Buffer *buffer, ReplyType type, const char *severity, const Error *error)
{
    size_t begun = wire_begin(buffer, (char)type);
    put_field(buffer, FIELD_TRANSLATED_SEVERITY, severity);
    put_field(buffer, FIELD_SEVERITY, severity);
    put_field(buffer, FIELD_SQLSTATE, error->sqlstate);
    put_field(buffer, FIELD_MESSAGE, error->message);
    put_field(buffer, FIELD_DETAIL, error->detail);
    put_field(buffer, FIELD_HINT, error->hint);
    put_position(buffer, error->position);
    wire_put_byte(buffer, 0);
    wire_end(buffer, begun);
}

void
message_put_error(Buffer *buffer, const char *severity, const Error *error)
{
    put_report(buffer, REPLY_ERROR, severity, error);
}

void
message_put_notice(Buffer *buffer, const char *severity, const Error *notice)
{
    put_report(buffer, REPLY_NOTICE, severity, notice);
}

static void
put_placed(Buffer *buffer, const Message *report, long long position)
{
    size_t begun = wire_begin(buffer, report->type);
    Fields fields = wire_fields(report);
    for (char field; (field = wire_read_byte(&fields));) {
        const char *value = wire_read_string(&fields);
        if (field == FIELD_POSITION)
            put_position(buffer, position);
        else
            put_field(buffer, field, value);
    }
    wire_put_byte(buffer, 0);
    wire_end(buffer, begun);
}

void
message_put_shifted(Buffer *buffer, const Message *report, int offset)
{
    put_placed(buffer, report, (long long)message_position(report, FIELD_POSITION) + offset);
}

void
message_put_unplaced(Buffer *buffer, const Message *report)
{
    put_placed(buffer, report, 0);
}

const char *
message_field(const Message *report, ReportField field)
{
    Fields fields = wire_fields(report);
    for (char found; (found = wire_read_byte(&fields));) {
        const char *value = wire_read_string(&fields);
        if (found == (char)field)
            return value;
    }
    return NULL;
}

bool
message_has_sqlstate(const Message *report, const char *sqlstate)
{
    const char *found = message_field(report, FIELD_SQLSTATE);
    return found && strcmp(found, sqlstate) == 0;
}

int
message_position(const Message *report, ReportField field)
{
    const char *digits = message_field(report, field);
    long position = digits ? strtol(digits, NULL, 10) : 0;
    return position > 0 && position < INT_MAX / 2 ? (int)position : 0;
}

bool
message_is_fatal(const Message *report)
{
    /* Poolers send only the field that a server would translate. */
    const char *severity = message_field(report, FIELD_SEVERITY);
    if (!severity)
        severity = message_field(report, FIELD_TRANSLATED_SEVERITY);
    return severity && (strcmp(severity, "FATAL") == 0 || strcmp(severity, "PANIC") == 0);
}

void
message_read_error(const Message *report, Error *error)
{
    const char *sqlstate = message_field(report, FIELD_SQLSTATE);
    const char *text = message_field(report, FIELD_MESSAGE);
    error_set(error, sqlstate ? sqlstate : SQLSTATE_PROTOCOL_VIOLATION, "%s",
              text ? text : "the server sent an error without a message");
    error->detail = arena_strdup(error->arena, message_field(report, FIELD_DETAIL));
    error->hint = arena_strdup(error->arena, message_field(report, FIELD_HINT));
    error->position = message_position(report, FIELD_POSITION);
}

bool
message_read_data_row(const Message *row, Arena *arena, const char **cells, int width)
{
    Fields fields = wire_fields(row);
    if (wire_read_int16(&fields) != width)
        return false;
    for (int column = 0; column < width; column++) {
        uint32_t length = wire_read_int32(&fields);
        const char *bytes = length == UINT32_MAX ? NULL : wire_read_bytes(&fields, length);
        cells[column] = bytes ? arena_strndup(arena, bytes, length) : NULL;
    }
    return !fields.failed;
}
