"""Freshet's own objects and work do no harm to the database around them."""

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until

KINDS = {"live": "", "keyed": "capture = proxy", "at_once": "refresh_mode = immediate"}
PUBLISHED = "SELECT array_agg(DISTINCT schemaname::text) FROM pg_publication_tables"
UNLOGGED = ("SELECT array_agg(oid::regclass::text ORDER BY oid) FROM pg_class"
            " WHERE relkind = 'r' AND relpersistence = 'u'")


def create_all(streams):
    for name, options in KINDS.items():
        streams.create(name, REVENUE, options)


def follows(streams):
    streams.run("UPDATE orders SET amount = amount + 1")
    for name in KINDS:
        streams.catches_up(name, REVENUE)


def test_hidden_tables_stay_out_of_a_publication_only_while_it_exists(shop, admin):
    create_all(shop)
    before = shop.value(UNLOGGED)
    admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    wait_until(lambda: shop.value(PUBLISHED) == ["public"])
    assert "standby" in shop.value("SELECT problem FROM freshet.health WHERE kind = 'unlogged'")
    follows(shop)
    admin.execute("DROP PUBLICATION everything")
    wait_until(lambda: shop.value(UNLOGGED) == before)
    follows(shop)
    wait_until(lambda: not shop.run("TABLE freshet.health").fetchall())


def test_no_hidden_row_is_ever_published_and_a_crash_loses_no_definition(shop, admin, postgres,
                                                                         proxy, database):
    admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    admin.execute("SELECT pg_create_logical_replication_slot('everything', 'pgoutput', true)")
    create_all(shop)
    follows(shop)
    shop.run(f"CREATE OR REPLACE STREAM TABLE other AS {REVENUE}")
    shop.run(f"CREATE OR REPLACE STREAM TABLE other AS SELECT *, 1 AS one FROM ({REVENUE}) q")
    sent = b"".join(data for (data,) in admin.execute(
        "SELECT data FROM pg_logical_slot_get_binary_changes('everything', NULL, NULL,"
        " 'proto_version', '1', 'publication_names', 'everything')"))
    assert b"at_once" in sent and b"freshet" not in sent
    postgres.kill()
    postgres.start()
    follows(Streams(proxy.connect()))


def test_hidden_tables_that_cannot_be_kept_out_are_reported(make_role, shop, admin, proxy):
    make_role("loner")
    admin.execute("GRANT CREATE ON SCHEMA public TO loner")
    Streams(proxy.connect("loner")).create("one", "SELECT 1")
    admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    remedy = shop.value("SELECT remedy FROM freshet.health WHERE kind = 'published'")
    admin.execute(remedy.removeprefix("Run ").removesuffix("."))
    wait_until(lambda: shop.value(PUBLISHED) == ["public"])


@pytest.mark.parametrize("write", [
    "INSERT INTO events SELECT 1 FROM generate_series(1, 5000)",
    "DO $$BEGIN FOR i IN 1..5000 LOOP INSERT INTO events VALUES (1); END LOOP; END$$",
])
@pytest.mark.parametrize("layout", ["", "PARTITION BY LIST (n);"
                                    " CREATE TABLE rest PARTITION OF events DEFAULT"])
def test_a_log_is_bounded_with_no_proxy(start_proxy, direct, write, layout):
    proxy = start_proxy("--max-backlog", "2000")
    direct.execute(f"CREATE TABLE events (n int) {layout}")
    Streams(proxy.connect()).create("total", "SELECT sum(n) FROM events", "")
    own = Streams(direct)
    wait_until(lambda: own.value("SELECT freshet.max_backlog()") == 2000)
    proxy.stop()
    # The size is looked at by chance, so it takes some rows to be sure of one look.
    for _ in range(40):
        own.run(write)
        if own.run("SELECT FROM freshet.health WHERE kind = 'backlog'").rowcount:
            break
    logged = own.logged("events")
    own.run(write)
    assert own.logged("events") == logged
    proxy.start()
    for _ in range(2):
        own.catches_up("total", "SELECT sum(n) FROM events")
        own.run("INSERT INTO events VALUES (5)")
    wait_until(lambda: "events#log" not in own.leftovers())


