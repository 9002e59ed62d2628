"""The scheduler recomputes no more than it must, and can leave an idle server alone."""

import time

import pytest

from harness import wait_until

TIDY = "CREATE FUNCTION tidy(text) RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN upper($1); END'"
REGIONS = "SELECT id, tidy(region) AS region FROM customers"
PAID = "SELECT region, sum(amount) FROM orders JOIN regions ON regions.id = customer GROUP BY 1"


@pytest.mark.parametrize("schedule", ["@daily", "continuous"])
def test_a_recomputed_parent_keeps_its_schedule_except_under_refresh(shop, schedule):
    shop.run(TIDY)
    shop.create("regions", REGIONS, f"schedule = '{schedule}'")
    shop.create("paid", PAID, "")
    assert not any("more often" in notice for notice in shop.notices)
    before = shop.about("refreshes", "regions")
    shop.run("UPDATE customers SET region = 'east'")
    for amount in range(5):
        shop.run("UPDATE orders SET amount = %s", amount)
        assert shop.is_current("paid")
    assert shop.about("refreshes", "regions") == before and shop.difference("regions")
    shop.refresh("paid")
    assert shop.run("SELECT region FROM paid").fetchall() == [("EAST",)]


def test_a_dependent_follows_its_recomputed_parents_own_refreshes(shop):
    shop.run(TIDY)
    shop.create("regions", REGIONS, "schedule = '300ms'")
    shop.create("paid", PAID, "")
    shop.run("UPDATE customers SET region = 'east'")
    wait_until(lambda: shop.run("SELECT region FROM paid").fetchall() == [("EAST",)])


def test_a_read_waits_for_a_recomputed_parent_that_follows_commits(shop):
    shop.create("regions", "SELECT id, region FROM customers", "refresh_mode = full")
    shop.create("paid", PAID, "")
    for region in "abc":
        shop.run("UPDATE customers SET region = %s", region)
        assert shop.run("SELECT region FROM paid").fetchall() == [(region,)]


def test_a_manual_parent_is_recomputed_first_but_not_over_and_over(shop):
    shop.run(TIDY)
    shop.create("regions", "SELECT id, tidy(region) AS region, random() FROM customers")
    shop.create("paid", PAID, "")
    shop.create("luck", "SELECT sum(random), count(*) FROM regions, orders", "")
    shop.run("UPDATE customers SET region = 'east'; UPDATE orders SET amount = 1")
    wait_until(lambda: shop.run("SELECT region FROM paid").fetchall() == [("EAST",)])

    def has_settled():
        before = shop.about("refreshes", "regions")
        time.sleep(1)
        return shop.about("refreshes", "regions") == before

    wait_until(has_settled)
    assert shop.value("SELECT count FROM luck") == 6
    assert shop.value("SELECT abs(sum - 3 * (SELECT sum(random) FROM regions)) < 1e-9 FROM luck")


def test_no_snapshot_is_held_between_refreshes(shop, service_count):
    shop.create(options="")
    shop.run("DELETE FROM orders WHERE id = 1")
    shop.catches_up()
    wait_until(lambda: not service_count("backend_xmin IS NOT NULL"))
    assert not service_count("xact_start < now() - interval '1s'")


@pytest.mark.parametrize("flags", [("--idle-disconnect", 1)])
def test_an_idle_scheduler_disconnects_until_a_client_comes(
        shop, proxy, direct, endpoint, service_count):
    shop.create(options="")
    time.sleep(2)
    assert service_count()
    proxy.close_connections()
    wait_until(lambda: not service_count())
    direct.execute("DELETE FROM orders WHERE id > 1")
    for path in ("/metrics", "/ready", "/ready/scheduler"):
        assert endpoint.get(path)[0] == 200 and not service_count()
    assert proxy.connect().execute("TABLE revenue").fetchall() == [("north", 1, 10)]


@pytest.mark.parametrize("flags", [("--idle-disconnect", 1)])
def test_an_idle_scheduler_comes_back_for_a_refresh_that_is_due(shop, proxy, direct, service_count):
    shop.create(options="schedule = '4s'")
    proxy.close_connections()
    wait_until(lambda: not service_count())
    direct.execute("DELETE FROM orders")
    wait_until(lambda: not direct.execute("TABLE revenue").fetchall())


def test_a_recomputed_table_that_uses_the_clock_is_not_recomputed_every_second(shop):
    shop.create("stamped", "SELECT count(*), now() FROM orders", "refresh_mode = full")
    shop.run("DELETE FROM orders WHERE id = 1")
    wait_until(lambda: shop.value("SELECT count FROM stamped") == 2)
    before = shop.about("refreshes", "stamped")
    time.sleep(2.5)
    assert shop.about("refreshes", "stamped") == before


def test_a_dependent_of_a_failing_recomputed_parent_carries_on(shop, status_becomes):
    shop.run(TIDY)
    shop.create("regions", f"{REGIONS} WHERE 1 / id >= 0", "schedule = '300ms'")
    shop.create("paid", PAID, "")
    shop.run("INSERT INTO customers VALUES (0)")
    status_becomes("regions", "failing")
    shop.run("UPDATE orders SET amount = 1")
    assert shop.is_current("paid") and shop.about("status", "paid") == "active"
