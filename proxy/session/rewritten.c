/* Binds a rewritten statement in place of the client's prepared one. */
#include "proxy/session/rewritten.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/message.h"
#include "proxy/dml/rewrite.h"

static AccessSet *
copy_access(const AccessSet *access)
{
    return memcpy(memory_checked(malloc(sizeof *access)), access, sizeof *access);
}

static void
rewrite(const Reading *reading, Prepared *prepared)
{
    Arena *arena = arena_new();
    List insertions = {0};
    AccessSet logged = *prepared->access;
    prepared->returns = access_refine(arena, reading, prepared->piece.tokens, prepared->piece,
                                      &logged, prepared->types.left ? &insertions : NULL);
    const char *text =
        insertions.count ? rewrite_apply(arena, prepared->piece.tokens, &insertions) : NULL;
    if (text)
        prepared->logged = copy_access(&logged);
    else
        *prepared->access = logged;
    if (text && (!prepared->rewritten_text || strcmp(prepared->rewritten_text, text) != 0)) {
        free(prepared->rewritten_text);
        prepared->rewritten_text = memory_checked(strdup(text));
        prepared->rewritten = (Parsing){0};
    }
    arena_free(arena);
}

void
rewritten_examine(Session *session, Prepared *prepared, const AccessSet *scanned)
{
    const SessionWrites *writes = &session->writes;
    /* What EXECUTE does depends on another statement. */
    if (prepared->access && prepared->generation == writes->generation &&
        prepared->access->verb != VERB_RUN)
        return;
    Reading reading = {writes->map, session->text_rules, session->login, &session->registry};
    AccessSet access;
    if (!scanned)
        access_scan_text(&reading, prepared->piece, &access);
    free(prepared->access);
    free(prepared->logged);
    prepared->access = copy_access(scanned ? scanned : &access);
    prepared->logged = NULL;
    prepared->generation = writes->generation;
    if (tables_any(&prepared->access->uncaptured))
        rewrite(&reading, prepared);
}

/* If a Parse since the last Sync fails, the server skips all that relies on it. */
static bool
can_rely_on(const Session *session, Parsing parsing)
{
    return parsing.confirmed || parsing.request > session->tracker.last_sync;
}

bool
rewritten_is_usable(Session *session, const Prepared *prepared)
{
    return prepared->logged && can_rely_on(session, prepared->parsing) &&
           writes_start_rewrite(&session->writes);
}

static void
name_rewritten(uint64_t number, char name[static NAME_SIZE])
{
    (void)snprintf(name, NAME_SIZE, REWRITTEN_PREFIX "%" PRIu64, number);
}

static ReplyFilter *
hide(Session *session, RequestType type)
{
    ReplyFilter *filter =
        reply_filter_add(&session->filters, tracker_next(&session->tracker), FILTER_HIDE, 0);
    tracker_request(&session->tracker, (char)type);
    return filter;
}

static void
put_close(Session *session, const char *name, Buffer *requests)
{
    message_put_about(requests, REQUEST_CLOSE, OBJECT_STATEMENT, name);
    hide(session, REQUEST_CLOSE);
}

void
rewritten_close_orphans(Session *session, Buffer *requests, const Message *request)
{
    Buffer *orphans = &session->registry.orphans;
    for (uint64_t number; wire_is_whole(request) && buffer_length(orphans);
         buffer_consume(orphans, sizeof number)) {
        char name[NAME_SIZE];
        memcpy(&number, buffer_data(orphans), sizeof number);
        name_rewritten(number, name);
        put_close(session, name, requests);
    }
}

static void
put_parse(Session *session, Prepared *prepared, const char *name, Buffer *requests)
{
    put_close(session, name, requests);
    size_t begun = wire_begin(requests, REQUEST_PARSE);
    wire_put_string(requests, name);
    wire_put_string(requests, prepared->rewritten_text);
    buffer_append(requests, prepared->types.next, prepared->types.left);
    wire_end(requests, begun);
    prepared->rewritten = (Parsing){.request = tracker_next(&session->tracker)};
    memcpy(hide(session, REQUEST_PARSE)->original, prepared->name, NAME_SIZE);
}

static void
skip_parameters(Fields *fields)
{
    wire_read_bytes(fields, 2 * (size_t)wire_read_int16(fields));
    for (int count = wire_read_int16(fields); count > 0 && !fields->failed; count--) {
        uint32_t length = wire_read_int32(fields);
        wire_read_bytes(fields, length == UINT32_MAX ? 0 : length);
    }
}

bool
rewritten_bind(Session *session, Prepared *prepared, const char *portal, Fields rest,
               Buffer *requests)
{
    Fields results = rest;
    skip_parameters(&results);
    size_t parameters = rest.left - results.left;
    uint16_t formats = wire_read_int16(&results);
    if (results.failed || results.left != 2 * (size_t)formats || formats == UINT16_MAX)
        return false;

    /* The rewritten forms of unnamed statements share a name, as they come one after another. */
    if (*prepared->name && !prepared->rewritten_number)
        prepared->rewritten_number = ++session->registry.rewritten_count;
    char name[NAME_SIZE];
    name_rewritten(prepared->rewritten_number, name);
    if (!can_rely_on(session, prepared->rewritten))
        put_parse(session, prepared, name, requests);

    memcpy(reply_filter_add(&session->filters, tracker_next(&session->tracker), FILTER_BIND, 0)
               ->original,
           prepared->name, NAME_SIZE);
    size_t begun = wire_begin(requests, REQUEST_BIND);
    wire_put_string(requests, portal);
    wire_put_string(requests, name);
    buffer_append(requests, rest.next, parameters);
    formats = prepared->returns ? formats : 0;
    wire_put_int16(requests, formats + (formats > 1));
    buffer_append(requests, results.next, 2 * (size_t)formats);
    if (formats > 1)
        wire_put_int16(requests, 0);
    wire_end(requests, begun);
    registry_add(&session->registry, OBJECT_PORTAL, portal, PIECE_EMPTY, (Fields){0},
                 tracker_next(&session->tracker))
        ->returns = prepared->returns;
    return true;
}

/*
 * The unnamed statement's rewritten form is never confirmed, since DEALLOCATE ALL would remove
 * that and spare the original.
 */
void
rewritten_confirm(Session *session, uint64_t request)
{
    const ReplyFilter *filter = reply_filter_current(&session->filters, request);
    Prepared *prepared = filter && *filter->original
                             ? registry_find(&session->registry, OBJECT_STATEMENT, filter->original)
                             : NULL;
    if (prepared && prepared->rewritten.request == request)
        prepared->rewritten.confirmed = true;
}
