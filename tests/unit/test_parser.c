/* Reading a client's statement: the classifier, and all that is taken from libpg_query's output. */
#include "proxy/dml/classifier.h"
#include "proxy/dml/parser.h"
#include "proxy/dml/scan_cache.h"
#include "tests/unit/unit.h"

static Parsed
parse(const char *text)
{
    Parsed parsed;
    assert_true(parser_read(arena, text, strlen(text), &parsed));
    return parsed;
}

static const char *
joined(List names)
{
    return list_join(arena, &names, " ");
}

TEST(tables_are_named_without_schemas)
{
    Parsed parsed = parse("SELECT s.f(a), g(1) FROM s.\"T\" JOIN u ON a IN (TABLE v), h()");
    assert_null(parsed.write.table);
    assert_string_equal(joined(parsed.tables), "T u v");
}

TEST(an_update_has_its_target_and_columns)
{
    Write write = parse("/* é */ UPDATE s.t x SET a = 1, (b, c) = (2, 3), d[1] = 4").write;
    assert_string_equal(write.table, "t");
    assert_string_equal(write.alias, "x");
    assert_int_equal(write.location, strlen("/* é */ UPDATE "));
    assert_string_equal(joined(write.assigned), "a b c d");
    assert_true(write.updates);
    assert_false(write.returns || write.uses_cursor);
}

TEST(an_insert_updates_only_on_conflict)
{
    assert_false(parse("INSERT INTO t (a) VALUES (1) ON CONFLICT DO NOTHING").write.updates);
    Write write = parse("INSERT INTO t (a) VALUES (1) ON CONFLICT (a) DO UPDATE SET b = 2").write;
    assert_true(write.updates);
    assert_string_equal(write.alias, "t");
    assert_string_equal(joined(write.assigned), "b");
}

TEST(returning_and_cursors_are_seen)
{
    assert_true(parse("INSERT INTO t DEFAULT VALUES RETURNING *").write.returns);
    assert_true(parse("UPDATE t SET a = 1 RETURNING a").write.returns);
    assert_true(parse("DELETE FROM t RETURNING 1").write.returns);
    assert_false(parse("WITH w AS (DELETE FROM u RETURNING 1) DELETE FROM t").write.returns);
    assert_true(parse("DELETE FROM t WHERE CURRENT OF c").write.uses_cursor);
}

TEST(an_ambiguous_name_is_no_alias)
{
    assert_null(parse("UPDATE t SET a = 1 FROM s.t").write.alias);
    assert_null(parse("DELETE FROM t USING s.t").write.alias);
    assert_null(parse("INSERT INTO excluded VALUES (1) ON CONFLICT DO NOTHING").write.alias);
}

TEST(only_one_valid_statement_is_read)
{
    Parsed parsed;
    assert_false(parser_read(arena, BYTES("DELETE FROM t WHERE"), &parsed));
    assert_false(parser_read(arena, BYTES("TABLE t; TABLE u"), &parsed));
    assert_false(parser_read(arena, BYTES("TABLE \"\xe9\""), &parsed));
}

TEST(statements_are_classified_by_their_first_words)
{
    static const struct {
        const char *text;
        Verb verb;
        Control control;
        StatementKind command;
    } cases[] = {
        {"/* a */ SeLeCt 1", VERB_QUERY, CONTROL_NONE, STATEMENT_NONE},
        {"(SELECT 1)", VERB_RUN, CONTROL_NONE, STATEMENT_NONE},
        {"selection", VERB_RUN, CONTROL_NONE, STATEMENT_NONE},
        {"WITH w AS (TABLE t) TABLE w", VERB_WRITE, CONTROL_NONE, STATEMENT_NONE},
        {"START TRANSACTION", VERB_BEGIN, CONTROL_BEGIN, STATEMENT_NONE},
        {"END WORK AND NO CHAIN", VERB_END, CONTROL_COMMIT, STATEMENT_NONE},
        {"COMMIT AND CHAIN", VERB_END, CONTROL_NEEDS_BLOCK, STATEMENT_NONE},
        {"ABORT", VERB_END, CONTROL_ROLLBACK, STATEMENT_NONE},
        {"ROLLBACK TRANSACTION TO s", VERB_QUIET, CONTROL_NEEDS_BLOCK, STATEMENT_NONE},
        {"RELEASE s", VERB_QUIET, CONTROL_NEEDS_BLOCK, STATEMENT_NONE},
        {"COMMIT PREPARED 'p'", VERB_RUN, CONTROL_NONE, STATEMENT_NONE},
        {"PREPARE TRANSACTION 'p'", VERB_END, CONTROL_NONE, STATEMENT_NONE},
        {"PREPARE transaction AS TABLE t", VERB_PREPARE, CONTROL_NONE, STATEMENT_NONE},
        {"CREATE TABLE stream ()", VERB_DEFINE, CONTROL_NONE, STATEMENT_NONE},
        {"create stream table s", VERB_DEFINE, CONTROL_NONE, STATEMENT_CREATE},
        {"; SUBSCRIBE s", VERB_RUN, CONTROL_NONE, STATEMENT_SUBSCRIBE},
        {"SHOW freshet.max_wait", VERB_QUIET, CONTROL_NONE, STATEMENT_SHOW_MAX_WAIT},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        Classification found = classify(cases[i].text, strlen(cases[i].text));
        if (found.verb != cases[i].verb || found.control != cases[i].control ||
            found.command != cases[i].command)
            fail_msg("%s", cases[i].text);
    }
}

static bool
alters_roles(const char *text)
{
    return classify(text, strlen(text)).alters_roles;
}

TEST(changes_to_roles_are_told_from_other_grants)
{
    assert_true(alters_roles("GRANT a TO b") && alters_roles("ALTER USER a NOLOGIN"));
    assert_false(alters_roles("REVOKE ALL ON t FROM b") || alters_roles("ALTER TABLE role ADD a"));
}

static const char *
normalized(const char *text)
{
    char copy[SCAN_CACHE_LONGEST];
    return arena_strndup(arena, copy, scan_cache_normalize(text, strlen(text), copy));
}

TEST(only_constants_are_left_out_of_a_cached_statement)
{
    assert_string_equal(normalized("SELECT a1, \"2 'b\" FROM t$3 WHERE c IN (4.5, $6, 'é\"7')"),
                        "SELECT a1, \"2 'b\" FROM t$3 WHERE c IN (0, $0, '')");
    static const char *const refused[] = {"SELECT 1 -- '", "SELECT /* ' */ 1", "SELECT $$'$$",
                                          "SELECT E'\\''", "TABLE é",          "TABLE \"é\"",
                                          "SELECT '"};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        assert_string_equal(normalized(refused[i]), "");
}

int
main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(tables_are_named_without_schemas),
        RUN(an_update_has_its_target_and_columns),
        RUN(an_insert_updates_only_on_conflict),
        RUN(returning_and_cursors_are_seen),
        RUN(an_ambiguous_name_is_no_alias),
        RUN(only_one_valid_statement_is_read),
        RUN(only_constants_are_left_out_of_a_cached_statement),
        RUN(statements_are_classified_by_their_first_words),
        RUN(changes_to_roles_are_told_from_other_grants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
