"""ALTER STREAM TABLE, CREATE OR REPLACE, and refreshing as a materialized view."""

import concurrent.futures

import pytest

from engine.streams import MANUAL, REVENUE, Streams
from harness import wait_until
from harness.wire import SYNC, query, run

REPLACE = f"CREATE OR REPLACE STREAM TABLE revenue WITH ({MANUAL}) AS "
WIDER = REVENUE.replace("sum(o.amount)", "sum(o.amount), max(o.amount)")


def options(streams, name="revenue"):
    return streams.about("concat_ws(' ', schedule, refresh_mode, capture, effective_mode)", name)


def test_options_are_set_and_reset(shop):
    shop.create()
    for change, expected in [
        ("SET (schedule = '1h')", "1h auto trigger differential"),
        ("SET (refresh_mode = full, target_lag => '0 0 1 1 *')", "0 0 1 1 * full trigger full"),
        ("SET (capture = proxy, refresh_mode = auto, schedule = manual)",
         "manual auto proxy differential"),
        ("SET (capture = trigger, refresh_mode = immediate)", "manual immediate trigger immediate"),
        ("RESET (refresh_mode)", "manual auto trigger differential"),
    ]:
        shop.run(f"ALTER STREAM TABLE revenue {change}")
        assert options(shop) == expected
        shop.run("UPDATE orders SET amount = amount + 1")
        shop.refresh()
    assert not [name for name in shop.leftovers() if name.startswith("freshet_z")]
    shop.run("ALTER STREAM TABLE IF EXISTS public.revenue RESET (schedule, capture)")
    shop.run("UPDATE orders SET amount = 0")
    assert shop.is_current()


def test_a_bad_alteration_changes_nothing(shop):
    shop.create("lucky", "SELECT random() FROM orders")
    for change, sqlstate in [("SET (refresh_mode = differential)", "0A000"),
                             ("SET (a = 1)", "22023"),
                             ("RESET (a)", "22023"), ("SET (schedule = '61 * * * *')", "22023"),
                             ("RENAME TO orders", "42P07"), ("SET SCHEMA none", "3F000"),
                             ("OWNER TO nobody", "42704"), ("OWNER TO postgres", "42501"),
                             ("ADD COLUMN n int", "42601")]:
        assert shop.error(f"ALTER STREAM TABLE lucky {change}").sqlstate == sqlstate, change
    with shop.connection.transaction(force_rollback=True):
        shop.run("ALTER STREAM TABLE lucky SUSPEND; ALTER STREAM TABLE lucky RENAME TO gone")
    assert (options(shop, "lucky"), shop.about("status", "lucky")) == (
        "manual auto trigger full", "active")
    shop.run("ALTER STREAM TABLE IF EXISTS missing SUSPEND")
    assert "skipping" in shop.notices[-1]
    assert shop.error("ALTER STREAM TABLE orders SUSPEND").sqlstate == "42809"


@pytest.mark.parametrize("mode", ["auto", "immediate"])
def test_it_moves_and_carries_on(shop, mode):
    shop.run('CREATE SCHEMA "Other"')
    shop.create(options=f"refresh_mode = {mode}")
    shop.create("top", "SELECT max(sum) FROM revenue", "")
    shop.run('ALTER STREAM TABLE revenue RENAME TO "a%b"')
    shop.run('ALTER STREAM TABLE "a%b" SET SCHEMA "Other"')
    shop.run("UPDATE orders SET amount = 50")
    assert shop.difference('"Other"."a%b"', REVENUE) is None and shop.value("TABLE top") == 100


def test_a_suspended_immediate_table_lets_writers_be(shop):
    shop.create(options="refresh_mode = immediate")
    shop.run("ALTER STREAM TABLE revenue SUSPEND; SET freshet.consistency = eventual")
    shop.run("UPDATE orders SET amount = 0")
    assert shop.about("status") == "suspended" and not shop.is_current()
    shop.run("ALTER STREAM TABLE revenue RESUME")
    assert shop.is_current()
    shop.run("BEGIN; UPDATE orders SET amount = 1")
    assert shop.is_current()


