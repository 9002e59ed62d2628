/* Picks out the few requests that the proxy must do more with than pass them on. */
#include "proxy/session/intercept.h"

#include <string.h>

enum {
    NAMES_SIZE = 10000 /* the server's limit on messages that hold only a name */
};

/* Malformed requests are passed on throughout, for the server to refuse in its own way. */
static Interception
intercept_query(const Session *session, Fields fields)
{
    size_t length = fields.left - 1;
    const char *text = wire_read_string(&fields);
    bool ours =
        !fields.failed && !fields.left && splitter_finds_ours(text, length, session->text_rules);
    return ours ? INTERCEPT_HOLD : INTERCEPT_PASS;
}

static Interception
intercept_parse(Session *session, Fields fields, Buffer *replacement)
{
    uint64_t number = tracker_next(&session->tracker);
    const char *name = wire_read_string(&fields);
    const char *text = wire_read_string(&fields);
    if (fields.failed)
        return INTERCEPT_PASS;
    StatementKind kind = splitter_classify(text, (size_t)(fields.next - text) - 1);
    if (kind == STATEMENT_NONE) {
        marks_clear_after(&session->marks, OBJECT_STATEMENT, name, number);
        return INTERCEPT_PASS;
    }
    marks_set(&session->marks, OBJECT_STATEMENT, name, number);
    Arena *arena = arena_new();
    size_t begun = wire_begin(replacement, REQUEST_PARSE);
    wire_put_string(replacement, name);
    wire_put_string(replacement, placeholder_sql(arena, &session->token, kind, text));
    buffer_append(replacement, fields.next, fields.left); /* the types of its parameters */
    wire_end(replacement, begun);
    arena_free(arena);
    return INTERCEPT_REPLACE;
}

/* Only its two names are awaited, as its parameters can be large. */
static Interception
intercept_bind(Session *session, const Message *request)
{
    uint64_t number = tracker_next(&session->tracker);
    Fields fields = wire_fields(request);
    const char *portal = wire_read_string(&fields);
    const char *statement = wire_read_string(&fields);
    if (fields.failed)
        return wire_is_whole(request) || request->arrived > NAMES_SIZE ? INTERCEPT_PASS
                                                                       : INTERCEPT_WAIT;
    if (marks_has(&session->marks, OBJECT_STATEMENT, statement))
        marks_set(&session->marks, OBJECT_PORTAL, portal, number);
    else
        marks_clear_after(&session->marks, OBJECT_PORTAL, portal, number);
    return INTERCEPT_PASS;
}

static Interception
intercept_execute(const Session *session, Fields fields)
{
    const char *portal = wire_read_string(&fields);
    wire_read_int32(&fields);
    bool marked = !fields.failed && marks_has(&session->marks, OBJECT_PORTAL, portal);
    return marked ? INTERCEPT_HOLD : INTERCEPT_PASS;
}

static Interception
intercept_close(Session *session, Fields fields)
{
    ObjectType object = (ObjectType)wire_read_byte(&fields);
    const char *name = wire_read_string(&fields);
    marks_clear_after(&session->marks, object, name, tracker_next(&session->tracker));
    return INTERCEPT_PASS;
}

/* The size up to which a request of this type is read whole. */
static size_t
largest_read(const Session *session, char type)
{
    if (type == REQUEST_QUERY || type == REQUEST_PARSE)
        return INTERCEPT_LARGEST;
    bool names = type == REQUEST_EXECUTE || type == REQUEST_CLOSE;
    return names && marks_any(&session->marks) ? NAMES_SIZE : 0;
}

Interception
intercept_request(Session *session, const Message *request, Buffer *replacement)
{
    if (session->cleared) {
        session->cleared = false;
        return INTERCEPT_PASS;
    }
    if (request->type == REQUEST_BIND && marks_any(&session->marks) && request->size != SIZE_MAX)
        return intercept_bind(session, request);
    if (request->size > largest_read(session, request->type))
        return INTERCEPT_PASS;
    if (!wire_is_whole(request))
        return INTERCEPT_WAIT;

    switch (request->type) {
    case REQUEST_QUERY:
        return intercept_query(session, wire_fields(request));
    case REQUEST_PARSE:
        return intercept_parse(session, wire_fields(request), replacement);
    case REQUEST_EXECUTE:
        return intercept_execute(session, wire_fields(request));
    default:
        return intercept_close(session, wire_fields(request));
    }
}
