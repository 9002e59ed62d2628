"""A rewritten statement gets the replies, and has the effect, that it would without the proxy."""

import concurrent.futures
import os
import random
import struct

import psycopg
import pytest

from engine.streams import Streams
from harness import wait_until
from harness.wire import (FLUSH, SYNC, TERMINATE, bind, close, describe, execute, message, parse,
                          query, run, string)

SEQUENCES = int(os.environ.get("FRESHET_TEST_SEQUENCES", 60))

SET_UP = """
    CREATE TABLE items (id int PRIMARY KEY, name text, n int CHECK (n < 100),
                        u int UNIQUE INITIALLY DEFERRED);
    CREATE TABLE more (id int, "where" int); INSERT INTO more VALUES (1, 2), (3, 4);
    CREATE SCHEMA other; CREATE TABLE other.items (code text)"""
RESET = ("DELETE FROM items; DELETE FROM other.items;"
         " INSERT INTO items SELECT i, 'é', i FROM generate_series(1, 5) i")
WRITES = [
    "INSERT INTO items VALUES (6, 'six', 6)", "INSERT INTO items VALUES (1)",
    "INSERT INTO items DEFAULT VALUES", "insert into items values (7), (8) returning *",
    "INSERT INTO items SELECT id + 10 FROM more WHERE id > 0 ON CONFLICT DO NOTHING -- why",
    "INSERT INTO items AS i VALUES (1) ON CONFLICT (id) WHERE true DO UPDATE SET id = i.id + 20",
    "INSERT INTO items VALUES (2, 'b') ON CONFLICT (id) DO UPDATE SET id = 30"
    " WHERE items.n = 0 OR excluded.n IS NULL RETURNING id, xmax = 0",
    "UPDATE items SET n = n + 1", "UPDATE items SET n = 100 WHERE id = 3", "UPDATE items SET u = 1",
    "UPDATE ONLY public.items SET id = -id WHERE id = 4 OR id = 5"
    " RETURNING id + 1, 'é' AS returning",
    "UPDATE items i SET id = m.where + 40 FROM more m WHERE m.id = i.id RETURNING m.*",
    "UPDATE items SET name = 'é', id = 9 WHERE 'é' = nothing RETURNING 1",
    "UPDATE items SET id = 9 WHERE id = 1 RETURNING 'é', nothing",
    "WITH few AS (SELECT 2 AS id)"
    " DELETE FROM items USING few WHERE few.id = items.id RETURNING name",
    "WITH gone AS (DELETE FROM more WHERE false RETURNING id) DELETE FROM items WHERE id = 3",
    "DELETE FROM items WHERE id > 100 RETURNING id", "DELETE FROM items /* all */ ;",
    "UPDATE items SET n = $1 WHERE id = 1", "DELETE FROM items WHERE",
    "INSERT INTO other.items VALUES ('x') RETURNING *",
    "UPDATE items SET n = 1 FROM other.items WHERE code = 'x'",
]
OTHERS = ["BEGIN", "BEGIN READ ONLY", "COMMIT", "ROLLBACK", "SAVEPOINT p", "ROLLBACK TO p",
          "DEALLOCATE ALL", "DEALLOCATE a", "SELECT 1/0", "TABLE items ORDER BY id", "EXECUTE a"]


def bind_formats(statement, portal, formats):
    return message("B", string(portal) + string(statement) + struct.pack(
        f"!HHH{len(formats)}H", 0, 0, len(formats), *formats))


def messages(seed):
    generator = random.Random(seed)
    choice = generator.choice

    def sql():
        return choice(choice([WRITES, WRITES, OTHERS]))

    def name():
        return choice(["", "", "a", "b"])

    makers = [
        lambda: SYNC + query(sql()),
        lambda: SYNC + query("\n;".join(sql() for _ in range(generator.randint(2, 4)))),
        lambda: run(sql()) + SYNC,
        lambda: parse(sql()) + bind() + describe("P") + execute("", choice([0, 1])),
        lambda: parse(sql(), name()) + choice([b"", SYNC]),
        lambda: bind(name(), name(), choice([[], [], [b"7"]]), choice([False, True])),
        lambda: parse(WRITES[10]) + bind_formats("", "", [1, 0]) + describe("P") + execute(),
        lambda: bind(name()) + execute() + choice([b"", SYNC]),
        lambda: execute(name(), choice([0, 1])) + close("P", name()),
        lambda: choice([describe("S", name()), close(choice("SP"), name())]),
        lambda: choice([FLUSH, SYNC]),
        lambda: SYNC + query("ROLLBACK"),
    ]
    return b"".join(choice(makers)() for _ in range(30))


def comparable(reply):
    """The OIDs of tables differ between databases."""
    if reply.kind != "T":
        return reply
    columns, rest = [], reply.body[2:]
    while rest:
        name, _, rest = rest.partition(b"\0")
        columns.append((name, rest[:4] == bytes(4), rest[4:18]))
        rest = rest[18:]
    return columns


