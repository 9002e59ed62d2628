/* Picks out the few requests that the proxy must do more with than pass them on. */
#include "proxy/session/intercept.h"

#include "proxy/session/requests.h"

enum {
    NAMES_SIZE = 10000 /* the server's limit on messages that hold only a name */
};

/* Malformed requests are passed on throughout, for the server to refuse in its own way. */
static Interception
intercept_query(Session *session, Fields fields, Buffer *replacement)
{
    size_t length = fields.left - 1;
    const char *text = wire_read_string(&fields);
    if (fields.failed || fields.left)
        return INTERCEPT_PASS;
    return requests_query(session, text, length, replacement);
}

static Interception
intercept_parse(Session *session, Fields fields, Buffer *replacement)
{
    uint64_t number = tracker_next(&session->tracker);
    const char *name = wire_read_string(&fields);
    const char *text = wire_read_string(&fields);
    if (fields.failed)
        return INTERCEPT_PASS;
    Piece piece = piece_of(text, (size_t)(fields.next - text) - 1);
    StatementKind kind = piece_command(&piece, session->text_rules);
    if (kind == STATEMENT_NONE) {
        Interception verdict = requests_parse(session, name, piece, fields);
        if (verdict == INTERCEPT_PASS)
            intercepted_clear_after(&session->intercepted, OBJECT_STATEMENT, name, number);
        return verdict;
    }
    registry_add(&session->registry, OBJECT_STATEMENT, name, PIECE_EMPTY, fields, number);
    intercepted_set(&session->intercepted, OBJECT_STATEMENT, name, number);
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
intercept_bind(Session *session, const Message *request, Buffer *replacement)
{
    Fields fields = wire_fields(request);
    const char *portal = wire_read_string(&fields);
    const char *statement = wire_read_string(&fields);
    if (fields.failed)
        return wire_is_whole(request) || request->arrived > NAMES_SIZE ? INTERCEPT_PASS
                                                                       : INTERCEPT_WAIT;
    Interception verdict = requests_bind(session, request, portal, statement, fields, replacement);
    uint64_t number = tracker_next(&session->tracker);
    if (verdict == INTERCEPT_WAIT || verdict == INTERCEPT_DEFER ||
        !intercepted_any(&session->intercepted))
        return verdict;
    if (intercepted_has(&session->intercepted, OBJECT_STATEMENT, statement))
        intercepted_set(&session->intercepted, OBJECT_PORTAL, portal, number);
    else
        intercepted_clear_after(&session->intercepted, OBJECT_PORTAL, portal, number);
    return verdict;
}

static Interception
intercept_execute(Session *session, const Message *request, Buffer *replacement)
{
    Fields fields = wire_fields(request);
    const char *portal = wire_read_string(&fields);
    wire_read_int32(&fields);
    if (registry_find(&session->registry, OBJECT_PORTAL, portal))
        return requests_refer(session, request, replacement);
    bool listed = !fields.failed && intercepted_has(&session->intercepted, OBJECT_PORTAL, portal);
    return listed && !session->cleared ? INTERCEPT_DEFER : INTERCEPT_PASS;
}

static Interception
intercept_close(Session *session, const Message *request, Buffer *replacement)
{
    Fields fields = wire_fields(request);
    ObjectType object = (ObjectType)wire_read_byte(&fields);
    const char *name = wire_read_string(&fields);
    intercepted_clear_after(&session->intercepted, object, name, tracker_next(&session->tracker));
    return requests_refer(session, request, replacement);
}

/* The size up to which a request of this type is read whole. */
static size_t
largest_read(char type)
{
    if (type == REQUEST_QUERY || type == REQUEST_PARSE || type == REQUEST_FUNCTION_CALL)
        return INTERCEPT_LARGEST;
    return type == REQUEST_EXECUTE || type == REQUEST_CLOSE || type == REQUEST_DESCRIBE ? NAMES_SIZE
                                                                                        : 0;
}

static Interception
intercept_unread(Session *session, const Message *request)
{
    if (request->type == REQUEST_SYNC)
        writes_note_sync(&session->writes);
    if (request->size == SIZE_MAX ||
        (request->type != REQUEST_QUERY && request->type != REQUEST_PARSE))
        return INTERCEPT_PASS;
    if (request->type == REQUEST_PARSE && request->arrived < WIRE_HEADER_SIZE + NAME_SIZE)
        return INTERCEPT_WAIT;
    requests_unread(session, request);
    return INTERCEPT_PASS;
}

static Interception
intercept(Session *session, const Message *request, Buffer *replacement)
{
    if (request->type == REQUEST_BIND || request->type == REQUEST_PARSE)
        requests_look_ahead(session, request);
    if (request->type == REQUEST_BIND && request->size != SIZE_MAX)
        return intercept_bind(session, request, replacement);
    if (request->size > largest_read(request->type))
        return intercept_unread(session, request);
    if (!wire_is_whole(request))
        return INTERCEPT_WAIT;

    writes_update(&session->writes);
    session->text_rules.no_stream_tables =
        writes_is_idle(&session->writes) && session->writes.freshness;
    switch (request->type) {
    case REQUEST_QUERY:
        return intercept_query(session, wire_fields(request), replacement);
    case REQUEST_PARSE:
        return intercept_parse(session, wire_fields(request), replacement);
    case REQUEST_EXECUTE:
        return intercept_execute(session, request, replacement);
    case REQUEST_FUNCTION_CALL:
        return requests_call(session, request);
    case REQUEST_CLOSE:
        return intercept_close(session, request, replacement);
    default:
        return requests_refer(session, request, replacement);
    }
}

Interception
intercept_request(Session *session, const Message *request, Buffer *replacement)
{
    Interception verdict = intercept(session, request, replacement);
    session->cleared &= verdict == INTERCEPT_WAIT;
    return verdict;
}
