/* Examines the requests that are passed on. */
#include "proxy/session/requests.h"

#include <string.h>

#include "base/sql.h"
#include "protocol/message.h"
#include "proxy/dml/rewrite.h"
#include "proxy/session/rewritten.h"

Reading
requests_reading(Session *session)
{
    writes_update(&session->writes);
    return (Reading){session->writes.map, session->text_rules, session->login, &session->registry};
}

bool
requests_may_wait(Session *session, const AccessSet *access)
{
    const Tracker *tracker = &session->tracker;
    SessionWrites *writes = &session->writes;
    if (session->cleared || writes_is_idle(writes))
        return false;
    if (access->invalidates_map && writes->map && writes->map->rewrites && !writes->invalidating) {
        writes_invalidate_map(writes, tracker_next(tracker));
        if (writes_sees_rewrites(writes))
            return true;
    }
    return writes_may_wait(writes, access,
                           !tracker_is_drained(tracker) || tracker->executed || writes->ended_by);
}

/* Statements with no Sync between them are one transaction, which may keep its first snapshot. */
void
requests_look_ahead(Session *session, const Message *request)
{
    SessionWrites *writes = &session->writes;
    const Buffer *input = &session->client.in;
    if (!writes->map || writes->transaction.in_block || writes->transaction.has_snapshot ||
        (writes->policy.knows_isolation && !writes->policy.repeatable))
        return;
    int executes = 0;
    Message next;
    for (size_t offset = (size_t)(request->bytes - buffer_data(input));
         executes < 2 && wire_peek(input, offset, &next) && wire_is_whole(&next) &&
         next.type != REQUEST_SYNC;
         offset += next.size)
        executes += next.type == REQUEST_EXECUTE;
    writes->is_batch = executes == 2;
}

/* PREPARE, DEALLOCATE and DISCARD. */
static void
follow_registry(Session *session, Piece piece)
{
    Registry *registry = &session->registry;
    Lexer lexer = lexer_start(piece.tokens, piece.length);
    Keyword keyword = piece.is.keyword;
    lexer_next(&lexer);
    Token name = lexer_next(&lexer);
    Lexer ahead = lexer;
    Token next = lexer_next(&ahead);
    if (token_is(name, "prepare") && token_is_name(next) && keyword == KEYWORD_DEALLOCATE)
        name = next;
    char spelled[NAME_SIZE];
    token_spell(name, spelled);
    if (keyword == KEYWORD_PREPARE) {
        registry_add(registry, OBJECT_STATEMENT, spelled,
                     piece_of(lexer.next, (size_t)(lexer.end - lexer.next)), (Fields){0},
                     tracker_next(&session->tracker));
    } else if (token_is(name, "all")) {
        registry_remove_statements(registry);
    } else if (keyword == KEYWORD_DEALLOCATE) {
        registry_remove(registry, OBJECT_STATEMENT, spelled);
    }
}

void
requests_note(Session *session, Piece piece, const AccessSet *access)
{
    Verb verb = access->verb;
    writes_note(&session->writes, access, tracker_next(&session->tracker));
    /* A schema that is being loaded may bring the first stream tables. */
    if (verb == VERB_DEFINE && !session->writes.map && session->writes.freshness &&
        memmem(piece.tokens, piece.length, "freshet", strlen("freshet"))) {
        session->wake_pending = true;
        writes_invalidate_map(&session->writes, tracker_next(&session->tracker));
    }
    if (piece.is.alters_roles)
        writes_alter_roles(&session->writes);
    if (verb == VERB_PREPARE || verb == VERB_DEALLOCATE)
        follow_registry(session, piece);
}

static void
scan(const Session *session, const Reading *reading, Piece piece, AccessSet *access)
{
    if (writes_is_idle(&session->writes))
        *access = (AccessSet){.verb = piece.is.verb};
    else
        scan_cache_scan(session->scan_cache, reading, piece, access);
}

