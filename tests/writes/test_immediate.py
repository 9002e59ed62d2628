"""refresh_mode = 'immediate'. The conformance cases cover the queries; these cover the writers."""

import concurrent.futures
import random

import psycopg
import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until

IMMEDIATE = "refresh_mode = 'immediate'"


@pytest.fixture
def alone(shop, proxy, direct):
    """alone(name, query, ...): makes immediate tables, stops the proxy and goes on directly."""
    def make(*definitions):
        for name, query in zip(definitions[::2], definitions[1::2]):
            shop.create(name, query, IMMEDIATE)
        proxy.stop()
        own = Streams(direct)
        own.queries = shop.queries
        return own
    return make


def test_it_is_exact_after_each_statement_and_rollback(shop, alone):
    shop.run("""ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers
                    ON DELETE CASCADE ON UPDATE CASCADE;
                CREATE FUNCTION rename(int) RETURNS int LANGUAGE sql
                    AS $$UPDATE customers SET region = region || '!' WHERE id = $1 RETURNING 1$$""")
    own = alone("revenue", REVENUE)
    for statement in [
        "BEGIN", "INSERT INTO orders VALUES (4, 2, 1)", "SAVEPOINT s", "DELETE FROM customers",
        "ROLLBACK TO s", "UPDATE customers SET id = id + 10",
        "UPDATE orders SET amount = amount + rename(customer)",
        "WITH c AS (INSERT INTO customers VALUES (3, 'east') RETURNING id),"
        " d AS (DELETE FROM customers WHERE id = 11) INSERT INTO orders SELECT 5, id, 5 FROM c",
        "INSERT INTO orders VALUES (5, 3, 0), (6, 3, 1) ON CONFLICT (id) DO UPDATE SET amount = 9",
        "DO $$BEGIN DELETE FROM orders; RAISE 'no'; EXCEPTION WHEN OTHERS THEN END$$",
        "SAVEPOINT t", "TRUNCATE orders", "ROLLBACK TO t", "DELETE FROM orders WHERE id = 6",
        "ROLLBACK", "TRUNCATE revenue, orders", "INSERT INTO orders VALUES (1, 1, 1)",
    ]:
        own.run(statement)
        assert own.is_current(), statement
    assert (own.about("effective_mode"), own.about("status"), own.about("staleness::text")) == (
        "immediate", "active", "00:00:00")


def test_it_follows_other_immediate_tables(alone):
    own = alone("revenue", REVENUE,
                "shares", "SELECT o.id, amount / sum AS share FROM orders o, revenue WHERE sum > 0")
    for statement in ["UPDATE orders SET amount = amount * id",
                      "DELETE FROM customers WHERE id = 2"]:
        own.run(statement)
        assert own.is_current("revenue") and own.is_current("shares")


def test_a_partition_is_followed_through_its_parent(shop, alone):
    shop.run("CREATE TABLE events (day int, n int) PARTITION BY LIST (day);"
             " CREATE TABLE monday PARTITION OF events FOR VALUES IN (1);"
             " CREATE TABLE rest PARTITION OF events DEFAULT")
    own = alone("one", "SELECT sum(n) FROM monday", "all_days", "SELECT sum(n) FROM events")
    for statement in ["INSERT INTO events VALUES (1, 1), (2, 2)", "UPDATE events SET day = 3 - day",
                      "WITH a AS (INSERT INTO rest VALUES (5, 5)) UPDATE monday SET n = 7"]:
        own.run(statement)
        assert own.is_current("one") and own.is_current("all_days")


@pytest.mark.parametrize("migration", [
    "ALTER TABLE customers RENAME region TO area", "ALTER TABLE events DISABLE TRIGGER USER",
    "CREATE TABLE late PARTITION OF events FOR VALUES IN (2); INSERT INTO late VALUES (2, 1);"
    " CREATE INDEX ON late (n)",
])
def test_after_a_migration_writes_pass_and_it_shows_as_stale_until_repaired(shop, alone, proxy,
                                                                            migration):
    shop.run("CREATE TABLE events (day int, n int) PARTITION BY LIST (day);"
             " CREATE TABLE early PARTITION OF events FOR VALUES IN (1)")
    own = alone("joined", "SELECT c.*, day FROM customers c JOIN events ON n = id")
    own.run(migration)
    own.run("INSERT INTO events VALUES (1, 1)")
    assert own.about("status", "joined") == "failing"
    assert "stale" in own.about("last_error", "joined")
    proxy.start()
    wait_until(lambda: own.about("status", "joined") == "active")
    proxy.stop()
    own.run("INSERT INTO events VALUES (1, 2)")
    assert own.value("SELECT count(*) FROM joined") == own.value("SELECT count(*) FROM events")


@pytest.mark.parametrize("damage", ["DROP TABLE revenue", "DROP TABLE customers CASCADE",
                                    "DROP SCHEMA freshet CASCADE"])
