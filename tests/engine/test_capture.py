"""Change logs: what they see, when they shrink, and that writers never suffer for them."""

import threading
from contextlib import nullcontext

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until


def in_background(action):
    thread = threading.Thread(target=action)
    thread.start()
    return thread


def test_a_commit_out_of_order_is_not_lost(shop, database):
    shop.create()
    slow = database.connect(autocommit=False)
    slow.execute("INSERT INTO orders VALUES (4, 1, 100)")
    for number in (5, 6):
        shop.run(f"INSERT INTO orders VALUES ({number}, 1, 1)")
        assert shop.refresh() == "differential"
        shop.run("SELECT freshet.trim('freshet_app', NULL)")
    slow.commit()
    assert shop.refresh() == "differential"


def test_a_log_is_trimmed_once_its_slowest_reader_has_passed(shop):
    shop.create()
    shop.create("amounts", "SELECT amount FROM orders")
    shop.run("INSERT INTO orders VALUES (4, 1, 1)")
    shop.refresh()
    shop.run("SELECT freshet.trim('freshet_app', NULL)")
    assert shop.logged("orders") == 1
    assert shop.refresh("amounts") == "differential"
    wait_until(lambda: shop.logged("orders") == 0)


def test_logs_stay_small_with_no_scheduler(shop, proxy, direct):
    shop.create(options="schedule = manual, refresh_mode = differential")
    proxy.stop()
    plain = Streams(direct)
    plain.run("INSERT INTO orders SELECT n, 1, 1 FROM generate_series(10, 6000) n")
    plain.run("SELECT freshet.refresh('revenue')")
    assert plain.logged("orders") == 0


def test_a_log_gains_and_gives_up_columns_with_its_readers(shop):
    shop.create()
    shop.run("INSERT INTO orders VALUES (4, 1, 1, 'early')")
    shop.create("notes", "SELECT note FROM orders")
    shop.run("UPDATE orders SET note = 'late', amount = 3")
    assert shop.refresh() == shop.refresh("notes") == "differential"
    shop.run("DROP STREAM TABLE notes")
    shop.run("ALTER TABLE orders DROP note")
    shop.run("DELETE FROM orders WHERE id = 4")
    assert shop.refresh() == "differential"


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("tables", [
    ["sales.item", "sales_item", "sales_item_2"],
    [f"measurements_of_the_northern_region_in_{year}" for year in (2024, 2025, 2026)]])
def test_sources_whose_names_give_one_prefix_each_get_a_log(streams, tables, in_transaction):
    streams.run("CREATE SCHEMA sales")
    for table in tables:
        streams.run(f"CREATE TABLE {table} (id int)")
    with streams.connection.transaction() if in_transaction else nullcontext():
        streams.create("items", " UNION ALL ".join(f"TABLE {table}" for table in tables))
    for number, table in enumerate(tables):
        streams.run(f"INSERT INTO {table} VALUES ({number})")
        assert streams.refresh("items") == "differential"


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_two_transactions_choose_different_prefixes(streams, proxy, isolation):
    streams.run("CREATE SCHEMA sales; CREATE TABLE sales.item (id int);"
                " CREATE TABLE sales_item (id int); CREATE TABLE spare (id int)")
    streams.create("first", "TABLE spare")
    other = Streams(proxy.connect())
    other.run(f"BEGIN ISOLATION LEVEL {isolation}; SET LOCAL lock_timeout = '5s'; SELECT 1")
    with streams.connection.transaction():
        streams.create("sales.items", "TABLE sales.item")
        if isolation == "READ COMMITTED":
            other.create("sales_items", "TABLE sales_item")
    if isolation == "REPEATABLE READ":
        other.create("sales_items", "TABLE sales_item")
    other.run("COMMIT")
    other.refresh("sales_items")
    streams.run("INSERT INTO sales.item VALUES (1); INSERT INTO sales_item VALUES (2)")
    assert streams.refresh("sales.items") == other.refresh("sales_items") == "differential"


def test_truncate_twice_in_one_transaction(shop):
    shop.create()
    with shop.connection.transaction():
        for _ in range(2):
            shop.run("TRUNCATE orders; INSERT INTO orders VALUES (9, 2, 9)")
            assert shop.refresh() == "full"


