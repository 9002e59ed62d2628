/* Works out what a client's statement may do to the stream tables. */
#include "proxy/dml/footprint.h"

#include <string.h>

#include "base/sql.h"
#include "base/text.h"
#include "proxy/dml/rewrite.h"

typedef struct Skim {
    const Reading *reading;
    Footprint *footprint;
    bool in_block;      /* of DO, where EXECUTE runs any text */
    bool is_prepared;   /* the statement that EXECUTE names is being read */
    const char *target; /* where the name starts whose write the parser has read, or NULL */
    bool keeps_keys;    /* that write sets no column that a foreign key refers to */
    bool is_logged;
} Skim;

Verb
footprint_verb(Piece piece)
{
    Lexer lexer = lexer_start(piece.tokens, piece.length);
    Token word = lexer_next(&lexer);
    if (token_is_among(word, "select table values"))
        return VERB_QUERY;
    if (token_is_among(word, "insert update delete with"))
        return VERB_WRITE;
    if (token_is_among(word, "begin start"))
        return VERB_BEGIN;
    if (token_is_among(word,
                       "set show reset lock savepoint release listen unlisten notify fetch move"))
        return VERB_QUIET;
    if (token_is_among(word, "create alter drop grant revoke truncate refresh do reassign import"))
        return VERB_DEFINE;
    if (token_is_among(word, "deallocate discard"))
        return VERB_DEALLOCATE;
    Token second = lexer_next(&lexer);
    Token third = lexer_next(&lexer);
    if (token_is(word, "prepare"))
        return token_is(second, "transaction") && third.kind == TOKEN_STRING ? VERB_END
                                                                             : VERB_PREPARE;
    if (!token_is_among(word, "commit end rollback abort") || token_is(second, "prepared"))
        return VERB_RUN;
    return token_is(second, "to") || token_is(third, "to") ? VERB_QUIET : VERB_END;
}

static void
add_effect(Footprint *footprint, const Effect *effect, bool is_logged)
{
    tables_join(&footprint->reads, effect->reads);
    tables_join(&footprint->writes, effect->writes);
    tables_join(&footprint->doubts, effect->doubts);
    tables_join(&footprint->doubts, is_logged ? NULL : effect->keyed);
}

static void
add_any_write(Footprint *footprint, const Atlas *atlas)
{
    tables_join(&footprint->writes, atlas->anything.writes);
    tables_join(&footprint->doubts, atlas->anything.doubts);
}

void
footprint_assume(const Atlas *atlas, Footprint *footprint)
{
    *footprint = (Footprint){.verb = VERB_RUN, .looks = true, .changes = true};
    if (atlas)
        add_effect(footprint, &atlas->anything, false);
}

static Lexer
start_lexer(const Reading *reading, const char *text, size_t length)
{
    Lexer lexer = lexer_start(text, length);
    lexer.backslash_escapes = reading->rules.backslash_escapes;
    return lexer;
}

static MentionVisitor visit;

static void
visit_execute(Skim *skim, Token name)
{
    const Reading *reading = skim->reading;
    char spelled[NAME_SIZE];
    token_spell(name, spelled);
    const Prepared *prepared = registry_find(reading->registry, OBJECT_STATEMENT, spelled);
    if (skim->in_block || (!prepared && skim->footprint->verb == VERB_RUN)) {
        add_any_write(skim->footprint, reading->atlas);
    } else if (prepared && !skim->is_prepared) {
        Skim inner = {reading, skim->footprint, .is_prepared = true};
        mentions_find(start_lexer(reading, prepared->text, strlen(prepared->text)), visit, &inner);
    }
}

static void
visit(void *context, Token name, Use use)
{
    Skim *skim = context;
    Footprint *footprint = skim->footprint;
    const Atlas *atlas = skim->reading->atlas;
    footprint->configures |= use == USE_SETTING;
    footprint->looks |= use <= USE_CALL;
    footprint->changes |= use > USE_CALL && use < USE_COUNT;
    if (!atlas || use == USE_SETTING)
        return;
    if (use == USE_EXECUTE) {
        visit_execute(skim, name);
        return;
    }
    /* The atlas is in UTF8. */
    if (use == USE_ANYTHING ||
        (!text_is_ascii(name.start, name.length) && !splitter_is_utf8(skim->reading->rules))) {
        add_effect(footprint, &atlas->anything, false);
        return;
    }
    const Word *word = atlas_find_token(atlas, name);
    bool is_target = name.start == skim->target;
    if (word)
        add_effect(
            footprint,
            &word->effects[is_target && skim->keeps_keys && use == USE_REKEY ? USE_UPDATE : use],
            is_target && skim->is_logged);
}

/* The text between a string's quotes. */
static Lexer
open_string(Token string)
{
    size_t quote = *string.start == '$' ? strcspn(string.start + 1, "$") + 2 : 1;
    size_t prefix = *string.start == 'e' || *string.start == 'E';
    return lexer_start(string.start + prefix + quote, string.length - prefix - 2 * quote);
}

/* Also inside strings, as a function's body is one. */
static bool
names_any_word(const Atlas *atlas, Lexer lexer, bool opens_strings)
{
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token.kind == TOKEN_STRING
                ? opens_strings && names_any_word(atlas, open_string(token), false)
                : token.kind != TOKEN_SYMBOL && atlas_find_token(atlas, token))
            return true;
    return false;
}

