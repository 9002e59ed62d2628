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
    const List *tables; /* the only names that it reads, or NULL if it was not parsed */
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

static bool
has_word(Lexer lexer, const char *word)
{
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token_is(token, word))
            return true;
    return false;
}

bool
footprint_alters_roles(Piece piece)
{
    Lexer lexer = lexer_start(piece.tokens, piece.length);
    Token word = lexer_next(&lexer);
    if (token_is_among(word, "create alter"))
        return token_is_among(lexer_next(&lexer), "role user group");
    return token_is_among(word, "grant revoke") && !has_word(lexer, "on");
}

static void
add_effect(Footprint *footprint, const Effect *effect, bool is_logged)
{
    tables_join(&footprint->reads, effect->reads);
    tables_join(&footprint->broken, effect->broken);
    footprint->dynamic |= effect->dynamic;
    footprint->defines |= effect->ddl != DDL_NONE;
    footprint->unsettles |= effect->ddl == DDL_UNSETTLING;
    tables_join(&footprint->writes, effect->writes);
    tables_join(&footprint->uncaptured, effect->uncaptured);
    tables_join(&footprint->uncaptured, is_logged ? NULL : effect->keyed);
}

static void
add_any_write(Footprint *footprint, const DependencyMap *map)
{
    tables_join(&footprint->writes, map->anything.writes);
    tables_join(&footprint->uncaptured, map->anything.uncaptured);
}

static void
add_anything(Footprint *footprint, const DependencyMap *map)
{
    footprint->dynamic = true;
    add_any_write(footprint, map);
}

void
footprint_assume(const DependencyMap *map, Footprint *footprint)
{
    *footprint = (Footprint){.verb = VERB_RUN, .looks = true, .changes = true};
    if (map)
        add_anything(footprint, map);
}

static Lexer
start_lexer(const Reading *reading, const char *text, size_t length)
{
    Lexer lexer = lexer_start(text, length);
    lexer.backslash_escapes = reading->rules.backslash_escapes;
    return lexer;
}

const Word *
footprint_find(const Reading *reading, Token name)
{
    return dependency_map_find_token(reading->map, name,
                                     splitter_spells_exactly(reading->rules, name));
}

static MentionVisitor visit;

/* Strings are read only where something may run them. */
static void
skim_text(Skim *skim, Lexer lexer)
{
    const DependencyMap *map = skim->reading->map;
    mentions_find(lexer, visit, skim);
    if (map && map->has_bare_words)
        mentions_find_all(lexer, visit, skim);
    if (skim->footprint->dynamic)
        mentions_find_quoted(
            lexer, visit,
            &(Skim){skim->reading, skim->footprint, .in_block = true, .is_prepared = true});
}

static void
visit_execute(Skim *skim, Token name)
{
    const Reading *reading = skim->reading;
    char spelled[NAME_SIZE];
    token_spell(name, spelled);
    const Prepared *prepared = registry_find(reading->registry, OBJECT_STATEMENT, spelled);
    if (skim->in_block || (!prepared && skim->footprint->verb >= VERB_RUN))
        add_anything(skim->footprint, reading->map);
    else if (prepared && !skim->is_prepared)
        skim_text(&(Skim){reading, skim->footprint, .is_prepared = true},
                  start_lexer(reading, prepared->text, strlen(prepared->text)));
}

static void
visit_word(Skim *skim, const Word *word, Token name, Use use)
{
    Footprint *footprint = skim->footprint;
    if (use == USE_READ && skim->tables && list_find(skim->tables, word->name) < 0)
        return;
    bool is_target = name.start == skim->target;
    if (use == USE_REKEY && is_target && skim->keeps_keys)
        use = USE_UPDATE;
    Effect effect = word->effects[use == USE_QUOTED ? USE_READ : use];
    /* What writes may have other uses for a name than to read the table. */
    if (use == USE_QUOTED && tables_any(&footprint->writes))
        effect.broken = NULL;
    footprint->indirectly |=
        effect.broken && (use != USE_READ || skim->in_block || skim->is_prepared);
    add_effect(footprint, &effect, is_target && skim->is_logged);
}

static void
visit(void *context, Token name, Use use)
{
    Skim *skim = context;
    Footprint *footprint = skim->footprint;
    const DependencyMap *map = skim->reading->map;
    footprint->configures |= use == USE_SETTING;
    footprint->looks |= use <= USE_CALL;
    footprint->changes |= use >= USE_INSERT && use < USE_COUNT;
    if (!map || use == USE_SETTING)
        return;
    const Word *word = NULL;
    if (use == USE_EXECUTE)
        visit_execute(skim, name);
    else if (use == USE_ANYTHING)
        add_anything(footprint, map);
    else
        word = footprint_find(skim->reading, name);
    if (word)
        visit_word(skim, word, name, use);
}

/* Also inside strings, as a function's body is one. */
static bool
names_any_word(const Reading *reading, Lexer lexer, bool opens_strings)
{
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token.kind == TOKEN_STRING
                ? opens_strings && names_any_word(reading, mentions_open_string(token), false)
                : token_is_among(token, "cascade owned function procedure routine") ||
                      (token.kind != TOKEN_SYMBOL && footprint_find(reading, token)))
            return true;
    return false;
}

