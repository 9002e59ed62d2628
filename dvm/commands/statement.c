/* The grammar of the stream table statements. The server parses the query itself. */
#include "dvm/commands/statement.h"

#include <string.h>

#include "base/lexer.h"
#include "base/sql.h"
#include "dvm/commands/parameters.h"

enum {
    LONGEST_STATEMENT = 1024 * 1024
};

typedef struct Parser {
    const char *text;
    Dialect dialect;
    Lexer lexer;
    Token token; /* the next one */
    Error *error;
} Parser;

static void
advance(Parser *parser)
{
    parser->token = lexer_next(&parser->lexer);
}

static Parser
parser_start(const char *text, size_t length, Dialect dialect, Error *error)
{
    Parser parser = {text, dialect, lexer_start(text, length), {0}, error};
    parser.lexer.backslash_escapes = dialect.backslash_escapes;
    advance(&parser);
    return parser;
}

/* Consumes the space-separated words and symbols of `phrase` if they all come next. */
static bool
accept(Parser *parser, const char *phrase)
{
    Parser ahead = *parser;
    for (; *phrase; advance(&ahead)) {
        char word[16] = {0};
        size_t length = strcspn(phrase, " ");
        if (!token_is(ahead.token, memcpy(word, phrase, length)))
            return false;
        phrase += length + (phrase[length] == ' ');
    }
    *parser = ahead;
    return true;
}

int
dialect_characters(Dialect dialect, const char *text, size_t length)
{
    int count = 0;
    for (size_t i = 0; i < length; i++)
        count += !dialect.utf8 || ((unsigned char)text[i] & 0xC0) != 0x80;
    return count;
}

static int
characters_before(const Parser *parser, Token token)
{
    return dialect_characters(parser->dialect, parser->text, (size_t)(token.start - parser->text));
}

static bool
point_at(const Parser *parser, Token token)
{
    parser->error->position = characters_before(parser, token) + 1;
    return false;
}

static bool
expected(const Parser *parser, const char *what)
{
    Token token = parser->token;
    if (token.kind == TOKEN_END)
        error_set(parser->error, SQLSTATE_SYNTAX_ERROR, "syntax error at end of input");
    else if (token.kind == TOKEN_UNTERMINATED)
        error_set(parser->error, SQLSTATE_SYNTAX_ERROR, "unterminated quote or comment");
    else
        error_set(parser->error, SQLSTATE_SYNTAX_ERROR, "syntax error at or near \"%.*s\"",
                  (int)token.length, token.start);
    error_hint(parser->error, "Expected %s.", what);
    return point_at(parser, token);
}

static bool
expect(Parser *parser, const char *phrase)
{
    return accept(parser, phrase) ||
           expected(parser, arena_printf(parser->error->arena, "\"%s\"", phrase));
}

static bool
is_name(Token token)
{
    return token.kind == TOKEN_QUOTED ? token.length > strlen("\"\"")
                                      : token.kind == TOKEN_WORD && !token_is(token, "AS");
}

static bool
parse_name(Parser *parser, const char **name)
{
    Token token = parser->token;
    if (!is_name(token))
        return expected(parser, "a name");
    *name = token_value(parser->error->arena, token);
    advance(parser);
    return true;
}

static bool
parse_table(Parser *parser, Statement *statement)
{
    TableName *table = arena_make(parser->error->arena, TableName);
    list_add(parser->error->arena, &statement->tables, table);
    if (!parse_name(parser, &table->name))
        return false;
    if (!accept(parser, "."))
        return true;
    table->schema = table->name;
    if (!parse_name(parser, &table->name))
        return false;
    if (!accept(parser, "."))
        return true;
    const char *database = table->schema;
    table->schema = table->name;
    if (!parse_name(parser, &table->name))
        return false;
    Arena *arena = parser->error->arena;
    list_add(arena, &statement->full_names,
             sql_format(arena, "%I.%I.%I", database, table->schema, table->name));
    return true;
}

static bool
parse_columns(Parser *parser, Statement *statement)
{
    do {
        const char *column = NULL;
        if (!parse_name(parser, &column))
            return false;
        list_add(parser->error->arena, &statement->columns, column);
    } while (accept(parser, ","));
    return expect(parser, ")");
}

