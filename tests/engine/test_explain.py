"""EXPLAIN and VERIFY."""

import re

from engine.streams import REVENUE, Streams


def without_sizes(plan):
    return re.sub(r" \(state: \d+ bytes\)", "", plan)


def test_explain_shows_stages_rules_and_costs(shop):
    shop.create()
    assert without_sizes(shop.lines("EXPLAIN STREAM TABLE revenue")) == "\n".join([
        "Mode: differential",
        "  1. orders: change log; cost follows the change",
        "  2. customers: change log; cost follows the change",
        "  3. join of 1, 2 on c.id = o.customer: join; cost follows the change times its partners",
        "  4. aggregate of 3 by c.region: running state; cost follows the change"])


def test_explain_shows_each_stages_state_in_bytes(shop, make_role, proxy):
    shop.run("INSERT INTO orders SELECT n, 1, n FROM generate_series(10, 5000) n")
    shop.create("amounts", "SELECT n, count(*) FROM (SELECT amount, count(*) AS n FROM orders"
                           " GROUP BY 1) q GROUP BY 1")
    shown = dict(re.findall(r"^ *(\d+)\..*\(state: (\d+) bytes\)",
                            shop.lines("EXPLAIN STREAM TABLE amounts"), re.MULTILINE))
    stored = dict(shop.run("SELECT split_part(relname, '_', 2), pg_total_relation_size(oid)::text"
                           " FROM pg_class WHERE relname LIKE 'amounts$v1%_rows'"))
    assert shown == stored and len(set(shown.values())) == 2
    make_role("stranger", "")
    assert Streams(proxy.connect("stranger")).error(
        "EXPLAIN STREAM TABLE public.amounts").sqlstate == "42501"


def test_a_stage_that_rereads_its_input_says_so(shop):
    shop.create("ranks", "SELECT id, cume_dist() OVER (ORDER BY amount) FROM orders")
    assert "window of 1: by key; cost follows its whole input" in shop.lines(
        "EXPLAIN STREAM TABLE ranks")
    shop.run("DELETE FROM orders WHERE id = 2")
    assert shop.refresh("ranks") == "partial"


def test_a_lookup_that_would_scan_gets_advice_until_it_is_taken(shop):
    shop.run("DROP INDEX orders_customer_idx")
    shop.create()
    advice = "CREATE INDEX ON public.orders (customer);"
    assert shop.notices[0].endswith(advice)
    assert advice in shop.lines("EXPLAIN STREAM TABLE revenue")
    shop.run(advice)
    assert "CREATE INDEX" not in shop.lines("EXPLAIN STREAM TABLE revenue")


def test_a_window_is_advised_the_index_that_finds_runs_of_rows(streams):
    def advice(call):
        plan = streams.lines(f"EXPLAIN CREATE STREAM TABLE w AS SELECT id, {call} FROM ticks")
        return re.findall(r"CREATE INDEX ON public.ticks \((.*)\);", plan)

    streams.run("""CREATE TABLE ticks (id int PRIMARY KEY, a int, b int, "At" int, x float8);
        INSERT INTO ticks SELECT n, n % 2, n % 3, n, n FROM generate_series(1, 3000) n;
        ANALYZE ticks""")
    assert advice('rank() OVER (ORDER BY "At")') == ['"At"']
    assert advice("rank() OVER (ORDER BY id)") == []
    assert advice("sum(x) OVER (PARTITION BY a ORDER BY id)") == ["a"]  # floats allow no runs
    assert advice("lag(x) OVER (PARTITION BY a ORDER BY b)") == ["a"]  # nor do ties
    query = 'SELECT id, lag(x) OVER (PARTITION BY a, b ORDER BY "At" DESC, id) FROM ticks'
    streams.create("steps", query)
    streams.run('CREATE INDEX ON ticks (a, "At", b); CREATE INDEX ON ticks (a, b)')
    assert 'ticks (a, b, "At");' in streams.lines("EXPLAIN STREAM TABLE steps")
    streams.run('CREATE INDEX ON ticks (b, a, "At", x)')
    assert "CREATE INDEX" not in streams.lines("EXPLAIN STREAM TABLE steps")
    streams.run("ALTER STREAM TABLE steps SET (refresh_mode = 'differential')")
    assert "runs of rows" in streams.lines("EXPLAIN STREAM TABLE steps")


def test_explain_create_makes_nothing_and_waits_for_no_writer(shop, direct):
    with direct.transaction():
        direct.execute("DELETE FROM orders")
        planned = shop.lines(f"EXPLAIN CREATE STREAM TABLE revenue AS {REVENUE}")
    assert shop.leftovers() == []
    shop.create()
    assert planned == without_sizes(shop.lines("EXPLAIN STREAM TABLE revenue"))
    with shop.connection.transaction():
        assert planned == shop.lines(f"EXPLAIN CREATE STREAM TABLE revenue AS {REVENUE}")
    assert shop.refresh() == "none"


def test_analyze_refreshes_and_counts_rows(shop):
    shop.create()
    shop.run("INSERT INTO orders VALUES (4, 1, 1)")
    plan = shop.lines("EXPLAIN ANALYZE STREAM TABLE revenue")
    assert "orders: change log; cost follows the change (changed rows: 1)" in plan
    assert "Refresh: differential" in plan
    assert shop.difference() is None


def test_verbose_shows_the_generated_sql(shop):
    shop.create()
    assert "-- 4. aggregate" in shop.lines("EXPLAIN VERBOSE STREAM TABLE revenue")


def test_verify_finds_rows_that_were_tampered_with(shop):
    shop.create()
    shop.run("INSERT INTO orders VALUES (4, 1, 1)")
    assert shop.run("VERIFY STREAM TABLE revenue").fetchall() == [("equal", "0", "0", None)]
    shop.run("UPDATE freshet.own_progress SET writing = 0;"
             " UPDATE revenue SET count = 0 WHERE region = 'south';"
             " UPDATE freshet.own_progress SET writing = NULL")
    assert shop.run("VERIFY STREAM TABLE revenue").fetchall() == [("different", "1", "1", None)]


def test_verify_names_the_columns_with_several_right_answers(shop):
    shop.create("lists", "SELECT customer, count(*), array_agg(id) AS ids FROM orders GROUP BY 1")
    (row,) = shop.run("VERIFY STREAM TABLE lists")
    assert row[3].startswith('Column "ids" may have more than one right answer')
    assert "count" not in row[3]


def test_verify_uses_the_creators_settings(shop):
    shop.run("SET TimeZone = 'Asia/Tokyo'")
    shop.create("times", "SELECT to_timestamp(id)::text FROM orders")
    shop.run("SET TimeZone = 'America/Lima'")
    assert shop.value("VERIFY STREAM TABLE times") == "equal"
    assert shop.value("SHOW TimeZone") == "America/Lima"