/* Given what follows DO. The SQL of another language is in strings that the lexer cannot read. */
static void
skim_block(Skim *skim, Lexer lexer)
{
    Footprint *footprint = skim->footprint;
    skim->in_block = true;
    skim->tables = NULL;
    for (Token before = {0}, token; (token = lexer_next(&lexer)).kind != TOKEN_END;
         before = token) {
        char language[NAME_SIZE];
        token_spell(token, language);
        if (token_is(before, "language") && strcmp(language, "plpgsql") != 0) {
            visit(skim, token, USE_ANYTHING);
        } else if (token.kind == TOKEN_STRING) {
            Lexer body = mentions_open_string(token);
            skim_text(skim, body);
            footprint->unsettles |= skim->reading->map && mentions_find_ddl(body) == DDL_UNSETTLING;
        }
    }
}

/* Whether a write can be rewritten depends on much more than what its table is called. */
static void
skim_definition(Skim *skim, Lexer whole)
{
    Footprint *footprint = skim->footprint;
    const DependencyMap *map = skim->reading->map;
    Lexer lexer = whole;
    Token first = lexer_next(&lexer);
    footprint->defines = token_is(first, "do");
    if (footprint->defines) {
        skim_block(skim, lexer);
        return;
    }
    Token kind = lexer_next(&lexer);
    bool temporary = false;
    for (; token_is_among(kind, "global local temp temporary unlogged unique");
         kind = lexer_next(&lexer))
        temporary |= token_is_among(kind, "temp temporary");
    bool creates = token_is(first, "create");
    bool fills = token_is_among(first, "truncate refresh");
    bool fills_column = token_is(first, "alter") && token_is(kind, "table") &&
                        (has_word(lexer, "default") || has_word(lexer, "using"));
    if (fills || fills_column ||
        (creates && token_is_among(kind, "table materialized") && has_word(lexer, "as")))
        skim_text(skim, whole);
    if (creates && (token_is(kind, "index") || (temporary && token_is(kind, "table"))))
        return;
    footprint->defines = true;
    footprint->unsettles |=
        map && !fills &&
        ((map->rewrites && !(token_is(first, "drop") && token_is(kind, "table"))) ||
         token_is(first, "reassign") ||
         memmem(whole.next, (size_t)(whole.end - whole.next), "freshet", strlen("freshet")) ||
         names_any_word(skim->reading, whole, true));
}

static void
skim_settings(Lexer lexer, Footprint *footprint)
{
    Token first = lexer_next(&lexer);
    footprint->configures = token_is_among(first, "reset discard");
    bool isolates = !token_is(first, "set");
    for (Token before = first, token;
         (footprint->verb == VERB_END || token_is_among(first, "set begin start")) &&
         (token = lexer_next(&lexer)).length;
         before = token) {
        char name[NAME_SIZE];
        token_spell(token, name);
        footprint->chains |= token_is(before, "and") && token_is(token, "chain");
        footprint->sets_default_isolation |=
            strstr(name, "default_transaction") || token_is(token, "characteristics");
        isolates |= !footprint->sets_default_isolation && strstr(name, "isolation");
        footprint->repeatable |=
            isolates && (strcasestr(name, "repeatable") || strcasestr(name, "serializable"));
        footprint->committed |= isolates && strcasestr(name, "committed");
        footprint->configures |= strcasestr(name, "freshet") || footprint->sets_default_isolation;
        footprint->sets_consistency |= footprint->configures && strcasestr(name, "consistency");
        footprint->sets_max_wait |= footprint->configures && strcasestr(name, "max_wait");
    }
}

static void
skim_statement(Skim *skim, Piece piece)
{
    static const char SETTING[] = "default_transaction_isolation";
    const Reading *reading = skim->reading;
    Footprint *footprint = skim->footprint;
    *footprint = (Footprint){.verb = footprint_verb(piece)};
    Lexer lexer = start_lexer(reading, piece.tokens, piece.length);
    if (footprint->verb >= VERB_DEALLOCATE)
        skim_settings(lexer, footprint);
    else if (footprint->verb == VERB_DEFINE)
        skim_definition(skim, lexer);
    else if (footprint->verb != VERB_PREPARE)
        skim_text(skim, lexer);
    footprint->sets_default_isolation |=
        footprint->configures && memmem(piece.tokens, piece.length, SETTING, strlen(SETTING));
    /* What COMMIT PREPARED commits is not known. */
    if (footprint->verb == VERB_RUN && reading->map && token_is(lexer_next(&lexer), "commit")) {
        add_any_write(footprint, reading->map);
        footprint->defines = true;
    }
}

void
footprint_skim(const Reading *reading, Piece piece, Footprint *footprint)
{
    skim_statement(&(Skim){reading, .footprint = footprint}, piece);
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
footprint_refine(Arena *arena, const Reading *reading, const char *text, Piece piece,
                 Footprint *footprint, List *insertions)
{
    Parsed parsed;
    if (footprint->verb != VERB_WRITE || !parse(arena, reading, piece, &parsed))
        return false;
    const Write *write = &parsed.write;
    const Word *table = write->table ? dependency_map_find(reading->map, write->table) : NULL;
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
    footprint->writes = footprint->uncaptured = (Tables){0};
    skim_text(&skim, start_lexer(reading, piece.tokens, piece.length));
    return write->returns;
}

void
footprint_narrow(Arena *arena, const Reading *reading, Piece piece, Footprint *footprint,
                 List *names)
{
    Parsed parsed;
    bool understood = footprint_verb(piece) <= VERB_DEFINE && parse(arena, reading, piece, &parsed);
    skim_statement(&(Skim){reading, footprint, .tables = understood ? &parsed.tables : NULL},
                   piece);
    for (int i = 0; understood && footprint->verb != VERB_DEFINE && i < parsed.tables.count; i++)
        list_add(arena, names, sql_format(arena, "%L", parsed.tables.items[i]));
}
