"""Schedules, failures, and the views and alerts that tell of them."""

import concurrent.futures
import json

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until

BLOCKING = ("CREATE FUNCTION slow(numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS $$BEGIN"
            " WHILE $1 < 0 LOOP BEGIN PERFORM pg_sleep(0.05);"
            " EXIT WHEN pg_try_advisory_xact_lock_shared(1);"
            " EXCEPTION WHEN query_canceled THEN END; END LOOP; RETURN $1; END$$")


@pytest.fixture
def restart(proxy, start_proxy):
    """restart(*flags): a connection through the only proxy, which has these flags."""
    def start(*flags):
        proxy.stop()
        return Streams(start_proxy(*flags).connect())
    return start


def problems(streams):
    return {kind: (name, remedy) for name, kind, remedy in streams.run(
        "SELECT stream_table::text, kind, remedy FROM freshet.health")}


def backdate(admin, interval):
    admin.execute("UPDATE freshet.progress SET refreshed_at = refreshed_at - %s::interval",
                  [interval])


def test_a_cron_line_fires_when_a_moment_that_it_names_has_passed(shop, admin):
    shop.create(options="schedule = '@hourly'")
    shop.create("never", REVENUE, "schedule = '0 0 29 feb *'")
    shop.run("UPDATE orders SET amount = 0")
    backdate(admin, "61 minutes")
    shop.catches_up()
    assert shop.about("refreshes", "never") == 1


def test_with_no_data_is_filled_by_the_scheduler_which_shows_its_progress(shop, direct):
    shop.run(f"{BLOCKING}; UPDATE orders SET amount = -1")
    direct.execute("SELECT pg_advisory_lock(1)")
    shop.run("CREATE STREAM TABLE later WITH (schedule = '1h') AS"
             " SELECT customer, sum(slow(amount)) FROM orders GROUP BY 1 WITH NO DATA")
    wait_until(lambda: shop.about("progress", "later") == "step 1 of 2")
    assert shop.about("data_as_of", "later") is None
    direct.execute("SELECT pg_advisory_unlock(1)")
    wait_until(lambda: shop.value("SELECT count(*) FROM later") == 2)
    assert shop.about("progress", "later") is None


def test_a_long_first_fill_reports_to_its_creator(shop, direct):
    shop.run(f"{BLOCKING}; UPDATE orders SET amount = -1")
    direct.execute("SELECT pg_advisory_lock(1)")
    name = shop.value("SHOW application_name")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        creating = pool.submit(shop.create, query="SELECT sum(slow(amount)) FROM orders")
        wait_until(lambda: any("s so far" in notice for notice in shop.notices))
        direct.execute("SELECT pg_advisory_unlock(1)")
        creating.result()
    assert any("step 2 of 2" in notice for notice in shop.notices)
    assert shop.value("SHOW application_name") == name


def test_the_watchdog_ends_a_refresh_that_overruns(shop, restart, direct):
    shop.run(BLOCKING)
    own = restart("--refresh-timeout", "1")
    own.create("stuck", "SELECT slow(amount) FROM orders", "")
    direct.execute("SELECT pg_advisory_lock(1); UPDATE orders SET amount = -1")
    wait_until(lambda: own.about("status", "stuck") == "failing")
    assert "refresh_timeout" in own.about("last_error", "stuck")
    direct.execute("SELECT pg_advisory_unlock(1)")
    own.catches_up("stuck")


@pytest.mark.parametrize("stop, go", [
    ("ALTER STREAM TABLE inverse SUSPEND", "ALTER STREAM TABLE inverse RESUME"),
    ("UPDATE orders SET amount = 0 WHERE id = 1", "UPDATE orders SET amount = 1 WHERE id = 1"),
])
def test_a_stopped_table_does_not_grow_a_log_without_bound(shop, restart, database, stop, go):
    own = restart("--max-backlog", "500")
    own.create("inverse", "SELECT sum(1 / amount) FROM orders", "")
    own.create("counts", "SELECT count(*) FROM orders", "")
    own.run(stop)
    with database.connect() as writer:
        writer.execute("INSERT INTO orders SELECT i, 1, 1 FROM generate_series(10, 900) i")
    wait_until(lambda: "backlog" in problems(own) and own.logged("orders") == 0)
    assert own.is_current("counts") and own.about("last_action", "counts") == "differential"
    own.run(go)
    own.catches_up("inverse")
    assert not problems(own)


def test_sources_and_dependencies_say_what_is_captured(make_role, shop, database):
    make_role("stranger")
    shop.run("CREATE VIEW big AS SELECT * FROM orders WHERE amount > 1")
    shop.create(query="SELECT customer, count(*) FROM big GROUP BY 1")
    shop.create("named", "SELECT region, count FROM revenue JOIN customers ON id = customer",
                "schedule = manual, capture = proxy")
    shop.run("UPDATE orders SET amount = 5")
    sources = "SELECT source::text, capture, columns, pending_changes, stream_tables::text[]" \
              " FROM freshet.sources WHERE log_size > 0 ORDER BY 1"
    assert shop.run(sources).fetchall() == [
        ("customers", "proxy", ["id", "region"], 0, ["named"]),
        ("orders", "trigger", ["customer", "amount"], 6, ["revenue"]),
        ("revenue", "trigger", ["customer", "count"], 0, ["named"])]
    assert sorted(shop.run("SELECT stream_table::text, source::text, source_kind, capture"
                           " FROM freshet.dependencies")) == [
        ("named", "customers", "table", "proxy"), ("named", "revenue", "stream table", "trigger"),
        ("revenue", "orders", "table", "trigger")]
    stranger = database.connect("stranger")
    for view in ["sources", "dependencies", "stream_tables", "refresh_history"]:
        assert stranger.execute(f"TABLE freshet.{view}").rowcount >= 2


