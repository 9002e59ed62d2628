/* The names by which SQL may reach tables and functions. Too many is harmless, too few is not. */
#include "base/list.h"
#include "dvm/freshness/mentions.h"
#include "tests/unit/unit.h"

/* A use is its letter, or * for anything, x for EXECUTE, s for a setting, q for quoted. */
static void
note(void *found, Token name, Use use)
{
    static const char letters[] = USE_LETTERS "*xsq";
    char spelled[NAME_SIZE];
    token_spell(name, spelled);
    list_add(arena, found, arena_printf(arena, "%c:%s", letters[use], spelled));
}

static List
mentions(const char *sql)
{
    List found = {0};
    mentions_find(lexer_start(sql, strlen(sql)), note, &found);
    return found;
}

static void
assert_finds(const char *sql, const char *wanted)
{
    List found = mentions(sql);
    char *rest = arena_strdup(arena, wanted);
    for (const char *mention; (mention = strsep(&rest, " "));)
        if (list_find(&found, mention) < 0)
            fail_msg("%s is not among \"%s\" of %s", mention, list_join(arena, &found, " "), sql);
}

TEST(reads_and_calls)
{
    assert_finds("SELECT s.f(1) FROM a, s . \"B\" JOIN ONLY c ON g(x)", "c:f r:a r:B r:c c:g");
    assert_finds("SELECT FROM (a JOIN b USING (x)) WHERE x IN (TABLE c)", "r:a r:b r:c");
    assert_finds("COPY s.a (x, y) TO STDOUT", "r:a");
    assert_finds("EXECUTE p(set_config('a', 'b', true))", "x:p s:set_config");
    assert_finds("TABLE s.U&\"\\0061\"", "*:u");
}

TEST(writes)
{
    assert_finds("INSERT INTO a TABLE b ON CONFLICT (x) DO UPDATE SET x = 1", "i:a r:b k:a");
    assert_finds("WITH w AS (DELETE FROM ONLY (a) USING b) UPDATE s.c SET x = 1", "d:a r:b k:c");
    assert_finds("MERGE INTO a USING b ON true WHEN MATCHED THEN DELETE", "i:a k:a d:a r:b");
    assert_finds("COPY BINARY a (x) FROM STDIN", "i:a");
    assert_finds("COPY (UPDATE a SET x = 1 RETURNING x) TO STDOUT", "k:a");
}

TEST(truncate_takes_each_form_of_a_table)
{
    assert_finds("TRUNCATE TABLE a *, ONLY (b), ONLY s.c, d", "d:a d:b d:c d:d");
}

TEST(copy_is_found_wherever_a_body_starts_a_statement)
{
    assert_finds("BEGIN COPY a FROM 'f'; IF x THEN COPY b (x) FROM 'f'; ELSE COPY c FROM 'f';"
                 " END IF; LOOP COPY d FROM 'f'; COPY e FROM 'f'; END LOOP; END",
                 "i:a i:b i:c i:d i:e");
}

TEST(column_or_function_named_like_a_write_hides_nothing)
{
    assert_finds("SELECT x AS update FROM a", "r:a");
    assert_finds("SELECT truncate FROM a", "r:a");
    assert_finds("SELECT delete FROM a", "r:a");
    assert_finds("SELECT CASE WHEN x THEN copy END FROM a", "r:a");
    assert_finds("SELECT truncate(x, 2), update(x), copy(x)", "c:truncate c:update c:copy");
}

TEST(locks_strings_and_comments_are_no_writes)
{
    List found = mentions("SELECT 'UPDATE b' FROM a /* TRUNCATE c */ FOR NO KEY UPDATE OF a");
    assert_string_equal(list_join(arena, &found, " "), "r:a");
    found = mentions("DELETE FROM a WHERE x = 1");
    assert_string_equal(list_join(arena, &found, " "), "d:a");
}

TEST(a_table_that_ddl_names_is_not_read)
{
    assert_int_equal(mentions("ALTER TABLE s.a OWNER TO b; DROP TABLE c; LOCK TABLE d").count, 0);
    assert_finds("CREATE TABLE a AS TABLE b; REFRESH MATERIALIZED VIEW CONCURRENTLY c", "r:b i:c");
}

TEST(strings_may_be_sql_or_names)
{
    const char *sql = "EXECUTE 'SELECT f() FROM a' || $q$s.b$q$ || E'c_%s' || 'two words'";
    List found = {0};
    mentions_find_quoted(lexer_start(sql, strlen(sql)), note, &found);
    assert_string_equal(list_join(arena, &found, " "), "c:f r:a q:b q:c_");
}

TEST(ddl_is_found_in_code_and_in_strings)
{
    static const struct {
        const char *body;
        Ddl ddl;
    } cases[] = {
        {"BEGIN CREATE TEMP TABLE t (owner int); DROP TABLE t; END", DDL_NONE},
        {"BEGIN EXECUTE 'CREATE TABLE ' || name; END", DDL_PLAIN},
        {"BEGIN IF x THEN REVOKE ALL ON t FROM r; END IF; END", DDL_UNSETTLING},
        {"BEGIN EXECUTE format('DROP TABLE %I CASCADE', name); END", DDL_UNSETTLING},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(mentions_find_ddl(lexer_start(cases[i].body, strlen(cases[i].body))),
                         cases[i].ddl);
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(reads_and_calls),
        RUN(writes),
        RUN(truncate_takes_each_form_of_a_table),
        RUN(copy_is_found_wherever_a_body_starts_a_statement),
        RUN(column_or_function_named_like_a_write_hides_nothing),
        RUN(locks_strings_and_comments_are_no_writes),
        RUN(a_table_that_ddl_names_is_not_read),
        RUN(strings_may_be_sql_or_names),
        RUN(ddl_is_found_in_code_and_in_strings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
