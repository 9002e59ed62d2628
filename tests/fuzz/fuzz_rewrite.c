/* A client's statement: the names found in it, and a write that is made to log its keys. */
#include "proxy/dml/rewrite.h"
#include "tests/fuzz/fuzz.h"

static void
check_name(void *text, Token name, Use use)
{
    (void)use;
    assert(!name.length || memmem(text, strlen(text), name.start, name.length));
}

/* What the grammar took, it must take with the calls added, as the same write. */
static void
check_rewriting(Arena *arena, const char *text, const Write *write, bool key_moves)
{
    Word table = {.key_moves = key_moves};
    list_add(arena, &table.key, "id");
    List insertions = {0};
    if (!rewrite_plan(arena, text, 0, strlen(text), write, &table, &insertions))
        return;
    const char *result = rewrite_apply(arena, text, &insertions);
    Parsed parsed;
    assert(parser_read(arena, result, strlen(result), &parsed));
    assert(parsed.write.returns && strcmp(parsed.write.table, write->table) == 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum {
        LONGEST = 200 /* so that the calls cannot take a statement past the parser's depth */
    };
    char *text = fuzz_text(data, size);
    size_t length = strlen(text);
    mentions_find(lexer_start(text, length), check_name, text);
    mentions_find_all(lexer_start(text, length), check_name, text);
    mentions_find_quoted(lexer_start(text, length), check_name, text);
    mentions_find_ddl(lexer_start(text, length));

    /* The splitter takes away empty statements before anything is rewritten. */
    Lexer lexer = lexer_start(text, length);
    Arena *arena = arena_new();
    Parsed parsed;
    if (length <= LONGEST && !token_is(lexer_next(&lexer), ";") &&
        parser_read(arena, text, length, &parsed) && parsed.write.table) {
        check_rewriting(arena, text, &parsed.write, false);
        check_rewriting(arena, text, &parsed.write, true);
    }
    arena_free(arena);
    free(text);
    return 0;
}
