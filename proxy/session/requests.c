/* Examines the requests that are passed on. */
#include "proxy/session/requests.h"

#include <stdlib.h>
#include <string.h>

#include "base/sql.h"
#include "protocol/message.h"
#include "proxy/dml/rewrite.h"
#include "proxy/session/twin.h"

static const Piece UNREAD = {.tokens = ""};

Reading
requests_reading(Session *session)
{
    ledger_update(&session->ledger);
    return (Reading){session->ledger.map, session->text_rules, session->login, &session->registry};
}

bool
requests_may_wait(Session *session, const Footprint *footprint)
{
    const Tracker *tracker = &session->tracker;
    Ledger *ledger = &session->ledger;
    if (session->cleared || ledger_is_idle(ledger))
        return false;
    if (footprint->unsettles && ledger->map && ledger->map->rewrites && !ledger->unsettling) {
        ledger_unsettle(ledger, tracker_next(tracker));
        if (ledger_sees_rewrites(ledger))
            return true;
    }
    return ledger_may_wait(ledger, footprint,
                           !tracker_is_drained(tracker) || tracker->executed || ledger->ended_by);
}

/* Statements with no Sync between them are one transaction, which may keep its first snapshot. */
void
requests_look_ahead(Session *session, const Message *request)
{
    Ledger *ledger = &session->ledger;
    const Buffer *input = &session->client.in;
    if (!ledger->map || ledger->transaction.in_block || ledger->transaction.has_snapshot ||
        (ledger->policy.knows_isolation && !ledger->policy.repeatable))
        return;
    int executes = 0;
    Message next;
    for (size_t offset = (size_t)(request->bytes - buffer_data(input));
         executes < 2 && wire_peek(input, offset, &next) && wire_is_whole(&next) &&
         next.type != REQUEST_SYNC;
         offset += next.size)
        executes += next.type == REQUEST_EXECUTE;
    ledger->is_batch = executes == 2;
}

/* PREPARE, DEALLOCATE and DISCARD. */
static void
follow_registry(Session *session, Piece piece)
{
    Registry *registry = &session->registry;
    Lexer lexer = lexer_start(piece.tokens, piece.length);
    Token verb = lexer_next(&lexer);
    Token name = lexer_next(&lexer);
    Lexer ahead = lexer;
    Token next = lexer_next(&ahead);
    if (token_is(name, "prepare") && token_is_name(next) && token_is(verb, "deallocate"))
        name = next;
    char spelled[NAME_SIZE];
    token_spell(name, spelled);
    if (token_is(verb, "prepare")) {
        char *text = memory_checked(strndup(lexer.next, (size_t)(lexer.end - lexer.next)));
        registry_add(registry, OBJECT_STATEMENT, spelled, text, (Fields){0},
                     tracker_next(&session->tracker));
        free(text);
    } else if (token_is(name, "all")) {
        registry_remove_statements(registry);
    } else if (token_is(verb, "deallocate")) {
        registry_remove(registry, OBJECT_STATEMENT, spelled);
    }
}

void
requests_note(Session *session, Piece piece, const Footprint *footprint)
{
    Verb verb = footprint->verb;
    ledger_note(&session->ledger, footprint, tracker_next(&session->tracker));
    /* A schema that is being loaded may bring the first stream tables. */
    if (verb == VERB_DEFINE && !session->ledger.map && session->ledger.freshness &&
        memmem(piece.tokens, piece.length, "freshet", strlen("freshet"))) {
        session->wake_pending = true;
        ledger_unsettle(&session->ledger, tracker_next(&session->tracker));
    }
    if (verb == VERB_DEFINE && footprint_alters_roles(piece))
        ledger_alter_roles(&session->ledger);
    if (verb == VERB_PREPARE || verb == VERB_DEALLOCATE)
        follow_registry(session, piece);
}

static void
skim(const Session *session, const Reading *reading, Piece piece, Footprint *footprint)
{
    if (ledger_is_idle(&session->ledger))
        *footprint = (Footprint){.verb = footprint_verb(piece)};
    else
        footprint_skim(reading, piece, footprint);
}

static void
put_query(Session *session, Arena *arena, const char *text, const List *insertions,
          Buffer *replacement)
{
    Amendment *amendment = amend_add(&session->amendments, tracker_next(&session->tracker),
                                     AMEND_QUERY, insertions->count);
    size_t counted = 0;
    int position = 0;
    for (int i = 0; i < insertions->count; i++) {
        const Insertion *insertion = insertions->items[i];
        position +=
            splitter_characters(text + counted, insertion->offset - counted, session->text_rules);
        counted = insertion->offset;
        amendment->shifts[i] =
            (Shift){position, splitter_characters(insertion->text, strlen(insertion->text),
                                                  session->text_rules)};
    }
    const char *rewritten = rewrite_apply(arena, text, insertions);
    wire_put_message(replacement, REQUEST_QUERY, rewritten, strlen(rewritten) + 1);
}

