"""Crashes, standbys and several proxies."""

import concurrent.futures
import os
import signal

import psycopg
import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until

HALT = ("CREATE FUNCTION halt(numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS"
        " 'BEGIN PERFORM pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1); RETURN $1; END'")
WAITER = "SELECT pid FROM pg_locks WHERE NOT granted AND locktype = 'advisory'"


def reconnect(endpoint, queries):
    def attempt():
        try:
            return endpoint.connect()
        except psycopg.OperationalError:
            return None
    own = Streams(wait_until(attempt))
    own.queries = queries
    return own


@pytest.fixture(params=["proxy", "backend", "server"])
def crash(request, proxy, postgres):
    """crash(pid): kill -9 of the proxy or of that backend, or the end of the whole server."""
    def strike(pid):
        if request.param == "proxy":
            proxy.kill()
            proxy.start()
        elif request.param == "backend":
            seen = postgres.log().count("ready to accept")
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: postgres.log().count("ready to accept") > seen)
        else:
            postgres.kill()
            postgres.start()
    return strike


def test_a_crash_during_creation_leaves_nothing_or_all(shop, direct, proxy, crash):
    shop.run(HALT)
    query = "SELECT customer, sum(halt(amount)) FROM orders GROUP BY 1"
    direct.execute("SELECT pg_advisory_lock(1)")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        creating = pool.submit(shop.create, "sums", query, "")
        crash(wait_until(lambda: direct.execute(WAITER).fetchone())[0])
        assert creating.exception()
    direct.close()
    own = reconnect(proxy, {})
    own.run("UPDATE orders SET amount = 1")
    own.create("sums", query, "")
    own.run("UPDATE orders SET amount = 2")
    assert own.is_current("sums")


@pytest.mark.parametrize("options", ["", "capture = proxy"])
def test_a_crash_during_a_refresh_applies_the_change_once(shop, direct, proxy, crash, options):
    shop.run(HALT)
    shop.create("sums", "SELECT customer, sum(halt(amount)) FROM orders GROUP BY 1", options)
    direct.execute("SELECT pg_advisory_lock(1)")
    shop.run("UPDATE orders SET amount = amount + 1")
    crash(wait_until(lambda: direct.execute(WAITER).fetchone())[0])
    direct.close()
    reconnect(proxy, shop.queries).catches_up("sums")


def test_unlogged_logs_recover_by_themselves(shop, proxy, start_proxy, postgres, database):
    proxy.stop()
    cheap = start_proxy("--log-durability", "unlogged")
    own = Streams(cheap.connect())
    own.create(options="")
    assert own.value("SELECT string_agg(relpersistence::text, '') FROM pg_class"
                     " WHERE relname IN ('orders#log', 'orders#chunks')") == "uu"
    cheap.stop()
    database.connect().execute("UPDATE orders SET amount = 1")
    postgres.kill()
    postgres.start()
    cheap.start()
    own = reconnect(database, own.queries)
    own.catches_up()
    own.run("UPDATE orders SET amount = 2")
    own.catches_up()
    assert own.about("last_action") == "differential"


def test_a_standby_is_read_undisturbed_and_carries_on_when_promoted(
        shop, proxy, start_proxy, postgres, database, start_postgres, admin):
    proxy.stop()
    primary = start_proxy("--log-durability", "unlogged")
    own = Streams(primary.connect())
    own.create(options="")
    own.create("at_once", "SELECT count(*) FROM customers", "refresh_mode = immediate")
    own.create("keyed", "SELECT sum(amount) FROM orders", "capture = proxy")
    # The delay outlasts a pin on a page, which any query takes, but not the open transaction below.
    standby = start_postgres({"hot_standby_feedback": "on", "max_standby_streaming_delay": "3s",
                              "wal_receiver_status_interval": "1"}, standby_of=postgres.dsn())
    relay = start_proxy("--upstream", standby.dsn("service", database.name))
    reader = Streams(relay.connect())
    reader.queries = own.queries
    views = ["stream_tables", "sources", "dependencies", "refresh_history", "health"]
    with reader.connection.transaction():
        reader.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; TABLE revenue; TABLE orders;"
                   + ";".join(f"TABLE freshet.{view}" for view in views))
        wait_until(lambda: admin.execute(
            "SELECT FROM pg_stat_replication WHERE backend_xmin IS NOT NULL").rowcount)
        own.run("INSERT INTO orders SELECT i, 1, 1 FROM generate_series(10, 9000) i")
        for change in ["DELETE FROM orders WHERE id > 9", "UPDATE orders SET amount = 5"]:
            own.run(change)
            assert own.is_current() and own.is_current("keyed")
        wait_until(lambda: own.logged("orders") == 0)
        admin.execute(
            'VACUUM revenue, keyed, freshet_app."orders#log", freshet.progress, freshet.history')
        primary.stop()
        database.connect().execute("UPDATE orders SET amount = 6")
        (position,) = admin.execute("SELECT pg_current_wal_lsn()").fetchone()
        wait_until(lambda: reader.value("SELECT pg_last_wal_replay_lsn() >= %s", position))
        assert reader.is_current()
    assert "failed" not in relay.log()
    standby.connect().execute("SELECT pg_promote()")
    for name in own.queries:
        reader.catches_up(name)


