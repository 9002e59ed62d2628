"""Changes that leave the answer alone recompute nothing, and their lookalikes still do."""

import threading

import pytest

from engine.streams import Streams
from harness import wait_until

PAID = "CREATE OR REPLACE VIEW paid AS SELECT id, customer, amount FROM orders WHERE amount > {}"
WORTH = ("CREATE OR REPLACE FUNCTION worth(numeric) RETURNS numeric IMMUTABLE LANGUAGE sql"
         " AS 'SELECT $1 * {}'")
QUERY = ("SELECT region, sum(worth(amount)), max(p.id) FROM paid p"
         " JOIN customers c ON c.id = customer GROUP BY 1")
STORED = 'TABLE freshet_app."revenue$query"'
LOG = 'freshet_app."orders#log"'


@pytest.fixture
def paid(shop):
    shop.run(PAID.format(0))
    shop.run(WORTH.format(2))
    shop.create(query=QUERY)
    return shop


def hidden_tables(streams):
    return [name for (name,) in streams.run(
        "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relname ~ '[$#]'")]


def action_after(paid, direct, *steps):
    """What one refresh does with the steps and with writes before and after them."""
    direct.execute("INSERT INTO orders VALUES (4, 2, 1); DELETE FROM orders WHERE id = 1")
    for step in steps:
        direct.execute(step)
    direct.execute("BEGIN; DELETE FROM orders; ROLLBACK; INSERT INTO orders VALUES (5, 1, 3)")
    action = paid.refresh(query=STORED)
    direct.execute("DELETE FROM orders WHERE ctid = (SELECT max(ctid) FROM orders)")
    assert paid.refresh(query=STORED) == "differential"
    return action


@pytest.mark.parametrize("change", [
    "ALTER TABLE orders RENAME amount TO total",
    "ALTER TABLE orders RENAME id TO x; ALTER TABLE orders RENAME customer TO id;"
    " ALTER TABLE orders RENAME x TO customer",
    "ALTER TABLE customers RENAME TO clients",
    "CREATE SCHEMA other; ALTER TABLE customers SET SCHEMA other",
    "ALTER VIEW paid RENAME TO settled",
    "ALTER FUNCTION worth RENAME TO price",
    PAID.format(0),
    "ALTER TABLE orders ADD extra int;" + PAID.format(0),
    WORTH.format(2),
    f"{WORTH.format(3)}; {WORTH.format(2)}",
    "VACUUM FULL orders, customers, revenue",
    "CLUSTER orders USING orders_pkey",
    "ALTER TABLE orders ADD extra float8 DEFAULT random()",
], ids=["column", "swap", "table", "schema", "view", "function", "same_view", "wider_table",
        "same_function", "and_back", "vacuum", "cluster", "rewrite"])
def test_a_harmless_change_is_no_reason_to_recompute(paid, direct, change):
    assert action_after(paid, direct, change) == "differential"


@pytest.mark.parametrize("change", [
    PAID.format(3),
    WORTH.format(3),
    "TRUNCATE customers",
    "ALTER TABLE revenue ALTER max TYPE int USING 0",
    "SET session_replication_role = replica; TRUNCATE revenue; RESET session_replication_role",
    f"TRUNCATE {LOG}",
], ids=["view", "function", "truncate", "retype", "replica", "log"])
def test_a_change_that_only_looks_harmless_is_recomputed(paid, admin, change):
    assert action_after(paid, admin, change, "VACUUM FULL orders, customers, revenue") == "full"


def test_hidden_tables_may_be_rewritten_but_not_emptied(paid, direct):
    tables = hidden_tables(paid)
    assert action_after(paid, direct, f"VACUUM FULL {', '.join(tables)}") == "differential"
    direct.execute("DELETE FROM orders WHERE id = 4")
    state = next(name for name in tables if "_rows" in name)
    assert action_after(paid, direct, f"TRUNCATE {state}", f"VACUUM FULL {state}") == "full"


def test_a_truncation_behind_a_disabled_trigger_is_no_rewrite(paid, direct):
    name = paid.value("SELECT tgname FROM pg_trigger"
                      " WHERE tgrelid = 'customers'::regclass AND tgname ~ 'truncate'")
    change = (f"ALTER TABLE customers DISABLE TRIGGER {name}; TRUNCATE customers;"
              f" ALTER TABLE customers ENABLE ALWAYS TRIGGER {name}")
    assert action_after(paid, direct, change) == "full"


def test_an_answer_with_row_addresses_changes_with_a_rewrite(shop):
    shop.run("DELETE FROM orders WHERE id = 1")
    shop.create("places", "SELECT ctid AS place FROM orders")
    shop.run("VACUUM FULL orders")
    assert shop.refresh("places") == "full"


def test_a_new_expression_for_a_generated_column_is_no_mere_rewrite(streams):
    if int(streams.value("SHOW server_version_num")) < 170000:
        pytest.skip("SET EXPRESSION needs PostgreSQL 17")
    streams.run("CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a) STORED);"
                " INSERT INTO t VALUES (1)")
    streams.create("total", "SELECT sum(b) FROM t")
    streams.run("ALTER TABLE t ALTER b SET EXPRESSION AS (a + 1)")
    assert streams.refresh("total") == "full"


