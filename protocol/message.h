/* Writes and reads the whole messages that the proxy itself speaks. */
#ifndef PROTOCOL_MESSAGE_H
#define PROTOCOL_MESSAGE_H

#include "base/error.h"
#include "protocol/wire.h"

#define SQLSTATE_PROTOCOL_VIOLATION "08P01"
#define SQLSTATE_INVALID_AUTHORIZATION "28000"
#define SQLSTATE_TOO_MANY_CONNECTIONS "53300"
#define SQLSTATE_ADMIN_SHUTDOWN "57P01"
#define SQLSTATE_CANNOT_CONNECT_NOW "57P03"

/* The fields of an error or a notice. */
typedef enum {
    FIELD_SEVERITY = 'V',
    FIELD_TRANSLATED_SEVERITY = 'S',
    FIELD_SQLSTATE = 'C',
    FIELD_MESSAGE = 'M',
    FIELD_DETAIL = 'D',
    FIELD_HINT = 'H',
    FIELD_POSITION = 'P',
    FIELD_INTERNAL_POSITION = 'p',
} ReportField;

/* Requests. Statements take no parameters, and return text. */
void message_put_parse(Buffer *buffer, const char *name, const char *sql);
void message_put_bind(Buffer *buffer, const char *portal, const char *statement);
void message_put_execute(Buffer *buffer, const char *portal);
/* Close or Describe. */
void message_put_about(Buffer *buffer, RequestType type, ObjectType object, const char *name);

/* Replies. `names` ends with NULL, and every column is text. */
void message_put_row_description(Buffer *buffer, const char *const *names);
void message_put_data_row(Buffer *buffer, const char *const *cells, int width);
void message_put_error(Buffer *buffer, const char *severity, const Error *error);
void message_put_notice(Buffer *buffer, const char *severity, const Error *notice);

/* Copy an error or a notice, with its position moved on by `offset`, or left out. */
void message_put_shifted(Buffer *buffer, const Message *report, int offset);
void message_put_unplaced(Buffer *buffer, const Message *report);

/* A field of an error or a notice, or NULL. */
const char *message_field(const Message *report, ReportField field);
bool message_has_sqlstate(const Message *report, const char *sqlstate);
/* The value of a position field, or 0. */
int message_position(const Message *report, ReportField field);
/* Whether the server closes the connection after this error. */
bool message_is_fatal(const Message *report);
void message_read_error(const Message *report, Error *error);

/* Fills `width` cells with copies. False if the row is malformed or of another width. */
bool message_read_data_row(const Message *row, Arena *arena, const char **cells, int width);

#endif