static bool
parse_option_value(Parser *parser, const char **value)
{
    Token token = parser->token;
    if (token.kind == TOKEN_END || token.kind == TOKEN_SYMBOL || token.kind == TOKEN_UNTERMINATED)
        return expected(parser, "a value");
    /* An unquoted duration such as 1h30m is a number and a word. */
    for (advance(parser); token.kind == TOKEN_NUMBER && parser->token.kind == TOKEN_WORD;
         advance(parser))
        token.length = (size_t)(parser->token.start - token.start) + parser->token.length;
    *value = token_value(parser->error->arena, token);
    return true;
}

static bool
parse_options(Parser *parser, Options *options)
{
    List given = {0};
    if (!expect(parser, "("))
        return false;
    do {
        Token start = parser->token;
        const char *name = NULL;
        const char *value = NULL;
        if (!parse_name(parser, &name) || !(accept(parser, "=>") || expect(parser, "=")) ||
            !parse_option_value(parser, &value))
            return false;
        if (!options_set(options, name, value, parser->error))
            return point_at(parser, start);
        if (list_find(&given, name) >= 0) {
            error_set(parser->error, SQLSTATE_INVALID_PARAMETER_VALUE,
                      "option \"%s\" is given more than once", name);
            return point_at(parser, start);
        }
        list_add(parser->error->arena, &given, name);
    } while (accept(parser, ","));
    return expect(parser, ")");
}

static bool
at_end(const Parser *parser)
{
    return parser->token.kind == TOKEN_END || token_is(parser->token, ";");
}

static bool
accept_last(Parser *parser, const char *phrase)
{
    Parser ahead = *parser;
    if (!accept(&ahead, phrase) || !at_end(&ahead))
        return false;
    *parser = ahead;
    return true;
}

static bool
parse_query(Parser *parser, Statement *statement)
{
    Token first = parser->token;
    const char *end = first.start;
    statement->with_data = true;
    while (!at_end(parser) && !accept_last(parser, "WITH DATA")) {
        if (accept_last(parser, "WITH NO DATA")) {
            statement->with_data = false;
            break;
        }
        end = parser->token.start + parser->token.length;
        advance(parser);
    }
    if (end == first.start)
        return expected(parser, "a query");
    statement->query =
        arena_strndup(parser->error->arena, first.start, (size_t)(end - first.start));
    statement->query_position = characters_before(parser, first);
    return true;
}

static bool
parse_create(Parser *parser, Statement *statement)
{
    statement->if_clause = !statement->replaces && accept(parser, "IF NOT EXISTS");
    return parse_table(parser, statement) &&
           (!accept(parser, "(") || parse_columns(parser, statement)) &&
           (!accept(parser, "WITH") || parse_options(parser, &statement->options)) &&
           expect(parser, "AS") && parse_query(parser, statement);
}

static bool
parse_drop(Parser *parser, Statement *statement)
{
    statement->if_clause = accept(parser, "IF EXISTS");
    do {
        if (!parse_table(parser, statement))
            return false;
    } while (accept(parser, ","));
    statement->cascade = !accept(parser, "RESTRICT") && accept(parser, "CASCADE");
    return true;
}

static bool
parse_reset(Parser *parser, const Options *defaults, Options *options)
{
    if (!expect(parser, "("))
        return false;
    do {
        Token start = parser->token;
        const char *name = NULL;
        if (!parse_name(parser, &name))
            return false;
        if (!options_reset(options, name, defaults, parser->error))
            return point_at(parser, start);
    } while (accept(parser, ","));
    return expect(parser, ")");
}

static bool
parse_role(Parser *parser, const char **expression)
{
    Token token = parser->token;
    if (!parse_name(parser, expression))
        return false;
    if (!token_is_among(token, "current_user current_role session_user"))
        *expression = sql_format(parser->error->arena, "%L", *expression);
    return true;
}

static bool
parse_alter(Parser *parser, Statement *statement)
{
    static const char *const phrases[] = {[ALTER_SUSPEND] = "SUSPEND",
                                          [ALTER_RESUME] = "RESUME",
                                          [ALTER_RENAME] = "RENAME TO",
                                          [ALTER_SCHEMA] = "SET SCHEMA",
                                          [ALTER_OWNER] = "OWNER TO"};
    const Options defaults = statement->options;
    statement->options = (Options){0};
    statement->if_clause = accept(parser, "IF EXISTS");
    if (!parse_table(parser, statement))
        return false;
    for (Alteration alteration = ALTER_SUSPEND; alteration <= ALTER_OWNER; alteration++) {
        if (!accept(parser, phrases[alteration]))
            continue;
        statement->alteration = alteration;
        return alteration < ALTER_RENAME ||
               (alteration == ALTER_OWNER ? parse_role : parse_name)(parser, &statement->argument);
    }
    if (accept(parser, "SET"))
        return parse_options(parser, &statement->options);
    return accept(parser, "RESET")
               ? parse_reset(parser, &defaults, &statement->options)
               : expected(parser, "SET, RESET, SUSPEND, RESUME, RENAME TO, SET SCHEMA or OWNER TO");
}

