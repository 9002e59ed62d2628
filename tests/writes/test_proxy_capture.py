"""capture = 'proxy', and the other sources that are compared with a source copy."""

import concurrent.futures

import psycopg
import pytest

from engine.streams import MANUAL, Streams
from harness import wait_until

PROXY = "capture = 'proxy'"


@pytest.fixture
def live(shop):
    """Its first scheduled refresh, which compares, is over."""
    shop.create(options=PROXY)
    shop.run("UPDATE orders SET note = ''")
    assert shop.is_current()
    return shop


def compares(streams, write):
    """Whether a write caused a comparison. It must show at once either way."""
    streams.run("UPDATE orders SET note = note")  # lets one that a migration caused finish first
    assert streams.is_current()
    before = streams.about("data_as_of")
    write() if callable(write) else streams.run(write)
    assert streams.is_current()
    return streams.about("data_as_of") != before


def test_select_is_the_only_privilege_needed_and_no_trigger_is_made(make_role, shop, admin, proxy):
    make_role("analyst", "ROLE service")
    admin.execute("GRANT CREATE ON SCHEMA public TO analyst;"
                  " GRANT SELECT ON orders, customers TO analyst")
    analyst = Streams(proxy.connect("analyst"))
    analyst.create(options=f"{PROXY}, refresh_mode = differential")
    analyst.run("GRANT SELECT ON revenue TO app")
    shop.queries = analyst.queries
    shop.run("INSERT INTO orders VALUES (4, 2, 1)")
    assert shop.is_current()
    assert shop.value("SELECT count(*) FROM pg_trigger WHERE tgrelid IN"
                      " ('orders'::regclass, 'customers'::regclass)") == 0

    # The writer cannot read the log, and the watcher cannot lock the writer out.
    assert shop.error('TABLE "freshet_analyst#mail".inbox').sqlstate == "42501"
    assert analyst.error('BEGIN; LOCK "freshet_analyst#mail".inbox').sqlstate == "42501"


def test_forged_keys_change_nothing(live):
    for key in ["ROW(1)", "ROW(99)", "ROW('x')", "ROW(1, 2, 3)", "ROW(NULL::int)"]:
        live.run(f"SELECT freshet.touch('orders'::regclass, {key})")
        assert live.refresh() in ("partial", "full")
    assert live.about("status") == "active"


def test_bulk_write_logs_few_keys_and_shows_at_once(live):
    many = "INSERT INTO orders SELECT i, 1, i FROM generate_series({}, {}) i"
    live.run("BEGIN")
    live.run(many.format(10, 5000))
    assert live.value('SELECT count(*) FROM "freshet_app#mail".inbox'
                      " WHERE xid = pg_current_xact_id()") == 1000
    live.run("COMMIT")
    assert live.is_current()
    assert compares(live, "UPDATE orders SET id = -id")
    assert not compares(live, "UPDATE orders SET amount = 7 WHERE id = -10")


def test_sources_whose_names_give_one_prefix_each_get_a_key_log(streams):
    streams.run("""CREATE SCHEMA sales; CREATE TABLE sales.item (id int PRIMARY KEY);
                   CREATE TABLE sales_item (id int PRIMARY KEY)""")
    streams.create("items", "TABLE sales.item UNION ALL TABLE sales_item", f"{PROXY}, {MANUAL}")
    assert streams.value("SELECT count(DISTINCT source) FROM freshet.logs") == 2


def test_bulk_write_waits_for_no_other_partition(streams, database):
    streams.run("""CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
                   CREATE TABLE old PARTITION OF events FOR VALUES FROM (MINVALUE) TO (0);
                   CREATE TABLE new PARTITION OF events FOR VALUES FROM (0) TO (MAXVALUE)""")
    streams.create("tally", "SELECT count(*) FROM events", f"{PROXY}, {MANUAL}")
    with database.connect(autocommit=False) as holder:
        holder.execute("LOCK old")
        streams.run("SET lock_timeout = '5s'")
        streams.run("INSERT INTO events SELECT generate_series(1, 1500)")
    assert streams.value('SELECT count(*) FROM "freshet_app#mail".inbox') == 1000


@pytest.mark.parametrize("between", ["SELECT freshet.refresh('revenue')", "ROLLBACK TO early"])
def test_keys_are_logged_again_after_a_bulk_write_in_the_same_message(live, between):
    live.run("BEGIN; SAVEPOINT early;"
             " INSERT INTO orders SELECT i, 1, i FROM generate_series(10, 2000) i;"
             f" {between}; UPDATE orders SET amount = 77 WHERE id = 1")
    assert live.value('SELECT count(*) FROM "freshet_app#mail".inbox WHERE step IS NULL'
                      " AND xid = pg_current_xact_id() AND key = '(1)'") == 1
    live.run("COMMIT")
    assert live.is_current()


