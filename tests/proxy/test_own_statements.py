"""Stream table statements must behave on the wire as the server's own statements do.

Most cases run twice: through the proxy, and directly with a materialized view in place of the
stream table. Message types, SQLSTATEs, transaction status and what is left must all agree.
"""

import pytest

from harness.wire import (COPY_DONE, FLUSH, SYNC, answers, bind, brief, close, copy_data, describe,
                          execute, message, parse, query, run)

# Both are 17 characters long, so that positions agree too.
OURS = "STREAM TABLE     "
THEIRS = "MATERIALIZED VIEW"

CREATE = "CREATE {} s AS SELECT n FROM source"
BAD_CREATE = "CREATE {} s AS SELECT n FROM missing"
BAD_DATA = "CREATE {} s AS SELECT 1 / (n - 1) FROM source"
BAD_SYNTAX = "CREATE {} s IS SELECT n FROM source"
REFRESH = "REFRESH {} s"
DROP = "DROP {} s"
INSERT = "INSERT INTO source VALUES (4)"
DEFERRED = "INSERT INTO deferred VALUES (1), (1)"
FAIL = "SELECT 1/0"

STATE = """SELECT (SELECT count(*) FROM source) || ' ' || CASE WHEN to_regclass('s') IS NULL
           THEN 'none' ELSE query_to_xml('TABLE s ORDER BY 1', true, true, '')::text END"""


def script(*statements):
    return lambda m: [m.query("; ".join(statements))]


class Messages:
    """Builds messages, filling in the kind of relation."""

    def __init__(self, kind):
        self.query = lambda sql: query(sql.replace("{}", kind))
        self.run = lambda sql: run(sql.replace("{}", kind))
        self.parse = lambda sql, name="": parse(sql.replace("{}", kind), name)