def test_swapping_the_names_that_a_functions_text_uses_is_noticed(shop):
    define = "CREATE FUNCTION {}(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT {}'"
    for name, body in [("one", "1"), ("two", "2"), ("both_of", "one($1) - two($1)")]:
        shop.run(define.format(name, body))
    shop.create("signs", "SELECT both_of(id) FROM orders")
    shop.run("ALTER FUNCTION one RENAME TO x; ALTER FUNCTION two RENAME TO one;"
             " ALTER FUNCTION x RENAME TO two")
    assert shop.refresh("signs") == "full"


def test_a_function_that_changed_during_a_refresh_and_back_is_noticed(paid, direct):
    direct.execute("INSERT INTO orders VALUES (4, 2, 1)")
    with paid.connection.transaction():
        paid.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")
        direct.execute(WORTH.format(3))
        paid.run("REFRESH STREAM TABLE revenue")
    direct.execute(WORTH.format(2))
    assert paid.refresh() == "full"


def test_a_rename_of_the_stream_table_keeps_its_state(paid, direct):
    direct.execute("INSERT INTO orders VALUES (4, 2, 1)")
    paid.run("ALTER STREAM TABLE revenue RENAME TO takings")
    assert paid.refresh("takings", QUERY) == "differential"
    assert not [name for name in paid.leftovers() if name.startswith("revenue$")]


def test_a_copied_source_keeps_its_copy_and_lets_its_key_change(shop):
    query = "SELECT customer, sum(amount) FROM orders GROUP BY 1"
    shop.create(query=query, options="schedule = manual, capture = proxy")
    shop.run("ALTER TABLE orders RENAME amount TO total; DELETE FROM orders WHERE id = 1")
    assert shop.refresh(query=STORED) == "partial"
    shop.run("ALTER TABLE orders ALTER id TYPE bigint; DELETE FROM orders WHERE id = 2")
    shop.refresh(query=STORED)


def test_harmless_changes_among_writers(shop, database, direct):
    shop.run(f"{PAID.format(0)}; {WORTH.format(2)}")
    shop.create(query=QUERY, options="refresh_mode = differential")
    recomputations = "SELECT count(*) FROM freshet.refresh_history WHERE action = 'full'"
    stop = threading.Event()

    def write():
        with database.connect() as connection:
            while not stop.wait(0.002):
                connection.execute("UPDATE orders SET amount = amount + 1 WHERE id = 1")
                connection.execute("BEGIN; DELETE FROM orders WHERE id = 2; ROLLBACK")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for change in ["VACUUM FULL orders", WORTH.format(2), "VACUUM FULL revenue",
                       "ALTER TABLE customers RENAME TO clients", PAID.format(0),
                       f"VACUUM FULL {', '.join(hidden_tables(shop))}"]:
            direct.execute(change)
            refreshes = shop.about("refreshes")
            wait_until(lambda: shop.about("refreshes") > refreshes + 1)
            assert shop.value(recomputations) == 1, change
    finally:
        stop.set()
        writer.join()
    shop.refresh(query=STORED)


def test_the_scheduler_recomputes_a_tracked_table_only_after_a_change(shop, direct):
    shop.create(options="refresh_mode = full")
    call = ("SELECT action FROM freshet.refresh_together(ARRAY['revenue'::regclass::oid],"
            " ARRAY['{scheduled}'])")
    with direct.transaction():
        direct.execute('LOCK freshet_app."revenue$lock" IN EXCLUSIVE MODE')
        assert Streams(direct).value(call) == "none"
        direct.execute("DELETE FROM orders WHERE id = 1")
        assert Streams(direct).value(call) == "full"
    assert shop.refresh() == "full"


@pytest.mark.parametrize("query", [
    "SELECT customer, sum(amount * (SELECT rate FROM rates)) FROM orders GROUP BY 1",
    "SELECT id FROM orders WHERE id IN (TABLE rates)",
    "SELECT id FROM orders UNION ALL TABLE rates"])
def test_a_view_of_constants_is_not_taken_for_the_same_by_its_name(shop, query):
    shop.run("CREATE VIEW rates AS SELECT 2 AS rate")
    shop.create(query=query)
    shop.run("CREATE OR REPLACE VIEW rates AS SELECT 2 AS rate")
    assert shop.refresh() == "none"
    shop.run("CREATE OR REPLACE VIEW rates AS SELECT 3 AS rate")
    assert shop.refresh() == "full"


@pytest.mark.parametrize("query", ["SELECT sum(amount) FROM orders", "SELECT count(*) FROM orders"])
@pytest.mark.parametrize("visit", [
    """CREATE TABLE other (LIKE orders) PARTITION BY LIST (id);
       ALTER TABLE other ATTACH PARTITION orders DEFAULT; DELETE FROM other WHERE id = 1;
       ALTER TABLE other DETACH PARTITION orders""",
    """CREATE TABLE other (LIKE orders); ALTER TABLE orders INHERIT other;
       DELETE FROM other WHERE id = 1; ALTER TABLE orders NO INHERIT other""",
    """CREATE TABLE other () INHERITS (orders); INSERT INTO other VALUES (9, 9, 9);
       DELETE FROM orders WHERE id = 9; DROP TABLE other"""], ids=["partition", "child", "parent"])
def test_a_source_that_was_in_a_hierarchy_between_two_refreshes_is_recomputed(shop, query, visit):
    shop.create(query=query, options="schedule = manual, refresh_mode = differential")
    shop.run("ALTER TABLE orders ALTER amount SET DEFAULT 1")
    shop.refresh()
    shop.run("ALTER TABLE orders ALTER amount SET DEFAULT 2")
    assert shop.refresh() == "none"
    shop.run(visit)
    assert shop.refresh() == "full"