static void
put_query(Session *session, Arena *arena, const char *text, const List *insertions,
          Buffer *replacement)
{
    ReplyFilter *filter = reply_filter_add(&session->filters, tracker_next(&session->tracker),
                                           FILTER_QUERY, insertions->count);
    size_t counted = 0;
    int position = 0;
    for (int i = 0; i < insertions->count; i++) {
        const Insertion *insertion = insertions->items[i];
        position +=
            splitter_characters(text + counted, insertion->offset - counted, session->text_rules);
        counted = insertion->offset;
        filter->shifts[i] =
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
    SessionWrites *writes = &session->writes;
    Transaction current = writes->transaction;
    Tables written = writes->writing;
    Tables committed = {0};
    bool unsure = false;
    bool waits = false;
    for (Piece piece; !waits && splitter_next(&splitter, &piece);) {
        AccessSet access;
        access_scan(reading, piece, &access);
        Tables reads = writes_reads(writes, &access);
        waits = requests_may_wait(session, &access) || tables_meet(&access.reads, &written) ||
                tables_meet(&reads, &committed) ||
                (unsure && (tables_any(&access.reads) || access.dynamic));
        writes_follow(&writes->transaction, &access);
        tables_join(&written, &access.writes);
        tables_join(&committed, access.verb == VERB_END ? &written : NULL);
        unsure |= access.configures || access.defines;
    }
    writes->transaction = current;
    splitter_end(&splitter);
    return waits;
}

Interception
requests_query(Session *session, const char *text, size_t length, Buffer *replacement)
{
    TextRules rules = session->text_rules;
    bool single = splitter_is_single(text, rules);
    Piece piece = single ? piece_of(text, length) : PIECE_EMPTY;
    if (!session->cleared && (single ? piece_command(&piece, rules) != STATEMENT_NONE
                                     : splitter_finds_ours(text, length, rules)))
        return INTERCEPT_DEFER;
    Reading reading = requests_reading(session);
    if (!single && !session->cleared && !writes_is_idle(&session->writes) &&
        string_may_wait(session, &reading, text, length))
        return INTERCEPT_DEFER;
    Splitter splitter = splitter_start(text, length, session->text_rules);
    Arena *arena = NULL;
    List insertions = {0};
    for (bool more = single || splitter_next(&splitter, &piece); more;
         more = !single && splitter_next(&splitter, &piece)) {
        AccessSet access;
        scan(session, &reading, piece, &access);
        if (single && requests_may_wait(session, &access))
            return INTERCEPT_DEFER;
        if (reading.map && tables_any(&access.uncaptured)) {
            arena = arena ? arena : arena_new();
            bool rewrites = access.verb == VERB_WRITE && writes_start_rewrite(&session->writes);
            access_refine(arena, &reading, text, piece, &access, rewrites ? &insertions : NULL);
        }
        requests_note(session, piece, &access);
    }
    splitter_end(&splitter);
    writes_note_sync(&session->writes);
    registry_remove(&session->registry, OBJECT_STATEMENT, "");
    if (insertions.count)
        put_query(session, arena, text, &insertions, replacement);
    if (arena)
        arena_free(arena);
    return insertions.count ? INTERCEPT_REPLACE : INTERCEPT_PASS;
}

/* Parsing takes a snapshot, which a transaction may keep. So a read waits before it is parsed. */
Interception
requests_parse(Session *session, const char *name, Piece piece, Fields types)
{
    Reading reading = requests_reading(session);
    Transaction *transaction = &session->writes.transaction;
    uint64_t request = tracker_next(&session->tracker);
    if (writes_is_idle(&session->writes) && !*name && piece.is.verb != VERB_PREPARE &&
        piece.is.verb != VERB_DEALLOCATE) {
        registry_remove(&session->registry, OBJECT_STATEMENT, name);
        return INTERCEPT_PASS;
    }
    AccessSet access;
    bool examined = !writes_is_idle(&session->writes) && !transaction->has_snapshot;
    if (examined) {
        scan_cache_scan(session->scan_cache, &reading, piece, &access);
        if (requests_may_wait(session, &access))
            return INTERCEPT_DEFER;
        transaction->has_snapshot = access.verb <= VERB_WRITE;
    }
    Prepared *prepared =
        registry_add(&session->registry, OBJECT_STATEMENT, name, piece, types, request);
    prepared->awaited_by = session->cleared || examined ? request : 0;
    if (examined)
        rewritten_examine(session, prepared, &access);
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
    AccessSet unknown;
    if (prepared)
        rewritten_examine(session, prepared, NULL);
    else
        access_assume(reading.map, &unknown);
    const AccessSet *access = prepared ? prepared->access : &unknown;
    if (!(prepared && was_just_awaited(session, prepared)) && requests_may_wait(session, access))
        return INTERCEPT_DEFER;
    bool rewrites =
        prepared && request->size <= INTERCEPT_LARGEST && rewritten_is_usable(session, prepared);
    if (rewrites && !wire_is_whole(request))
        return INTERCEPT_WAIT;

    registry_remove(&session->registry, OBJECT_PORTAL, portal);
    rewritten_close_orphans(session, replacement, request);
    rewrites = rewrites && rewritten_bind(session, prepared, portal, rest, replacement);
    if (!rewrites && buffer_length(replacement))
        buffer_append(replacement, request->bytes, request->size);
    if (prepared)
        prepared->awaited_by = 0;
    requests_note(session, prepared ? prepared->piece : PIECE_EMPTY,
                  rewrites ? prepared->logged : access);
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
    reply_filter_add(&session->filters, tracker_next(&session->tracker),
                     executes ? FILTER_EXECUTE : FILTER_DESCRIBE, 0);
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
    Piece piece = piece_of(text, strlen(text));
    AccessSet access;
    scan(session, &reading, piece, &access);
    bool waits = requests_may_wait(session, &access);
    if (!waits) {
        requests_note(session, piece, &access);
        writes_note_sync(&session->writes);
    }
    arena_free(arena);
    return waits ? INTERCEPT_DEFER : INTERCEPT_PASS;
}

void
requests_unread(Session *session, const Message *request)
{
    AccessSet access;
    access_assume(requests_reading(session).map, &access);
    Fields fields = wire_fields(request);
    if (request->type == REQUEST_PARSE)
        registry_remove(&session->registry, OBJECT_STATEMENT, wire_read_string(&fields));
    else
        requests_note(session, PIECE_EMPTY, &access);
}

static void
note_tag(Session *session, const char *tag, uint64_t request)
{
    if (strcmp(tag, "PREPARE") == 0)
        registry_confirm(&session->registry, request);
    else if (strncmp(tag, "COMMIT", strlen("COMMIT")) == 0)
        session->writes.ended_by = request;
}

void
requests_answered(Session *session, const Message *reply, uint64_t request)
{
    const Tracker *tracker = &session->tracker;
    Fields fields = wire_fields(reply);
    if (reply->type == REPLY_PARSE_COMPLETE) {
        registry_confirm(&session->registry, request);
        rewritten_confirm(session, request);
    } else if (reply->type == REPLY_COMMAND_COMPLETE) {
        note_tag(session, wire_read_string(&fields), request);
    } else if (reply->type == REPLY_READY && tracker->current > request) {
        bool idle = tracker->status == TRANSACTION_IDLE;
        registry_settle(&session->registry, request, idle);
        writes_settle(&session->writes, request, idle,
                      tracker_is_drained(tracker) && !tracker->unsynced);
    }
}
