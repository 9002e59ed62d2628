/* Where a write is given the calls that log its keys. */
#include "proxy/dml/rewrite.h"
#include "tests/unit/unit.h"

#define CALL_END ") END"
#define COLUMN "@ AS \"" REWRITE_COLUMN "\""

static const char *
abridged(const char *text)
{
    for (const char *call; (call = strstr(text, "CASE WHEN freshet."));)
        text = arena_printf(arena, "%.*s@%s", (int)(call - text), text,
                            strstr(call, CALL_END) + strlen(CALL_END));
    return text;
}

/* On a table whose key is id, with @ for each call. NULL if it cannot be rewritten. */
static const char *
rewritten(const char *text, size_t offset, bool key_moves)
{
    Word table = {.key_moves = key_moves};
    list_add(arena, &table.key, "id");
    size_t length = strlen(text + offset);
    Parsed parsed;
    List insertions = {0};
    assert_true(parser_read(arena, text + offset, length, &parsed));
    if (!rewrite_plan(arena, text, offset, length, &parsed.write, &table, &insertions)) {
        assert_int_equal(insertions.count, 0);
        return NULL;
    }
    const char *result = rewrite_apply(arena, text, &insertions);
    assert_true(parser_read(arena, result + offset, strlen(result + offset), &parsed));
    return abridged(result);
}

TEST(new_key_is_logged_last_in_returning)
{
    static const char *const cases[][2] = {
        {"DELETE FROM t -- all\n;", "DELETE FROM t RETURNING " COLUMN " -- all\n;"},
        {"UPDATE t SET a = 1 RETURNING *", "UPDATE t SET a = 1 RETURNING *, " COLUMN},
        {"INSERT INTO t SELECT u.returning, 1 AS returning FROM u",
         "INSERT INTO t SELECT u.returning, 1 AS returning FROM u RETURNING " COLUMN},
        {"WITH w AS (DELETE FROM u RETURNING 1) DELETE FROM t",
         "WITH w AS (DELETE FROM u RETURNING 1) DELETE FROM t RETURNING " COLUMN},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(rewritten(cases[i][0], 0, false), cases[i][1]);
}

TEST(old_key_is_logged_in_the_condition_of_the_update)
{
    static const char *const cases[][2] = {
        {"UPDATE t SET id = (SELECT 1 WHERE a)",
         "UPDATE t SET id = (SELECT 1 WHERE a) WHERE @ IS NULL  RETURNING " COLUMN},
        {"UPDATE t SET id = 1 WHERE a OR b RETURNING a",
         "UPDATE t SET id = 1 WHERE ( a OR b) AND @ IS NULL  RETURNING a, " COLUMN},
        {"INSERT INTO t SELECT WHERE a ON CONFLICT (b) WHERE c DO UPDATE SET id = 1",
         "INSERT INTO t SELECT WHERE a ON CONFLICT (b) WHERE c DO UPDATE SET id = 1"
         " WHERE @ IS NULL  RETURNING " COLUMN},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(rewritten(cases[i][0], 0, false), cases[i][1]);
}

TEST(key_that_a_trigger_may_move_is_logged_by_every_update)
{
    assert_contains(rewritten("UPDATE t SET a = 1", 0, true), "WHERE @ IS NULL");
    assert_string_equal(rewritten("DELETE FROM t", 0, true), "DELETE FROM t RETURNING " COLUMN);
}

TEST(earlier_statements_are_left_alone)
{
    assert_string_equal(rewritten("SELECT WHERE a; DELETE FROM t", strlen("SELECT WHERE a;"), true),
                        "SELECT WHERE a; DELETE FROM t RETURNING " COLUMN);
}

TEST(some_writes_cannot_be_rewritten)
{
    assert_null(rewritten("UPDATE t SET id = 1 WHERE CURRENT OF c", 0, false));
    assert_null(rewritten("DELETE FROM t USING s.t", 0, false));
    assert_non_null(rewritten("UPDATE t SET a = 1 WHERE CURRENT OF c", 0, false));
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(new_key_is_logged_last_in_returning),
        RUN(old_key_is_logged_in_the_condition_of_the_update),
        RUN(key_that_a_trigger_may_move_is_logged_by_every_update),
        RUN(earlier_statements_are_left_alone),
        RUN(some_writes_cannot_be_rewritten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
