"""A partition that comes or goes costs its own rows, where Freshet can prove what those were."""

import random
import threading

import psycopg
import pytest

from engine.streams import Streams
from harness import wait_until

TOTALS = "SELECT kind, count(*), sum(amount), max(amount) FROM event GROUP BY 1"
JOINED = "SELECT label, day, amount FROM event JOIN kinds USING (kind) WHERE amount % 50 = 0"
ATTACH = "ALTER TABLE event ATTACH PARTITION spare FOR VALUES FROM (20) TO (30)"
DETACH = "ALTER TABLE event DETACH PARTITION early"
WRITE = "INSERT INTO event VALUES (15, 1, 50)"


@pytest.fixture
def events(streams):
    """Table `spare` has its columns in another order, and is not attached."""
    streams.run("""
        CREATE TABLE kinds AS SELECT i AS kind, 'kind ' || i AS label FROM generate_series(0, 4) i;
        CREATE TABLE event (day int, kind int, amount numeric) PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF event FOR VALUES FROM (0) TO (10);
        CREATE TABLE late PARTITION OF event FOR VALUES FROM (10) TO (20);
        CREATE TABLE spare (amount numeric, kind int, day int);
        INSERT INTO event SELECT i % 20, i % 5, i FROM generate_series(1, 2000) i;
        INSERT INTO spare SELECT i, i % 5, 20 + i % 10 FROM generate_series(1, 100) i""")
    streams.create("totals", TOTALS)
    streams.create("joined", JOINED)
    return streams


def recomputes(events):
    """Refreshes both tables, and shows that they then take a further change as a delta."""
    actions = {events.refresh(name) == "full" for name in ["totals", "joined"]}
    events.run(WRITE)
    assert [events.refresh(name) for name in ["totals", "joined"]] == ["differential"] * 2
    assert len(actions) == 1
    return actions.pop()


NEW = "CREATE TABLE fresh PARTITION OF event FOR VALUES FROM (30) TO (40)"


@pytest.mark.parametrize("steps", [
    [NEW, "INSERT INTO fresh VALUES (31, 1, 100)", "INSERT INTO event VALUES (32, 2, 150)"],
    [ATTACH],
    [WRITE, ATTACH, "UPDATE event SET amount = amount + 50 WHERE day > 18",
     "DELETE FROM spare WHERE kind = 1", "UPDATE event SET day = 25 WHERE day = 3"],
    [f"BEGIN; {ATTACH}; INSERT INTO spare VALUES (50, 1, 21); ROLLBACK", WRITE],
    [DETACH],
    [DETACH + " CONCURRENTLY"],
    ["INSERT INTO early VALUES (1, 1, 50)", DETACH, "INSERT INTO early VALUES (2, 1, 100)"],
    [DETACH, "ALTER TABLE early RENAME kind TO x; ALTER TABLE early RENAME day TO kind"],
    [DETACH, "INSERT INTO early VALUES (2, 1, 100)",
     "ALTER TABLE event ATTACH PARTITION early FOR VALUES FROM (0) TO (10)"],
    [NEW, "INSERT INTO event VALUES (31, 1, 100)", "DROP TABLE fresh"],
    ["CREATE TABLE rest PARTITION OF event DEFAULT", "INSERT INTO event VALUES (25, 1, 50)",
     f"WITH m AS (DELETE FROM rest RETURNING *) INSERT INTO spare SELECT amount, kind, day FROM m;"
     f" {ATTACH}"],
    [NEW + " PARTITION BY HASH (kind)",
     "CREATE TABLE half PARTITION OF fresh FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
     "INSERT INTO event VALUES (31, 1, 100)"],
    ["ALTER TABLE event RENAME amount TO x", ATTACH.replace("ALTER", "ALTER TABLE spare RENAME"
     " amount TO x; ALTER"), "UPDATE event SET x = 0 WHERE day = 21",
     "ALTER TABLE event RENAME x TO amount"],
], ids=["new", "attach", "attach_and_write", "rollback", "detach", "concurrently", "detach_write",
        "detach_rename", "back_again", "came_and_went", "default", "nested", "renamed"])
def test_a_change_of_partitions_is_a_delta(events, steps):
    for step in steps:
        events.run(step)
    assert not recomputes(events)