/* A later statement of the string may read what an earlier one writes, or under what it sets. */
static bool
string_may_wait(Session *session, const Reading *reading, const char *text, size_t length)
{
    Splitter splitter = splitter_start(text, length, session->text_rules);
    Ledger *ledger = &session->ledger;
    Transaction current = ledger->transaction;
    Tables written = ledger->writing;
    Tables committed = {0};
    bool unsure = false;
    bool waits = false;
    for (Piece piece; !waits && splitter_next(&splitter, &piece);) {
        Footprint footprint;
        footprint_skim(reading, piece, &footprint);
        Tables reads = ledger_reads(ledger, &footprint);
        waits = requests_may_wait(session, &footprint) || tables_meet(&footprint.reads, &written) ||
                tables_meet(&reads, &committed) ||
                (unsure && (tables_any(&footprint.reads) || footprint.dynamic));
        ledger_follow(&ledger->transaction, &footprint);
        tables_join(&written, &footprint.writes);
        tables_join(&committed, footprint.verb == VERB_END ? &written : NULL);
        unsure |= footprint.configures || footprint.defines;
    }
    ledger->transaction = current;
    splitter_end(&splitter);
    return waits;
}

Interception
requests_query(Session *session, const char *text, size_t length, Buffer *replacement)
{
    Reading reading = requests_reading(session);
    bool single = splitter_is_single(text, session->text_rules);
    if (!single && !session->cleared && !ledger_is_idle(&session->ledger) &&
        string_may_wait(session, &reading, text, length))
        return INTERCEPT_HOLD;
    Splitter splitter = splitter_start(text, length, session->text_rules);
    Arena *arena = NULL;
    List insertions = {0};
    Piece piece = {0, length, text};
    for (bool more = single || splitter_next(&splitter, &piece); more;
         more = !single && splitter_next(&splitter, &piece)) {
        Footprint footprint;
        skim(session, &reading, piece, &footprint);
        if (single && requests_may_wait(session, &footprint))
            return INTERCEPT_HOLD;
        if (reading.map && tables_any(&footprint.uncaptured)) {
            arena = arena ? arena : arena_new();
            bool rewrites = footprint.verb == VERB_WRITE && ledger_start_rewrite(&session->ledger);
            footprint_refine(arena, &reading, text, piece, &footprint,
                             rewrites ? &insertions : NULL);
        }
        requests_note(session, piece, &footprint);
    }
    splitter_end(&splitter);
    ledger_note_sync(&session->ledger);
    registry_remove(&session->registry, OBJECT_STATEMENT, "");
    if (insertions.count)
        put_query(session, arena, text, &insertions, replacement);
    if (arena)
        arena_free(arena);
    return insertions.count ? INTERCEPT_REPLACE : INTERCEPT_PASS;
}

/* Parsing takes a snapshot, which a transaction may keep. So a read waits before it is parsed. */
Interception
requests_parse(Session *session, const char *name, const char *text, Fields types)
{
    Reading reading = requests_reading(session);
    Piece piece = {0, strlen(text), text};
    Transaction *transaction = &session->ledger.transaction;
    uint64_t request = tracker_next(&session->tracker);
    if (ledger_is_idle(&session->ledger) && !*name && footprint_verb(piece) != VERB_PREPARE &&
        footprint_verb(piece) != VERB_DEALLOCATE) {
        registry_remove(&session->registry, OBJECT_STATEMENT, name);
        return INTERCEPT_PASS;
    }
    Footprint footprint;
    bool examined = !ledger_is_idle(&session->ledger) && !transaction->has_snapshot;
    if (examined) {
        twin_skim(&reading, text, &footprint);
        if (requests_may_wait(session, &footprint))
            return INTERCEPT_HOLD;
        transaction->has_snapshot = footprint.verb <= VERB_WRITE;
    }
    Prepared *prepared =
        registry_add(&session->registry, OBJECT_STATEMENT, name, text, types, request);
    prepared->awaited_by = session->cleared || examined ? request : 0;
    if (examined)
        twin_examine(session, prepared, &footprint);
    return INTERCEPT_PASS;
}

/* With only a Describe between them, and no reply yet, a Bind is as recent as its Parse. */
static bool
was_just_awaited(const Session *session, const Prepared *prepared)
{
    const Tracker *tracker = &session->tracker;
    return prepared->awaited_by > tracker->last_sync && prepared->awaited_by >= tracker->current &&
           tracker_next(tracker) <= prepared->awaited_by + 2;
}