def test_same_replies(streams, proxy, postgres, database, make_database, open_wire):
    bare = make_database()
    direct = bare.connect()
    direct.execute(SET_UP)
    streams.run(SET_UP)
    streams.create("copy", "TABLE items", "capture = proxy")
    for seed in range(SEQUENCES):
        # Where a row lies decides when it is returned, so neither side may reuse old space.
        direct.execute("TRUNCATE items")
        streams.run("TRUNCATE items")
        streams.catches_up("copy")
        seen = []
        for port, side in [(proxy.port, database), (postgres.port, bare)]:
            with open_wire(port, side) as wire:
                wire.send(query(RESET), messages(seed), SYNC, query("ROLLBACK"),
                          query("TABLE items ORDER BY id"), TERMINATE)
                seen.append([comparable(reply) for reply in wire.until_closed()])
        assert seen[0] == seen[1], f"seed {seed}"
        streams.catches_up("copy")
    assert "items" not in proxy.log()


def test_rewritten_statements_go_with_their_originals(streams):
    streams.run(SET_UP)
    streams.create("copy", "TABLE items", "capture = proxy")
    streams.connection.prepare_threshold = 0
    streams.connection.prepared_max = 5
    for number in range(50):
        streams.run(f"INSERT INTO items VALUES ({number}, %s)", "x")
    names = [name for (name,) in streams.run("SELECT name FROM pg_prepared_statements")]
    assert 0 < len([name for name in names if "rewritten" in name]) <= 7
    assert streams.is_current("copy")


CHANGES = [
    "UPDATE accounts SET n = n + 1 WHERE id = {k}",
    "UPDATE accounts SET n = n + 1 WHERE id BETWEEN {k} AND {k} + 5",
    "UPDATE accounts SET n = n + 1, id = -id WHERE token = {k}",
    "UPDATE accounts SET n = n + 1, id = -id WHERE token BETWEEN {k} AND {k} + 3",
    "INSERT INTO accounts AS a VALUES ({k} + 1000, {k} + 1000, 1)"
    " ON CONFLICT (token) DO UPDATE SET n = a.n + 1, id = -a.id",
    "INSERT INTO accounts AS a SELECT i, i, 1 FROM generate_series({k} + 2000, {k} + 2003) i"
    " ON CONFLICT (token) DO UPDATE SET n = a.n + 1",
]


@pytest.mark.parametrize("partitioning", ["", "PARTITION BY RANGE (token)"])
def test_concurrent_writers_lose_nothing_and_cause_no_scan(streams, proxy, partitioning):
    """Each write adds one to each row that it reports, and moves no row out of its own reach."""
    key = "token, id" if partitioning else "id"
    streams.run(f"""
        CREATE TABLE accounts (id int, token int UNIQUE, n int, PRIMARY KEY ({key})) {partitioning};
        {partitioning and "CREATE TABLE a1 PARTITION OF accounts FOR VALUES FROM (0) TO (10);"
                          "CREATE TABLE a2 PARTITION OF accounts DEFAULT;"}
        INSERT INTO accounts SELECT i, i, 0 FROM generate_series(1, 30) i""")
    streams.create("signs", "SELECT id > 0 AS sign, count(*), sum(n), sum(id) AS ids FROM accounts"
                   " GROUP BY 1", "capture = proxy")
    streams.run("UPDATE accounts SET n = 0")
    assert streams.is_current("signs")
    compared = streams.about("data_as_of", "signs")

    def work(client):
        generator, reported = random.Random(client), 0
        own = proxy.connect()
        own.prepare_threshold = 0 if client % 2 else None
        for _ in range(400):
            change, k = generator.choice(CHANGES), generator.randint(1, 20)
            try:
                count = own.execute(change.format(k=k)).rowcount
            except (psycopg.errors.DeadlockDetected, psycopg.errors.UniqueViolation):
                continue
            if "WHERE id" not in change:
                assert count == (4 if "+ 3" in change or "2003" in change else 1), change
            reported += count
        return reported

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        reported = sum(pool.map(work, range(4)))
    assert streams.value("SELECT sum(n) FROM accounts") == reported
    streams.catches_up("signs")
    assert streams.about("data_as_of", "signs") == compared, "the source was compared"


def test_a_scheduled_refresh_reads_only_the_rows_written(streams, database, proxy):
    streams.run("CREATE TABLE accounts (id int PRIMARY KEY, n int) WITH (autovacuum_enabled = off);"
                " INSERT INTO accounts SELECT i, 0 FROM generate_series(1, 20000) i;"
                " ANALYZE accounts")
    streams.create("total", "SELECT sum(n) FROM accounts", "capture = proxy")

    def settled_scans():
        """A backend reports its counts by the time that it is gone."""
        proxy.stop()
        admin = database.connect("postgres")
        wait_until(lambda: admin.execute(
            "SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database()"
        ).fetchone()[0])
        admin.execute("SELECT pg_sleep(0.6)")
        count = admin.execute("SELECT seq_scan FROM pg_stat_user_tables"
                              " WHERE relname = 'accounts'").fetchone()[0]
        admin.close()
        return count

    def session(writes):
        before = settled_scans()
        proxy.start()
        own = Streams(proxy.connect())
        for number in range(1, writes + 1):
            own.run("UPDATE accounts SET n = n + 1, id = -id WHERE id = %s", number + 100 * writes)
            own.run("TABLE total")
        scanned = settled_scans() - before
        proxy.start()
        return scanned

    assert session(50) == session(1) == 1, "a proxy compares once when it starts, and not again"