@pytest.mark.parametrize("steps", [
    ["DROP TABLE early"],
    ["TRUNCATE early"],
    [DETACH, "UPDATE early SET amount = 0 WHERE amount = 100"],
    [DETACH, "DELETE FROM early WHERE amount = 100; INSERT INTO early VALUES (1, 1, 1)"],
    [DETACH, "ALTER TABLE early ALTER amount TYPE numeric USING 0"],
    [DETACH, "ALTER TABLE early DROP amount, ADD amount numeric DEFAULT 0"],
    ["ALTER TABLE early DISABLE TRIGGER ALL", "DELETE FROM early WHERE amount = 100", DETACH],
], ids=["drop", "truncate", "update", "replace", "retype", "new_column", "disabled"])
def test_rows_that_cannot_be_known_are_recomputed(events, steps):
    for step in steps:
        events.run(step)
    assert recomputes(events)


def test_a_partition_is_followed_through_its_whole_life(events):
    for step in [NEW, "INSERT INTO event SELECT 31, 1, 50 FROM generate_series(1, 9)",
                 "DELETE FROM fresh WHERE ctid = '(0,1)'", "VACUUM FULL fresh",
                 "ALTER TABLE event DETACH PARTITION fresh", "DROP TABLE fresh",
                 NEW, "VACUUM FULL event", "DROP TABLE fresh"]:
        events.run(step)
        assert not recomputes(events), step


def test_an_attached_partition_makes_no_other_be_read(events):
    events.create("counts", "SELECT kind, count(*) FROM event GROUP BY 1")
    events.run(ATTACH)
    assert events.rows_read("late", "counts") == 0


def test_another_roles_partition_needs_no_grant(events, admin):
    admin.execute(f"{NEW}; INSERT INTO fresh VALUES (31, 1, 100)")
    assert not recomputes(events)
    events.create("days", "SELECT day, sum(amount) FROM event GROUP BY 1")
    admin.execute("INSERT INTO fresh VALUES (32, 1, 100)")
    admin.execute("VACUUM FULL fresh")
    assert not recomputes(events) and events.refresh("days") == "differential"
    admin.execute("TRUNCATE fresh")
    assert recomputes(events)


def test_a_partition_truncated_in_the_transaction_that_made_it(events):
    with events.connection.transaction():
        events.run(f"{NEW}; INSERT INTO fresh VALUES (31, 1, 100)")
        events.refresh("totals")
        events.run("TRUNCATE fresh")
    events.refresh("totals")


def test_a_half_detached_partition_leaves_once(events, database, direct):
    reader = database.connect()
    with reader.transaction():
        reader.execute("TABLE event")
        direct.execute("SET statement_timeout = '200ms'")
        Streams(direct).error(DETACH + " CONCURRENTLY")
    for step in ["INSERT INTO early VALUES (1, 1, 50)", "UPDATE kinds SET label = label || '!'",
                 "DELETE FROM early WHERE day = 1", DETACH + " FINALIZE"]:
        events.run(step)
        assert not recomputes(events), step


def test_a_partition_attached_after_the_snapshot_is_not_taken_twice(events, direct):
    events.refresh("joined")
    events.run("UPDATE kinds SET label = 'other'")
    with pytest.raises(psycopg.errors.SerializationFailure), events.connection.transaction():
        events.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")
        direct.execute(ATTACH)
        events.run("REFRESH STREAM TABLE joined")
    assert not recomputes(events)


def test_a_recomputed_table_passes_over_an_empty_partition(events):
    events.create("whole", TOTALS, "refresh_mode = full")
    events.run(NEW)
    events.run(ATTACH)
    events.catches_up("whole")
    assert events.value("SELECT count(*) FROM freshet.refresh_history"
                        " WHERE stream_table = 'whole'::regclass AND action = 'full'") == 2


def test_an_immediate_table_keeps_its_state_and_lets_a_partition_go(events):
    events.create("now", TOTALS, "refresh_mode = immediate")
    events.refresh("now")
    since = events.value("SELECT now()")
    for step in [ATTACH, "ALTER TABLE event DETACH PARTITION spare"]:
        events.run(step)
        wait_until(lambda: events.about("status", "now") == "active")
        events.run("INSERT INTO spare VALUES (7, 1, 21)")
        assert events.is_current("now")
        events.refresh("now")
    assert not events.value("SELECT count(*) FROM freshet.refresh_history"
                            " WHERE action = 'full' AND started_at > %s", since)
    wait_until(lambda: not events.value(
        "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'spare'::regclass"))