static bool
parse_subscribe(Parser *parser, Statement *statement)
{
    const char *value = "true";
    if (!parse_table(parser, statement))
        return false;
    Token start = parser->token;
    if (accept(parser, "WITH") &&
        (!expect(parser, "( snapshot") ||
         ((accept(parser, "=>") || accept(parser, "=") || !token_is(parser->token, ")")) &&
          !parse_option_value(parser, &value)) ||
         !expect(parser, ")")))
        return false;
    return options_boolean("snapshot", value, &statement->snapshot, parser->error) ||
           point_at(parser, start);
}

/* No refresh blocks a reader, so CONCURRENTLY changes nothing. */
static bool
parse_refresh(Parser *parser, Statement *statement)
{
    accept(parser, "CONCURRENTLY");
    if (!parse_table(parser, statement))
        return false;
    statement->full = accept(parser, "FULL");
    return true;
}

/* Given what follows REFRESH MATERIALIZED VIEW. What does not match is left to the server. */
static bool
is_view_refresh(Parser parser)
{
    accept(&parser, "CONCURRENTLY");
    for (int part = 0; part == 0 || (part < 3 && accept(&parser, ".")); part++, advance(&parser))
        if (!is_name(parser.token))
            return false;
    (void)(accept(&parser, "WITH DATA") || accept(&parser, "WITH NO DATA"));
    return at_end(&parser);
}

static bool
parse_view_refresh(Parser *parser, Statement *statement)
{
    accept(parser, "CONCURRENTLY");
    if (!parse_table(parser, statement))
        return false;
    statement->with_data = accept(parser, "WITH DATA") || !accept(parser, "WITH NO DATA");
    return true;
}

/* Given what follows DROP OWNED BY or DROP ROLE. What does not match is left to the server. */
static bool
is_role_list(Parser parser)
{
    accept(&parser, "IF EXISTS");
    do {
        if (!is_name(parser.token))
            return false;
        advance(&parser);
    } while (accept(&parser, ","));
    (void)(accept(&parser, "CASCADE") || accept(&parser, "RESTRICT"));
    return at_end(&parser);
}

static bool
parse_roles(Parser *parser, Statement *statement)
{
    statement->if_clause = accept(parser, "IF EXISTS");
    do {
        const char *role = NULL;
        if (!parse_role(parser, &role))
            return false;
        list_add(parser->error->arena, &statement->roles, role);
    } while (accept(parser, ","));
    statement->cascade = !accept(parser, "RESTRICT") && accept(parser, "CASCADE");
    return true;
}

static void
parse_explain_options(Parser *parser, Statement *statement)
{
    bool parenthesized = accept(parser, "(");
    for (;;) {
        if (accept(parser, "ANALYZE") || accept(parser, "ANALYSE"))
            statement->analyze = true;
        else if (accept(parser, "VERBOSE"))
            statement->verbose = true;
        else if (!parenthesized || !accept(parser, ","))
            break;
    }
    if (parenthesized)
        accept(parser, ")");
}

/* Given what follows SET. Anything but one plain value for a parameter of ours is the server's. */
static bool
check_set(Parser parser)
{
    (void)(accept(&parser, "LOCAL") || accept(&parser, "SESSION"));
    bool is_wait = accept(&parser, "freshet . max_wait");
    if ((!is_wait && !accept(&parser, "freshet . consistency")) ||
        !(accept(&parser, "=") || accept(&parser, "TO")) || accept(&parser, "DEFAULT") ||
        (parser.token.kind == TOKEN_STRING && *parser.token.start != '\''))
        return true;
    char value[NAME_SIZE];
    token_spell(parser.token, value);
    advance(&parser);
    return !at_end(&parser) || !*value ||
           (is_wait ? parameters_read_max_wait(value, &(double){0}, parser.error)
                    : parameters_read_consistency(value, &(int){0}, parser.error));
}

/*
 * Consumes the words that say which statement this is, but for TABLE. If that is misspelt, the
 * server's error would blame STREAM, as it does for a connection that goes around the proxy.
 */