@pytest.mark.parametrize("inside", [False, True])
def test_a_new_owner_takes_everything_over(make_role, shop, admin, proxy, inside):
    make_role("heir", "ROLE service, app")
    admin.execute("GRANT CREATE ON SCHEMA public TO heir")
    shop.run("SET TimeZone = 'Asia/Tokyo'")
    shop.create(query="SELECT sum(amount), '2020-01-01 00:00Z'::timestamptz::text FROM orders",
                options="")
    shop.run("RESET TimeZone")
    assert shop.error("ALTER STREAM TABLE revenue OWNER TO heir").sqlstate == "42501"
    assert shop.about("owner::text") == "app"
    shop.run("GRANT SELECT, TRIGGER ON orders TO heir")
    shop.run("BEGIN" if inside else "")
    shop.run("ALTER STREAM TABLE revenue OWNER TO heir")
    shop.run("COMMIT" if inside else "")
    shop.run("UPDATE orders SET amount = 1")
    assert shop.run("TABLE revenue").fetchall() == [(3, "2020-01-01 09:00:00+09")], shop.notices
    assert (shop.about("owner::text"), shop.about("status")) == ("heir", "active")
    assert shop.value("SHOW TimeZone") == "UTC"
    assert not shop.value("SELECT count(*) FROM pg_class WHERE relname LIKE 'revenue$%%'"
                          " AND relowner = 'app'::regrole")
    Streams(proxy.connect("heir")).run("DROP STREAM TABLE revenue")


def test_the_same_definition_twice_does_nothing(shop):
    shop.run(REPLACE + REVENUE)
    identity = "SELECT xmin::text, 'revenue'::regclass::oid FROM freshet.programs"
    before = shop.run(identity).fetchall()
    shop.run("UPDATE orders SET amount = 0")
    shop.run(REPLACE + REVENUE.lower() + " -- again")
    assert shop.run(identity).fetchall() == before and shop.about("refreshes") == 1
    shop.run(REPLACE.replace("manual", "1h") + REVENUE)
    assert shop.about("schedule") == "1h" and shop.refresh(query=REVENUE) == "differential"


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("new", [
    REVENUE.replace("GROUP", "WHERE amount > 3 GROUP"), WIDER,
    REVENUE.replace("count(*)", "min(o.id)::text AS count"),
    REVENUE.replace("count(*), ", ""),
], ids=["same columns", "one more", "retyped", "one fewer"])
def test_replacing_keeps_what_the_columns_allow(make_role, shop, new, inside):
    make_role("reader")
    shop.create()
    shop.run("""CREATE UNIQUE INDEX by_region ON revenue (region);
                CREATE INDEX by_sum ON revenue (sum);
                GRANT SELECT (sum) ON revenue TO reader; COMMENT ON COLUMN revenue.sum IS 'money';
                COMMENT ON TABLE revenue IS 'by region';
                CREATE VIEW sums AS SELECT sum FROM revenue""")
    shop.create("top", "SELECT max(sum) FROM revenue")
    shop.run("BEGIN" if inside else "")
    shop.run(REPLACE + new)
    shop.run("COMMIT" if inside else "")
    assert shop.difference(query=new) is None
    assert shop.run("""SELECT 'by_region'::regclass, 'by_sum'::regclass,
                           has_column_privilege('reader', 'revenue', 'sum', 'SELECT'),
                           obj_description('revenue'::regclass),
                           col_description('revenue'::regclass, 3)
                    """).fetchone() == ("by_region", "by_sum", True, "by region", "money")
    shop.run("UPDATE orders SET amount = amount + 10")
    shop.refresh("top")
    shop.run("UPDATE orders SET amount = amount + 10")
    assert shop.refresh(query=new) == "differential"
    assert shop.value("SELECT count(*) FROM pg_index WHERE indrelid = 'revenue'::regclass") == 3


def test_a_column_put_in_the_middle_keeps_the_indexes_of_those_after_it(shop):
    shop.create()
    shop.run("CREATE INDEX by_sum ON revenue (sum); ALTER TABLE revenue ADD UNIQUE (region, count);"
             " COMMENT ON COLUMN revenue.sum IS 'money'")
    new = REVENUE.replace("count(*)", "min(o.id), count(*)")
    shop.run(REPLACE + new)
    assert shop.difference(query=new) is None
    assert shop.value("SELECT count(*) FROM pg_index WHERE indrelid = 'revenue'::regclass") == 3
    assert shop.value("SELECT count(*) FROM pg_description WHERE description = 'money'") == 1


