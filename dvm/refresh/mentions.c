/* Finds the names by which SQL may reach tables and functions. */
#include "dvm/refresh/mentions.h"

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

static Token
take_target(Scan *scan, Use use)
{
    if (skip(scan, "only"))
        skip(scan, "(");
    Token target = token_is_name(scan->token) ? finish_name(scan, take(scan)) : (Token){0};
    if (target.length)
        scan->visit(scan->context, target, use);
    return target;
}

static void
take_copy(Scan *scan)
{
    skip(scan, "binary");
    if (!token_is_name(scan->token))
        return;
    Token table = finish_name(scan, take(scan));
    if (skip(scan, "("))
        while (scan->token.kind != TOKEN_END && !token_is(take(scan), ")"))
            continue;
    scan->visit(scan->context, table, skip(scan, "from") ? USE_INSERT : USE_READ);
}

/* If `word` starts a write, takes its target, and returns true. */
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
        take_target(scan, USE_DELETE);
    } else if (token_is(word, "truncate")) {
        skip(scan, "table");
        while (take_target(scan, USE_DELETE).length && skip(scan, ","))
            continue;
    } else if (token_is(word, "copy") && (!before.length || token_is(before, ";"))) {
        take_copy(scan);
    } else if (!token_is(word, "update") || token_is(before, "for") || token_is(before, "key")) {
        return false;
    } else if (token_is(before, "do")) {
        scan->visit(scan->context, *target, USE_REKEY);
    } else {
        take_target(scan, USE_REKEY);
    }
    return true;
}

static bool
precedes_table(Token token)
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
        if (precedes_table(before))
            visit(context, name, USE_READ);
        if (token_is(scan.token, "("))
            visit(context, name, token_is(name, "set_config") ? USE_SETTING : USE_CALL);
    }
}
