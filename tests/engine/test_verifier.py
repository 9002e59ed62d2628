"""Background verification. Most tests share one run, under a steady writer."""

import threading
import time
from types import SimpleNamespace

import pytest

from engine.streams import MANUAL, Streams
from harness import Proxy, wait_until
from harness.postgres import SUPERUSER

QUICKLY = "--verify-percent", "50"
SLEEPING = ("SELECT backend_xid FROM pg_stat_activity"
            " WHERE wait_event = 'PgSleep' AND datname = current_database()")
SCHEMA = """
    CREATE TABLE rate (factor int);
    INSERT INTO rate VALUES (1);
    CREATE FUNCTION scaled(n int) RETURNS int IMMUTABLE LANGUAGE sql
        AS 'SELECT n * factor FROM rate';
    CREATE FUNCTION same(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN n; END';
    CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_sleep(20) WHERE current_setting('transaction_read_only')::boolean;
        RETURN n;
    END $$;
    CREATE TABLE still (id int PRIMARY KEY, n int);
    CREATE TABLE waiting (id int, n int);
    CREATE TABLE busy (id serial, n int, at timestamptz DEFAULT now());
    CREATE TABLE tied (id int, n int, x float8, price numeric);
    INSERT INTO still VALUES (1, 10), (2, 20);
    INSERT INTO waiting VALUES (1, 10);
    INSERT INTO tied
        VALUES (1, 1, 1e16, 1.0), (2, 1, 1, 1.00), (3, 1, -1e16, 1.000), (4, 2, 1, 2)"""

# Each is wrong once the rate has changed.
MISLED = {
    "total": ("SELECT sum(scaled(n)) FROM still", ""),
    "instant": ("SELECT id, scaled(n) FROM still", "refresh_mode = immediate"),
    "recomputed": ("SELECT scaled(n) FROM still", "refresh_mode = full"),
    "signed": ("SELECT 1.5 * (3 - 2 * scaled(1)) * n AS v FROM still", ""),
    "counted": ("SELECT id FROM still WHERE scaled(n) < 30 ORDER BY n % 2 LIMIT 5", ""),
    "best": ("SELECT id, scaled(n) AS v FROM still ORDER BY 2 DESC LIMIT 1", ""),
    "first": ("SELECT scaled(n) FROM still ORDER BY id LIMIT 3", ""),
    "latest": ("SELECT DISTINCT ON (n > 0) scaled(n) FROM still ORDER BY n > 0, id DESC", ""),
    "ranked": ("SELECT v FROM (SELECT scaled(n) AS v, row_number() OVER (ORDER BY id) FROM still) t"
               " WHERE row_number = 1", ""),
    "in_order": ("SELECT array_agg(scaled(n) ORDER BY id DESC) FROM still", ""),
    "top_group": ("SELECT sum(scaled(n)) FROM still GROUP BY id % 2 ORDER BY id % 2 LIMIT 1", ""),
    "replicated": ("SELECT count(*) FROM theirs", ""),
    "proxied": ("SELECT scaled(id) FROM waiting WHERE id = 1", "capture = proxy"),
}
MISLED_AND_BUSY = {
    "running": ("SELECT count(*), min(scaled(n)) AS least FROM busy", ""),
    "timed": ("SELECT count(*), min(scaled(n)) AS least FROM busy", "schedule = '500ms'"),
    "recent": ("SELECT count(*), min(scaled(n)) AS least FROM busy"
               " WHERE at > now() - interval '1 hour'", ""),
}
RIGHT = {
    "cut": "SELECT same(id) FROM tied ORDER BY n LIMIT 1",
    "listed": "SELECT n, array_agg(same(id)) AS a, string_agg(id::text, ',' ORDER BY n) AS b"
              " FROM tied GROUP BY n",
    "rounded": "SELECT same(n), round(sum(y)::numeric) FROM (SELECT n, x + 0 AS y FROM tied) t"
               " GROUP BY 1",
    "spelled": "SELECT price, price::text AS t, sum(same(n)) FROM tied GROUP BY price",
    "numbered": "SELECT * FROM (SELECT same(id), row_number() OVER (PARTITION BY n ORDER BY n) r"
                " FROM tied) t WHERE r = 1",
    "gathered": "SELECT same(id), ARRAY(SELECT id FROM tied u WHERE u.n = t.n) FROM tied t",
    "aged": "SELECT same(id), now() - '2020-01-01' AS age, statement_timestamp() FROM still",
    "passing": "SELECT count(same(n)) FROM busy WHERE at > now() - interval '50 ms'",
}
RIGHT_CHILD = "SELECT count(same(b.n)) FROM busy b, parent p WHERE b.id = p.last"
COMPARED = [*RIGHT, "child"]


def write_until(stop, connection):
    deadline = time.monotonic() + 60
    while not stop.wait(0.004) and time.monotonic() < deadline:
        connection.execute("INSERT INTO busy (n) VALUES (5)")


def log_statements(admin, database):
    admin.execute(f"ALTER ROLE service IN DATABASE {database.name} SET log_statement = 'all'")


def comparisons(streams, postgres, names):
    """How often the query of each table has been run to be compared."""
    log = postgres.log().replace("''", "'")
    oids = [streams.value("SELECT %s::regclass::oid", name) for name in names]
    return [log.count(f"('{oid}', 'query')") for oid in oids]


def reported(streams):
    return dict(streams.run("SELECT stream_table::text, kind FROM freshet.health"
                            " WHERE kind IN ('repaired', 'differs')"))