@pytest.mark.parametrize("isolation", [None, "READ COMMITTED"])
def test_partitions_move_under_writers(events, database, isolation):
    """A refresh among concurrent changes must leave nothing wrong for the next one to keep."""
    stop = threading.Event()

    def repeat(statements):
        chooser = random.Random(1)
        with database.connect() as connection:
            while not stop.wait(0.003):
                try:
                    connection.execute(chooser.choice(statements).format(chooser.randrange(30)))
                except psycopg.Error:
                    connection.execute("ROLLBACK")

    work = [["INSERT INTO event VALUES ({}, 1, 50)", "INSERT INTO spare VALUES (100, 2, 22)",
             "BEGIN; DELETE FROM event WHERE day = {}; ROLLBACK",
             "UPDATE event SET amount = amount + 50 WHERE day = {} AND day < 20",
             "UPDATE kinds SET label = '{}' WHERE kind = 1"],
            [ATTACH, "ALTER TABLE event DETACH PARTITION spare", "SELECT pg_sleep(0.03)"]]
    for _ in range(4):
        stop.clear()
        threads = [threading.Thread(target=repeat, args=[statements]) for statements in work]
        for thread in threads:
            thread.start()
        for name in ["totals", "joined"] * 4:
            try:
                events.run(f"REFRESH STREAM TABLE {name}" if not isolation else
                           f"BEGIN; REFRESH STREAM TABLE {name}; COMMIT")
            except psycopg.errors.OperationalError:
                events.run("ROLLBACK")
        stop.set()
        for thread in threads:
            thread.join()
        events.refresh("totals")
        events.refresh("joined")


@pytest.fixture
def catch_all(streams):
    """Some servers skip its default partition if IS NOT NULL stands beside a list of keys."""
    streams.run("""
        CREATE TABLE parts (id int, k int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (4);
        CREATE TABLE rest PARTITION OF parts DEFAULT;
        CREATE INDEX ON parts (id);
        INSERT INTO parts VALUES (1, 1);
        CREATE TABLE picks (id int);
        CREATE FUNCTION present(int) RETURNS bool IMMUTABLE RETURN $1 IS NOT NULL;
        CREATE OPERATOR ?! (FUNCTION = present, RIGHTARG = int)""")
    return streams


@pytest.mark.parametrize("test", [
    "present(p.id)", "?! p.id", "p.id = p.id", "present(p.id) = true",
    "NOT (p.id IS NULL OR k = 0)", "CASE WHEN true THEN p.id IS NOT NULL END"])
@pytest.mark.parametrize("query", [
    "SELECT id, nullif(k, 5), stddev(k::float8) FROM parts p WHERE {} GROUP BY 1, 2",
    "SELECT id, k FROM parts p JOIN picks USING (id) WHERE {} AND picks.id IN (1, 4, 9)"])
def test_a_hidden_null_test_loses_no_row_of_a_default_partition(catch_all, query, test):
    """The first steps leave plans that were made while that partition was empty."""
    catch_all.create("found", query.format(test), "schedule = manual, refresh_mode = differential")
    for write in ["picks VALUES (1)", "parts VALUES (1, 2)", "parts VALUES (4, 2), (9, 3)",
                  "picks VALUES (4), (9)", "parts VALUES (4, 5), (9, 6)"]:
        catch_all.run(f"INSERT INTO {write}")
        assert catch_all.refresh("found") in ("differential", "none")
    catch_all.run("REFRESH STREAM TABLE found FULL")
    assert catch_all.is_current("found")


@pytest.mark.parametrize("test, default_row, prunes", [
    ("k IS NOT NULL", False, True), ("k IS NOT NULL", True, False),
    ("(k IS NULL OR NOT k IN (7, 8))", True, True)])
def test_pruning_is_given_up_only_where_it_could_go_wrong(catch_all, test, default_row, prunes):
    catch_all.run("""CREATE FUNCTION prunes(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
                     BEGIN RETURN current_setting('enable_partition_pruning')::bool::int; END$$""")
    catch_all.create("found", f"SELECT id, prunes(id) FROM parts WHERE {test}")
    catch_all.run("INSERT INTO parts VALUES (2, 1)" + ", (9, 1)" * default_row)
    with catch_all.connection.transaction():
        catch_all.run("REFRESH STREAM TABLE found")
        assert catch_all.value("SHOW enable_partition_pruning") == "on"
    assert catch_all.value("SELECT prunes FROM found WHERE id = 2") == prunes


@pytest.mark.parametrize("mode", ["full", "differential"])
def test_a_server_that_does_not_prune_is_not_made_to(catch_all, mode):
    catch_all.run("SET enable_partition_pruning = off; INSERT INTO parts VALUES (4, 2), (9, 3)")
    catch_all.create("found", "SELECT * FROM parts WHERE id IS NOT NULL AND id IN (1, 4, 9)",
                     f"schedule = manual, refresh_mode = {mode}")
    catch_all.run("UPDATE parts SET k = 0")
    catch_all.refresh("found")
    assert catch_all.value("SELECT count(*) FROM found") == 3
