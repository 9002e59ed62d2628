"""A plan that relies on a constraint is never wrong when that goes, or is gone around."""

import pytest

from engine.streams import Streams
from harness import wait_until

DISTINCT = "SELECT DISTINCT id, amount FROM sales"
NOT_NULL = "SELECT id FROM sales WHERE amount IS NOT NULL"
OUTER = "SELECT s.id, amount FROM sales s LEFT JOIN stores t ON t.code = s.code"
INNER = "SELECT s.id, amount FROM sales s JOIN stores t ON t.id = store"
NAMED = "SELECT s.id, t.code FROM sales s JOIN stores t ON t.id = store"
MANY = "INSERT INTO sales SELECT i, 1, i FROM generate_series(10, 500) i"
ORPHAN = "INSERT INTO sales VALUES (9, 99, 1)"
UNIQUE_GOES = "ALTER TABLE sales DROP CONSTRAINT sales_pkey; INSERT INTO sales TABLE sales"
LOSSES = {
    "unique": (DISTINCT, UNIQUE_GOES),
    "not null": (NOT_NULL, "ALTER TABLE sales ALTER amount DROP NOT NULL;"
                           " INSERT INTO sales VALUES (9, 1, NULL)"),
    "child": (DISTINCT, "CREATE TABLE more () INHERITS (sales); INSERT INTO more TABLE sales"),
    "removed table": (OUTER, "DROP INDEX codes; INSERT INTO stores VALUES (3, 'a')"),
    "foreign key": (INNER, f"ALTER TABLE sales DROP CONSTRAINT sales_store_fkey; {ORPHAN}"),
}
REPLICA = "SET session_replication_role = replica; {}; RESET session_replication_role"
# Only the foreign key's own triggers, so that capture goes on.
KEY_TRIGGERS = """DO $$DECLARE t record; BEGIN
    FOR t IN SELECT * FROM pg_trigger WHERE tgisinternal AND tgrelid = 'sales'::regclass LOOP
        EXECUTE format('ALTER TABLE sales {} TRIGGER %I', t.tgname);
    END LOOP; END$$;"""
WAYS_AROUND = {
    "replica insert": REPLICA.format(ORPHAN),
    "replica delete": REPLICA.format("DELETE FROM stores WHERE id = 1"),
    "all triggers": "ALTER TABLE stores DISABLE TRIGGER ALL; DELETE FROM stores WHERE id = 1;"
                    " ALTER TABLE stores ENABLE TRIGGER ALL",
    "its triggers": f"{KEY_TRIGGERS.format('DISABLE')} {ORPHAN}; {KEY_TRIGGERS.format('ENABLE')}",
}


@pytest.fixture
def sales(streams):
    streams.run("""
        CREATE TABLE stores (id int PRIMARY KEY, code text);
        CREATE UNIQUE INDEX codes ON stores (code);
        CREATE TABLE sales (id int PRIMARY KEY, store int NOT NULL REFERENCES stores,
                            amount int NOT NULL, code text);
        INSERT INTO stores VALUES (1, 'a'), (2, 'b');
        INSERT INTO sales VALUES (1, 1, 10, 'a'), (2, 1, 20, 'a'), (3, 2, 30, 'b')""")
    return streams


def relied_on(streams):
    return " ".join(streams.value("SELECT constraints FROM freshet.programs"))


def create(sales, query, kind=" "):
    sales.create(query=query)
    assert kind in relied_on(sales)


def goes_on_incrementally(sales):
    sales.run("INSERT INTO stores VALUES (99, 'z'); UPDATE sales SET amount = amount + 1")
    assert sales.refresh() == "differential"


def without_proxy(direct, query):
    direct.execute("SELECT freshet.refresh('revenue')")
    return Streams(direct).difference(query=query)


@pytest.mark.parametrize("query, loss", LOSSES.values(), ids=LOSSES)
def test_a_lost_constraint_leaves_no_wrong_row(sales, direct, query, loss):
    create(sales, query)
    sales.refresh()
    direct.execute(loss)
    assert without_proxy(direct, query) is None
    sales.refresh()
    goes_on_incrementally(sales)


def test_the_scheduler_notices_a_write_to_a_table_that_was_removed(sales, direct):
    query, loss = LOSSES["removed table"]
    sales.create(query=query, options="")
    direct.execute(loss)
    sales.catches_up()


def test_an_immediate_table_outlives_its_sources_constraints(sales, proxy, direct):
    sales.create(query=DISTINCT, options="refresh_mode = 'immediate'")
    proxy.stop()
    direct.execute(UNIQUE_GOES)
    direct.execute("INSERT INTO sales VALUES (1, 1, 11)")
    assert Streams(direct).difference(query=DISTINCT) is None


