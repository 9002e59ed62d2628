/* Works out what a client's statement may do to the stream tables. */
#include "proxy/dml/access_set.h"

#include <string.h>
#include <strings.h>

#include "base/sql.h"
#include "base/text.h"
#include "proxy/dml/rewrite.h"

typedef struct Scan {
    const Reading *reading;
    AccessSet *access;
    bool in_block;      /* of DO, where EXECUTE runs any text */
    bool is_prepared;   /* the statement that EXECUTE names is being read */
    const char *target; /* where the name starts whose write the parser has read, or NULL */
    bool keeps_keys;    /* that write sets no column that a foreign key refers to */
    bool is_logged;
    const List *tables; /* the only names that it reads, or NULL if it was not parsed */
} Scan;

static bool
has_word(Lexer lexer, const char *word)
{
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token_is(token, word))
            return true;
    return false;
}

static void
add_effect(AccessSet *access, const Effect *effect, bool is_logged)
{
    tables_join(&access->reads, effect->reads);
    tables_join(&access->broken, effect->broken);
    access->dynamic |= effect->dynamic;
    access->defines |= effect->ddl != DDL_NONE;
    access->invalidates_map |= effect->ddl == DDL_UNSETTLING;
    tables_join(&access->writes, effect->writes);
    tables_join(&access->uncaptured, effect->uncaptured);
    tables_join(&access->uncaptured, is_logged ? NULL : effect->keyed);
}

static void
add_any_write(AccessSet *access, const DependencyMap *map)
{
    tables_join(&access->writes, map->anything.writes);
    tables_join(&access->uncaptured, map->anything.uncaptured);
}

static void
add_anything(AccessSet *access, const DependencyMap *map)
{
    access->dynamic = true;
    add_any_write(access, map);
}

void
access_assume(const DependencyMap *map, AccessSet *access)
{
    *access = (AccessSet){.verb = VERB_RUN, .looks = true, .changes = true};
    if (map)
        add_anything(access, map);
}

static Lexer
start_lexer(const Reading *reading, const char *text, size_t length)
{
    Lexer lexer = lexer_start(text, length);
    lexer.backslash_escapes = reading->rules.backslash_escapes;
    return lexer;
}

const Word *
access_find(const Reading *reading, Token name)
{
    return dependency_map_find_token(reading->map, name,
                                     splitter_spells_exactly(reading->rules, name));
}

static MentionVisitor visit;

/* Strings are read only where something may run them. */
static void
scan_text(Scan *scan, Lexer lexer)
{
    const DependencyMap *map = scan->reading->map;
    mentions_find(lexer, visit, scan);
    if (map && map->has_bare_words)
        mentions_find_all(lexer, visit, scan);
    if (scan->access->dynamic)
        mentions_find_quoted(
            lexer, visit,
            &(Scan){scan->reading, scan->access, .in_block = true, .is_prepared = true});
}

static void
visit_execute(Scan *scan, Token name)
{
    const Reading *reading = scan->reading;
    char spelled[NAME_SIZE];
    token_spell(name, spelled);
    const Prepared *prepared = registry_find(reading->registry, OBJECT_STATEMENT, spelled);
    if (scan->in_block || (!prepared && scan->access->verb >= VERB_RUN))
        add_anything(scan->access, reading->map);
    else if (prepared && !scan->is_prepared)
        scan_text(&(Scan){reading, scan->access, .is_prepared = true},
                  start_lexer(reading, prepared->piece.tokens, prepared->piece.length));
}

static void
visit_word(Scan *scan, const Word *word, Token name, Use use)
{
    AccessSet *access = scan->access;
    if (use == USE_READ && scan->tables && list_find(scan->tables, word->name) < 0)
        return;
    bool is_target = name.start == scan->target;
    if (use == USE_REKEY && is_target && scan->keeps_keys)
        use = USE_UPDATE;
    Effect effect = word->effects[use == USE_QUOTED ? USE_READ : use];
    /* What writes may have other uses for a name than to read the table. */
    if (use == USE_QUOTED && tables_any(&access->writes))
        effect.broken = NULL;
    access->indirectly |= effect.broken && (use != USE_READ || scan->in_block || scan->is_prepared);
    add_effect(access, &effect, is_target && scan->is_logged);
}