def test_writes_outlive_the_table(alone, admin, damage):
    own = alone("revenue", REVENUE)
    admin.execute(damage)
    assert own.run("UPDATE orders SET amount = 0").rowcount == 3


def test_the_querys_error_fails_the_write_and_quotes_no_row_to_a_stranger(make_role, shop, alone,
                                                                          database):
    make_role("clerk")
    shop.run("GRANT INSERT ON orders TO clerk; UPDATE customers SET note = 'secret' WHERE id = 1;"
             " DELETE FROM orders")
    own = alone("revenue", "SELECT c.note::int + amount AS n FROM orders JOIN customers c"
                " ON c.id = customer")
    write = "INSERT INTO orders VALUES (1, 1, 1)"
    assert "secret" in own.error(write).message_primary
    error = Streams(database.connect("clerk")).error(write)
    assert error.sqlstate == "22P02" and "revenue" in error.message_primary
    assert "secret" not in f"{error.message_primary} {error.message_detail} {error.context}"


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_concurrent_writers_never_see_a_wrong_table(shop, database, isolation):
    shop.create(options=IMMEDIATE)
    wrong = f"SELECT count(*) FROM ((TABLE revenue EXCEPT {REVENUE}) UNION ALL" \
            f" ({REVENUE} EXCEPT TABLE revenue)) d"

    def work(client):
        generator, own, commits = random.Random(client), database.connect(), 0
        for turn in range(80):
            try:
                own.execute(f"BEGIN ISOLATION LEVEL {isolation}")
                for _ in range(2):
                    own.execute(generator.choice([
                        f"INSERT INTO orders VALUES ({generator.randint(1, 9)}, {turn % 3}, 1)"
                        " ON CONFLICT (id) DO UPDATE SET amount = orders.amount + 1",
                        f"DELETE FROM orders WHERE id = {generator.randint(1, 9)}",
                        f"UPDATE customers SET region = '{turn % 4}' WHERE id = {turn % 2 + 1}"]))
                    assert own.execute(wrong).fetchone() == (0,)
                own.execute("COMMIT")
                commits += 1
            except psycopg.errors.SerializationFailure:
                assert isolation != "READ COMMITTED"
                own.execute("ROLLBACK")
        return commits

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(work, client) for client in range(4)]
        reader = database.connect()
        while not all(writer.done() for writer in writers):
            assert reader.execute(wrong).fetchone() == (0,)
        assert sum(writer.result() for writer in writers) > 20


def test_it_is_exact_as_soon_as_it_is_made_under_load(shop, database):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        def write():
            own = database.connect()
            while not made.done():
                own.execute("UPDATE orders SET amount = amount + 1; SELECT pg_sleep(0.002)")
        made = pool.submit(shop.create, options=IMMEDIATE)
        writer = pool.submit(write)
        made.result()
        assert database.connect().execute(
            "SELECT sum(sum) = (SELECT sum(amount) FROM orders) FROM revenue").fetchone() == (True,)
        writer.result()


def test_a_subscriptions_changes_are_applied_as_it_commits(shop, alone, admin, make_database,
                                                           postgres):
    origin = make_database()
    publisher = origin.connect("postgres")
    publisher.execute("CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric);"
                      " CREATE PUBLICATION p FOR TABLE orders")
    publisher.execute("SELECT pg_create_logical_replication_slot('immediate', 'pgoutput')")
    admin.execute(f"CREATE SUBSCRIPTION s CONNECTION '{origin.dsn('postgres')}' PUBLICATION p"
                  " WITH (create_slot = false, slot_name = immediate, copy_data = false)")
    try:
        if postgres.version >= 16:
            admin.execute("ALTER SUBSCRIPTION s SET (run_as_owner = true)")
        own = alone("revenue", REVENUE)
        publisher.execute("INSERT INTO orders VALUES (7, 1, 1), (8, 2, 2)")
        wait_until(lambda: own.value("SELECT count(*) FROM orders") == 5)
        assert own.is_current()
    finally:
        admin.execute("DROP SUBSCRIPTION s")


@pytest.mark.parametrize("options, query, cause", [
    ("", "SELECT * FROM orders WHERE now() > '2000-01-01'", "clock"),
    ("", "SELECT random() FROM orders", "volatile"), (", capture = proxy", "TABLE orders", "proxy"),
])
def test_what_a_write_cannot_maintain_is_refused(shop, options, query, cause):
    error = shop.error(f"CREATE STREAM TABLE t WITH ({IMMEDIATE}{options}) AS {query}")
    assert error.sqlstate == "0A000" and cause in error.message_detail


def test_writers_stop_taking_turns_when_the_last_such_table_goes(shop):
    shop.create("deferred")
    shop.create(options=IMMEDIATE)
    shop.run("DROP STREAM TABLE revenue")
    assert not [name for name in shop.leftovers() if name.startswith("freshet_z")]
    shop.run("UPDATE orders SET amount = 0")
    assert shop.refresh("deferred") == "differential"
