"""Stream tables on stream tables."""

import concurrent.futures

import psycopg
import pytest

from engine.streams import MANUAL, REVENUE, Streams
from harness import wait_until

TOP = "SELECT max(sum) FROM revenue"
SHARES = "SELECT o.id, amount / (SELECT sum(sum) FROM revenue) AS share FROM orders o"
SLOW = """CREATE TABLE gate (); CREATE FUNCTION slow(numeric) RETURNS numeric IMMUTABLE
          LANGUAGE plpgsql AS 'BEGIN
              PERFORM pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1);
              RETURN $1; END'"""


@pytest.mark.parametrize("refresh", ["REFRESH STREAM TABLE {}", "SELECT freshet.refresh('{}')",
                                     "BEGIN; REFRESH STREAM TABLE {}; COMMIT"])
def test_refreshing_one_refreshes_what_it_reads_by_deltas(shop, refresh):
    shop.create()
    shop.create("top", TOP)
    shop.create("shares", "SELECT id, amount / max AS share FROM orders, top")
    shop.run("UPDATE orders SET amount = 100 WHERE id = 3")
    shop.run(refresh.format("shares"))
    for name in shop.queries:
        assert shop.is_current(name) and shop.about("last_action", name) != "full"
    assert shop.value("SELECT max(share) FROM shares") == 1


def test_a_new_table_does_not_mix_its_parents_moment_with_the_present(shop):
    shop.create()
    shop.run("UPDATE orders SET amount = 1")
    shop.create("shares", SHARES)
    assert round(shop.value("SELECT sum(share) FROM shares"), 9) == 1


def test_a_diamond_is_consistent_at_every_read_under_pgbench(streams, postgres, database, proxy):
    postgres.tool("pgbench", "--initialize", "--quiet", database.dsn())
    streams.create("accounts", "SELECT bid, sum(abalance) FROM pgbench_accounts GROUP BY 1", "")
    streams.create("tellers", "SELECT bid, sum(tbalance) FROM pgbench_tellers GROUP BY 1",
                   "schedule = '1h'")
    sides = "SELECT a.sum AS a, t.sum AS t FROM accounts a JOIN tellers t USING (bid)"
    streams.create("live", sides, "")
    streams.create("timed", sides, "schedule = '200ms'")
    streams.create("mixed", "SELECT a, bbalance AS t FROM live, pgbench_branches", "")
    streams.create("asked", "SELECT sum AS a, bbalance AS t FROM tellers, pgbench_branches")
    assert any("more often" in notice and "tellers" in notice for notice in streams.notices)
    seen = {name: set() for name in ("live", "timed", "mixed", "asked")}
    with concurrent.futures.ThreadPoolExecutor() as pool:
        runs = [pool.submit(postgres.tool, "pgbench", "--no-vacuum", "--client=2", "--time=6",
                            "--rate=150", endpoint.dsn()) for endpoint in (proxy, database)]
        while not all(run.done() for run in runs):
            streams.run("REFRESH STREAM TABLE asked")
            try:
                streams.run("SELECT freshet.refresh('asked')")
            except psycopg.errors.SerializationFailure:
                pass
            for name, values in seen.items():
                left, right = streams.run(f"TABLE {name}").fetchone()
                assert left == right, name
                values.add(left)
    assert all(len(values) > 2 for values in seen.values())


def test_a_read_waits_for_the_whole_chain(shop):
    shop.create(options=MANUAL)
    shop.create("level0", TOP, "")
    for level in range(1, 6):
        shop.create(f"level{level}", f"SELECT max + 1 AS max FROM level{level - 1}", "")
    for amount in range(100, 110):
        shop.run("UPDATE orders SET amount = %s WHERE id = 3", amount)
        assert shop.value("TABLE level5") == amount + 5


def test_a_slow_table_delays_only_its_dependents(shop, direct):
    shop.run(SLOW)
    shop.create(options="")
    shop.create("counts", "SELECT count(*) FROM orders", "")
    shop.create("sibling", TOP, "")
    shop.create("slow", "SELECT slow(sum) AS sum FROM revenue", "")
    shop.create("slow_too", "SELECT slow(sum + counts.count) FROM revenue, counts", "")
    shop.create("below", "SELECT max(sum) FROM slow", "")
    direct.execute("SELECT pg_advisory_lock(1)")
    for amount in range(100, 105):
        shop.run("INSERT INTO orders VALUES (%s, 2, %s)", amount, amount)
        assert shop.is_current("sibling") and shop.is_current("counts") and shop.is_current()
    assert not shop.notices
    assert direct.execute("TABLE below").fetchone() == (12.5,)
    direct.execute("SELECT pg_advisory_unlock(1)")
    wait_until(lambda: direct.execute("TABLE below").fetchone() == (517,))


