/* Finds the names by which SQL may reach tables and functions. */
#include "dvm/freshness/mentions.h"

#include <string.h>

typedef struct Scan {
    Lexer lexer;
    Token token; /* the next one */
    MentionVisitor *visit;
    void *context;
} Scan;

static Token
take(Scan *scan)
{
    Token taken = scan->token;
    scan->token = lexer_next(&scan->lexer);
    return taken;
}

static bool
skip(Scan *scan, const char *word)
{
    bool found = token_is(scan->token, word);
    if (found)
        take(scan);
    return found;
}

/* Given the first part of a name, which has been taken. */
static Token
finish_name(Scan *scan, Token name)
{
    for (;;) {
        if (token_is(name, "u") && token_is(scan->token, "&") &&
            scan->token.start == name.start + 1)
            scan->visit(scan->context, name, USE_ANYTHING);
        if (!skip(scan, ".") || !token_is_name(scan->token))
            return name;

        name = take(scan);
    }
}

/* Since UPDATE and TRUNCATE can also name a column or a function, a table may not follow. */
static bool
is_at_table(const Scan *scan)
{
    return token_is_name(scan->token) && !token_is(scan->token, "from");
}

/* [ONLY] name [*], or ONLY (name). The result is empty if there is none. */
static Token
take_target(Scan *scan, Use use)
{
    bool bracketed = skip(scan, "only") && skip(scan, "(");
    if (!is_at_table(scan))
        return (Token){0};
    Token target = finish_name(scan, take(scan));
    scan->visit(scan->context, target, use);
    skip(scan, bracketed ? ")" : "*");
    return target;
}

/* It takes nothing unless what follows is that of a COPY to or from a table. */
static bool
take_copy(Scan *scan)
{
    Scan ahead = *scan;
    skip(&ahead, "binary");
    if (!is_at_table(&ahead) || token_is(ahead.token, "end"))
        return false;
    Token table = finish_name(&ahead, take(&ahead));
    if (skip(&ahead, "("))
        while (ahead.token.kind != TOKEN_END && !token_is(take(&ahead), ")"))
            continue;
    if (!token_is_among(ahead.token, "from to"))
        return false;
    scan->visit(scan->context, table, token_is(take(&ahead), "from") ? USE_INSERT : USE_READ);
    *scan = ahead;
    return true;
}

static bool
precedes_statement(Token token)
{
    return !token.length || token_is(token, ";") || token_is_among(token, "begin then else loop");
}

/* If `word` starts a write or DDL, takes its target, and returns true. */
static bool
take_write(Scan *scan, Token before, Token word, Token *target)
{
    if (token_is(word, "insert") && skip(scan, "into")) {
        *target = take_target(scan, USE_INSERT);
    } else if (token_is(word, "merge") && skip(scan, "into")) {
        *target = take_target(scan, USE_INSERT);
        scan->visit(scan->context, *target, USE_REKEY);
        scan->visit(scan->context, *target, USE_DELETE);
    } else if (token_is(word, "delete") && skip(scan, "from")) {
        Token table = take_target(scan, USE_DELETE);
        if (!precedes_statement(before)) /* the word may be the last column of a query */
            scan->visit(scan->context, table, USE_READ);
    } else if (token_is(word, "truncate") && is_at_table(scan)) {
        skip(scan, "table");
        while (take_target(scan, USE_DELETE).length && skip(scan, ","))
            continue;
    } else if (token_is(word, "refresh") && skip(scan, "materialized") && skip(scan, "view")) {
        skip(scan, "concurrently");
        take_target(scan, USE_INSERT);
    } else if (token_is(word, "table") &&
               token_is_among(before, "alter create drop lock on stream temp temporary unlogged") &&
               is_at_table(scan)) {
        take(scan); /* here TABLE starts no query */
    } else if (token_is(word, "copy") && precedes_statement(before)) {
        return take_copy(scan);
    } else if (!token_is(word, "update") || !is_at_table(scan) ||
               token_is_among(before, "for key")) {
        return false;
    } else if (token_is(before, "do")) {
        scan->visit(scan->context, *target, USE_REKEY);
    } else {
        take_target(scan, USE_REKEY);
    }
    return true;
}

bool
mentions_precedes_table(Token token)
{
    if (token.kind == TOKEN_SYMBOL)
        return *token.start == ',' || *token.start == '(';
    return token_is_among(token, "from join table using only");
}

void
mentions_find(Lexer lexer, MentionVisitor *visit, void *context)
{
    Scan scan = {.lexer = lexer, .visit = visit, .context = context};
    Token target = {0};
    take(&scan);
    for (Token before = {0}, token; scan.token.kind != TOKEN_END; before = token) {
        token = take(&scan);
        if (token_is(token, "execute"))
            visit(context, scan.token, USE_EXECUTE);
        if (!token_is_name(token) || take_write(&scan, before, token, &target))
            continue;
        Token name = finish_name(&scan, token);
        if (mentions_precedes_table(before))
            visit(context, name, USE_READ);
        if (token_is(scan.token, "("))
            visit(context, name, token_is(name, "set_config") ? USE_SETTING : USE_CALL);
    }
}

void
mentions_find_all(Lexer lexer, MentionVisitor *visit, void *context)
{
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        if (token_is_name(token) || (token.kind == TOKEN_SYMBOL && !strchr("(),.;", *token.start)))
            visit(context, token, USE_NAME);
}

Lexer
mentions_open_string(Token string)
{
    size_t quote = *string.start == '$' ? strcspn(string.start + 1, "$") + 2 : 1;
    size_t prefix = *string.start == 'e' || *string.start == 'E';
    return lexer_start(string.start + prefix + quote, string.length - prefix - 2 * quote);
}

void
mentions_find_quoted(Lexer lexer, MentionVisitor *visit, void *context)
{
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        if (token.kind != TOKEN_STRING)
            continue;
        Scan scan = {.lexer = mentions_open_string(token), .visit = visit, .context = context};
        mentions_find(scan.lexer, visit, context);
        take(&scan);
        if (!token_is_name(scan.token))
            continue;
        Token name = finish_name(&scan, take(&scan));
        if (scan.token.kind == TOKEN_END || *scan.token.start == '%')
            visit(context, name, USE_QUOTED);
    }
}

/* Temporary tables are left out, as functions make and drop them at every call. */
static void
scan_ddl(Lexer lexer, bool opens_strings, bool *defines, bool *unsettles)
{
    for (Token before = {0}, token; (token = lexer_next(&lexer)).kind != TOKEN_END;
         before = token) {
        Lexer ahead = lexer;
        if (token.kind == TOKEN_STRING && opens_strings)
            scan_ddl(mentions_open_string(token), false, defines, unsettles);
        *defines |= token_is(token, "cascade") ||
                    (precedes_statement(before) &&
                     token_is_among(token, "create alter grant revoke reassign") &&
                     !token_is_among(lexer_next(&ahead), "temp temporary index unique"));
        *unsettles |= token_is_among(
            token, "cascade grant revoke reassign rename owner view function procedure trigger"
                   " policy rule security role");
    }
}

Ddl
mentions_find_ddl(Lexer lexer)
{
    bool defines = false;
    bool unsettles = false;
    scan_ddl(lexer, true, &defines, &unsettles);
    return !defines ? DDL_NONE : unsettles ? DDL_UNSETTLING : DDL_PLAIN;
}