def test_two_proxies_never_refresh_a_table_at_once_and_take_over(shop, proxy, start_proxy, direct):
    shop.run("""CREATE FUNCTION slow(numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
                    PERFORM pg_sleep(0.002); RETURN $1; END$$""")
    shop.create("sums", "SELECT sum(slow(amount)) FROM orders", "")
    shop.create("timed", REVENUE, "schedule = '100ms'")
    other = Streams(start_proxy().connect())
    for turn in range(40):
        (shop, other)[turn % 2].run("UPDATE orders SET amount = amount + 1")
        direct.execute("UPDATE orders SET amount = amount + 1")
    shop.catches_up("sums")
    assert not shop.run("""
        SELECT * FROM (SELECT *, lead(started_at) OVER (PARTITION BY prefix ORDER BY started_at)
                       FROM freshet.history) h
        WHERE error_code IS NOT NULL OR lead < started_at + duration""").fetchall()
    proxy.kill()
    direct.execute("UPDATE orders SET amount = 0")
    other.catches_up("timed", REVENUE)
    wait_until(lambda: other.value("TABLE sums") == 0, timeout=10)


def test_a_transaction_that_stays_open_or_is_prepared_is_not_lost(shop, database):
    shop.create(options="")
    slow, prepared = database.connect(), database.connect()
    slow.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO orders VALUES (10, 1, 100);"
                 " SAVEPOINT s; INSERT INTO orders VALUES (11, 1, 1000); ROLLBACK TO s")
    prepared.execute("BEGIN; INSERT INTO orders VALUES (12, 2, 200); PREPARE TRANSACTION 'p'")
    for amount in range(20):
        shop.run("UPDATE orders SET amount = %s WHERE id = 1", amount)
        assert shop.is_current()
    wait_until(lambda: shop.logged("orders") == 0)
    for connection, ending in [(prepared, "COMMIT PREPARED 'p'"), (slow, "COMMIT")]:
        connection.execute(ending)
        shop.catches_up()
    assert shop.value("SELECT count(*) FROM freshet.refresh_history WHERE action = 'full'") == 1


def test_a_long_refresh_gives_way_to_a_migration(shop, direct, database):
    shop.run(HALT.replace("pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1)",
                          "pg_sleep(CASE WHEN pg_try_advisory_xact_lock_shared(1)"
                          " THEN 0 ELSE 60 END)"))
    shop.create("sums", "SELECT sum(halt(amount)) FROM orders", "")
    direct.execute("SELECT pg_advisory_lock(1); UPDATE orders SET amount = 0")
    for migration in ["ALTER TABLE orders ADD more int", "ALTER STREAM TABLE sums SUSPEND"]:
        wait_until(lambda: direct.execute("SELECT FROM pg_locks WHERE relation = 'orders'::regclass"
                                          " AND mode = 'AccessShareLock'").rowcount)
        shop.run("SET statement_timeout = '20s'")
        shop.run(migration)
    direct.execute("SELECT pg_advisory_unlock(1)")
    shop.run("ALTER STREAM TABLE sums RESUME")
    shop.catches_up("sums")


def test_a_database_can_be_copied_and_dropped_through_the_proxy(shop, proxy, start_proxy, postgres,
                                                                database):
    for name, options in [("live", ""), ("keyed", "capture = proxy"),
                          ("now", "refresh_mode = immediate")]:
        shop.create(name, REVENUE, options)
    proxy.stop()
    everywhere = start_proxy(all_databases=True)
    everywhere.connect().execute("UPDATE orders SET amount = 1").connection.close()
    admin = everywhere.connect("postgres", dbname="postgres")
    copy = f"{database.name}_copy"
    for _ in range(2):
        admin.execute(f"CREATE DATABASE {copy} TEMPLATE {database.name}")
        with everywhere.connect(dbname=copy) as connection:
            own = Streams(connection)
            own.run("UPDATE orders SET amount = 9")
            assert all(own.difference(name, REVENUE) is None for name in shop.queries)
        admin.execute(f"DROP DATABASE {copy}")