def test_a_failing_table_delays_only_its_dependents_and_heals(shop):
    shop.create(options="")
    shop.create("inverse", "SELECT 1 / sum AS n FROM revenue", "")
    shop.create("below", "SELECT max(n), count(*) FROM inverse, customers", "")
    before = shop.run("TABLE inverse").fetchall()
    shop.run("UPDATE orders SET amount = 0; SET freshet.consistency = eventual")
    wait_until(lambda: shop.about("status", "inverse") == "failing")
    assert shop.run("TABLE inverse").fetchall() == before and shop.is_current()
    assert dict(shop.run("SELECT stream_table::text, kind FROM freshet.health")) == {
        "inverse": "failing", "below": "frozen"}
    shop.run("UPDATE orders SET amount = 4")
    wait_until(lambda: shop.value("SELECT max FROM below") == 0.25)
    assert not shop.run("TABLE freshet.health").fetchall()


def test_a_suspended_parent_freezes_its_dependents(shop):
    shop.create(options="")
    shop.create("shares", SHARES, "")
    before = shop.run("TABLE shares").fetchall()
    shop.run("ALTER STREAM TABLE revenue SUSPEND")
    shop.run("UPDATE orders SET amount = 1")
    assert shop.run("TABLE shares").fetchall() == before and "suspended" in shop.notices[-1]
    assert "RESUME" in shop.error("REFRESH STREAM TABLE shares").message_hint
    shop.run("ALTER STREAM TABLE revenue RESUME")
    assert shop.is_current("shares") and shop.is_current()
    assert shop.about("last_action") == "differential"


def test_cycles_are_refused(shop):
    shop.run("CREATE VIEW extra AS SELECT 0::numeric AS max")
    shop.create(query=f"{REVENUE} UNION ALL SELECT '', 0, max FROM extra")
    shop.create("top", TOP)
    for query in ["SELECT region, count, sum FROM revenue", "SELECT '' AS region, max FROM top"]:
        assert shop.error(f"CREATE OR REPLACE STREAM TABLE revenue AS {query}").sqlstate == "42P17"
    shop.run("CREATE OR REPLACE VIEW extra AS TABLE top")
    assert "itself" in shop.error("REFRESH STREAM TABLE top").message_primary


def test_drop_names_or_takes_its_dependents(shop):
    shop.create()
    shop.run(f"CREATE VIEW best AS {TOP}")
    shop.create("top", "TABLE best")
    shop.create("below", "TABLE top")
    error = shop.error("DROP STREAM TABLE revenue")
    assert error.sqlstate == "2BP01" and "top" in error.message_detail
    shop.run("DROP STREAM TABLE revenue CASCADE")
    assert sum("cascades to stream table" in notice for notice in shop.notices) == 2
    assert not shop.run("SHOW STREAM TABLES").fetchall() and not shop.leftovers()


def test_another_owners_table_is_only_a_source(make_role, shop, admin, proxy):
    make_role("analyst", "ROLE service")
    shop.create()
    admin.execute("GRANT CREATE ON SCHEMA public TO analyst;"
                  " GRANT SELECT, TRIGGER ON revenue TO analyst")
    analyst = Streams(proxy.connect("analyst"))
    analyst.create("top", TOP, "")
    shop.run("UPDATE orders SET amount = 100")
    analyst.refresh("top")
    assert analyst.value("TABLE top") == 12.5
    shop.refresh()
    wait_until(lambda: analyst.value("TABLE top") == 200)


def test_an_immediate_table_can_be_a_parent_or_a_dependent(shop):
    shop.create(options="refresh_mode = immediate")
    shop.create("shares", SHARES, "")
    shop.create("total", "SELECT round(sum(share), 6) AS sum, max(share) FROM shares",
                "refresh_mode = immediate")
    shop.create("last", "SELECT sum, max, (SELECT count(*) FROM orders) FROM total")
    shop.run("INSERT INTO orders VALUES (4, 1, 80.5)")
    shop.run("REFRESH STREAM TABLE last")
    assert [float(v) for v in shop.run("TABLE last").fetchone()] == [1, 0.805, 4]


def test_an_immediate_table_does_not_hurry_its_parent(shop):
    shop.create()
    shop.create("top", TOP, "refresh_mode = immediate")
    shop.run("UPDATE orders SET amount = 100")
    assert shop.value("TABLE top") == 12.5 and not shop.notices
    shop.refresh()
    assert shop.value("TABLE top") == 200


def test_a_table_is_refreshed_apart_from_its_parents_only_at_one_moment(shop):
    def refresh_apart():
        with shop.connection.transaction():
            shop.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            return shop.value("SELECT action FROM freshet.refresh_together("
                              "ARRAY['pair'::regclass::oid], ARRAY['{scheduled,apart}'])")

    shop.create("one", "SELECT count(*) AS a FROM orders")
    shop.create("other", "SELECT count(*) AS b FROM orders")
    shop.create("pair", "SELECT a, b, (SELECT count(*) FROM customers) FROM one, other")
    for step in ["INSERT INTO orders VALUES (9)", "REFRESH STREAM TABLE one",
                 "DELETE FROM orders WHERE id = 9", "REFRESH STREAM TABLE other"]:
        shop.run(step)
    assert refresh_apart() == "unaligned"
    shop.refresh("one")
    shop.run("DELETE FROM customers")
    assert refresh_apart() != "unaligned"
    assert shop.run("TABLE pair").fetchall() == [(3, 3, 0)]