def test_history_has_each_refresh_and_failure(make_role, shop, database):
    make_role("stranger")
    shop.create("numbers", "SELECT coalesce(note, '0')::int FROM orders", "")
    shop.run("UPDATE orders SET note = '1'; SET freshet.max_wait = '20s'")
    assert shop.is_current("numbers")
    shop.run("UPDATE orders SET note = 'secret'")
    shop.run("TABLE numbers")
    history = "SELECT refresh_number, action, changes, initiated_by, error_code, error" \
              " FROM freshet.refresh_history ORDER BY 1 LIMIT 3"
    first, second, third = shop.run(history).fetchall()
    assert (first, second) == ((1, "full", None, "client", None, None),
                               (2, "differential", 6, "scheduler", None, None))
    assert third[:5] == (3, "failed", None, "scheduler", "22P02") and "secret" in third[5]
    stranger = database.connect("stranger")
    for view in ["refresh_history", "health", "stream_tables"]:
        assert "secret" not in str(stranger.execute(f"TABLE freshet.{view}").fetchall())


def test_history_is_pruned_by_size_and_by_age(shop, restart, admin):
    own = restart("--history-rows", "5")
    own.create()
    for _ in range(12):
        own.run("REFRESH STREAM TABLE revenue")
    numbers = ("SELECT array_agg(refresh_number ORDER BY refresh_number)"
               " FROM freshet.refresh_history")
    for call in ["prune_history(0, 0)", "keeper(0, 0, 0)"]:
        assert own.error(f"SELECT freshet.{call}").sqlstate == "42501"
    wait_until(lambda: own.value(numbers) == [9, 10, 11, 12, 13])
    admin.execute("UPDATE freshet.history SET started_at = now() - interval '8 days'"
                  " WHERE number < 12")
    wait_until(lambda: own.value(numbers) == [12, 13])


def test_a_table_is_behind_only_if_its_sources_changed(shop, proxy, direct, admin):
    shop.create(options="schedule = '1 minute'")
    proxy.stop()
    own = Streams(direct)
    backdate(admin, "30 seconds")
    own.run("UPDATE customers SET region = 'east'")
    assert not problems(own)
    wait_until(lambda: not own.run("TABLE freshet.schedulers").fetchall())
    backdate(admin, "40 seconds")
    assert problems(own)["behind"][0] == "revenue"
    own.run("SELECT freshet.refresh('revenue')")
    backdate(admin, "1 day")
    assert not problems(own)


def test_a_continuous_table_is_stale_only_while_it_has_work(shop, proxy, direct):
    shop.create(options="")
    shop.create("top", "SELECT max(sum) FROM revenue", "")
    proxy.stop()
    stale = "SELECT count(*) FROM freshet.stream_tables WHERE staleness > '0'"
    assert direct.execute(stale).fetchone() == (0,)
    direct.execute("DELETE FROM orders")
    assert direct.execute(stale).fetchone() == (2,)


def test_an_old_snapshot_is_named(shop, database, admin):
    shop.create()
    holder = database.connect(autocommit=False)
    holder.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")
    assert not problems(shop)
    for _ in range(510):
        shop.run("REFRESH STREAM TABLE revenue")
    wait_until(lambda: str(holder.info.backend_pid) in problems(shop).get("old snapshot", "  ")[1])
    holder.rollback()
    assert not problems(shop)


def test_problems_are_announced_once_and_so_is_their_end(shop, direct, start_proxy):
    start_proxy()
    alerts = []
    direct.add_notify_handler(lambda notification: alerts.append(json.loads(notification.payload)))
    direct.execute("LISTEN freshet_alert")
    shop.create("inverse", "SELECT 1 / amount AS n FROM orders", "")
    for amount, count in [(0, 1), (1, 2)]:
        shop.run("UPDATE orders SET amount = %s", amount)
        wait_until(lambda: direct.execute("") and len(alerts) >= count)
    assert [(a["stream_table"], a["kind"], a["severity"]) for a in alerts] == [
        ("public.inverse", "failing", "error"), ("public.inverse", "failing", "resolved")]
    assert "last_error" in alerts[0]["remedy"]


def test_broken_table_is_logged_once_and_its_remedy_works(shop, proxy, admin):
    remedy = "SELECT remedy FROM freshet.health WHERE kind = 'broken'"
    shop.create(options="")
    shop.run("ALTER TABLE customers DROP COLUMN region CASCADE")
    proxy.wait_for_log("stream table public.revenue in database")
    assert shop.value(remedy).startswith("Give it its query again with CREATE OR REPLACE")
    shop.run("ALTER TABLE customers ADD COLUMN region text")
    shop.create("other", "TABLE orders", "")
    shop.run("INSERT INTO orders VALUES (99, 1, 1)")
    shop.catches_up("other")
    assert proxy.log().count("is broken: Something that its query uses was dropped") == 1
    shop.run(f"CREATE OR REPLACE STREAM TABLE revenue AS {shop.queries['revenue']}")
    shop.refresh()

    admin.execute("ALTER TABLE revenue OWNER TO postgres")
    admin.execute(shop.value(remedy).removeprefix("Run ").removesuffix("."))
    shop.refresh()
    assert shop.run(remedy).rowcount == 0
