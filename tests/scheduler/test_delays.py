"""A table that is not keeping up says why, and so does a scheduler that cannot work."""

import signal

import psycopg
import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until
from scheduler.catalog_reading import slow_reading


def test_a_blocked_table_names_its_blocker_and_freezes_its_dependents(
        shop, database, proxy, status_becomes):
    shop.create(options="")
    shop.create("top", "SELECT max(sum) FROM revenue", "")
    listener = database.connect()
    alerts = []
    listener.add_notify_handler(lambda alert: alerts.append(alert.payload))
    listener.execute("LISTEN freshet_alert")
    locker = database.connect(autocommit=False)
    locker.execute("LOCK customers")
    database.connect().execute("UPDATE orders SET amount = 1")
    blocker = f"process {locker.info.backend_pid}, which has locked"
    assert blocker in status_becomes("revenue", "blocked")
    assert "which is blocked" in status_becomes("top", "frozen")
    proxy.wait_for_log(blocker)
    wait_until(lambda: listener.execute("SELECT") and any("blocked" in alert for alert in alerts))
    locker.rollback()
    status_becomes("top", "active")
    shop.catches_up()


def test_a_scheduler_without_connections_says_so_everywhere(
        shop, admin, direct, proxy, endpoint, status_becomes):
    shop.create(options="")
    wait_until(lambda: admin.execute("TABLE freshet.schedulers").fetchall())
    assert endpoint.get("/ready/scheduler")[0] == 200
    with slow_reading(admin):  # so the next one needs a connection of its own
        shop.run("CREATE VIEW anything AS TABLE revenue")
    shop.run("TABLE anything")
    try:
        admin.execute("ALTER ROLE service CONNECTION LIMIT 1")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                      " WHERE usename = 'service' AND pid NOT IN (TABLE freshet.schedulers)")
        shop.run("SET freshet.max_wait = 0; CREATE VIEW unread AS TABLE revenue")
        shop.run("UPDATE orders SET amount = 1")
        status_becomes("revenue", "disconnected")
        proxy.wait_for_log("too many connections")
        wait_until(lambda: endpoint.get("/ready/scheduler")[0] == 503)

        admin.execute("ALTER ROLE service CONNECTION LIMIT 0")
        admin.execute("SELECT pg_terminate_backend(pid) FROM freshet.schedulers")
        assert "No scheduler" in status_becomes("revenue", "behind")
        assert endpoint.get("/ready/scheduler")[0] == 503 and endpoint.get("/ready")[0] == 200
    finally:
        admin.execute("ALTER ROLE service CONNECTION LIMIT -1")
    Streams(direct).catches_up(query=REVENUE)
    status_becomes("revenue", "active")
    wait_until(lambda: endpoint.get("/ready/scheduler")[0] == 200)


def test_a_frozen_process_is_not_taken_for_a_scheduler(shop, direct, proxy, status_becomes):
    shop.create(options="")
    wait_until(lambda: direct.execute("TABLE freshet.schedulers").fetchall())
    proxy.process.send_signal(signal.SIGSTOP)
    try:
        direct.execute("UPDATE orders SET amount = 1")
        assert "No scheduler" in status_becomes("revenue", "behind")
    finally:
        proxy.process.send_signal(signal.SIGCONT)
    shop.catches_up()


def test_a_renamed_catalog_makes_the_scheduler_unready(shop, admin, endpoint):
    shop.create(options="")
    wait_until(lambda: admin.execute("TABLE freshet.schedulers").fetchall())
    admin.execute("ALTER SCHEMA freshet RENAME TO elsewhere")
    wait_until(lambda: "renamed" in endpoint.get("/ready/scheduler")[1])
    admin.execute("ALTER SCHEMA elsewhere RENAME TO freshet")
    wait_until(lambda: endpoint.get("/ready/scheduler")[0] == 200)


def test_a_dropped_database_is_no_problem(start_proxy, endpoint, postgres):
    other = postgres.create_database()
    proxy = start_proxy(*endpoint.flags, all_databases=True)
    with proxy.connect(dbname=other.name) as conn:
        conn.execute("CREATE STREAM TABLE one AS SELECT 1")
    wait_until(lambda: other.name in endpoint.get("/metrics")[1])
    with postgres.connect() as admin:
        admin.execute(f'DROP DATABASE "{other.name}"')
    wait_until(lambda: other.name not in endpoint.get("/metrics")[1])
    assert endpoint.get("/ready/scheduler")[0] == 200


def test_only_the_scheduler_can_report_a_delay(shop):
    shop.create(options="")
    shop.run("SELECT set_config('application_name',"
             " 'freshet scheduler ' || extract(epoch FROM now())::bigint, false)")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        shop.run("SELECT freshet.report_delays(ARRAY['revenue'::regclass::oid], '{slow}')")


def test_a_failure_that_its_owner_cannot_record_is_still_shown(shop, admin, direct, status_becomes):
    shop.create(options="")
    admin.execute("REVOKE EXECUTE ON FUNCTION freshet.refresh_fast, freshet.record_failure"
                  " FROM PUBLIC")
    direct.execute("UPDATE orders SET amount = 1")
    assert "lacks the rights" in status_becomes("revenue", "failing")
    admin.execute("GRANT EXECUTE ON FUNCTION freshet.refresh_fast TO PUBLIC")
    status_becomes("revenue", "active")


def test_strong_reads_are_refused_where_the_scheduler_has_never_been(shop, proxy, admin):
    shop.create(options="")
    proxy.stop()
    admin.execute("ALTER ROLE service CONNECTION LIMIT 0")
    try:
        proxy.start()
        reader = Streams(proxy.connect(options="-c freshet.consistency=strong"))
        assert reader.value("SELECT count(*) FROM orders") == 3
        assert reader.error("TABLE revenue").sqlstate == "55000"
    finally:
        admin.execute("ALTER ROLE service CONNECTION LIMIT -1")
    wait_until(lambda: admin.execute("TABLE freshet.schedulers").fetchall())
    assert reader.difference(query=REVENUE) is None
