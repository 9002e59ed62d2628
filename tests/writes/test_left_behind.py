"""Reads of immediate tables that a migration has left behind, or that the reader holds."""

import pytest

from engine.streams import Streams
from harness import wait_until
from writes.reading import warnings

IMMEDIATE = "refresh_mode = immediate"
WEIGH = "CREATE OR REPLACE FUNCTION weigh(int) RETURNS int IMMUTABLE RETURN "


@pytest.fixture
def parted(streams):
    """An immediate table, which a new partition leaves behind."""
    streams.run("CREATE TABLE events (n int) PARTITION BY LIST (n);"
                " CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0)")
    streams.create("tally", "SELECT count(*) FROM events", IMMEDIATE)
    return streams


def partition(n):
    return f"CREATE TABLE events_{n} PARTITION OF events FOR VALUES IN ({n})"


def test_an_immediate_table_is_not_read_while_left_behind(parted, proxy, direct):
    reader = Streams(proxy.connect(options="-c freshet.consistency=session"))
    parted.run(f"{partition(1)}; INSERT INTO events VALUES (1)")
    assert reader.value("TABLE tally") == 1

    direct.execute(partition(2))
    parted.run("INSERT INTO events VALUES (2)")
    assert parted.value("TABLE tally") == 2

    with parted.connection.transaction():
        parted.run(partition(3))
        parted.run("INSERT INTO events VALUES (3)")
        assert parted.value("TABLE tally") == 3
    assert not warnings(parted) and not warnings(reader)


@pytest.mark.parametrize("options", [IMMEDIATE, ""])
def test_nor_is_a_table_below_it(parted, direct, options):
    parted.create("child", "SELECT count + 0 AS n FROM tally", options)
    parted.create("grandchild", "TABLE child", options)
    for n, migrator in enumerate([parted.connection, direct] * 2, 1):
        migrator.execute(partition(n))
        parted.run("INSERT INTO events VALUES (%s)", n)
        assert parted.value("TABLE grandchild") == n

    with parted.connection.transaction():
        if not options:
            parted.run("SET LOCAL freshet.consistency = strong")
        parted.run(partition(5))
        parted.run("INSERT INTO events VALUES (5)")
        assert parted.value("TABLE grandchild") == 5
    assert not warnings(parted)


def test_nor_is_it_through_a_view_that_the_transaction_made(parted):
    parted.create("child", "TABLE tally", "")
    with parted.connection.transaction():
        parted.run("SET LOCAL freshet.consistency = strong")
        for statement in [partition(1), "INSERT INTO events VALUES (1)",
                          "CREATE VIEW seen AS TABLE child"]:
            parted.run(statement)
        assert parted.value("TABLE seen") == 1


@pytest.mark.parametrize("between", [IMMEDIATE, "schedule = manual"])
def test_a_failing_ancestor_fails_no_transaction_that_leaves_it_alone(streams, between):
    streams.run("CREATE TABLE events AS SELECT 1 AS n; CREATE TABLE notes (n int);"
                " CREATE FUNCTION weigh(int) RETURNS int IMMUTABLE RETURN $1")
    streams.create("tally", "SELECT sum(weigh(n)) FROM events", IMMEDIATE)
    streams.create("middle", "TABLE tally", between)
    streams.create("child", "SELECT sum + n FROM middle, notes", IMMEDIATE)
    streams.run("CREATE OR REPLACE FUNCTION weigh(int) RETURNS int IMMUTABLE RETURN $1 / ($1 - 1)")
    with streams.connection.transaction():
        streams.run("INSERT INTO notes VALUES (2)")
        assert streams.value("TABLE child") == 3
    assert streams.value("TABLE child") == 3
    assert bool(warnings(streams)) == ("immediate" in between)