def test_what_a_plan_does_not_need_causes_no_recomputation(sales, direct):
    create(sales, INNER, "foreign key")
    for number, change in enumerate([
            "CREATE UNIQUE INDEX extra ON sales (amount)", "DROP INDEX extra",
            "ALTER TABLE sales ALTER code SET NOT NULL",
            "ALTER TABLE sales ALTER code DROP NOT NULL",
            "REINDEX TABLE CONCURRENTLY sales", "REINDEX TABLE CONCURRENTLY stores",
            "ALTER TABLE sales DROP CONSTRAINT sales_pkey, ADD PRIMARY KEY (id)"]):
        direct.execute(change)
        direct.execute(f"INSERT INTO sales VALUES ({10 + number}, 1, {number}, 'a')")
        assert sales.refresh() == "differential", change
    assert "foreign key" in relied_on(sales)


def test_rows_are_not_checked_again_without_cause(sales):
    create(sales, INNER, "foreign key")
    sales.run(MANY)
    sales.refresh()
    sales.run("INSERT INTO sales VALUES (4, 1, 1)")
    assert sales.rows_read("sales") < 10


def test_a_table_that_a_foreign_key_answers_for_is_not_read(sales):
    create(sales, INNER, "foreign key")
    sales.run("INSERT INTO sales VALUES (4, 2, 1); UPDATE stores SET code = upper(code)")
    assert sales.rows_read("stores") == 0


def test_no_partner_is_sought_for_a_new_referenced_row(sales):
    sales.run(MANY)
    create(sales, NAMED, "foreign key")
    sales.run("INSERT INTO stores SELECT i, i FROM generate_series(3, 20) i")
    assert sales.rows_read("sales") < 10


def test_a_referenced_key_that_stays_keeps_its_partners(sales):
    create(sales, NAMED, "foreign key")
    for change in [
            "INSERT INTO stores VALUES (3, 'c'); INSERT INTO sales VALUES (4, 3, 1)",
            "INSERT INTO stores VALUES (4, 'd'); UPDATE sales SET store = 4 WHERE id = 1",
            "WITH gone AS (DELETE FROM stores WHERE id = 2 RETURNING id)"
            " INSERT INTO stores SELECT id, 'e' FROM gone",
            "UPDATE stores SET code = 'f' WHERE id = 1; UPDATE stores SET code = 'g' WHERE id = 1",
            "DELETE FROM sales WHERE store = 3; UPDATE stores SET id = 5 WHERE id = 3;"
            " INSERT INTO sales VALUES (5, 5, 1)"]:
        sales.run(change)
        assert sales.refresh() == "differential", change


def test_an_orphan_finds_its_new_partner(sales, admin):
    create(sales, NAMED, "foreign key")
    admin.execute(WAYS_AROUND["its triggers"])
    sales.refresh()
    goes_on_incrementally(sales)


@pytest.mark.parametrize("way", WAYS_AROUND.values(), ids=WAYS_AROUND)
@pytest.mark.parametrize("through_proxy", [True, False], ids=["proxy", "function"])
def test_going_around_a_foreign_key_is_noticed(sales, admin, direct, way, through_proxy):
    create(sales, INNER, "foreign key")
    admin.execute(way)
    assert through_proxy or without_proxy(direct, INNER) is None
    sales.refresh()
    assert "foreign key" not in relied_on(sales)
    goes_on_incrementally(sales)


@pytest.mark.parametrize("data", ["", "WITH NO DATA"])
def test_orphans_from_before_the_first_fill_are_noticed(sales, admin, data):
    if not data:
        admin.execute(REPLICA.format(ORPHAN))
    sales.run(f"CREATE STREAM TABLE revenue WITH (schedule = 'manual') AS {INNER} {data}")
    sales.queries["revenue"] = INNER
    if data:
        admin.execute(REPLICA.format(ORPHAN))
    sales.refresh()
    assert "foreign key" not in relied_on(sales)
    goes_on_incrementally(sales)


def test_a_replica_that_commits_during_a_refresh_is_noticed(sales, admin, database):
    create(sales, INNER, "foreign key")
    sales.run("INSERT INTO sales VALUES (4, 1, 1)")
    refresher = database.connect()
    with admin.transaction():
        admin.execute("LOCK revenue IN SHARE MODE; " + REPLICA.format(ORPHAN))
        refresher.pgconn.send_query(b"SELECT freshet.refresh('revenue')")
        wait_until(lambda: sales.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    while result := refresher.pgconn.get_result():
        assert not result.error_message
    assert sales.is_current()


def test_a_snapshot_that_sees_a_key_twice(sales, direct):
    create(sales, DISTINCT, "unique")
    with sales.connection.transaction():
        sales.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; TABLE sales")
        direct.execute("DELETE FROM sales WHERE id IN (1, 2)")
        sales.run("INSERT INTO sales VALUES (1, 1, 10), (2, 1, 21)")
        sales.run("REFRESH STREAM TABLE revenue")
        assert sorted(sales.run("TABLE revenue")) == [(1, 10), (2, 20), (2, 21), (3, 30)]
    sales.refresh()
    goes_on_incrementally(sales)


def test_only_the_key_of_a_source_copy_is_unique(sales, direct):
    query = "SELECT DISTINCT code FROM stores WHERE code IS NOT NULL"
    sales.create(query=query, options="capture = 'proxy'")
    direct.execute("DELETE FROM sales; DELETE FROM stores WHERE id = 1")
    sales.run("INSERT INTO stores VALUES (3, 'a'), (4, 'c')")
    sales.catches_up()
