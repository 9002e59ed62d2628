/* Reads statements with libpg_query, by the JSON output of its releases 14 to 18. */
#include "proxy/dml/parser.h"

#include <jansson.h>
#include <pg_query.h>
#include <string.h>

#include "base/lexer.h"

enum {
    MOST_LEVELS = 64,
    DEEPEST = 600
};

/*
 * libpg_query recurses without checking its stack. A tree is no deeper than the tokens since the
 * last comma, at each open bracket, plus the operators whose operands can have commas.
 */
static bool
is_shallow(const char *text, size_t length)
{
    int outer[MOST_LEVELS];
    int level = 0;
    int base = 0;
    int run = 0;
    Lexer lexer = lexer_start(text, length);
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        run++;
        if (token_is(token, "(") || token_is(token, "[")) {
            if (level == MOST_LEVELS)
                return false;
            outer[level++] = run;
            base += run;
            run = 0;
        } else if (level && (token_is(token, ")") || token_is(token, "]"))) {
            run = outer[--level];
            base -= run;
        } else if (token_is(token, ",")) {
            run = 0;
        } else if (token_is_among(token, "union intersect except")) {
            base++;
        }
        if (base + run > DEEPEST)
            return false;
    }
    return true;
}

static const char *
text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void
find_names(Arena *arena, json_t *node, Parsed *parsed)
{
    if (text_at(node, "relname"))
        list_add(arena, &parsed->tables, arena_strdup(arena, text_at(node, "relname")));
    for (size_t i = 0; i < json_array_size(node); i++)
        find_names(arena, json_array_get(node, i), parsed);
    for (void *field = json_object_iter(node); field; field = json_object_iter_next(node, field))
        find_names(arena, json_object_iter_value(field), parsed);
}

/* Tables of different schemas may share a name in FROM, until something uses that name. */
static bool
has_namesake(Arena *arena, json_t *statement, const char *table)
{
    Parsed joined = {0};
    find_names(arena, json_object_get(statement, "fromClause"), &joined);
    find_names(arena, json_object_get(statement, "usingClause"), &joined);
    return list_find(&joined.tables, table) >= 0;
}

static void
read_write(Arena *arena, json_t *statement, bool updates, Write *write)
{
    const json_t *relation = json_object_get(statement, "relation");
    const json_t *conflict = json_object_get(statement, "onConflictClause");
    const json_t *targets = json_object_get(updates ? statement : conflict, "targetList");
    const char *alias = text_at(json_object_get(relation, "alias"), "aliasname");
    *write = (Write){
        .table = arena_strdup(arena, text_at(relation, "relname")),
        .location = (size_t)json_integer_value(json_object_get(relation, "location")),
        .updates = targets,
        .uses_cursor = json_object_get(json_object_get(statement, "whereClause"), "CurrentOfExpr"),
        .returns = json_object_get(statement, "returningList") ||
                   json_object_get(statement, "returningClause")};
    if (alias || !has_namesake(arena, statement, write->table))
        write->alias = alias ? arena_strdup(arena, alias) : write->table;
    if (conflict && write->alias && strcmp(write->alias, "excluded") == 0)
        write->alias = NULL;
    for (size_t i = 0; i < json_array_size(targets); i++)
        list_add(
            arena, &write->assigned,
            arena_strdup(
                arena, text_at(json_object_get(json_array_get(targets, i), "ResTarget"), "name")));
}

bool
parser_read(Arena *arena, const char *text, size_t length, Parsed *parsed)
{
    if (length > PARSER_LONGEST || !is_shallow(text, length))
        return false;
    PgQueryParseResult result = pg_query_parse(arena_strndup(arena, text, length));
    json_t *tree = result.error ? NULL : json_loads(result.parse_tree, 0, NULL);
    pg_query_free_parse_result(result);
    const json_t *statements = json_object_get(tree, "stmts");
    json_t *statement = json_object_get(json_array_get(statements, 0), "stmt");
    bool understood = json_array_size(statements) == 1;
    *parsed = (Parsed){0};
    find_names(arena, statement, parsed);
    static const char *const kinds[] = {"UpdateStmt", "InsertStmt", "DeleteStmt"};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (json_object_get(statement, kinds[i]))
            read_write(arena, json_object_get(statement, kinds[i]), i == 0, &parsed->write);
    json_decref(tree);
    return understood;
}
