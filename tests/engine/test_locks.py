"""Compiling again waits for no reader, and holds nothing while it waits for a writer."""

import concurrent.futures
import contextlib
import threading

import pytest

from engine.streams import Streams
from harness import wait_until

WORTH = ("CREATE OR REPLACE FUNCTION worth(numeric) RETURNS numeric IMMUTABLE LANGUAGE sql"
         " AS 'SELECT $1 * {}'")
PAID = "CREATE OR REPLACE VIEW paid AS SELECT customer, {} AS amount FROM orders"
QUERY = "SELECT customer, sum(worth(amount)) FROM paid GROUP BY 1"
FIXTURES = ("ALTER TABLE orders DISABLE TRIGGER ALL; INSERT INTO orders VALUES (8, 1, 8);"
            " ALTER TABLE orders ENABLE TRIGGER ALL")


@contextlib.contextmanager
def reading_everything(admin):
    """Holds what pg_dump does, and Freshet's views too."""
    with admin.transaction():
        for (name,) in admin.execute(
                "SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384"
                " AND relpersistence <> 't' AND (relkind = 'r' OR relkind = 'v'"
                " AND relname ~ '[$]v?[0-9]')").fetchall():
            admin.execute(f"LOCK {name} IN ACCESS SHARE MODE")
        yield


@pytest.mark.parametrize("mode", ["auto", "immediate"])
@pytest.mark.parametrize("migration", [
    WORTH.format(3),
    PAID.format("amount + id"),
    "CREATE TABLE more () INHERITS (orders); INSERT INTO more VALUES (9, 1, 9)",
    FIXTURES,
], ids=["function", "new_column", "inherit", "fixtures"])
def test_a_migration_is_followed_during_a_dump(shop, admin, direct, migration, mode):
    shop.run(f"{PAID.format('amount')}; {WORTH.format(2)}")
    shop.create(query=QUERY, options=f"refresh_mode = {mode}")
    with reading_everything(admin):
        direct.execute(migration)
        for write in ["INSERT INTO orders VALUES (4, 2, 1)", "DELETE FROM orders WHERE id = 1"]:
            direct.execute(write)
            shop.catches_up()
    wait_until(lambda: not shop.value("SELECT count(*) FROM freshet.removals"))
    assert len({name.split("_")[0] for name in shop.leftovers() if "$v" in name}) == 1


def test_a_dump_with_two_generations_is_restored(shop, admin, postgres, database, make_database,
                                                 start_proxy):
    shop.run(f"{PAID.format('amount')}; {WORTH.format(2)}")
    shop.create(query=QUERY)
    with reading_everything(admin):
        shop.run(WORTH.format(3))
        shop.refresh()
        dump = postgres.tool("pg_dump", database.dsn("postgres"))
    assert "revenue$v1_" in dump and "revenue$v2_" in dump
    copy = make_database()
    postgres.tool("psql", "-v", "ON_ERROR_STOP=1", copy.dsn("postgres"), input=dump)
    restored = Streams(start_proxy(database=copy).connect())
    restored.refresh(query=QUERY)
    assert len({name.split("_")[0] for name in restored.leftovers() if "$v" in name}) == 1


def test_a_writer_refreshes_while_the_scheduler_waits_to_install_capture(shop, admin, direct):
    def wait_for(activity):
        wait_until(lambda: admin.execute(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            f" AND {activity}").fetchone()[0])

    shop.create(options="")
    writer = threading.Thread(target=shop.run, args=["INSERT INTO orders VALUES (4, 2, 1)"])
    with shop.connection.transaction():
        # The write queues behind the fixtures, so that the scheduler cannot come between them.
        with direct.transaction():
            direct.execute(FIXTURES)
            writer.start()
            wait_for("wait_event = 'relation' AND query LIKE 'INSERT INTO orders%'")
        writer.join()
        wait_for("wait_event = 'PgSleep'")
        shop.run("SET LOCAL statement_timeout = '10s'")
        assert shop.refresh() == "full"


