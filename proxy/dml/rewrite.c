/* Makes a write log the keys that it touches. */
#include "proxy/dml/rewrite.h"

#include "base/sql.h"

/* Where a statement's clauses begin and end, outside any brackets. */
typedef struct Outline {
    const char *condition;     /* just after the WHERE of its update, or NULL */
    const char *condition_end; /* before RETURNING */
    const char *end;
    bool returns;
} Outline;

static Outline
outline(const char *text, size_t length)
{
    Outline found = {0};
    Lexer lexer = lexer_start(text, length);
    int depth = 0;
    Token before = {0};
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END && !token_is(token, ";");
         before = token) {
        bool is_keyword =
            !depth && !found.returns && !token_is(before, ".") && !token_is(before, "as");
        depth += token_is(token, "(") - token_is(token, ")");
        found.end = token.start + token.length;
        if (is_keyword && token_is(token, "where"))
            found.condition = found.end;
        else if (is_keyword && token_is(before, "do") && token_is(token, "update"))
            found.condition = NULL;
        found.returns |= is_keyword && token_is(token, "returning");
        if (!found.returns)
            found.condition_end = found.end;
    }
    return found;
}

/*
 * The name may stand for another table than the one in the map, or a column may have been renamed
 * since. So each key column is looked for in the row first, and failing that among NULLs.
 */
static const char *
touch(Arena *arena, const Write *write, const Word *table, size_t offset)
{
    List columns = {0};
    List nulls = {0};
    for (int i = 0; i < table->key.count; i++) {
        list_add(arena, &columns, sql_format(arena, "%I", table->key.items[i]));
        list_add(arena, &nulls, sql_format(arena, "NULL AS %I", table->key.items[i]));
    }
    return sql_fill(arena,
                    "CASE WHEN freshet.logs_keys(${place}) THEN freshet.touch(${alias:I}.tableoid,"
                    " (SELECT (SELECT ROW(${columns}) FROM (SELECT ${alias:I}.*) \"freshet row\")"
                    " FROM (SELECT ${nulls}) \"freshet nulls\"), ${place}) END",
                    {"place", sql_format(arena, "%d", (int)offset)}, {"alias", write->alias},
                    {"columns", list_join(arena, &columns, ", ")},
                    {"nulls", list_join(arena, &nulls, ", ")});
}

static bool
moves_key(const Write *write, const Word *table)
{
    bool moves = write->updates && table->key_moves;
    for (int i = 0; i < table->key.count; i++)
        moves |= list_find(&write->assigned, table->key.items[i]) >= 0;
    return moves;
}

static void
insert(Arena *arena, List *insertions, size_t offset, const char *text)
{
    Insertion *insertion = arena_make(arena, Insertion);
    *insertion = (Insertion){offset, text};
    list_add(arena, insertions, insertion);
}

/*
 * RETURNING sees only the new key. The old one is logged by one more condition, which is always
 * true. If the row was updated meanwhile, the server tests the condition again on its latest
 * version, so the key that is logged is the one that is replaced.
 */
bool
rewrite_plan(Arena *arena, const char *text, size_t offset, size_t length, const Write *write,
             const Word *table, List *insertions)
{
    Outline clauses = outline(text + offset, length);
    bool moves = moves_key(write, table);
    if (!table->key.count || !write->alias || clauses.returns != write->returns ||
        (moves && write->uses_cursor))
        return false;
    const char *call = touch(arena, write, table, offset);
    if (moves && clauses.condition)
        insert(arena, insertions, (size_t)(clauses.condition - text), " (");
    if (moves)
        insert(arena, insertions, (size_t)(clauses.condition_end - text),
               sql_format(arena, clauses.condition ? ") AND %s IS NULL " : " WHERE %s IS NULL ",
                          call));
    insert(arena, insertions, (size_t)(clauses.end - text),
           sql_format(arena, clauses.returns ? ", %s AS %I" : " RETURNING %s AS %I", call,
                      REWRITE_COLUMN));
    return true;
}

const char *
rewrite_apply(Arena *arena, const char *text, const List *insertions)
{
    List pieces = {0};
    size_t copied = 0;
    for (int i = 0; i < insertions->count; i++) {
        const Insertion *insertion = insertions->items[i];
        list_add(arena, &pieces, arena_strndup(arena, text + copied, insertion->offset - copied));
        list_add(arena, &pieces, insertion->text);
        copied = insertion->offset;
    }
    list_add(arena, &pieces, text + copied);
    return list_join(arena, &pieces, "");
}