static void
skim_definition(Skim *skim, Lexer whole)
{
    Footprint *footprint = skim->footprint;
    Lexer lexer = whole;
    Token first = lexer_next(&lexer);
    Token kind = lexer_next(&lexer);
    bool temporary = false;
    for (; token_is_among(kind, "global local temp temporary unlogged unique");
         kind = lexer_next(&lexer))
        temporary |= token_is_among(kind, "temp temporary");
    bool creates = token_is(first, "create");
    if (token_is(first, "truncate") || (creates && token_is_among(kind, "table materialized")))
        mentions_find(whole, visit, skim);
    skim->in_block = token_is(first, "do");
    lexer = whole;
    for (Token token; skim->in_block && (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token.kind == TOKEN_STRING)
            mentions_find(open_string(token), visit, skim);
    footprint->defines =
        !creates || !(token_is(kind, "index") || (temporary && token_is(kind, "table")));
    footprint->unsettles = footprint->defines && skim->reading->atlas &&
                           !token_is(first, "truncate") &&
                           (token_is_among(first, "drop grant revoke reassign") ||
                            (!skim->in_block && names_any_word(skim->reading->atlas, whole, true)));
}

static void
skim_settings(Lexer lexer, Footprint *footprint)
{
    Token first = lexer_next(&lexer);
    footprint->configures = token_is_among(first, "reset discard");
    for (Token token;
         token_is_among(first, "set begin start") && (token = lexer_next(&lexer)).length;) {
        char name[NAME_SIZE];
        token_spell(token, name);
        footprint->repeatable |= token_is_among(token, "repeatable serializable");
        footprint->configures |= strcasestr(name, "freshet") ||
                                 strstr(name, "default_transaction") ||
                                 token_is(token, "characteristics");
        footprint->sets_consistency |= footprint->configures && strcasestr(name, "consistency");
        footprint->sets_max_wait |= footprint->configures && strcasestr(name, "max_wait");
    }
}

void
footprint_skim(const Reading *reading, Piece piece, Footprint *footprint)
{
    *footprint = (Footprint){.verb = footprint_verb(piece)};
    Skim skim = {reading, .footprint = footprint};
    Lexer lexer = start_lexer(reading, piece.tokens, piece.length);
    if (footprint->verb >= VERB_DEALLOCATE)
        skim_settings(lexer, footprint);
    else if (footprint->verb == VERB_DEFINE)
        skim_definition(&skim, lexer);
    else if (footprint->verb != VERB_PREPARE)
        mentions_find(lexer, visit, &skim);
    /* What COMMIT PREPARED commits is not known. */
    if (footprint->verb == VERB_RUN && reading->atlas && token_is(lexer_next(&lexer), "commit"))
        add_any_write(footprint, reading->atlas);
}

static bool
parse(Arena *arena, const Reading *reading, Piece piece, Parsed *parsed)
{
    return !reading->rules.backslash_escapes &&
           (splitter_is_utf8(reading->rules) || text_is_ascii(piece.tokens, piece.length)) &&
           parser_read(arena, piece.tokens, piece.length, parsed);
}

static const char *
last_name(Lexer lexer)
{
    Token name = lexer_next(&lexer);
    while (token_is(lexer_next(&lexer), "."))
        name = lexer_next(&lexer);
    return name.start;
}

static bool
may_rewrite(const Reading *reading, const Word *table)
{
    for (int i = 0; i < table->key.count && !splitter_is_utf8(reading->rules); i++)
        if (!text_is_ascii(table->key.items[i], strlen(table->key.items[i])))
            return false;
    return list_find(&table->blind, reading->login) < 0;
}

bool
footprint_refine(Arena *arena, const Reading *reading, const char *text, Piece piece,
                 Footprint *footprint, List *insertions)
{
    Parsed parsed;
    if (footprint->verb != VERB_WRITE || !parse(arena, reading, piece, &parsed))
        return false;
    const Write *write = &parsed.write;
    const Word *table = write->table ? atlas_find(reading->atlas, write->table) : NULL;
    if (!table)
        return false;
    Skim skim = {reading, footprint, .keeps_keys = true,
                 .target = last_name(
                     lexer_start(piece.tokens + write->location, piece.length - write->location))};
    for (int i = 0; i < write->assigned.count; i++)
        skim.keeps_keys &= list_find(&table->referenced, write->assigned.items[i]) < 0;
    skim.is_logged =
        insertions && may_rewrite(reading, table) &&
        rewrite_plan(arena, text, piece.offset, piece.length, write, table, insertions);
    footprint->writes = footprint->doubts = (Tables){0};
    mentions_find(start_lexer(reading, piece.tokens, piece.length), visit, &skim);
    return write->returns;
}

static void
add_reads(const Atlas *atlas, const List *names, Use use, Tables *reads)
{
    for (int i = 0; atlas && i < names->count; i++) {
        const Word *word = atlas_find(atlas, names->items[i]);
        tables_join(reads, word ? word->effects[use].reads : NULL);
    }
}

void
footprint_narrow(Arena *arena, const Reading *reading, Piece piece, Tables *reads, List *names)
{
    Parsed parsed;
    Tables named = {0};
    if (footprint_verb(piece) > VERB_WRITE || !parse(arena, reading, piece, &parsed))
        return;
    for (int i = 0; i < parsed.tables.count; i++)
        list_add(arena, names, sql_format(arena, "%L", parsed.tables.items[i]));
    add_reads(reading->atlas, &parsed.tables, USE_READ, &named);
    add_reads(reading->atlas, &parsed.functions, USE_CALL, &named);
    tables_keep(reads, &named);
}
