"""The catalog views beside locks, and with more logs than freshet.health reads."""

import pytest

from engine.streams import Streams
from harness import run_program, wait_until

VIEWS = ["stream_tables", "health", "sources", "dependencies", "refresh_history"]
LOCKED = {
    "sources": "relname IN ('orders', 'customers', 'big', 'events', 'events_1')",
    "stream tables": "oid IN (SELECT stream_table FROM freshet.definitions)",
    "hidden tables": "relnamespace::regnamespace::text ~ '^\"?freshet_' AND relkind = 'r'",
}
HELD = """SELECT relation::regclass::text FROM pg_locks JOIN pg_class c ON c.oid = relation
          WHERE pid = pg_backend_pid()
            AND relnamespace::regnamespace::text NOT IN ('freshet', 'pg_catalog')"""


def behind(connection):
    return {name for (name,) in connection.execute(
        "SELECT stream_table::text FROM freshet.health WHERE kind = 'behind'")}


def backdate(admin):
    admin.execute("UPDATE freshet.progress SET refreshed_at = refreshed_at - interval '1 hour'")


def test_views_answer_beside_any_lock(make_role, shop, proxy, database, direct, admin):
    make_role("stranger")
    shop.run("""CREATE VIEW big AS SELECT * FROM orders WHERE amount > 1;
                CREATE TABLE events (id int) PARTITION BY LIST (id);
                CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1)""")
    shop.create(options="")
    shop.create("top", "SELECT max(sum) FROM revenue", "")
    shop.create("at_once", "SELECT count(*) FROM big, events", "refresh_mode = immediate")
    shop.create("keyed", "SELECT region FROM customers", "capture = proxy")
    shop.create("numbers", "SELECT note::int FROM orders", "")
    shop.run("UPDATE orders SET note = 'text'")
    wait_until(lambda: shop.about("status", "numbers") == "failing")
    proxy.stop()
    direct.execute("UPDATE orders SET amount = 3")
    backdate(admin)
    faulty = "SELECT stream_table::text, status IN ('failing', 'broken') FROM freshet.stream_tables"
    expected = {name: name == "numbers" for name in shop.queries}
    own, stranger = Streams(direct), database.connect("stranger")

    for what, condition in LOCKED.items():
        with admin.transaction():
            ((names,),) = admin.execute(
                f"SELECT string_agg(oid::regclass::text, ', ') FROM pg_class WHERE {condition}")
            admin.execute(f"LOCK {names}")
            for reader in (direct, stranger):
                reader.execute("SET statement_timeout = '20s'")
                for view in VIEWS:
                    assert reader.execute(f"TABLE freshet.{view}").rowcount, (what, view)
                assert dict(reader.execute(faulty).fetchall()) == expected
            status = run_program("status", "--upstream", database.dsn("app"))
            assert status.returncode == 0 and "at_once" in status.stdout, status.stderr
            assert (own.about("query") is None) == (what == "sources")
            assert ('"text"' in own.about("last_error", "numbers")) == (what != "hidden tables")
            if what != "hidden tables":
                assert behind(direct) == {"revenue"}
                assert own.about("staleness > '0'") and not own.about("staleness", "at_once")

    with direct.transaction():
        for view in VIEWS[:-1]:
            direct.execute(f"TABLE freshet.{view}")
        assert direct.execute(HELD).fetchall() == []


def test_query_is_spelled_for_the_readers_search_path(shop):
    shop.create(query="SELECT id FROM orders")
    assert "FROM orders" in shop.about("query")
    shop.run("SET search_path = pg_catalog")
    assert "FROM public.orders" in shop.about("query", "public.revenue")


@pytest.fixture
def report(postgres):
    """report(connection): has the server's statistics catch up with what it has done."""
    if postgres.version < 15:
        pytest.skip("statistics cannot be flushed on request")
    return lambda connection: connection.execute("SELECT pg_stat_force_next_flush()")


def test_health_finds_who_is_behind_among_many_logs(report, streams, proxy, database, admin):
    numbers = range(12)
    for number in numbers:
        streams.run(f"CREATE TABLE source{number} (n int)")
        streams.create(f"table{number}", f"TABLE source{number}", "")
    streams.create("twin", "TABLE source9", "")
    proxy.stop()
    writer, stranger = database.connect(), database.connect("service")
    backdate(admin)
    assert behind(writer) == behind(stranger) == set()

    writer.execute("INSERT INTO source9 VALUES (1)")
    report(writer)
    assert behind(writer) == behind(stranger) == {"table9", "twin"}
    writer.execute("SELECT freshet.refresh('twin')")
    backdate(admin)
    assert behind(writer) == {"table9"}

    for number in numbers:
        writer.execute(f"INSERT INTO source{number} VALUES (1)")
    writer.execute("SELECT freshet.refresh('twin')")
    report(writer)
    backdate(admin)
    assert behind(writer) == {f"table{number}" for number in numbers}


def test_trim_that_is_counted_before_its_write_leaves_nothing_behind(report, shop, proxy, database,
                                                                     admin):
    shop.create(options="")
    proxy.stop()
    writer, trimmer = database.connect(), database.connect()
    # A session does not report inside a transaction.
    writer.execute("BEGIN; DELETE FROM orders WHERE id = 1; COMMIT; BEGIN")
    trimmer.execute("SELECT freshet.refresh('revenue')")
    trimmer.execute("SELECT freshet.trim('freshet_app', '{revenue}')")
    report(trimmer)
    writer.execute("COMMIT")
    report(writer)
    backdate(admin)
    stranger = Streams(database.connect("service"))
    assert stranger.value("SELECT sum(freshet.estimated_rows(l)) FROM freshet.logs l") == 1
    assert not behind(stranger.connection) and not stranger.about("staleness")