def test_create_lets_writers_pass_while_it_waits_for_one(shop, database):
    blocker = database.connect(autocommit=False)
    blocker.execute("INSERT INTO orders VALUES (4, 1, 100)")
    creating = in_background(shop.create)
    writer = database.connect(options="-c lock_timeout=5s")
    wait_until(lambda: writer.execute(
        "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'").fetchone())
    for number in range(10, 40):
        writer.execute(f"INSERT INTO orders VALUES ({number}, 2, 1)")
        writer.execute("UPDATE customers SET note = note")
    blocker.execute("UPDATE customers SET region = 'west' WHERE id = 1")
    assert creating.is_alive()
    blocker.commit()
    creating.join()
    assert shop.difference() is None


def test_drop_does_not_wait_for_a_writer_and_is_finished_later(shop, database):
    shop.create()
    with database.connect(autocommit=False) as writer:
        writer.execute("INSERT INTO orders VALUES (4, 1, 100)")
        shop.run("DROP STREAM TABLE revenue")
        writer.execute("INSERT INTO orders VALUES (5, 1, 100)")
    wait_until(lambda: not shop.leftovers())


def test_a_refresh_blocks_neither_readers_nor_writers(shop, database):
    shop.create()
    shop.run("INSERT INTO orders VALUES (4, 1, 1)")
    other = database.connect(options="-c lock_timeout=2s")
    before = other.execute("TABLE revenue").fetchall()
    with shop.connection.transaction():
        shop.run("REFRESH STREAM TABLE revenue FULL")
        other.execute("INSERT INTO orders VALUES (5, 1, 1)")
        assert other.execute("TABLE revenue").fetchall() == before
    assert shop.refresh() == "differential"


def test_an_old_repeatable_read_transaction_cannot_turn_the_table_back(shop, proxy):
    shop.create()
    old = Streams(proxy.connect())
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    old.run("SELECT FROM orders")
    shop.run("DELETE FROM orders WHERE id = 1")
    shop.refresh()
    assert old.error("REFRESH STREAM TABLE revenue").sqlstate == "40001"
    assert shop.difference() is None


def test_creating_from_an_old_snapshot_misses_nothing(shop, proxy):
    old = Streams(proxy.connect())
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    old.run("SELECT FROM orders")
    shop.run("DELETE FROM orders WHERE id = 1")
    old.create()
    old.run("COMMIT")
    shop.refresh(query=REVENUE)


def test_a_subscription_is_captured(start_postgres, shop, admin):
    publisher = start_postgres({"wal_level": "logical"})
    with publisher.connect() as origin:
        origin.execute("CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric);"
                       " INSERT INTO orders VALUES (10, 1, 1)")
        origin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        shop.create()
        admin.execute(f"CREATE SUBSCRIPTION feed CONNECTION '{publisher.dsn()}'"
                      " PUBLICATION everything")
        try:
            wait_until(lambda: shop.value("SELECT count(*) FROM orders") == 4)
            shop.refresh()
            origin.execute("UPDATE orders SET amount = 50")
            wait_until(lambda: shop.value("SELECT max(amount) FROM orders") == 50)
            assert shop.refresh() == "differential"
        finally:
            admin.execute("DROP SUBSCRIPTION feed")


def test_a_publication_of_all_tables_breaks_nothing(shop, admin):
    admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    shop.create()
    shop.run("UPDATE orders SET amount = 1")
    assert shop.refresh() == "differential"
    wait_until(lambda: shop.logged("orders") == 0)


def test_a_refresh_in_the_middle_of_a_write_counts_it_once(shop):
    shop.create()
    with shop.connection.transaction():
        shop.run("INSERT INTO customers VALUES (3, 'east')")
        shop.run("INSERT INTO orders VALUES (4, 3, 1) RETURNING freshet.refresh('revenue')")
    shop.refresh()


def test_a_refresh_after_a_write_in_its_transaction_is_differential(shop, direct):
    shop.create()
    with direct.transaction():
        direct.execute("UPDATE orders SET amount = 1; DELETE FROM customers WHERE id = 2")
        assert direct.execute("SELECT freshet.refresh('revenue')").fetchone() == ("differential",)
    assert shop.refresh() == "none"