static void
visit(void *context, Token name, Use use)
{
    Scan *scan = context;
    AccessSet *access = scan->access;
    const DependencyMap *map = scan->reading->map;
    access->configures |= use == USE_SETTING;
    access->executes |= use == USE_EXECUTE;
    access->looks |= use <= USE_CALL;
    access->changes |= use >= USE_INSERT && use < USE_COUNT;
    if (!map || use == USE_SETTING)
        return;
    const Word *word = NULL;
    if (use == USE_EXECUTE)
        visit_execute(scan, name);
    else if (use == USE_ANYTHING)
        add_anything(access, map);
    else
        word = access_find(scan->reading, name);
    if (word)
        visit_word(scan, word, name, use);
}

/* Also inside strings, as a function's body is one. */
static bool
names_any_word(const Reading *reading, Lexer lexer, bool opens_strings)
{
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token.kind == TOKEN_STRING
                ? opens_strings && names_any_word(reading, mentions_open_string(token), false)
                : token_is_among(token, "cascade owned function procedure routine") ||
                      (token.kind != TOKEN_SYMBOL && access_find(reading, token)))
            return true;
    return false;
}

/* Given what follows DO. The SQL of another language is in strings that the lexer cannot read. */
static void
scan_block(Scan *scan, Lexer lexer)
{
    AccessSet *access = scan->access;
    scan->in_block = true;
    scan->tables = NULL;
    for (Token before = {0}, token; (token = lexer_next(&lexer)).kind != TOKEN_END;
         before = token) {
        char language[NAME_SIZE];
        token_spell(token, language);
        if (token_is(before, "language") && strcmp(language, "plpgsql") != 0) {
            visit(scan, token, USE_ANYTHING);
        } else if (token.kind == TOKEN_STRING) {
            Lexer body = mentions_open_string(token);
            scan_text(scan, body);
            access->invalidates_map |=
                scan->reading->map && mentions_find_ddl(body) == DDL_UNSETTLING;
        }
    }
}

/* Whether a write can be rewritten depends on much more than what its table is called. */
static void
scan_definition(Scan *scan, Keyword first, Lexer whole)
{
    AccessSet *access = scan->access;
    const DependencyMap *map = scan->reading->map;
    Lexer lexer = whole;
    lexer_next(&lexer);
    access->defines = first == KEYWORD_DO;
    if (access->defines) {
        scan_block(scan, lexer);
        return;
    }
    Token kind = lexer_next(&lexer);
    bool temporary = false;
    for (; token_is_among(kind, "global local temp temporary unlogged unique");
         kind = lexer_next(&lexer))
        temporary |= token_is_among(kind, "temp temporary");
    bool creates = first == KEYWORD_CREATE;
    bool fills = first == KEYWORD_TRUNCATE || first == KEYWORD_REFRESH;
    bool fills_column = first == KEYWORD_ALTER && token_is(kind, "table") &&
                        (has_word(lexer, "default") || has_word(lexer, "using"));
    if (fills || fills_column ||
        (creates && token_is_among(kind, "table materialized") && has_word(lexer, "as")))
        scan_text(scan, whole);
    if (creates && (token_is(kind, "index") || (temporary && token_is(kind, "table"))))
        return;
    access->defines = true;
    access->invalidates_map |=
        map && !fills &&
        ((map->rewrites && !(first == KEYWORD_DROP && token_is(kind, "table"))) ||
         first == KEYWORD_REASSIGN ||
         memmem(whole.next, (size_t)(whole.end - whole.next), "freshet", strlen("freshet")) ||
         names_any_word(scan->reading, whole, true));
}

static void
scan_settings(Classification is, Lexer lexer, AccessSet *access)
{
    access->configures = is.keyword == KEYWORD_RESET || is.keyword == KEYWORD_DISCARD;
    access->undoes = is.keyword == KEYWORD_ROLLBACK;
    access->chains = is.chains;
    if (is.keyword != KEYWORD_SET && is.verb != VERB_BEGIN)
        return;
    bool isolates = is.verb == VERB_BEGIN;
    lexer_next(&lexer);
    for (Token token; (token = lexer_next(&lexer)).length;) {
        char name[NAME_SIZE];
        token_spell(token, name);
        access->sets_timeout |= strcasecmp(name, "statement_timeout") == 0;
        access->sets_default_isolation |=
            strstr(name, "default_transaction") || token_is(token, "characteristics");
        isolates |= !access->sets_default_isolation && strstr(name, "isolation");
        access->repeatable |=
            isolates && (strcasestr(name, "repeatable") || strcasestr(name, "serializable"));
        access->committed |= isolates && strcasestr(name, "committed");
        access->configures |= strcasestr(name, "freshet") || access->sets_default_isolation;
        access->sets_consistency |= access->configures && strcasestr(name, "consistency");
        access->sets_max_wait |= access->configures && strcasestr(name, "max_wait");
    }
}