def test_installing_capture_gives_up_at_lock_timeout(shop, direct):
    with direct.transaction():
        direct.execute("DELETE FROM orders")
        shop.run("SET lock_timeout = '100ms'; SET statement_timeout = '20s'")
        assert shop.error("CREATE STREAM TABLE copy AS TABLE orders").sqlstate == "55P03"


def test_capture_is_installed_among_writers_that_always_overlap(shop, database):
    shop.create(options="refresh_mode = immediate")
    stop = threading.Event()

    def write():
        with database.connect() as connection:
            while not stop.is_set():
                connection.execute("UPDATE orders SET amount = amount + 1 WHERE id = 1;"
                                   " SELECT pg_sleep(0.04)")

    writers = [threading.Thread(target=write) for _ in range(4)]
    for writer in writers:
        writer.start()
    try:
        shop.run(FIXTURES)
        wait_until(lambda: shop.about("status") == "active")
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    shop.catches_up()


def test_the_fingerprint_locks_no_table_of_the_users(shop, direct):
    shop.run("CREATE TABLE event (day int) PARTITION BY LIST (day);"
             " CREATE TABLE rest PARTITION OF event DEFAULT")
    shop.create("days", "SELECT day, count(*) FROM event, orders GROUP BY 1")
    direct.execute("SET lock_timeout = '1s'")
    with shop.connection.transaction():
        shop.run("LOCK event, orders, days")
        assert Streams(direct).value("""
            SELECT (f.schema_hash, f.storage_hash, inspection.storage_hash)
                   = ((s.p).schema_hash, (s.g).storage_hash, f.storage_hash)
                   AND freshet.breakage(d) IS NULL
            FROM freshet.definitions d, freshet.state(d) s, freshet.fingerprint(d, s.p) f,
                 freshet.inspection(d, s.p)""")


def test_no_view_is_dropped_under_a_dump_which_locks_only_tables(shop, admin):
    shop.run(WORTH.format(2))
    shop.create(query="SELECT id, worth(amount) FROM orders")
    views = "SELECT oid FROM pg_class WHERE relkind = 'v'"
    with admin.transaction():
        admin.execute("LOCK freshet_app.errors IN ACCESS SHARE MODE")
        listed = set(admin.execute(views))
        shop.run(WORTH.format(3))
        shop.refresh()
        assert listed <= set(admin.execute(views))


@contextlib.contextmanager
def steady_writer(database):
    connection, done = database.connect(), threading.Event()

    def write():
        while not done.is_set():
            connection.execute("UPDATE orders SET amount = amount + 1 WHERE id = 1")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            yield
        finally:
            done.set()
        writing.result()


def test_an_immediate_table_is_replaced_in_a_transaction_beside_a_writer(shop, database):
    shop.create(query="SELECT sum(amount) FROM orders", options="refresh_mode = immediate")
    query = "SELECT sum(amount + customer) FROM orders"
    with steady_writer(database), shop.connection.transaction():
        shop.run("CREATE OR REPLACE STREAM TABLE revenue WITH (refresh_mode = immediate)"
                 f" AS {query}")
    shop.catches_up(query=query)


def test_waiting_for_a_writer_that_waits_in_turn_is_a_deadlock(shop, database, admin):
    writer = database.connect()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        shop.run("BEGIN; LOCK customers")
        writing = pool.submit(writer.execute, "UPDATE orders SET amount = 0; TABLE customers")
        wait_until(lambda: admin.execute("SELECT FROM pg_locks WHERE pid = %s AND NOT granted",
                                         [writer.info.backend_pid]).rowcount)
        error = shop.error("CREATE STREAM TABLE total AS SELECT sum(amount) FROM orders")
        shop.run("ROLLBACK")
        writing.result()
    assert error.sqlstate == "40P01" and str(writer.info.backend_pid) in error.message_detail
