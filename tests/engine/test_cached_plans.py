"""A session plans a refresh once, again when tables have grown, and frees the plans in the end."""

import pytest

from harness import wait_until

from .streams import REVENUE, Streams

# The planner calls noted(), and the executor slow().
PROBES = """
    CREATE FUNCTION noted() RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RAISE NOTICE ''planned''; RETURN 0; END';
    CREATE FUNCTION slow(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(CASE $1 WHEN 777 THEN 0.06 ELSE 0 END); RETURN $1; END'"""
FORBID = """
    CREATE FUNCTION forbid() RETURNS event_trigger LANGUAGE plpgsql
        AS 'BEGIN RAISE insufficient_privilege; END';
    CREATE EVENT TRIGGER forbid ON ddl_command_start WHEN TAG IN ('{}') EXECUTE FUNCTION forbid()"""


@pytest.fixture
def parts(streams):
    streams.run(PROBES + """;
        CREATE TABLE kinds (kind int, price int) WITH (autovacuum_enabled = off);
        CREATE TABLE parts (id int, kind int) WITH (autovacuum_enabled = off);
        CREATE INDEX ON parts (kind);
        INSERT INTO kinds VALUES (1, 777); INSERT INTO parts VALUES (0, 1);
        ANALYZE kinds, parts""")
    streams.create("priced", "SELECT id, slow(price) FROM kinds k JOIN"
                             " (SELECT * FROM parts WHERE id >= noted()) p USING (kind)",
                   "schedule = manual, refresh_mode = differential")
    return streams


def plans_made(streams):
    """By the refresh that follows a change of one kind's price."""
    streams.run("UPDATE kinds SET price = 1 + 777 - price")
    streams.notices.clear()
    streams.run("REFRESH STREAM TABLE priced")
    return streams.notices.count("planned")


def grow(streams):
    streams.run("INSERT INTO parts SELECT n, n FROM generate_series(2, 20000) n")
    streams.refresh("priced")


def test_a_slow_refresh_is_not_planned_again(parts):
    assert [plans_made(parts) > 0 for _ in range(3)] == [True, False, False]
    assert parts.about("last_duration", "priced").total_seconds() > 0.05


def test_a_plan_for_a_small_table_is_replaced_in_every_session_once_that_grows(parts, proxy):
    other = Streams(proxy.connect())
    other.queries = parts.queries
    assert plans_made(parts) and plans_made(other)
    grow(parts)
    for session in (parts, other):
        assert [plans_made(session) > 0 for _ in range(2)] == [True, False]
        session.run("UPDATE kinds SET price = 1 + 777 - price")
        assert session.rows_read("parts", "priced") < 100


def test_an_event_trigger_that_forbids_changes_fails_no_refresh(parts, admin):
    admin.execute(FORBID.format("ALTER FUNCTION"))
    grow(parts)
    assert parts.about("last_action", "priced") == "differential"


@pytest.mark.parametrize("cycle", [
    ["DROP STREAM TABLE revenue", "CREATE STREAM TABLE revenue WITH (schedule = manual) AS {}"],
    ["ALTER STREAM TABLE revenue SET (refresh_mode = full)",
     "ALTER STREAM TABLE revenue SET (refresh_mode = auto)"],
    ["ALTER TABLE orders RENAME TO sales", "REFRESH STREAM TABLE revenue",
     "ALTER TABLE sales RENAME TO orders"],
])
def test_a_session_frees_the_plans_of_what_it_drops_or_compiles_again(shop, proxy, cycle):
    shop.create("keeper", REVENUE)
    shop.create()
    mighty = Streams(proxy.connect("postgres"))
    mighty.run("SET ROLE app")
    kept = []
    for _ in range(4):
        for statement in [*cycle, "REFRESH STREAM TABLE revenue",
                          "UPDATE orders SET amount = amount + 1", "REFRESH STREAM TABLE revenue"]:
            # The fast path plans other statements, and is taken only after a quick refresh.
            mighty.run("UPDATE freshet.own_progress SET last_duration = '25 ms'")
            mighty.run(statement.format(REVENUE))
        mighty.run("RESET ROLE")
        kept.append(mighty.value("SELECT count(*) FROM pg_backend_memory_contexts WHERE"
                                 " name = 'CachedPlanSource' AND ident ~ 'revenue[$]v|delta_'"))
        mighty.run("SET ROLE app")
    assert 0 < kept[-1] <= kept[0]


def test_the_scheduler_replaces_its_connections_after_many_drops(shop, admin):
    def backends():
        return {pid for (pid,) in admin.execute("SELECT pid FROM pg_stat_activity")}

    names = [f"t{n}" for n in range(18)]
    for name in names:
        shop.create(name, "SELECT 1")
    shop.create(options="")
    shop.run("UPDATE orders SET amount = 1")
    shop.catches_up()
    (monitor,) = shop.run("TABLE freshet.schedulers").fetchone()
    shop.run(f"DROP STREAM TABLE {', '.join(names)}")
    wait_until(lambda: monitor not in backends() and shop.run("TABLE freshet.schedulers").rowcount)
    shop.run("UPDATE orders SET amount = 2")
    shop.catches_up()


@pytest.fixture
def outgrow(shop):
    """Makes `orders` grow, and returns a test of whether `revenue` was compiled since."""
    def compilation():
        return shop.value("SELECT xmin::text FROM pg_proc WHERE proname = 'revenue$pending'")

    def grow_orders():
        before = compilation()
        shop.run("INSERT INTO orders SELECT n, 1, 1 FROM generate_series(100, 12000) n;"
                 " ANALYZE orders")
        return lambda: compilation() != before
    return grow_orders


def keep_writing(streams, condition):
    def written():
        streams.run("UPDATE orders SET amount = amount + 1 WHERE id = 1")
        streams.catches_up()
        return condition()
    wait_until(written)


def is_sized(streams):
    return streams.value("SELECT 10000 < ANY (source_rows) FROM freshet.programs")


def test_the_scheduler_compiles_a_table_again_for_sources_that_have_grown(shop, outgrow):
    shop.create(options="")
    was_compiled = outgrow()
    keep_writing(shop, was_compiled)
    assert is_sized(shop) and shop.about("status") == "active"


def test_failing_to_compile_for_grown_sources_fails_no_refresh(shop, outgrow, admin):
    shop.create(options="")
    admin.execute(FORBID.format("CREATE VIEW"))
    was_compiled = outgrow()
    keep_writing(shop, lambda: is_sized(shop))
    assert not was_compiled()
    assert shop.value("SELECT count(*) FROM freshet.history WHERE action = 'failed'") == 0


def test_a_manual_table_is_compiled_for_grown_sources_by_a_full_refresh_only(shop, outgrow):
    shop.create()
    was_compiled = outgrow()
    shop.run("SELECT freshet.refresh('revenue', true)")
    shop.refresh()
    assert not was_compiled()
    shop.run("REFRESH STREAM TABLE revenue FULL")
    assert was_compiled() and shop.difference() is None