Interception
requests_bind(Session *session, const Message *request, const char *portal, const char *statement,
              Fields rest, Buffer *replacement)
{
    Reading reading = requests_reading(session);
    Prepared *prepared = registry_find(&session->registry, OBJECT_STATEMENT, statement);
    Footprint unknown;
    if (prepared)
        twin_examine(session, prepared, NULL);
    else
        footprint_assume(reading.map, &unknown);
    const Footprint *footprint = prepared ? prepared->footprint : &unknown;
    if (!(prepared && was_just_awaited(session, prepared)) && requests_may_wait(session, footprint))
        return INTERCEPT_HOLD;
    bool rewrites =
        prepared && request->size <= INTERCEPT_LARGEST && twin_is_usable(session, prepared);
    if (rewrites && !wire_is_whole(request))
        return INTERCEPT_WAIT;

    registry_remove(&session->registry, OBJECT_PORTAL, portal);
    twin_close_orphans(session, replacement, request);
    rewrites = rewrites && twin_bind(session, prepared, portal, rest, replacement);
    if (!rewrites && buffer_length(replacement))
        buffer_append(replacement, request->bytes, request->size);
    if (prepared)
        prepared->awaited_by = 0;
    requests_note(session, prepared ? (Piece){0, strlen(prepared->text), prepared->text} : UNREAD,
                  rewrites ? prepared->logged : footprint);
    return buffer_length(replacement) ? INTERCEPT_REPLACE : INTERCEPT_PASS;
}

/* A limit on rows means nothing to a write that returns none. */
Interception
requests_refer(Session *session, const Message *request, Buffer *replacement)
{
    Fields fields = wire_fields(request);
    bool executes = request->type == REQUEST_EXECUTE;
    ObjectType object = executes ? OBJECT_PORTAL : (ObjectType)wire_read_byte(&fields);
    const char *name = wire_read_string(&fields);
    bool limited = executes && wire_read_int32(&fields);
    const Prepared *found = fields.failed ? NULL : registry_find(&session->registry, object, name);
    if (found && request->type == REQUEST_CLOSE)
        registry_remove(&session->registry, object, name);
    if (!found || request->type == REQUEST_CLOSE || object != OBJECT_PORTAL)
        return INTERCEPT_PASS;
    amend_add(&session->amendments, tracker_next(&session->tracker),
              executes ? AMEND_EXECUTE : AMEND_DESCRIBE, 0);
    if (!limited || found->returns || fields.left)
        return INTERCEPT_PASS;
    message_put_execute(replacement, name);
    return INTERCEPT_REPLACE;
}

const char *
requests_call_text(Arena *arena, const Message *request)
{
    Fields fields = wire_fields(request);
    return sql_format(arena, "SELECT %I()", arena_printf(arena, "%u", wire_read_int32(&fields)));
}

Interception
requests_call(Session *session, const Message *request)
{
    Reading reading = requests_reading(session);
    Arena *arena = arena_new();
    const char *text = requests_call_text(arena, request);
    Piece piece = {0, strlen(text), text};
    Footprint footprint;
    skim(session, &reading, piece, &footprint);
    bool waits = requests_may_wait(session, &footprint);
    if (!waits) {
        requests_note(session, piece, &footprint);
        ledger_note_sync(&session->ledger);
    }
    arena_free(arena);
    return waits ? INTERCEPT_HOLD : INTERCEPT_PASS;
}

void
requests_unread(Session *session, const Message *request)
{
    Footprint footprint;
    footprint_assume(requests_reading(session).map, &footprint);
    Fields fields = wire_fields(request);
    if (request->type == REQUEST_PARSE)
        registry_remove(&session->registry, OBJECT_STATEMENT, wire_read_string(&fields));
    else
        requests_note(session, UNREAD, &footprint);
}

static void
note_tag(Session *session, const char *tag, uint64_t request)
{
    if (strcmp(tag, "PREPARE") == 0)
        registry_confirm(&session->registry, request);
    else if (strncmp(tag, "COMMIT", strlen("COMMIT")) == 0)
        session->ledger.ended_by = request;
}

void
requests_answered(Session *session, const Message *reply, uint64_t request)
{
    const Tracker *tracker = &session->tracker;
    Fields fields = wire_fields(reply);
    if (reply->type == REPLY_PARSE_COMPLETE) {
        registry_confirm(&session->registry, request);
        twin_confirm(session, request);
    } else if (reply->type == REPLY_COMMAND_COMPLETE) {
        note_tag(session, wire_read_string(&fields), request);
    } else if (reply->type == REPLY_READY && tracker->current > request) {
        bool idle = tracker->status == TRANSACTION_IDLE;
        registry_settle(&session->registry, request, idle);
        ledger_settle(&session->ledger, request, idle,
                      tracker_is_drained(tracker) && !tracker->unsynced);
    }
}