def test_an_immediate_table_outlives_the_bound_on_a_log_that_it_shares(start_proxy, direct):
    proxy = start_proxy("--max-backlog", "2000")
    direct.execute("CREATE TABLE events (n int)")
    made, own = Streams(proxy.connect()), Streams(direct)
    made.create("total", "SELECT sum(n) FROM events", "refresh_mode = immediate")
    made.create("idle", "SELECT count(n) FROM events")
    own.queries = made.queries
    wait_until(lambda: own.value("SELECT freshet.max_backlog()") == 2000)
    proxy.stop()
    for _ in range(8):
        own.run("INSERT INTO events SELECT 1 FROM generate_series(1, 11000)")
        assert own.is_current("total")
    assert own.logged("events") < 40000
    own.run("SELECT freshet.refresh('idle')")
    assert own.is_current("idle")


@pytest.mark.parametrize("schema", ["freshet_app", '"freshet_app#mail"', "freshet"])
def test_renaming_a_schema_fails_no_write_and_loses_none(shop, admin, direct, proxy, schema):
    create_all(shop)
    follows(shop)
    proxy.stop()
    direct.execute("UPDATE orders SET amount = 3")
    admin.execute(f"ALTER SCHEMA {schema} RENAME TO moved")
    admin.execute(f"CREATE SCHEMA {schema}")
    for write in ["INSERT INTO orders VALUES (4, 1, 4)", "TRUNCATE customers",
                  "INSERT INTO customers VALUES (1, 'east')", "UPDATE orders SET amount = 7"]:
        direct.execute(write)
    admin.execute(f"DROP SCHEMA {schema}; ALTER SCHEMA moved RENAME TO {schema}")
    proxy.start()
    follows(Streams(proxy.connect()))


@pytest.mark.parametrize("change, undoing", [
    ("REVOKE USAGE ON SCHEMA freshet FROM PUBLIC", "GRANT USAGE ON SCHEMA freshet TO PUBLIC"),
    ("ALTER SCHEMA freshet_app OWNER TO postgres", "ALTER SCHEMA freshet_app OWNER TO app")])
def test_closing_a_schema_fails_no_write_and_loses_none(shop, admin, direct, change, undoing):
    create_all(shop)
    follows(shop)
    admin.execute(change)
    direct.execute("INSERT INTO orders VALUES (4, 1, 4); UPDATE customers SET region = 'east'")
    admin.execute(undoing)
    for name in KINDS:
        shop.refresh(name)


def test_the_scheduler_waits_for_a_renamed_catalog(shop, admin):
    shop.create(options="")
    wait_until(lambda: admin.execute("TABLE freshet.schedulers").rowcount)
    admin.execute("ALTER SCHEMA freshet RENAME TO moved; UPDATE orders SET amount = 1")
    wait_until(lambda: admin.execute("SELECT FROM pg_stat_activity WHERE usename = 'service'"
                                     " AND query LIKE '-- Whether a restore%'").rowcount)
    admin.execute("ALTER SCHEMA moved RENAME TO freshet")
    shop.catches_up()


def test_a_renamed_owner_schema_is_reported_with_its_remedy(shop, admin):
    shop.create(options="")
    shop.run("ALTER SCHEMA freshet_app RENAME TO moved; UPDATE orders SET amount = 1")
    assert shop.about("status") == "broken"
    admin.execute(shop.value("SELECT remedy FROM freshet.health").removeprefix("Run ")[:-1])
    wait_until(lambda: shop.about("status") == "active")
    shop.refresh()