@pytest.fixture(scope="class")
def run(postgres):
    database = postgres.create_database()
    admin = database.connect(SUPERUSER)
    log_statements(admin, database)
    proxy = Proxy(database, "--compare-interval", "1", *QUICKLY)
    streams = Streams(proxy.connect())
    streams.run(SCHEMA)
    admin.execute("CREATE TABLE theirs (n int); GRANT SELECT, TRIGGER ON theirs TO app")
    streams.create("parent", "SELECT max(id) AS last FROM busy", "")
    for name, query in {**RIGHT, "child": RIGHT_CHILD}.items():
        streams.create(name, query, "")
    for name, (query, options) in {**MISLED, **MISLED_AND_BUSY}.items():
        streams.create(name, query, options)
    streams.create("manual", "SELECT sum(scaled(n)) FROM still", MANUAL)
    streams.create("behind", "SELECT sum(scaled(n)) FROM waiting", "schedule = '1h'")
    streams.create("paused", "SELECT sum(scaled(n)) FROM still", "")
    streams.run("ALTER STREAM TABLE paused SUSPEND")

    streams.run("INSERT INTO busy (n) VALUES (1); INSERT INTO waiting VALUES (2, 1)")
    for name in MISLED_AND_BUSY:
        streams.catches_up(name)
    streams.run("UPDATE tied SET n = n WHERE id = 1; UPDATE rate SET factor = 2")
    admin.execute("SET session_replication_role = replica; INSERT INTO theirs VALUES (1)")
    stop = threading.Event()
    writer = threading.Thread(target=write_until, args=(stop, database.connect()))
    writer.start()
    try:
        wait_until(lambda: time.sleep(0.3) or
                   {*MISLED, *MISLED_AND_BUSY, "manual"} <= set(reported(streams)), timeout=60)
        seen = comparisons(streams, postgres, COMPARED)
        wait_until(lambda: time.sleep(0.3) or all(
            now > then + 1 for now, then in zip(comparisons(streams, postgres, COMPARED), seen)))
        stop.set()
        yield SimpleNamespace(streams=streams, proxy=proxy)
    finally:
        stop.set()
        writer.join()
        print(proxy.log())
        proxy.stop()
        database.drop()


class TestOneRun:
    @pytest.mark.parametrize("name", [*MISLED, *MISLED_AND_BUSY])
    def test_a_difference_is_repaired_and_reported(self, run, name):
        run.streams.catches_up(name)
        wait_until(lambda: reported(run.streams)[name] == "repaired")
        assert f"stream table public.{name} in database" in run.proxy.log()

    def test_the_report_names_the_likely_cause(self, run):
        remedies = dict(run.streams.run("SELECT stream_table::text, remedy FROM freshet.health"))
        assert "IMMUTABLE" in remedies["total"] and "replica" in remedies["replicated"]

    def test_several_right_answers_and_the_clock_raise_no_alarm(self, run):
        assert not set(COMPARED) & set(reported(run.streams))

    def test_a_table_that_is_not_due_keeps_its_rows(self, run):
        streams = run.streams
        held = [streams.value(f"TABLE {name}") for name in ("manual", "behind", "paused")]
        assert held == [30, 10, 30]
        assert not {"behind", "paused"} & set(reported(streams))
        assert reported(streams)["manual"] == "differs"
        assert streams.refresh("manual") == "full"
        assert reported(streams)["manual"] == "repaired"


def test_an_idle_server_is_left_alone(start_proxy, start_postgres):
    postgres = start_postgres({"autovacuum": "off"})  # which would take transaction ids
    database = postgres.create_database()
    log_statements(database.connect("postgres"), database)
    streams = Streams(start_proxy(*QUICKLY, database=database).connect())
    streams.run(SCHEMA)
    streams.create("total", "SELECT sum(same(n)) FROM still", "")

    def state():
        return (comparisons(streams, postgres, ["total"]),
                streams.value("SELECT pg_current_snapshot()"))

    def stays_quiet():
        before = state()
        time.sleep(2.2)
        return before[0] != [0] and state() == before
    wait_until(stays_quiet)

    (count,), _ = state()
    last_write = int(streams.value("SELECT pg_current_xact_id()"))
    wait_until(lambda: state()[0] == [count + 1])
    assert int(streams.value("SELECT pg_current_xact_id()")) == last_write + 1


def test_it_blocks_no_writer_and_gives_way_to_a_migration(start_proxy, direct, admin):
    streams = Streams(start_proxy(*QUICKLY).connect())
    streams.run(SCHEMA)
    streams.create("instant", "SELECT slow(n) FROM still", "refresh_mode = immediate")
    assert wait_until(lambda: admin.execute(SLEEPING).fetchall()) == [(None,)]
    direct.execute("SET lock_timeout = '1ms'; INSERT INTO still VALUES (3, 30)")
    assert admin.execute(SLEEPING).fetchall() and streams.is_current("instant")
    direct.execute("SET lock_timeout = '2s'; ALTER TABLE still ADD COLUMN note text")
    assert streams.about("status", "instant") == "active" and not reported(streams)


def test_a_busy_table_is_refreshed_while_its_query_runs(start_proxy, database, admin):
    streams = Streams(start_proxy(*QUICKLY).connect())
    streams.run(SCHEMA)
    streams.create("timed", "SELECT count(slow(n)) FROM busy", "schedule = '1s'")
    stop = threading.Event()
    writer = threading.Thread(target=write_until, args=(stop, database.connect()))
    writer.start()
    try:
        wait_until(lambda: admin.execute(SLEEPING).fetchall())
    finally:
        stop.set()
        writer.join()
    streams.run("INSERT INTO busy (n) VALUES (1)")
    streams.catches_up("timed")
    assert admin.execute(SLEEPING).fetchall()