def test_keys_reach_only_those_who_may_read_the_source(make_role, live, admin, proxy):
    make_role("spy")
    admin.execute("GRANT CREATE ON SCHEMA public TO spy")
    spy = Streams(proxy.connect("spy"))
    spy.run("CREATE TABLE own (id int PRIMARY KEY)")
    spy.create("mine", "TABLE own", f"{PROXY}, {MANUAL}")
    spy.run("UPDATE freshet.own_logs SET source = 'orders'::regclass")
    live.run("UPDATE orders SET amount = 1")
    assert spy.value('SELECT count(*) FROM "freshet_spy#mail".inbox') == 0


@pytest.mark.parametrize("write", [
    "INSERT INTO orders VALUES (4, 1, 1) RETURNING id", "DELETE FROM orders WHERE id = 1",
    "UPDATE orders SET id = id + 10", "UPDATE customers SET region = 'east'",
    "BEGIN; UPDATE orders SET amount = 1; SAVEPOINT s; DELETE FROM orders; ROLLBACK TO s; COMMIT",
    "BEGIN; DECLARE c CURSOR FOR TABLE orders; MOVE c; DELETE FROM orders WHERE CURRENT OF c; END",
])
def test_a_rewritten_statement_needs_no_comparison(live, write):
    assert not compares(live, write)
    assert live.about("last_action") == "differential"


def test_what_cannot_be_rewritten_is_compared(live, postgres):
    def copy():
        with live.connection.cursor().copy("COPY orders (id, customer, amount) FROM STDIN") as rows:
            rows.write("9\t1\t5\n")

    assert compares(live, copy)
    assert compares(live, "UPDATE orders SET amount = 0" + " + 1" * 2000)
    assert compares(live, f"UPDATE orders SET amount = 2, note = '{'x' * 300000}'")
    assert compares(live, f"UPDATE orders SET amount = 3 -- {'x' * 17000000}")
    if postgres.version >= 15:
        assert compares(live, "MERGE INTO orders USING customers c ON c.id = orders.id"
                              " WHEN MATCHED THEN DELETE")
    if postgres.version >= 16:
        assert compares(live, "UPDATE orders SET amount = 1_000")


def test_triggers_and_foreign_keys_cost_a_comparison_only_if_they_can_reach_a_source(live):
    live.run("""
        ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers
            ON UPDATE CASCADE ON DELETE CASCADE;
        CREATE TABLE audit (id int);
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO audit SELECT id FROM orders; NEW.id := -NEW.id; RETURN NEW; END';
        CREATE TRIGGER stamp BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION stamp()""")
    live.run("TABLE revenue")
    assert not compares(live, "UPDATE orders SET amount = 4")
    assert not compares(live, "UPDATE customers SET region = 'east' WHERE id = 1")
    assert not compares(live, "INSERT INTO customers VALUES (3)")
    assert compares(live, "UPDATE customers SET id = 7 WHERE id = 1")
    assert compares(live, "DELETE FROM customers WHERE id = 2")


@pytest.mark.parametrize("change", [
    "ALTER TABLE orders DROP CONSTRAINT orders_pkey",
    "CREATE RULE echo AS ON UPDATE TO orders DO ALSO NOTIFY news",
    "CREATE RULE mute AS ON UPDATE TO orders WHERE new.id < 0 DO INSTEAD NOTHING",
    "ALTER TABLE orders ENABLE ROW LEVEL SECURITY",
    "ALTER TABLE orders RENAME id TO number", "ALTER TABLE orders ALTER id TYPE text",
    "CREATE SCHEMA app; CREATE VIEW app.orders AS TABLE public.orders",
    "CREATE TEMP VIEW orders AS TABLE public.orders",
    "DROP STREAM TABLE revenue; DROP SCHEMA freshet_app CASCADE",
])
def test_a_prepared_write_outlives_a_migration(live, proxy, admin, change):
    writer = live.connection
    for amount in (1, 2):
        if amount == 2:
            live.run(change.split("; DROP SCHEMA")[0])
            if "DROP SCHEMA" in change:
                admin.execute("DROP SCHEMA IF EXISTS freshet_app, freshet CASCADE")
        writer.prepare_threshold = 0
        assert writer.execute("UPDATE orders SET amount = %s", [amount]).rowcount == 3
        writer.prepare_threshold = None
    if "DROP STREAM" not in change:
        assert live.is_current()


def test_a_role_that_may_only_insert_still_can(make_role, live, admin, proxy):
    make_role("sensor")
    live.run("GRANT INSERT ON orders TO sensor")
    live.run("TABLE revenue")
    proxy.connect("sensor").execute("INSERT INTO orders VALUES (5, 1, 100)")
    live.catches_up()
    live.run("UPDATE orders SET note = 'x'")
    assert live.is_current() and not compares(live, "DELETE FROM orders WHERE id = 5")


def test_keys_mean_the_same_under_any_setting(streams):
    streams.run("CREATE TABLE readings (at timestamptz, depth float8, tag text, n int,"
                " PRIMARY KEY (tag, at, depth))")
    streams.create("revenue", "SELECT tag, sum(n) FROM readings GROUP BY 1", PROXY)
    streams.run("SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5;"
                " SET TimeZone = 'Asia/Kolkata';"
                " DELETE FROM readings; TABLE revenue")
    streams.run("TABLE revenue")
    streams.run(
        """INSERT INTO readings VALUES ('2020-02-03 04:05', 0.1::float8 + 0.2, '(a,"b\\', 1)""")
    assert streams.is_current()
    assert streams.value("SELECT last_action FROM freshet.stream_tables") == "differential"