CASES = {
    "alone": lambda m: [m.query(CREATE), m.query(INSERT), m.query(REFRESH)],
    "dropped": lambda m: [m.query(CREATE), m.query(DROP)],
    "comments_and_case": script("; /* a /* b */ */ -- c\n cReAtE {} s AS TABLE source;;"),
    "missing_table": lambda m: [m.query(BAD_CREATE), m.query(CREATE)],
    "syntax_error": lambda m: [m.query(BAD_SYNTAX), m.query(CREATE)],
    "committed": lambda m: [m.query("BEGIN"), m.query(CREATE), m.query("COMMIT")],
    "rolled_back": lambda m: [m.query("BEGIN"), m.query(CREATE), m.query("ROLLBACK")],
    "error_aborts_block": lambda m: [
        m.query("BEGIN"), m.query(INSERT), m.query(BAD_SYNTAX), m.query("COMMIT")],
    "in_failed_block": lambda m: [
        m.query("BEGIN"), m.query(FAIL), m.query(CREATE), m.run(CREATE), SYNC, m.query("COMMIT")],
    "savepoint": lambda m: [
        m.query("BEGIN"), m.query("SAVEPOINT p"), m.query(BAD_CREATE), m.query("ROLLBACK TO p"),
        m.query(CREATE), m.query("COMMIT")],
    "query_destroys_unnamed_statement": lambda m: [
        m.parse("SELECT 1"), SYNC, m.query(CREATE), bind(), execute(), SYNC],
    "failing_query_undoes_earlier_execute": lambda m: [m.run(INSERT), m.query(BAD_SYNTAX)],
    "query_after_unsynced_begin": lambda m: [m.run("BEGIN"), m.query(CREATE), m.query("ROLLBACK")],
    "query_skipped_after_error": lambda m: [m.run(FAIL), m.query(CREATE), SYNC],

    "extended": lambda m: [m.run(CREATE), SYNC, m.run(INSERT), SYNC, m.run(REFRESH), SYNC],
    "described": lambda m: [
        m.parse(CREATE), describe("S"), bind(), describe("P"), execute(), FLUSH, SYNC],
    "prepared": lambda m: [
        m.query(CREATE), m.parse(REFRESH, "r"), SYNC, bind("r"), execute(), SYNC,
        m.query(INSERT), bind("r"), execute(), SYNC],
    "never_executed": lambda m: [m.parse(CREATE), bind(), SYNC],
    "executed_twice": lambda m: [m.query(CREATE), m.run(REFRESH), execute(), SYNC],
    "named_portal": lambda m: [
        m.query("BEGIN"), m.parse(CREATE, "c"), bind("c", "p"), SYNC, m.run(INSERT), execute("p"),
        SYNC, m.query("COMMIT")],
    "portal_ends_with_transaction": lambda m: [
        m.parse(CREATE), bind("", "p"), SYNC, execute("p"), SYNC],
    "unnamed_statement_survives": lambda m: [
        m.parse(INSERT), m.parse(CREATE, "c"), bind("c"), execute(), SYNC, bind(), execute(), SYNC],
    "name_reused": lambda m: [
        m.parse(CREATE, "x"), close("S", "x"), m.parse("TABLE source", "x"), bind("x"),
        execute("", 2), execute(), SYNC],
    "duplicate_name_keeps_ours": lambda m: [
        m.parse(CREATE, "x"), m.parse("SELECT 1", "x"), SYNC, bind("x"), execute(), SYNC],
    "skipped_close_keeps_ours": lambda m: [
        m.parse(CREATE, "x"), m.run(FAIL), close("S", "x"), SYNC, bind("x"), execute(), SYNC],
    "long_names_are_truncated": lambda m: [
        m.parse(CREATE, "x" * 70), bind("x" * 64, "p" * 80), execute("p" * 63), SYNC],
    "parameter_too_many": lambda m: [m.parse(CREATE), bind(values=[b"1"]), execute(), SYNC],
    "pipeline": lambda m: [m.run(CREATE), m.run(INSERT), m.run(REFRESH), m.run("TABLE s"), SYNC],
    "pipeline_drop": lambda m: [m.run(CREATE), m.run(DROP), SYNC],
    "pipeline_after_commit": lambda m: [
        m.query("BEGIN"), m.query(CREATE), m.run("COMMIT"), m.run(REFRESH), SYNC],
    "pipeline_error_before": lambda m: [m.run(FAIL), m.run(CREATE), SYNC],
    "pipeline_error_after": lambda m: [m.run(CREATE), m.run(FAIL), SYNC],
    "pipeline_error_in_ours": lambda m: [m.run(INSERT), m.run(BAD_DATA), m.run(INSERT), SYNC],
    "pipeline_commit_error": lambda m: [m.run(DEFERRED), m.run(CREATE), SYNC],
    "copy_after_ours": lambda m: [
        m.run(CREATE), SYNC, m.run("COPY source FROM STDIN"), SYNC, copy_data(b"7\n"), COPY_DONE,
        SYNC],
    "ours_after_uncommitted_copy": lambda m: [
        m.run("COPY source FROM STDIN"), SYNC, copy_data(b"7\n"), COPY_DONE, m.run(BAD_DATA),
        SYNC],

    "script": script(CREATE, INSERT, REFRESH, "TABLE s"),
    "script_is_atomic": script(INSERT, CREATE, FAIL),
    "script_fails_in_ours": script(INSERT, BAD_CREATE, INSERT),
    "script_commit_error": script(DEFERRED, CREATE),
    "script_commit_error_after_rows": script(DEFERRED, CREATE, "TABLE s"),
    "script_commit_error_midway": script(DEFERRED, CREATE, "COMMIT", INSERT),
    "script_destroys_unnamed_statement": lambda m: [
        m.query(CREATE), m.parse(INSERT), SYNC, m.query(f"{REFRESH}; {REFRESH}"), bind(), execute(),
        SYNC],
    "script_block": script("BEGIN", CREATE, "COMMIT"),
    "script_opens_block": lambda m: [m.query(f"{CREATE}; BEGIN; {INSERT}"), m.query("ROLLBACK")],
    "script_fails_in_block": lambda m: [m.query(f"BEGIN; {CREATE}; {FAIL}"), m.query("COMMIT")],
    "script_begins_twice": lambda m: [m.query(f"{CREATE}; BEGIN; BEGIN"), m.query("COMMIT")],
    "script_late_isolation": script(CREATE, "BEGIN ISOLATION LEVEL SERIALIZABLE", INSERT),
    "script_commits_midway": script(CREATE, "COMMIT", INSERT, FAIL),
    "script_rolls_back_midway": script(CREATE, "ROLLBACK", INSERT),
    "script_savepoint": script(CREATE, "SAVEPOINT p"),
    "script_chain": script(CREATE, "COMMIT AND CHAIN"),
    "script_vacuum": script("VACUUM source", CREATE),
    "script_lock_and_set_local": script("LOCK source", "SET LOCAL work_mem = '5MB'", CREATE),
    "script_inside_block": lambda m: [
        m.query("BEGIN"), m.query(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {CREATE}"),
        m.query("COMMIT")],
    "script_leaves_failed_block": lambda m: [
        m.query("BEGIN"), m.query(FAIL), m.query(f"ROLLBACK; {CREATE}")],
    "script_late_syntax_error": script(INSERT, "COMMIT", CREATE, "SELEKT 'é'"),
    "script_late_syntax_error_in_ours": script(INSERT, "COMMIT", BAD_SYNTAX),
    "script_late_syntax_error_in_block": lambda m: [
        m.query("BEGIN"), m.query(f"{CREATE}; COMMIT; SELEKT"), m.query("COMMIT")],
    "script_position": script("SELECT 'é'", CREATE, "SELECT 'é', nothing"),
    "script_notice": script(CREATE, "DROP TABLE IF EXISTS missing"),
    "script_quoted_semicolons": script(
        "SELECT '; DROP STREAM TABLE s', $x$; DROP STREAM TABLE s$x$, E'\\'; DROP STREAM TABLE s'",
        CREATE, 'SELECT 1 AS "; DROP STREAM TABLE s" -- ; DROP STREAM TABLE s'),
    "script_function_body": script(
        "CREATE OR REPLACE FUNCTION pg_temp.f() RETURNS int BEGIN ATOMIC"
        " SELECT CASE WHEN true THEN 1 END; SELECT 2 AS end; END", CREATE),
    "script_rule": script(
        "CREATE RULE r AS ON UPDATE TO deferred DO (NOTIFY a; NOTIFY b)", CREATE),
    "script_copy_out": script(CREATE, "COPY source TO STDOUT"),
    "script_copy_in": lambda m: [
        m.query(f"COPY source FROM STDIN; {CREATE}"), copy_data(b"7\n"), SYNC, COPY_DONE],
    "script_copy_in_bad_row": lambda m: [
        m.query(f"{CREATE}; COPY source FROM STDIN"), copy_data(b"x\n"), copy_data(b"7\n" * 99999),
        COPY_DONE],
    "script_copy_in_given_up": lambda m: [
        m.query(f"{CREATE}; COPY source FROM STDIN"), message("f", b"no\0")],
}


def outline(reply):
    position = reply.fields.get("P") if reply.kind == "E" else None
    return (reply.brief(), position, reply.cells if reply.kind == "D" else None)


def play(wire, messages):
    """The replies, less the notices that only a stream table gives."""
    wire.ask(query("CREATE TABLE source AS SELECT generate_series(1, 3) AS n;"
                   "CREATE TABLE deferred (n int UNIQUE INITIALLY DEFERRED)"))
    wire.send(*messages, query("NOTIFY done"), query(STATE), message("X"))
    return [outline(reply) for reply in wire.until_closed()
            if reply.kind != "N" or reply.fields["V"] != "NOTICE" or "missing" in reply.fields["M"]]


@pytest.mark.parametrize("name", CASES)
def test_same_as_a_materialized_view(name, wire, open_wire, make_database, postgres):
    expected = play(open_wire(postgres.port, make_database()), CASES[name](Messages(THEIRS)))
    assert play(wire, CASES[name](Messages(OURS))) == expected
    assert expected[-1][0] == "Z:I"


@pytest.fixture
def three_tables(wire, source):
    for name in ("s1", "s2", "s3"):
        assert brief(wire.ask(query(f"CREATE STREAM TABLE {name} AS TABLE source"))) == "C Z:I"


def rows(replies):
    return [reply.cells[0] for reply in replies if reply.kind == "D"]


def test_rows_are_described_alike_in_both_protocols(wire, three_tables):
    simple = wire.ask(query("SHOW STREAM TABLES"))
    extended = wire.ask(parse("SHOW STREAM TABLES"), describe("S"), bind(), execute(), SYNC)
    assert brief(simple) == "T D D D C Z:I"
    assert brief(extended) == "1 t T 2 D D D C Z:I"
    assert (extended[2], rows(extended), extended[-2]) == (simple[0], rows(simple), simple[-2])


def test_rows_in_binary_format(wire, three_tables):
    replies = wire.ask(parse("SHOW STREAM TABLES"), bind(binary=True), describe("P"), execute(),
                       SYNC)
    assert replies[2].body.endswith(b"\0\1")
    assert rows(replies) == rows(wire.ask(query("SHOW STREAM TABLES")))


@pytest.mark.parametrize("limit, expected", [
    (1, "D s D s D s C"), (2, "D D s D C C C"), (3, "D D D s C C C"), (4, "D D D C C C C")])
@pytest.mark.parametrize("between", [b"", SYNC], ids=["pipelined", "synced"])
def test_row_limit_suspends_the_portal(wire, three_tables, limit, expected, between):
    wire.ask(query("BEGIN"), parse("SHOW STREAM TABLES"), bind("", "p"), SYNC, readies=2)
    replies = wire.ask((execute("p", limit) + between) * 4, SYNC, readies=5 if between else 1)
    assert brief([reply for reply in replies if reply.kind != "Z"]) == expected
    assert rows(replies) == rows(wire.ask(query("SHOW STREAM TABLES")))


def test_unfetched_rows_end_with_their_portal(wire, three_tables):
    replies = wire.ask(parse("SHOW STREAM TABLES"), bind("", "p"), execute("p", 1), SYNC,
                       execute("p"), SYNC, readies=2)
    assert brief(replies) == "1 2 D s Z:I E:34000 Z:I"


def test_more_prepared_statements_than_are_remembered(wire, three_tables):
    names = [f"r{i}" for i in range(1100)]
    wire.ask(*(parse("SHOW STREAM TABLES", name) for name in names), SYNC)
    replies = wire.ask(bind(names[-1]), execute("", 2), execute(), run("SELECT 1"), SYNC)
    assert brief(replies) == "2 D D s D C 1 2 D C Z:I"


@pytest.mark.parametrize("sql", [
    "EXPLAIN STREAM TABLE s1", "EXPLAIN ANALYZE STREAM TABLE s1", "VERIFY STREAM TABLE s1",
    "REFRESH STREAM TABLE s1 FULL", "EXPLAIN CREATE STREAM TABLE s AS TABLE source"])
def test_other_statements_in_a_pipeline(wire, three_tables, sql):
    replies = wire.ask(run(INSERT), run(sql), SYNC)
    assert brief([reply for reply in replies if reply.kind != "D"]) == "1 2 C 1 2 C Z:I"
    assert wire.value("SELECT count(*) FROM source") == b"4"


def test_steps_leave_no_prepared_statement(wire, three_tables):
    assert wire.value("SELECT count(*) FROM pg_prepared_statements") == b"0"


@pytest.mark.parametrize("earlier, expected, count", [
    (INSERT, "1 2 C C Z:I", b"4"), (DEFERRED, "1 2 C E:23505 Z:I", b"3")])
def test_query_commits_an_earlier_execute(wire, direct, source, earlier, expected, count):
    """So does the server's own up to release 17. Release 18 leaves the transaction open."""
    direct.execute("CREATE TABLE deferred (n int UNIQUE INITIALLY DEFERRED)")
    assert answers(wire.ask(run(earlier), query(CREATE.format(OURS)))) == expected
    assert wire.value("SELECT count(*) FROM source") == count


def test_script_directly_after_execute_is_refused(wire, source):
    replies = wire.ask(run(INSERT), query("SELECT 1; SHOW STREAM TABLES"))
    assert brief(replies) == "1 2 C E:0A000 Z:I"
    assert wire.value("SELECT count(*) FROM source") == b"3"


def test_script_cannot_change_how_its_own_text_is_read(wire):
    replies = wire.ask(query(
        "SHOW STREAM TABLES; SET standard_conforming_strings = off; SELECT '\\', '; SELECT 1 --'"))
    assert brief(replies[-3:]).replace("S ", "").endswith("E:0A000 Z:I")
    assert wire.value("SHOW standard_conforming_strings") == b"on"


def test_statement_inside_an_old_style_string_is_only_text(wire):
    """The setting changes in the same write, so the proxy first reads the string the wrong way."""
    replies = wire.ask(
        query("SET standard_conforming_strings = off; SET escape_string_warning = off"),
        query("SELECT 'a\\'; SHOW STREAM TABLES; --'"), readies=2)
    assert rows(replies) == [b"a'; SHOW STREAM TABLES; --"]


@pytest.mark.parametrize("encoding, codec", [("SJIS", "shift_jis"), ("BIG5", "big5")])
def test_character_that_ends_in_a_backslash(proxy, open_wire, encoding, codec):
    character = {"SJIS": "表", "BIG5": "功"}[encoding].encode(codec)
    assert character.endswith(b"\\")
    wire = open_wire(proxy.port, client_encoding=encoding)
    replies = wire.ask(query(b"SELECT E'" + character + b"', '; SHOW STREAM TABLES; --'"))
    assert replies[1].cells == [character, b"; SHOW STREAM TABLES; --"]