def test_a_long_transaction_on_an_immediate_table_keeps_few_subtransactions(shop, proxy, direct):
    shop.create(options="refresh_mode = immediate")
    shop.run("CREATE UNIQUE INDEX ON revenue (count)")
    proxy.stop()
    own = Streams(direct)
    own.queries = shop.queries
    with direct.transaction():
        top = own.value("SELECT pg_current_xact_id()::text::bigint")
        for number in range(10, 110):
            own.run("INSERT INTO orders VALUES (%s, 1, 1)", number)
            assert own.is_current()
        for _ in range(40):
            own.run("UPDATE orders SET customer = 3 - customer")
            assert own.is_current()
        # A subtransaction that was undone is aborted, and leaves the cache.
        own.run("SAVEPOINT s; CREATE TEMP TABLE mark AS SELECT")
        kept = own.value("SELECT count(*) FROM mark, generate_series(%s + 1, xmin::text::bigint) x"
                         " WHERE pg_xact_status(x::text::xid8) = 'in progress'", top)
    assert kept < 32


@pytest.mark.parametrize("switches_role", [False, True])
def test_replicated_rows_cost_an_immediate_table_one_refresh(shop, admin, make_database, postgres,
                                                             switches_role):
    if switches_role and postgres.version < 16:
        pytest.skip("a subscription runs as the table's owner from PostgreSQL 16")
    origin = make_database()
    publisher = origin.connect("postgres")
    publisher.execute("CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric);"
                      " CREATE PUBLICATION p FOR TABLE orders")
    publisher.execute("SELECT pg_create_logical_replication_slot('once', 'pgoutput')")
    admin.execute(f"CREATE SUBSCRIPTION s CONNECTION '{origin.dsn('postgres')}' PUBLICATION p"
                  " WITH (create_slot = false, slot_name = once, copy_data = false)")
    try:
        if not switches_role and postgres.version >= 16:
            admin.execute("ALTER SUBSCRIPTION s SET (run_as_owner = true)")
        shop.create(options="refresh_mode = immediate")
        for first in (10, 1000):
            before = shop.about("refreshes")
            publisher.execute(f"INSERT INTO orders SELECT {first} + n, 1, 1"
                              " FROM generate_series(0, 299) n")
            wait_until(lambda: shop.value("SELECT max(id) FROM orders") > first)
            if switches_role:
                shop.catches_up()
            assert shop.is_current() and shop.about("refreshes") == before + 1
    finally:
        admin.execute("DROP SUBSCRIPTION s")


def test_nothing_needs_the_wal_functions(shop, admin, direct):
    admin.execute("REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn, pg_current_wal_insert_lsn,"
                  " pg_current_wal_flush_lsn FROM PUBLIC")
    create_all(shop)
    follows(shop)
    for name in KINDS:
        shop.run(f"ALTER STREAM TABLE {name} SET (schedule = manual)")
    # Each table takes the transaction's own rows at other moments, and each row once.
    with shop.connection.transaction():
        for turn, name in enumerate(["live", "keyed", "live", "at_once", "keyed"]):
            shop.run("INSERT INTO orders SELECT %s + n, 1, n FROM generate_series(1, 400) n",
                     1000 * (turn + 1))
            shop.run("SAVEPOINT s; DELETE FROM orders WHERE id < 3")
            shop.refresh(name)
            shop.run("ROLLBACK TO s")
            assert shop.refresh(name) != "full" or name == "keyed"
        shop.run("UPDATE orders SET amount = 0 WHERE id = 1")
    assert [shop.refresh(name) for name in ("live", "live")] == ["differential", "none"]
    shop.refresh("keyed")


def test_a_catalog_that_returns_while_it_is_looked_for_is_not_missed(shop, admin, database):
    shop.create(options="")
    shop.run("UPDATE orders SET amount = 2")
    shop.catches_up()
    looking = ("SELECT FROM pg_stat_activity WHERE usename = 'service'"
               " AND query LIKE '-- Whether a restore%' AND wait_event_type = 'Lock'")
    admin.execute(looking)
    holder = database.connect("postgres")
    with holder.transaction():
        holder.execute("ALTER SCHEMA freshet RENAME TO moved; COMMIT AND CHAIN; LOCK pg_constraint")
        wait_until(lambda: admin.execute(looking).rowcount)
        holder.execute("ALTER SCHEMA moved RENAME TO freshet; UPDATE orders SET amount = 1")
    shop.catches_up()