def test_a_write_around_the_proxy_is_found_by_refresh(live, direct):
    before = live.about("data_as_of")
    direct.execute("UPDATE orders SET amount = 100 WHERE id = 3")
    live.run("UPDATE orders SET amount = 1 WHERE id = 1")
    assert live.value("SELECT sum(sum) FROM revenue") == 10.5
    assert live.about("data_as_of") == before
    assert live.refresh() == "partial"


def test_a_write_around_the_proxy_is_found_in_time_and_reported(shop, proxy, start_proxy, direct):
    shop.create(options=PROXY)
    proxy.stop()
    own = Streams(start_proxy("--compare-interval", "1").connect())
    own.queries = shop.queries
    for amount in (100, 200):
        direct.execute("UPDATE orders SET amount = %s", [amount])
        own.catches_up()
    assert "bypass" in own.value("SELECT problem FROM freshet.health")


def test_a_table_never_shows_part_of_a_transaction(streams, proxy):
    """One half of each transfer is logged, and the other is not."""
    streams.run("""
        CREATE TABLE accounts (id int PRIMARY KEY, n int);
        INSERT INTO accounts SELECT i, 0 FROM generate_series(0, 9) i;
        CREATE FUNCTION credit(int) RETURNS void LANGUAGE sql
            AS 'UPDATE accounts SET n = n + 1 WHERE id = $1'""")
    streams.create("total", "SELECT sum(n), sum(abs(n)) AS moved FROM accounts", PROXY)

    def work(client):
        own = proxy.connect()
        for turn in range(300):
            with own.transaction():
                own.execute("UPDATE accounts SET n = n - 1 WHERE id = %s", [client])
                own.execute("SELECT credit(%s)" if turn % 10 == 0 else
                            "UPDATE accounts SET n = n + 1 WHERE id = %s", [client + 5])

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writers = [pool.submit(work, client) for client in range(2)]
        while not all(writer.done() for writer in writers):
            assert streams.value("SELECT sum FROM total") == 0
        for writer in writers:
            writer.result()
    streams.catches_up("total")


def test_a_transaction_that_is_older_than_the_table_is_not_missed(shop, proxy):
    writer = proxy.connect(autocommit=False)
    writer.execute("UPDATE orders SET amount = 0")
    shop.create(options=PROXY)
    shop.run("UPDATE customers SET note = ''")
    assert shop.is_current()
    writer.commit()
    assert writer.execute("SELECT sum(sum) FROM revenue").fetchone() == (0,)


def test_one_setting_makes_it_the_default_and_keys_are_trimmed(shop, proxy, start_proxy):
    proxy.stop()
    own = Streams(start_proxy("--capture", "proxy").connect())
    own.create(options="")
    own.create("top", "SELECT max(sum) FROM revenue", "")
    own.run("UPDATE orders SET amount = 50")
    assert own.value("TABLE top") == 100
    assert own.value("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'orders'::regclass") == 0
    wait_until(lambda: own.value('SELECT count(*) FROM "freshet_app#mail".inbox') == 0)
    own.run("DROP STREAM TABLE top, revenue")
    wait_until(lambda: not own.leftovers())


@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
def test_a_materialized_view_is_compared_only_when_it_was_refreshed(shop, direct, how):
    shop.run("CREATE MATERIALIZED VIEW regions AS SELECT id, region FROM customers;"
             " CREATE UNIQUE INDEX ON regions (id)")
    shop.create(query="SELECT region, sum(amount) FROM orders o JOIN regions r ON r.id = customer"
                " GROUP BY 1", options="refresh_mode = differential")
    shop.run("UPDATE orders SET amount = 1; UPDATE customers SET region = 'east'")
    assert shop.is_current() and shop.about("last_action") == "differential"
    direct.execute(f"REFRESH MATERIALIZED VIEW {how} regions")
    shop.catches_up()
    assert shop.about("last_action") == "partial"
    shop.run("UPDATE customers SET region = 'west'")
    shop.run(f"REFRESH MATERIALIZED VIEW {how} regions")
    assert shop.value("SELECT region FROM revenue") == "west"


def test_a_foreign_table_is_compared_at_each_refresh(shop, admin, postgres):
    path = postgres.directory / f"{admin.info.dbname}.txt"
    path.write_text("1\n")
    admin.execute("CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;"
                  f" CREATE FOREIGN TABLE wanted (id int) SERVER files OPTIONS (filename '{path}');"
                  " GRANT SELECT ON wanted TO app")
    shop.create("chosen", "SELECT sum(amount) FROM orders JOIN wanted USING (id)")
    assert shop.about("effective_mode", "chosen") == "differential"
    path.write_text("2\n3\n3\n")
    shop.run("UPDATE orders SET amount = 1")
    assert shop.refresh("chosen") == "partial"
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot have triggers"):
        shop.create("at_once", "TABLE wanted", "refresh_mode = immediate")
