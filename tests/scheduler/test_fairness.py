"""The scheduler's use of the server is bounded, and no table can starve another."""

import os
import signal

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until


@pytest.mark.parametrize("flags", [("--workers", 2)])
def test_slow_refreshes_leave_room_for_a_quick_one(shop, slow_work, service_count, status_becomes):
    shop.create(options="")
    for number in range(4):
        shop.create(f"slow{number}", f"SELECT held(id + {number}) FROM jobs", "")
    slow_work.start()
    wait_until(lambda: service_count("wait_event = 'PgSleep'") == 3)
    for order in (1, 2, 3):
        shop.run("DELETE FROM orders WHERE id = %s", order)
        assert shop.is_current()
    assert not shop.notices
    statuses = "SELECT status, count(*) FROM freshet.stream_tables GROUP BY 1"
    wait_until(lambda: dict(shop.run(statuses)) == {"active": 1, "slow": 2, "queued": 2})
    slow_work.finish()
    for number in range(4):
        shop.catches_up(f"slow{number}")
        status_becomes(f"slow{number}", "active")


def test_a_slow_table_that_also_reads_ordinary_ones_lets_its_parent_go_on(
        shop, slow_work, service_count):
    shop.create(options="")
    shop.create("mixed", "SELECT held(id), sum FROM jobs, revenue", "")
    slow_work.start()
    wait_until(lambda: service_count("wait_event = 'PgSleep'"))
    for order in (1, 2):
        shop.run("DELETE FROM orders WHERE id = %s", order)
        assert shop.is_current()
    assert not shop.notices
    slow_work.finish()
    shop.catches_up("mixed")


@pytest.mark.parametrize("flags", [("--workers", 1)])
def test_tables_that_wait_for_a_lock_hold_up_no_other(shop, database, status_becomes):
    shop.create("counts", "SELECT count(*) FROM customers", "")
    for number in range(6):
        shop.create(f"total{number}", "SELECT sum(amount) FROM orders", "")
    locker = database.connect(autocommit=False)
    locker.execute(f"LOCK {', '.join(f'total{number}' for number in range(6))} IN SHARE MODE")
    shop.run("DELETE FROM orders WHERE id = 1")
    assert f"process {locker.info.backend_pid}" in status_becomes("total5", "blocked")
    for customer in range(3, 8):
        shop.run("INSERT INTO customers VALUES (%s)", customer)
        assert shop.is_current("counts")
    assert not shop.notices
    locker.rollback()
    shop.catches_up("total5")


@pytest.mark.parametrize("flags", [("--workers", 1)])
def test_connections_are_capped_however_many_owners_there_are(
        make_role, proxy, admin, direct, service_count):
    direct.execute("CREATE TABLE votes (points int); GRANT SELECT, TRIGGER ON votes TO PUBLIC")
    admin.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
    owners = [make_role(f"voter{number}", "ROLE service") for number in range(10)]
    for owner in owners:
        proxy.connect(owner).execute(f"CREATE STREAM TABLE {owner} AS SELECT count(*) FROM votes")
    total = " + ".join(f"(TABLE {owner})" for owner in owners)
    counts = []

    def has_counted(votes):
        counts.append(service_count())
        return admin.execute(f"SELECT {total}").fetchone() == (votes * len(owners),)

    for votes in (1, 2, 3):
        direct.execute("INSERT INTO votes VALUES (1)")
        wait_until(lambda: has_counted(votes))
    assert max(counts) <= 1 + 5 + 2


def test_connections_that_stop_answering_are_replaced(shop, admin, direct, proxy):
    shop.create(options="")
    shop.run("DELETE FROM orders WHERE id = 1")
    shop.catches_up()
    wait_until(lambda: shop.logged("orders") == 0)
    frozen = [pid for (pid,) in admin.execute(
        "SELECT pid FROM pg_stat_activity WHERE usename = 'service' AND state = 'idle'"
        " AND datname = current_database()")]
    try:
        for pid in frozen:
            os.kill(pid, signal.SIGSTOP)
        direct.execute("DELETE FROM orders WHERE id = 2")
        Streams(direct).catches_up(query=REVENUE)
        proxy.stop()
    finally:
        for pid in frozen:
            os.kill(pid, signal.SIGCONT)


def test_no_timeout_of_the_service_role_ends_a_refresh(start_proxy, database, admin, slow_work):
    timeouts = admin.execute("SELECT name FROM pg_settings WHERE context = 'user'"
                             " AND name ~ '^(statement|lock|transaction|idle.*session)_timeout$'")
    for setting in [f"{name} = '300ms'" for (name,) in timeouts] + ["exit_on_error = on"]:
        admin.execute(f'ALTER ROLE service IN DATABASE "{database.name}" SET {setting}')
    logged = len(database.postgres.log())
    streams = Streams(start_proxy().connect())
    streams.create("slow", "SELECT held(id) FROM jobs", "")
    slow_work.start()
    wait_until(lambda: admin.execute(
        "SELECT count(*) FROM pg_stat_activity WHERE usename = 'service'"
        " AND wait_event = 'PgSleep' AND xact_start < now() - interval '1s'").fetchone()[0])
    slow_work.finish()
    streams.catches_up("slow")
    assert "timeout" not in database.postgres.log()[logged:]


def test_back_off_ends_with_a_refresh_that_succeeds(streams, direct, status_becomes):
    streams.run("""CREATE TABLE parts (n int); CREATE FUNCTION inverse(int) RETURNS int IMMUTABLE
                   LANGUAGE plpgsql AS 'BEGIN
                       PERFORM pg_sleep(1) WHERE $1 = 0; RETURN 1 / $1; END'""")
    streams.create("inverses", "SELECT inverse(n) FROM parts", "")
    direct.execute("INSERT INTO parts VALUES (0)")
    status_becomes("inverses", "failing")
    streams.run("DELETE FROM parts; SET freshet.max_wait = '3s'")
    streams.refresh("inverses")
    direct.execute("INSERT INTO parts VALUES (1)")
    wait_until(lambda: direct.execute("TABLE inverses").fetchall(), timeout=4)


def test_a_locked_table_in_a_function_does_not_hide_the_catalog(shop, database):
    shop.run("CREATE FUNCTION counted() RETURNS bigint RETURN (SELECT count(*) FROM customers)")
    locker = database.connect(autocommit=False)
    locker.execute("LOCK customers")
    shop.create("total", "SELECT sum(amount) FROM orders", "")
    shop.run("DELETE FROM orders WHERE id = 1")
    assert shop.is_current("total")


def test_the_first_look_into_a_database_keeps_no_connection_from_the_monitor(
        shop, proxy, admin, service_count):
    shop.create(options="")
    proxy.stop()
    wait_until(lambda: not service_count())
    admin.execute("ALTER ROLE service CONNECTION LIMIT 1")
    try:
        proxy.start()
        wait_until(lambda: admin.execute("TABLE freshet.schedulers").fetchall(), timeout=20)
    finally:
        admin.execute("ALTER ROLE service CONNECTION LIMIT -1")