@pytest.mark.parametrize("read", ["copied", "child"])
def test_a_transaction_that_keeps_a_new_source_from_capture_reads_its_write(
        streams, database, read):
    streams.run("CREATE TABLE old (id int); CREATE TABLE new (id int);"
                " CREATE VIEW ids AS TABLE old")
    streams.create("copied", "TABLE ids", IMMEDIATE)
    streams.create("child", "TABLE copied", IMMEDIATE)
    with database.connect(autocommit=False) as other:
        other.execute("LOCK new IN ROW EXCLUSIVE MODE")  # until the write holds that lock too
        streams.run("CREATE OR REPLACE VIEW ids AS TABLE old UNION ALL TABLE new")
        streams.run("BEGIN")
        streams.run("INSERT INTO new VALUES (2)")
    assert streams.run(f"TABLE {read}").fetchall() == [(2,)]
    streams.run("COMMIT")
    assert not warnings(streams)


@pytest.mark.parametrize("consistency, options", [
    ("strong", IMMEDIATE), ("application", IMMEDIATE), ("strong", "")])
def test_a_child_follows_a_function_that_the_transaction_replaced(streams, consistency, options):
    streams.run(f"CREATE TABLE events AS SELECT 1 AS n; {WEIGH} $1")
    streams.create("tally", "SELECT sum(weigh(n)) FROM events", IMMEDIATE)
    streams.create("child", "TABLE tally", options)
    streams.run(f"BEGIN; SET LOCAL freshet.consistency = {consistency}; {WEIGH} $1 * 10")
    assert streams.value("TABLE child") == 10
    assert not warnings(streams)


def test_a_failing_parent_does_not_keep_another_from_being_mended(parted):
    parted.run(f"CREATE TABLE other AS SELECT 1 AS n; {WEIGH} $1")
    parted.create("bad", "SELECT sum(weigh(n)) FROM other", IMMEDIATE)
    parted.create("child", "SELECT sum + count FROM tally, bad", IMMEDIATE)
    parted.run(f"{WEIGH} $1 / ($1 - 1)")
    wait_until(lambda: parted.value("SELECT count(error_code) FROM freshet.progress"))
    parted.run(f"BEGIN; {partition(1)}; INSERT INTO events VALUES (1)")
    assert parted.value("TABLE child") == 2
    assert warnings(parted)


@pytest.mark.parametrize("read", ["tally", "child"])
def test_a_table_is_mended_again_after_a_rollback_to_a_savepoint(parted, read):
    parted.create("child", "TABLE tally", IMMEDIATE)
    parted.run(f"BEGIN; {partition(1)}; INSERT INTO events VALUES (1); SAVEPOINT a")
    for _ in range(2):
        assert [parted.value(f"TABLE {read}") for _ in range(2)] == [1, 1]
        parted.run("ROLLBACK TO a")
    assert not warnings(parted)


@pytest.mark.parametrize("consistency", ["strong", "application"])
@pytest.mark.parametrize("options, change", [
    (IMMEDIATE, f"{WEIGH} $1 * 2"), ("", "INSERT INTO events VALUES (1)")])
def test_a_commit_that_the_reader_keeps_from_a_child_is_not_missed_silently(
        streams, proxy, consistency, options, change):
    streams.run(f"CREATE TABLE events AS SELECT 1 AS n; CREATE TABLE notes (n int); {WEIGH} $1")
    streams.create("parent", "SELECT sum(weigh(n)) FROM events", options)
    streams.create("child", "SELECT sum + n FROM parent, notes", IMMEDIATE)
    streams.run(f"SET freshet.consistency = {consistency}; SET freshet.max_wait = '15s'")
    streams.run("TABLE child")
    streams.run("BEGIN; INSERT INTO notes VALUES (10)")
    assert streams.value("TABLE child") == 11
    proxy.connect().execute(change)
    assert (streams.value("TABLE child"), bool(warnings(streams))) == (
        (12, False) if consistency == "strong" else (11, True))
    streams.run("COMMIT")
    assert streams.value("TABLE child") == 12
