"""Rows that reference a stream table outlive every refresh that keeps their key."""

import threading

import pytest

from engine.streams import Streams
from harness import wait_until

PLAIN = "SELECT id, customer, amount FROM orders"
ACTIONS = "ON DELETE CASCADE ON UPDATE CASCADE"


def reference(streams, key="id"):
    """Gives each row of `parent` a label that references it, and says what it referenced."""
    streams.run(f"""
        CREATE UNIQUE INDEX ON parent ({key});
        CREATE TABLE labels AS SELECT {key}, ROW({key})::text AS was FROM parent;
        ALTER TABLE labels ADD FOREIGN KEY ({key}) REFERENCES parent ({key}) {ACTIONS}""")


def labels(streams, key="id"):
    assert not streams.value(f"SELECT count(*) FROM labels WHERE was <> ROW({key})::text")
    return sorted(was for (was,) in streams.run("SELECT was FROM labels"))


@pytest.mark.parametrize("options", ["schedule = manual", "schedule = manual, refresh_mode = full",
                                     "refresh_mode = immediate", "capture = proxy", ""])
@pytest.mark.parametrize("query", [
    PLAIN, "SELECT DISTINCT id + 0 AS id, amount FROM orders",
    "SELECT min(id) AS id, amount FROM orders GROUP BY amount",
])
def test_only_a_key_that_leaves_the_answer_is_deleted(shop, query, options):
    shop.create("parent", query, options)
    reference(shop)
    shop.run("UPDATE orders SET amount = amount + 100")
    shop.refresh("parent")
    assert labels(shop) == ["(1)", "(2)", "(3)"]
    shop.run("UPDATE orders SET id = 9 WHERE id = 2")
    shop.refresh("parent")
    assert labels(shop) == ["(1)", "(3)"]


@pytest.mark.parametrize("path", [
    "REFRESH STREAM TABLE parent FULL", "VACUUM FULL orders",
    "ALTER TABLE orders RENAME note TO remark; ALTER TABLE orders RENAME TO sales;"
    " SELECT freshet.refresh('parent'); ALTER TABLE sales RENAME TO orders",
    "ALTER STREAM TABLE parent RENAME TO other; ALTER STREAM TABLE other RENAME TO parent",
    "CREATE OR REPLACE STREAM TABLE parent AS SELECT id, customer, -amount AS amount FROM orders",
    f"CREATE OR REPLACE STREAM TABLE parent AS SELECT *, 1 AS one FROM ({PLAIN}) q WITH NO DATA",
    "CREATE OR REPLACE STREAM TABLE parent AS SELECT id, 1 AS one, amount FROM orders",
    "CREATE OR REPLACE STREAM TABLE parent AS SELECT id::int8, customer, amount::text FROM orders",
])
def test_every_way_to_recompute_keeps_them(shop, path):
    shop.create("parent", PLAIN)
    reference(shop)
    shop.run("ALTER TABLE parent ALTER amount SET NOT NULL")
    shop.run("UPDATE orders SET amount = amount + 1; DELETE FROM orders WHERE id = 3")
    shop.run(path)
    shop.refresh("parent", shop.about("query", "parent").rstrip(";"))
    assert labels(shop) == ["(1)", "(2)"]
    assert shop.value("SELECT attnotnull FROM pg_attribute"
                      " WHERE (attrelid, attname) = ('parent'::regclass, 'amount')")


@pytest.mark.parametrize("refresh", [
    "REFRESH STREAM TABLE parent", "REFRESH STREAM TABLE parent FULL",
    "ALTER TABLE orders RENAME amount TO price; SELECT freshet.refresh('parent')"])
@pytest.mark.parametrize("place, constraint", [
    ("n", ""), ("n", "NOT NULL"), ("n::varchar(5)", "NOT NULL"), ("md5(n::text)::uuid", "NOT NULL"),
    ("date '2020-01-01' + n::int", "NOT NULL")])
def test_rows_that_exchange_a_unique_value_are_updated_in_place(shop, place, constraint, refresh):
    shop.create("parent", f"SELECT id, {place} AS place FROM"
                " (SELECT id, rank() OVER (ORDER BY amount) FROM orders) r (id, n)")
    reference(shop)
    shop.run("ALTER TABLE parent ADD UNIQUE (place)"
             + (constraint and ", ALTER place SET NOT NULL"))
    shop.run("UPDATE orders SET amount = -amount")
    shop.run(refresh)
    assert shop.difference("parent", shop.about("query", "parent").rstrip(";")) is None
    assert labels(shop) == ["(1)", "(2)", "(3)"]


def test_an_exchange_that_cannot_be_made_fails_and_loses_nothing(shop):
    shop.create("parent", "SELECT id, amount > 8 AS large FROM orders WHERE id < 3")
    reference(shop)
    shop.run("ALTER TABLE parent ADD UNIQUE (large), ALTER large SET NOT NULL;"
             " UPDATE orders SET amount = 12.5 - amount")
    error = shop.error("REFRESH STREAM TABLE parent")
    assert error.sqlstate == "23505" and "DEFERRABLE" in error.message_detail
    shop.run("ALTER TABLE parent DROP CONSTRAINT parent_large_key, ADD UNIQUE (large) DEFERRABLE")
    shop.refresh("parent")
    assert labels(shop) == ["(1)", "(2)"]


