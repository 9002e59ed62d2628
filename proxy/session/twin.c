/* Binds a rewritten twin in place of a prepared statement. */
#include "proxy/session/twin.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/message.h"
#include "proxy/dml/rewrite.h"

void
twin_skim(const Reading *reading, const char *text, Footprint *footprint)
{
    Splitter splitter = splitter_start(text, strlen(text), reading->rules);
    footprint_skim(reading, (Piece){0, strlen(text), splitter.text}, footprint);
    splitter_end(&splitter);
}

static Footprint *
copy_footprint(const Footprint *footprint)
{
    return memcpy(memory_checked(malloc(sizeof *footprint)), footprint, sizeof *footprint);
}

static void
rewrite(const Reading *reading, Prepared *prepared)
{
    Arena *arena = arena_new();
    List insertions = {0};
    Footprint logged = *prepared->footprint;
    prepared->returns = footprint_refine(arena, reading, prepared->text,
                                         (Piece){0, strlen(prepared->text), prepared->text},
                                         &logged, prepared->types.left ? &insertions : NULL);
    const char *text = insertions.count ? rewrite_apply(arena, prepared->text, &insertions) : NULL;
    if (text)
        prepared->logged = copy_footprint(&logged);
    else
        *prepared->footprint = logged;
    if (text && (!prepared->twin_text || strcmp(prepared->twin_text, text) != 0)) {
        free(prepared->twin_text);
        prepared->twin_text = memory_checked(strdup(text));
        prepared->twin = (Parsing){0};
    }
    arena_free(arena);
}

void
twin_examine(Session *session, Prepared *prepared, const Footprint *skimmed)
{
    const Ledger *ledger = &session->ledger;
    /* What EXECUTE does depends on another statement. */
    if (prepared->footprint && prepared->generation == ledger->generation &&
        prepared->footprint->verb != VERB_RUN)
        return;
    Reading reading = {ledger->map, session->text_rules, session->login, &session->registry};
    Footprint footprint;
    if (!skimmed)
        twin_skim(&reading, prepared->text, &footprint);
    free(prepared->footprint);
    free(prepared->logged);
    prepared->footprint = copy_footprint(skimmed ? skimmed : &footprint);
    prepared->logged = NULL;
    prepared->generation = ledger->generation;
    if (tables_any(&prepared->footprint->uncaptured))
        rewrite(&reading, prepared);
}

/* If a Parse since the last Sync fails, the server skips all that relies on it. */
static bool
can_rely_on(const Session *session, Parsing parsing)
{
    return parsing.confirmed || parsing.request > session->tracker.last_sync;
}

bool
twin_is_usable(Session *session, const Prepared *prepared)
{
    return prepared->logged && can_rely_on(session, prepared->parsing) &&
           ledger_start_rewrite(&session->ledger);
}

static void
name_twin(uint64_t number, char name[static NAME_SIZE])
{
    (void)snprintf(name, NAME_SIZE, TWIN_PREFIX "%" PRIu64, number);
}

static Amendment *
hide(Session *session, RequestType type)
{
    Amendment *amendment =
        amend_add(&session->amendments, tracker_next(&session->tracker), AMEND_HIDE, 0);
    tracker_request(&session->tracker, (char)type);
    return amendment;
}

static void
put_close(Session *session, const char *name, Buffer *requests)
{
    message_put_about(requests, REQUEST_CLOSE, OBJECT_STATEMENT, name);
    hide(session, REQUEST_CLOSE);
}

void
twin_close_orphans(Session *session, Buffer *requests, const Message *request)
{
    Buffer *orphans = &session->registry.orphans;
    for (uint64_t number; wire_is_whole(request) && buffer_length(orphans);
         buffer_consume(orphans, sizeof number)) {
        char name[NAME_SIZE];
        memcpy(&number, buffer_data(orphans), sizeof number);
        name_twin(number, name);
        put_close(session, name, requests);
    }
}

static void
put_parse(Session *session, Prepared *prepared, const char *name, Buffer *requests)
{
    put_close(session, name, requests);
    size_t begun = wire_begin(requests, REQUEST_PARSE);
    wire_put_string(requests, name);
    wire_put_string(requests, prepared->twin_text);
    buffer_append(requests, prepared->types.next, prepared->types.left);
    wire_end(requests, begun);
    prepared->twin = (Parsing){.request = tracker_next(&session->tracker)};
    memcpy(hide(session, REQUEST_PARSE)->twin_of, prepared->name, NAME_SIZE);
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
twin_bind(Session *session, Prepared *prepared, const char *portal, Fields rest, Buffer *requests)
{
    Fields results = rest;
    skip_parameters(&results);
    size_t parameters = rest.left - results.left;
    uint16_t formats = wire_read_int16(&results);
    if (results.failed || results.left != 2 * (size_t)formats || formats == UINT16_MAX)
        return false;

    /* The unnamed statement's twins share a name, as they come one after another. */
    if (*prepared->name && !prepared->twin_number)
        prepared->twin_number = ++session->registry.twins;
    char name[NAME_SIZE];
    name_twin(prepared->twin_number, name);
    if (!can_rely_on(session, prepared->twin))
        put_parse(session, prepared, name, requests);

    memcpy(amend_add(&session->amendments, tracker_next(&session->tracker), AMEND_BIND, 0)->twin_of,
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
    registry_add(&session->registry, OBJECT_PORTAL, portal, "", (Fields){0},
                 tracker_next(&session->tracker))
        ->returns = prepared->returns;
    return true;
}

/*
 * The unnamed statement's twin is never confirmed, since DEALLOCATE ALL would remove the twin and
 * spare the statement itself.
 */
void
twin_confirm(Session *session, uint64_t request)
{
    const Amendment *amendment = amend_current(&session->amendments, request);
    Prepared *prepared =
        amendment && *amendment->twin_of
            ? registry_find(&session->registry, OBJECT_STATEMENT, amendment->twin_of)
            : NULL;
    if (prepared && prepared->twin.request == request)
        prepared->twin.confirmed = true;
}