def test_a_replacement_that_fails_changes_nothing(shop):
    shop.create()
    shop.run("CREATE VIEW sums AS SELECT sum FROM revenue")
    before = shop.leftovers()
    for new, sqlstate in [(REVENUE.replace("sum(o.amount)", "sum(o.amount / 0)"), "22012"),
                          (WIDER.replace("max(o.amount)", "max(o.amount / 0)"), "22012"),
                          (REVENUE.replace(", sum(o.amount)", ""), "2BP01"),
                          ("SELECT nothing", "42703")]:
        assert shop.error(REPLACE + new).sqlstate == sqlstate
    assert shop.error("CREATE OR REPLACE STREAM TABLE orders AS SELECT 1").sqlstate == "42809"
    shop.run("UPDATE orders SET amount = 0")
    assert shop.refresh() == "differential" and shop.leftovers() == before


@pytest.mark.parametrize("extra", ["", ", 1 AS more"])
def test_readers_carry_on_while_it_is_replaced(shop, direct, database, extra):
    shop.run("CREATE FUNCTION slow(numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS"
             " 'BEGIN PERFORM pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1);"
             " RETURN -$1; END'")
    shop.create(query="SELECT amount FROM orders")
    direct.execute("SELECT pg_advisory_lock(1); SET lock_timeout = '5s'")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        replacing = pool.submit(
            shop.run, f"{REPLACE}SELECT slow(amount) AS amount{extra} FROM orders")
        wait_until(lambda: direct.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
        assert direct.execute("SELECT sum(amount) FROM revenue").fetchone() == (19.5,)
        direct.execute("INSERT INTO orders VALUES (4, 1, 0.5); SELECT pg_advisory_unlock(1)")
        replacing.result()
    shop.run("REFRESH STREAM TABLE revenue")
    assert shop.value("SELECT sum(amount) FROM revenue") == -20


def test_replacing_mends_a_broken_table(shop):
    shop.create()
    shop.run("ALTER TABLE customers DROP region CASCADE")
    assert shop.about("status") == "broken"
    new = REVENUE.replace("c.region", "c.note AS region")
    shop.run(REPLACE + new)
    assert shop.about("status") == "active" and shop.difference(query=new) is None


@pytest.mark.parametrize("statement", [
    "REFRESH MATERIALIZED VIEW revenue", 'refresh materialized view concurrently public."revenue";',
    "SELECT 1; REFRESH MATERIALIZED VIEW revenue WITH DATA",
])
def test_jobs_written_for_a_materialized_view_keep_working(shop, statement):
    shop.create()
    shop.run("UPDATE orders SET amount = 0")
    shop.run(statement)
    assert shop.is_current() and shop.about("last_action") == "differential"


def test_a_real_materialized_view_is_refreshed_as_ever(shop, proxy, postgres, open_wire):
    shop.create()
    shop.run("CREATE MATERIALIZED VIEW inverse AS SELECT 1 / amount FROM orders;"
             " UPDATE orders SET amount = 0")
    for sql in ["REFRESH MATERIALIZED VIEW inverse",
                "REFRESH MATERIALIZED VIEW inverse WITH NO DATA",
                "REFRESH MATERIALIZED VIEW CONCURRENTLY inverse",
                "REFRESH MATERIALIZED VIEW missing",
                "REFRESH MATERIALIZED VIEW orders", "REFRESH MATERIALIZED VIEW inverse FULL"]:
        for messages in (query(sql), run(sql) + SYNC):
            assert open_wire(proxy.port).ask(messages) == open_wire(postgres.port).ask(messages)


def test_the_right_to_refresh_can_be_granted(make_role, shop, proxy, database):
    make_role("cron")
    shop.create("numbers", "SELECT coalesce(note, '0')::int + amount AS n FROM orders")
    job = Streams(proxy.connect("cron"))
    assert "TRUNCATE" in job.error("REFRESH STREAM TABLE numbers").message_hint
    shop.run("GRANT TRUNCATE ON numbers TO cron")
    for refresh in [lambda: job.run("REFRESH STREAM TABLE numbers"),
                    lambda: database.connect("cron").execute("SELECT freshet.refresh('numbers')")]:
        shop.run("UPDATE orders SET amount = amount + 1")
        refresh()
        assert shop.is_current("numbers") and shop.about("last_action", "numbers") == "differential"
    shop.run("UPDATE orders SET note = 'secret'")
    error = job.error("REFRESH STREAM TABLE numbers")
    assert error.sqlstate == "22P02" and "secret" not in error.message_primary
    assert job.error("ALTER STREAM TABLE numbers SUSPEND").sqlstate == "42501"