static StatementKind
parse_kind(Parser *parser, Statement *statement)
{
    static const struct {
        const char *phrase;
        StatementKind kind;
    } kinds[] = {
        {"CREATE STREAM", STATEMENT_CREATE},
        {"REFRESH STREAM", STATEMENT_REFRESH},
        {"DROP STREAM", STATEMENT_DROP},
        {"SHOW STREAM TABLES", STATEMENT_SHOW},
        {"VERIFY STREAM", STATEMENT_VERIFY},
        {"ALTER STREAM", STATEMENT_ALTER},
        {"SUBSCRIBE TO", STATEMENT_SUBSCRIBE},
        {"SUBSCRIBE", STATEMENT_SUBSCRIBE},
        {"SHOW freshet . consistency", STATEMENT_SHOW_CONSISTENCY},
        {"SHOW freshet . max_wait", STATEMENT_SHOW_MAX_WAIT},
    };
    while (token_is(parser->token, ";"))
        advance(parser);
    if (accept(parser, "REFRESH MATERIALIZED VIEW"))
        return is_view_refresh(*parser) ? STATEMENT_REFRESH_VIEW : STATEMENT_NONE;
    if (accept(parser, "DROP OWNED BY"))
        return is_role_list(*parser) ? STATEMENT_DROP_OWNED : STATEMENT_NONE;
    if (accept(parser, "DROP ROLE") || accept(parser, "DROP USER") || accept(parser, "DROP GROUP"))
        return is_role_list(*parser) ? STATEMENT_DROP_ROLE : STATEMENT_NONE;
    statement->replaces = accept(parser, "CREATE OR REPLACE STREAM");
    if (statement->replaces)
        return STATEMENT_CREATE;
    if (accept(parser, "SET"))
        return check_set(*parser) ? STATEMENT_NONE : STATEMENT_BAD_SET;
    if (accept(parser, "EXPLAIN")) {
        parse_explain_options(parser, statement);
        if (accept(parser, "CREATE STREAM") || accept(parser, "CREATE OR REPLACE STREAM"))
            return STATEMENT_EXPLAIN_CREATE;
        return accept(parser, "STREAM") ? STATEMENT_EXPLAIN : STATEMENT_NONE;
    }
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (accept(parser, kinds[i].phrase))
            return kinds[i].kind;
    return STATEMENT_NONE;
}

StatementKind
statement_classify(const char *text, size_t length)
{
    Statement ignored;
    Parser parser = parser_start(text, length, (Dialect){0}, NULL);
    return parse_kind(&parser, &ignored);
}

static bool
parse_rest(Parser *parser, Statement *statement)
{
    switch (statement->kind) {
    case STATEMENT_CREATE:
    case STATEMENT_EXPLAIN_CREATE:
        return expect(parser, "TABLE") && parse_create(parser, statement);
    case STATEMENT_ALTER:
        return expect(parser, "TABLE") && parse_alter(parser, statement);
    case STATEMENT_SUBSCRIBE:
        return parse_subscribe(parser, statement);
    case STATEMENT_REFRESH_VIEW:
        return parse_view_refresh(parser, statement);
    case STATEMENT_DROP:
        return expect(parser, "TABLE") && parse_drop(parser, statement);
    case STATEMENT_DROP_OWNED:
    case STATEMENT_DROP_ROLE:
        return parse_roles(parser, statement);
    case STATEMENT_REFRESH:
        return expect(parser, "TABLE") && parse_refresh(parser, statement);
    case STATEMENT_EXPLAIN:
    case STATEMENT_VERIFY:
        return expect(parser, "TABLE") && parse_table(parser, statement);
    case STATEMENT_SHOW:
    case STATEMENT_SHOW_CONSISTENCY:
    case STATEMENT_SHOW_MAX_WAIT:
        return true;
    case STATEMENT_BAD_SET:
        return false;
    case STATEMENT_NONE:
        break;
    }
    return expected(parser, "a stream table statement");
}

bool
statement_parse(const char *text, Dialect dialect, const Options *defaults, Statement *statement,
                Error *error)
{
    size_t length = strlen(text);
    if (length > LONGEST_STATEMENT)
        return error_set(error, SQLSTATE_PROGRAM_LIMIT_EXCEEDED,
                         "stream table statement is too long: %zu bytes, where the limit is %d",
                         length, LONGEST_STATEMENT);
    Parser parser = parser_start(text, length, dialect, error);
    *statement = (Statement){.options = *defaults};
    statement->kind = parse_kind(&parser, statement);
    if (!parse_rest(&parser, statement))
        return false;
    while (token_is(parser.token, ";"))
        advance(&parser);
    return parser.token.kind == TOKEN_END || expected(&parser, "the end of the statement");
}