static void
scan_statement(Scan *scan, Piece piece)
{
    static const char SETTING[] = "default_transaction_isolation";
    const Reading *reading = scan->reading;
    AccessSet *access = scan->access;
    *access = (AccessSet){.verb = piece.is.verb};
    Lexer lexer = start_lexer(reading, piece.tokens, piece.length);
    if (access->verb >= VERB_DEALLOCATE)
        scan_settings(piece.is, lexer, access);
    else if (access->verb == VERB_DEFINE)
        scan_definition(scan, piece.is.keyword, lexer);
    else if (access->verb != VERB_PREPARE)
        scan_text(scan, lexer);
    access->sets_default_isolation |=
        access->configures && memmem(piece.tokens, piece.length, SETTING, strlen(SETTING));
    /* What COMMIT PREPARED commits is not known. */
    if (access->verb == VERB_RUN && reading->map && piece.is.keyword == KEYWORD_COMMIT) {
        add_any_write(access, reading->map);
        access->defines = true;
    }
}

void
access_scan(const Reading *reading, Piece piece, AccessSet *access)
{
    scan_statement(&(Scan){reading, .access = access}, piece);
}

void
access_scan_text(const Reading *reading, Piece piece, AccessSet *access)
{
    Splitter splitter = splitter_start(piece.tokens, piece.length, reading->rules);
    piece.tokens = splitter.text;
    access_scan(reading, piece, access);
    splitter_end(&splitter);
}

bool
access_is_reusable(const AccessSet *access)
{
    return !access->dynamic && !access->configures && !access->executes;
}

/* The parser takes only UTF8, and its names are compared with those of the server. */
static bool
is_all_utf8(const Reading *reading)
{
    return splitter_is_utf8(reading->rules) &&
           reading->rules.encoding == reading->rules.server_encoding;
}

static bool
parse(Arena *arena, const Reading *reading, Piece piece, Parsed *parsed)
{
    return !reading->rules.backslash_escapes &&
           (is_all_utf8(reading) || text_is_ascii(piece.tokens, piece.length)) &&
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
    for (int i = 0; i < table->key.count && !is_all_utf8(reading); i++)
        if (!text_is_ascii(table->key.items[i], strlen(table->key.items[i])))
            return false;
    return list_find(&table->blind, reading->login) < 0;
}

bool
access_refine(Arena *arena, const Reading *reading, const char *text, Piece piece,
              AccessSet *access, List *insertions)
{
    Parsed parsed;
    if (access->verb != VERB_WRITE || !parse(arena, reading, piece, &parsed))
        return false;
    const Write *write = &parsed.write;
    const Word *table = write->table ? dependency_map_find(reading->map, write->table) : NULL;
    if (!table)
        return false;
    Scan scan = {reading, access, .keeps_keys = true,
                 .target = last_name(
                     lexer_start(piece.tokens + write->location, piece.length - write->location))};
    for (int i = 0; i < write->assigned.count; i++)
        scan.keeps_keys &= list_find(&table->referenced, write->assigned.items[i]) < 0;
    scan.is_logged =
        insertions && may_rewrite(reading, table) &&
        rewrite_plan(arena, text, piece.offset, piece.length, write, table, insertions);
    access->writes = access->uncaptured = (Tables){0};
    scan_text(&scan, start_lexer(reading, piece.tokens, piece.length));
    return write->returns;
}

void
access_narrow(Arena *arena, const Reading *reading, Piece piece, AccessSet *access, List *names)
{
    Parsed parsed;
    bool understood = piece.is.verb <= VERB_DEFINE && parse(arena, reading, piece, &parsed);
    scan_statement(&(Scan){reading, access, .tables = understood ? &parsed.tables : NULL}, piece);
    for (int i = 0; understood && access->verb != VERB_DEFINE && i < parsed.tables.count; i++)
        list_add(arena, names, sql_format(arena, "%L", parsed.tables.items[i]));
}
