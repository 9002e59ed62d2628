/* Arenas, lists, errors, the SQL formatter and the lexer. */
#include <stdalign.h>

#include "base/lexer.h"
#include "base/list.h"
#include "base/sql.h"
#include "base/text.h"
#include "tests/unit/unit.h"

TEST(arena_memory_is_zeroed_aligned_and_separate)
{
    for (size_t size = 1; size < 100000; size *= 3) {
        char *memory = arena_alloc(arena, size);
        assert_int_equal((uintptr_t)memory % alignof(max_align_t), 0);
        for (size_t i = 0; i < size; i++)
            assert_int_equal(memory[i], 0);
        memset(memory, 0xff, size);
    }
    assert_null(arena_strdup(arena, NULL));
    assert_int_equal(strlen(arena_printf(arena, "%*d", 50000, 1)), 50000);
}

TEST(list_keeps_its_items_as_it_grows)
{
    List list = {0};
    assert_string_equal(list_join(arena, &list, ", "), "");
    for (int i = 0; i < 100; i++)
        assert_int_equal(list_add(arena, &list, arena_printf(arena, "%d", i)), i);
    assert_int_equal(list_find(&list, "42"), 42);
    assert_int_equal(list_find(&list, "100"), -1);
    assert_int_equal(list_index(&list, list.items[7]), 7);
    assert_int_equal(list_index(&list, "7"), -1);
    assert_int_equal(list_add_once(arena, &list, list.items[7]), 7);
    list.count = 3;
    assert_string_equal(list_join(arena, &list, ", "), "0, 1, 2");
}

TEST(new_error_replaces_all_of_the_last)
{
    error_set(error, "42601", "first");
    error_hint(error, "hint");
    error->position = 3;
    assert_false(error_set(error, "22023", "after %s", error->message));
    assert_true(error_is(error, "22023"));
    assert_string_equal(error->message, "after first");
    assert_null(error->hint);
    assert_int_equal(error->position, 0);
}

TEST(sql_values_cannot_leave_their_quotes)
{
    assert_string_equal(sql_format(arena, "%I.%s = %d%%", "a\"b", "c", -5), "\"a\"\"b\".c = -5%");
    assert_string_equal(sql_format(arena, "%L %L %L", "it's", "\\'", NULL),
                        "'it''s' E'\\\\''' NULL");
    assert_string_equal(sql_format(arena, "%B", "x"), "$body$x$body$");
    assert_string_equal(sql_format(arena, "%B", "$body1$ $body"), "$body2$$body1$ $body$body2$");
    assert_string_equal(sql_fill(arena, "${a} ${ab:I} ${a:L}", {"ab", "t"}, {"a", "${ab}"}),
                        "${ab} \"t\" '${ab}'");
}

/* Each token as the initial of its kind and its text. */
static const char *
tokens(const char *text, bool backslash_escapes)
{
    List found = {0};
    Lexer lexer = lexer_start(text, strlen(text));
    lexer.backslash_escapes = backslash_escapes;
    for (Token token; (token = lexer_next(&lexer)).kind != TOKEN_END;)
        list_add(
            arena, &found,
            arena_printf(arena, "%c:%.*s", "-wqsnyu"[token.kind], (int)token.length, token.start));
    return list_join(arena, &found, " ");
}

TEST(lexer_cuts_where_the_server_does)
{
    static const char *const cases[][2] = {
        {"a$1 é_2 1.5", "w:a$1 w:é_2 n:1.5"},
        {"a::b<=c;(", "w:a y::: w:b y:<= w:c y:; y:("},
        {"a+--b\rc*/* /* */ */d", "w:a y:+ w:c y:* w:d"},
        {"'a''b' \"c\"\"d\"", "s:'a''b' q:\"c\"\"d\""},
        {"'\\' e'\\'' x", "s:'\\' s:e'\\'' w:x"},
        {"E'a' -- c\n '\\';' 'b'", "s:E'a' -- c\n '\\';' s:'b'"},
        {"$$;$a $$ $a$$$$a$ $1", "s:$$;$a $$ s:$a$$$$a$ y:$ n:1"},
        {"a 'b", "w:a u:'b"},
        {"/* /* */", "u:/* /* */"},
        {"$a$ $b$", "u:$a$ $b$"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(tokens(cases[i][0], false), cases[i][1]);
    assert_string_equal(tokens("'\\';' x", true), "s:'\\';' w:x");
}

TEST(token_values_lose_their_quotes)
{
    static const char *const cases[][2] = {{"MiXed", "mixed"},   {"\"A\"\"b\"", "A\"b"},
                                           {"'it''s'", "it's"},  {"E'x'", "x"},
                                           {"$a$'$$$a$", "'$$"}, {"''", ""}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lexer lexer = lexer_start(cases[i][0], strlen(cases[i][0]));
        assert_string_equal(token_value(arena, lexer_next(&lexer)), cases[i][1]);
    }
}

TEST(a_word_is_found_only_whole)
{
    assert_int_equal(text_find("one || three", "three more", 5), 2);
    assert_int_equal(text_find("one two", BYTES("TWO")), -1);
    assert_int_equal(text_find_any_case("one|two", BYTES("TWO")), 1);
    assert_int_equal(text_find("one two", BYTES("on")), -1);
    assert_int_equal(text_find("one two", BYTES("one two")), -1);
    assert_int_equal(text_find("one two", BYTES("")), -1);
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(arena_memory_is_zeroed_aligned_and_separate),
        RUN(list_keeps_its_items_as_it_grows),
        RUN(new_error_replaces_all_of_the_last),
        RUN(sql_values_cannot_leave_their_quotes),
        RUN(lexer_cuts_where_the_server_does),
        RUN(token_values_lose_their_quotes),
        RUN(a_word_is_found_only_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
