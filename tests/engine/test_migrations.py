"""Schema changes: writes keep working, and the table stays right or says that it is not."""

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until

WRITES = ["INSERT INTO orders VALUES (4, 2, 1)", "UPDATE orders SET id = id + 10",
          "DELETE FROM orders WHERE id = 11"]


@pytest.mark.parametrize("migration, query", [
    ("ALTER TABLE orders RENAME amount TO \"To, \"\"tal\"\" AS c9\"",
     REVENUE.replace("o.amount", '"To, ""tal"" AS c9"')),
    ("ALTER TABLE orders RENAME id TO x; ALTER TABLE orders RENAME customer TO id;"
     " ALTER TABLE orders RENAME x TO customer", REVENUE.replace("o.customer", "o.id")),
    ("ALTER TABLE customers RENAME TO clients", REVENUE.replace("customers", "clients")),
    ("ALTER TABLE orders ADD w int DEFAULT random(), ALTER note TYPE varchar(9)", REVENUE),
    ("ALTER TABLE orders DROP note", REVENUE),
    ("ALTER TABLE orders DISABLE TRIGGER USER; INSERT INTO orders VALUES (8, 1, 8);"
     " ALTER TABLE orders ENABLE TRIGGER USER", REVENUE),
    ("CREATE TABLE more () INHERITS (orders); INSERT INTO more VALUES (8, 1, 8)", REVENUE),
    ("ALTER TABLE revenue RENAME region TO area", REVENUE.replace("c.region", "c.region AS area")),
], ids=["rename", "swap", "rename_table", "add", "drop", "disable", "inherit", "own_column"])
def test_the_table_follows_a_migration(shop, direct, migration, query):
    shop.create()
    direct.execute(WRITES[0].replace("4", "5"))
    direct.execute(migration)
    for write in WRITES:
        direct.execute(write)
    shop.refresh(query=query)
    direct.execute("DELETE FROM orders WHERE ctid = (SELECT max(ctid) FROM ONLY orders)")
    assert shop.refresh(query=query) == "differential"


def test_a_rename_loses_no_change_for_a_table_that_has_not_noticed(shop, direct):
    shop.create()
    direct.execute("ALTER TABLE orders RENAME amount TO total")
    for write in WRITES:
        direct.execute(write)
    assert shop.refresh(query=REVENUE.replace("amount", "total")) == "differential"


def test_a_child_that_leaves_is_no_longer_captured(shop):
    shop.run("CREATE TABLE more () INHERITS (orders)")
    shop.create()
    shop.run("ALTER TABLE more NO INHERIT orders")
    shop.refresh()
    shop.run("INSERT INTO more VALUES (8, 1, 8)")
    assert shop.refresh() == "none"


def test_a_replaced_view_is_followed_with_no_proxy(shop, direct):
    shop.run("CREATE VIEW big AS SELECT id FROM orders WHERE amount > 5")
    shop.create("copy", "TABLE big")
    direct.execute("CREATE OR REPLACE VIEW big AS SELECT id FROM customers")
    direct.execute("SELECT freshet.refresh('copy')")
    assert shop.difference("copy") is None


def test_dropping_what_a_table_reads_names_it_or_breaks_it(shop):
    shop.create(options="")
    assert "revenue" in shop.error("ALTER TABLE orders DROP amount").message_detail
    shop.run("ALTER TABLE orders DROP amount CASCADE")
    shop.run("INSERT INTO orders VALUES (4, 1)")
    assert shop.about("status") == "broken"
    assert "broken" in shop.error("REFRESH STREAM TABLE revenue").message_primary
    shop.run("DROP STREAM TABLE revenue")
    assert shop.leftovers() == []


def test_what_a_plain_drop_table_leaves_is_swept(shop, admin):
    shop.create()
    shop.run("DROP TABLE revenue")
    admin.execute("UPDATE freshet.logs SET changed_at = '2000-01-01'")
    wait_until(lambda: not shop.leftovers())


def test_a_restored_table_carries_on(shop, postgres, database, make_database, start_proxy):
    shop.create()
    shop.run(WRITES[0])
    copy = make_database()
    dump = postgres.tool("pg_dump", database.dsn("postgres"))
    postgres.tool("psql", "-v", "ON_ERROR_STOP=1", copy.dsn("postgres"), input=dump)
    restored = Streams(start_proxy(database=copy).connect())
    restored.run(WRITES[1])
    assert restored.refresh(query=REVENUE) == "full"
    restored.run(WRITES[2])
    assert restored.refresh(query=REVENUE) == "differential"


def test_an_unlogged_source_that_a_crash_emptied(shop, postgres, proxy):
    shop.run("ALTER TABLE orders SET UNLOGGED")
    shop.create()
    postgres.kill()
    postgres.start()
    assert Streams(proxy.connect()).refresh(query=REVENUE) == "full"


def test_a_function_that_only_another_calls_is_replaced(shop):
    define = "CREATE OR REPLACE FUNCTION {}(int) RETURNS int IMMUTABLE LANGUAGE sql AS '{}'"
    shop.run(define.format("rate", "SELECT 2"))
    shop.run(define.format("taxed", "SELECT $1 * RATE($1)"))
    shop.create("taxes", "SELECT taxed(id) FROM orders")
    shop.run(define.format("rate", "SELECT 3"))
    assert shop.refresh("taxes") == "full"


def test_one_migration_drops_a_stream_table_its_source_and_an_enum(streams):
    streams.run("CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TABLE t (m mood, ms mood[])")
    streams.create("moods", "SELECT m, ms, count(*) FROM t GROUP BY 1, 2")
    streams.run("INSERT INTO t VALUES ('low', '[2:3]={high,NULL}'), (NULL, NULL)")
    assert streams.refresh("moods") == "differential"
    streams.run("DROP STREAM TABLE moods; DROP TABLE t; DROP TYPE mood")
    wait_until(lambda: not streams.leftovers())
