/* The grammar of the stream table statements, and their options. */
#include "dvm/commands/schedule.h"
#include "dvm/commands/statement.h"
#include "tests/unit/unit.h"

static Statement statement;

static bool
parse(const char *text)
{
    return statement_parse(text, (Dialect){.utf8 = true}, &options_default, &statement, error);
}

static const TableName *
table(int index)
{
    return statement.tables.items[index];
}

TEST(only_our_statements_are_ours)
{
    static const struct {
        const char *text;
        StatementKind kind;
    } cases[] = {
        {"; /* a */ cReAtE -- b\n STREAM\tTABLE", STATEMENT_CREATE},
        {"refresh stream table\"t\"", STATEMENT_REFRESH},
        {"EXPLAIN (ANALYZE, VERBOSE) STREAM TABLE t", STATEMENT_EXPLAIN},
        {"EXPLAIN CREATE STREAM TABLE", STATEMENT_EXPLAIN_CREATE},
        {"SHOW STREAM TABLES", STATEMENT_SHOW},
        {"VERIFY STREAM TABLE", STATEMENT_VERIFY},
        {"REFRESH MATERIALIZED VIEW d.s.t", STATEMENT_REFRESH_VIEW},
        {"REFRESH MATERIALIZED VIEW a.d.s.t", STATEMENT_NONE},
        {"DROP OWNED BY a, current_user RESTRICT;", STATEMENT_DROP_OWNED},
        {"DROP USER IF EXISTS a, \"b\"", STATEMENT_DROP_ROLE},
        {"DROP USER MAPPING FOR a SERVER s", STATEMENT_NONE},
        {"DROP ROLE a,", STATEMENT_NONE},
        {"", STATEMENT_NONE},
        {"SHOW stream", STATEMENT_NONE},
        {"CREATE TABLE stream ()", STATEMENT_NONE},
        {"DROP \"stream\" TABLE t", STATEMENT_NONE},
        {"EXPLAIN ANALYZE TABLE stream", STATEMENT_NONE},
        {"-- DROP STREAM TABLE t", STATEMENT_NONE},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(statement_classify(cases[i].text, strlen(cases[i].text)), cases[i].kind);
}

TEST(create_with_every_clause)
{
    assert_true(parse("CREATE STREAM TABLE IF NOT EXISTS Shop.\"É\" (A, \"b c\") WITH (target_lag"
                      " => 1h30m, REFRESH_MODE = 'Incremental') AS SELECT ';' WITH NO DATA ;"));
    assert_true(statement.if_clause);
    assert_string_equal(table(0)->schema, "shop");
    assert_string_equal(table(0)->name, "É");
    assert_string_equal(list_join(arena, &statement.columns, "|"), "a|b c");
    assert_string_equal(statement.options.schedule, "1h30m");
    assert_string_equal(statement.options.refresh_mode, "differential");
    assert_string_equal(statement.query, "SELECT ';'");
    assert_false(statement.with_data);
}

TEST(query_is_the_users_own_text)
{
    assert_true(parse("CREATE STREAM TABLE é AS WITH data AS (TABLE t)  TABLE data -- all"));
    assert_string_equal(statement.query, "WITH data AS (TABLE t)  TABLE data");
    assert_int_equal(statement.query_position, 25);
    assert_true(statement.with_data);
    assert_string_equal(statement.options.schedule, "continuous");
}

TEST(a_name_may_have_three_parts)
{
    assert_true(parse("DROP STREAM TABLE a, \"D\".s.b"));
    assert_string_equal(table(1)->schema, "s");
    assert_string_equal(table(1)->name, "b");
    assert_string_equal(list_join(arena, &statement.full_names, "|"), "\"D\".\"s\".\"b\"");
    assert_false(parse("DROP STREAM TABLE a.b.c.d"));
}

TEST(roles_become_expressions)
{
    assert_true(parse("DROP OWNED BY A, \"it's\", SESSION_USER, \"current_user\" CASCADE"));
    assert_string_equal(list_join(arena, &statement.roles, " "),
                        "'a' 'it''s' session_user 'current_user'");
}

TEST(other_statements)
{
    assert_true(parse("DROP STREAM TABLE IF EXISTS a, s.b CASCADE"));
    assert_true(statement.if_clause && statement.cascade);
    assert_null(table(0)->schema);
    assert_string_equal(table(1)->name, "b");
    assert_true(parse("DROP STREAM TABLE a RESTRICT"));
    assert_false(statement.if_clause || statement.cascade);
    assert_true(parse("REFRESH STREAM TABLE a FULL"));
    assert_true(statement.full);
    assert_true(parse("REFRESH STREAM TABLE CONCURRENTLY a"));
    assert_string_equal(table(0)->name, "a");
    assert_true(parse("EXPLAIN ANALYSE STREAM TABLE a"));
    assert_true(statement.analyze && !statement.verbose);
}

TEST(error_has_its_cause_and_position)
{
    static const struct {
        const char *text, *sqlstate, *cause;
        int position;
    } cases[] = {
        {"CREATE STREAM TABLE é IS TABLE t", "42601", "near \"IS\"", 23},
        {"CREATE STREAM TABEL s AS TABLE t", "42601", "near \"TABEL\"", 15},
        {"DROP STREAM s", "42601", "near \"s\"", 13},
        {"VERIFY STREAM TABLES", "42601", "near \"TABLES\"", 15},
        {"CREATE STREAM TABLE s AS", "42601", "end of input", 25},
        {"CREATE STREAM TABLE s AS TABLE t; TABLE u", "42601", "near \"TABLE\"", 35},
        {"REFRESH STREAM TABLE \"s", "42601", "unterminated", 22},
        {"DROP STREAM TABLE \"\"", "42601", "syntax error", 19},
        {"CREATE STREAM TABLE s WITH (lag = 1) AS TABLE t", "22023", "option \"lag\"", 29},
        {"CREATE STREAM TABLE s WITH (schedule = 5) AS TABLE t", "22023", "invalid value", 29},
        {"CREATE STREAM TABLE s WITH (schedule = 1s, schedule = 2s) AS TABLE t", "22023",
         "more than once", 44},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_false(parse(cases[i].text));
        assert_string_equal(error->sqlstate, cases[i].sqlstate);
        assert_contains(error->message, cases[i].cause);
        assert_int_equal(error->position, cases[i].position);
    }
}

TEST(durations)
{
    static const struct {
        const char *text;
        double seconds;
    } valid[] = {{"30s", 30},       {"1h30m", 5400},      {" 5 Minutes ", 300},
                 {"250ms", 0.25},   {"1.5 days", 129600}, {"1 hour, 1 sec", 3601},
                 {"366d", 31622400}};
    static const char *const invalid[] = {"",     "5",     "s",    "0s",   "-1s",        "1e3s",
                                          "0x1s", "nan s", "367d", "1h30", "1 fortnight"};
    double seconds = 0;
    for (size_t i = 0; i < COUNT(valid); i++) {
        assert_true(schedule_duration(valid[i].text, &seconds));
        assert_true(seconds == valid[i].seconds);
    }
    for (size_t i = 0; i < COUNT(invalid); i++)
        assert_false(schedule_duration(invalid[i], &seconds));
}

TEST(options_are_stored_in_one_spelling)
{
    Options options = options_default;
    assert_true(options_set(&options, "Target_Lag", " DOWNSTREAM ", error));
    assert_string_equal(options.schedule, "manual");
    assert_false(options_set(&options, "refresh_mode", "fast", error));
    assert_contains(error->hint, "'differential'");
    assert_string_equal(options.refresh_mode, "auto");
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(only_our_statements_are_ours),       RUN(create_with_every_clause),
        RUN(query_is_the_users_own_text),        RUN(other_statements),
        RUN(error_has_its_cause_and_position),   RUN(durations),
        RUN(options_are_stored_in_one_spelling), RUN(a_name_may_have_three_parts),
        RUN(roles_become_expressions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