def test_a_key_of_several_columns_pairs_by_equality_and_not_by_spelling(shop):
    shop.create("parent", PLAIN)
    reference(shop, "customer, amount")
    shop.run("UPDATE orders SET id = -id, amount = amount * 1.0")
    assert shop.refresh("parent") == "differential"
    assert shop.value("SELECT count(*) FROM labels") == 3


def test_a_query_that_breaks_the_key_fails_and_drops_no_row(shop):
    shop.create("parent", "SELECT customer AS id, amount FROM orders WHERE id > 1")
    reference(shop)
    shop.run("UPDATE orders SET amount = 0; INSERT INTO orders VALUES (4, 1, 4)")
    assert shop.error("REFRESH STREAM TABLE parent").sqlstate == "23505"
    assert labels(shop) == ["(1)", "(2)"]


def test_a_refresh_with_no_program_leaves_equal_rows_alone(shop, direct):
    shop.create("parent", "SELECT id, json_build_array(amount) AS amounts FROM orders")
    places = "SELECT array_agg(ctid::text ORDER BY id) FROM parent WHERE id > 1"
    before = shop.value(places)
    direct.execute("UPDATE orders SET amount = 10.0 WHERE id = 1;"
                   " ALTER TABLE orders RENAME amount TO price; SELECT freshet.refresh('parent')")
    assert shop.value(places) == before
    assert shop.value("SELECT amounts::text FROM parent WHERE id = 1") == "[10.0]"


def test_a_foreign_key_that_is_added_while_a_refresh_waits_is_honoured(shop, proxy, direct):
    shop.create("parent", "SELECT id + 0 AS id, amount FROM orders")
    shop.run("CREATE UNIQUE INDEX ON parent (id); CREATE TABLE labels AS SELECT id FROM parent;"
             " UPDATE orders SET amount = 0")
    refresher = threading.Thread(target=shop.refresh, args=["parent"])
    with direct.transaction():
        direct.execute(f"ALTER TABLE labels ADD FOREIGN KEY (id) REFERENCES parent (id) {ACTIONS}")
        refresher.start()
        wait_until(lambda: direct.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
    refresher.join()
    assert Streams(direct).value("SELECT count(*) FROM labels") == 3 and shop.is_current("parent")


@pytest.mark.parametrize("options", ["refresh_mode = immediate", ""])
def test_rows_that_reference_a_child_outlive_its_parents_changes(shop, options):
    shop.create("above", PLAIN, options)
    shop.create("parent", "SELECT id FROM above", options)
    reference(shop)
    shop.run(f"CREATE OR REPLACE STREAM TABLE above {options and f'WITH ({options})'}"
             f" AS SELECT *, 1 AS one FROM ({PLAIN}) q WITH NO DATA")
    assert "labels" in shop.error("TRUNCATE above").message_hint
    shop.refresh("parent")
    assert labels(shop) == ["(1)", "(2)", "(3)"]
    shop.run("TRUNCATE above, labels")


def test_a_key_that_moves_off_a_deleted_row_loses_nothing(shop):
    shop.create("parent", PLAIN)
    shop.run("ALTER TABLE parent ADD PRIMARY KEY (id); CREATE TABLE ids (id int REFERENCES parent)")
    reference(shop, "amount")
    shop.run("DELETE FROM orders WHERE id = 1; UPDATE orders SET amount = 10 WHERE id = 2")
    assert shop.error("REFRESH STREAM TABLE parent").sqlstate == "23503"
    assert shop.run("DELETE FROM labels").rowcount == 3
    shop.refresh("parent")


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_an_action_that_comes_back_to_the_table_fails_the_refresh(shop, action):
    shop.create("parent", PLAIN)
    reference(shop)
    shop.run(f"ALTER TABLE parent ADD FOREIGN KEY (customer) REFERENCES parent (id)"
             f" ON DELETE {action}")
    shop.run("DELETE FROM orders WHERE id = 2")
    assert shop.error("REFRESH STREAM TABLE parent").sqlstate in ("23503", "42809")
    assert labels(shop) == ["(1)", "(2)", "(3)"]
    shop.run("DELETE FROM orders WHERE id = 3")
    shop.refresh("parent")
    assert labels(shop) == ["(1)"]


@pytest.mark.parametrize("options", ["refresh_mode = immediate", ""])
@pytest.mark.parametrize("action", [ACTIONS, "ON DELETE SET NULL ON UPDATE SET NULL"])
def test_an_action_of_its_own_foreign_key_fails_no_write(shop, action, options):
    shop.create("parent", PLAIN, options)
    shop.run(f"ALTER TABLE parent ADD FOREIGN KEY (id) REFERENCES orders {action}")
    for write in ("DELETE FROM orders WHERE id = 2", "UPDATE orders SET id = 9 WHERE id = 3"):
        shop.run(write)
        assert shop.is_current("parent")
    assert shop.error("DELETE FROM parent").sqlstate == "42809"
