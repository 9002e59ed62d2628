"""A proven key gives the table a unique B-tree, which never stands in a refresh's way."""

import pytest

from engine.streams import Streams
from harness import wait_until

ITEMS = "SELECT id, price FROM items"
KEY_GOES = "ALTER TABLE items DROP CONSTRAINT items_pkey; INSERT INTO items VALUES (1, 7)"
REPLACE = "CREATE OR REPLACE STREAM TABLE revenue WITH (schedule = 'manual') AS "


def indexes(streams):
    return sorted(kind for (kind,) in streams.run("""
        SELECT CASE WHEN indexprs IS NOT NULL THEN 'hash' WHEN indisprimary THEN 'primary'
                    WHEN indpred IS NULL THEN 'users' WHEN indisunique THEN 'unique'
                    ELSE 'btree' END
        FROM pg_index WHERE indrelid = 'revenue'::regclass"""))


@pytest.fixture
def items(streams):
    streams.run("CREATE TABLE items (id int PRIMARY KEY, price int);"
                " INSERT INTO items SELECT i, i FROM generate_series(1, 300) i")
    streams.create(query=ITEMS)
    assert indexes(streams) == ["unique"]
    return streams


def test_the_key_must_be_short_and_exact(streams):
    for key, kind in [("bigint", "unique"), ("varchar(20)", "unique"), ("numeric(8, 2)", "unique"),
                      ("text", "hash"), ("varchar(900)", "hash"), ("numeric", "hash"),
                      ("float8", "hash")]:
        streams.run(f"CREATE TABLE t (k {key} PRIMARY KEY, v int); INSERT INTO t VALUES ('1', 1)")
        streams.create(query="SELECT k, v FROM t")
        assert indexes(streams) == [kind], key
        streams.run("UPDATE t SET v = 2; INSERT INTO t VALUES ('2', 2)")
        assert streams.refresh() == "differential"
        streams.run("DROP STREAM TABLE revenue")
        streams.run("DROP TABLE t CASCADE")


def test_rows_are_found_and_updated_by_key(items):
    items.run("""CREATE TABLE writes (operation text);
                 CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
                 AS 'BEGIN INSERT INTO writes VALUES (TG_OP); RETURN NULL; END';
                 CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON revenue
                 FOR EACH ROW EXECUTE FUNCTION note();
                 UPDATE items SET price = 0 WHERE id = 1; UPDATE items SET id = 0 WHERE id = 2;
                 DELETE FROM items WHERE id = 3; INSERT INTO items VALUES (3, 3)""")
    assert items.rows_read("revenue") < 10
    assert sorted(items.run("TABLE writes")) == [("DELETE",), ("INSERT",), ("UPDATE",)]


def test_rows_may_exchange_values_under_another_unique_index(items):
    items.run("CREATE UNIQUE INDEX ON revenue (price); UPDATE items SET price = 301 - price")
    assert items.refresh() == "differential"


@pytest.mark.parametrize("refresh", ["REFRESH STREAM TABLE revenue",
                                     "SELECT freshet.refresh('revenue')"])
def test_the_index_goes_with_the_key(items, refresh):
    items.run(KEY_GOES)
    items.run(refresh)
    assert items.is_current()
    items.refresh()
    assert indexes(items) == ["hash"]


def test_an_index_that_is_no_longer_needed_is_dropped(items):
    items.run("ALTER STREAM TABLE revenue SET (refresh_mode = 'immediate')")
    assert indexes(items) == ["hash"]


def test_a_table_is_not_immediate_until_its_unique_index_is_gone(items, database):
    immediate = "ALTER STREAM TABLE revenue SET (refresh_mode = 'immediate')"
    reader = database.connect()
    reader.execute("BEGIN; TABLE revenue")
    items.run("SET lock_timeout = '300ms'; BEGIN")
    assert "could not lock stream table" in items.error(immediate).message_primary
    items.run("ROLLBACK")
    assert items.about("refresh_mode") == "auto"
    reader.execute("COMMIT")
    items.run(immediate)
    items.run(KEY_GOES)
    assert items.difference(query=ITEMS) is None


def test_a_new_query_may_repeat_the_key(items):
    twice = f"{ITEMS} UNION ALL {ITEMS}"
    items.run(REPLACE + twice)
    assert items.difference(query=twice) is None
    items.run("DELETE FROM items WHERE id = 1")
    assert items.refresh(query=twice) == "differential"
    items.run(REPLACE + ITEMS)
    assert indexes(items) == ["unique"]


def test_keys_and_foreign_keys_stay_the_users(items):
    refer = "CREATE TABLE notes (item int REFERENCES revenue (id))"
    assert items.error(refer).sqlstate == "42830"
    items.run(f"ALTER TABLE revenue ADD PRIMARY KEY (id); {refer}; DROP INDEX revenue_freshet_key;"
              " INSERT INTO notes VALUES (1); UPDATE items SET price = 0 WHERE id = 1")
    assert items.refresh() == "differential"
    assert indexes(items) == ["primary"]


def test_a_restored_index_is_still_freshets(items, postgres, database, make_database, start_proxy):
    copy = make_database()
    script = postgres.tool("pg_dump", database.dsn("postgres"))
    postgres.tool("psql", "-X", "-v", "ON_ERROR_STOP=1", copy.dsn("postgres"), input=script)
    restored = Streams(start_proxy(database=copy).connect())
    restored.refresh(query=ITEMS)
    assert indexes(restored) == ["unique"]
    restored.run(KEY_GOES)
    restored.refresh(query=ITEMS)


def test_a_subscription_may_bring_rows_that_are_there(items, admin, start_postgres):
    publisher = start_postgres().create_database()
    publisher.connect("postgres").execute(
        "CREATE TABLE revenue (id int, price int); INSERT INTO revenue VALUES (1, 1);"
        " CREATE PUBLICATION rows FOR TABLE revenue")
    admin.execute(f"CREATE SUBSCRIPTION rows CONNECTION '{publisher.dsn('postgres')}'"
                  " PUBLICATION rows WITH (enabled = false)")
    try:
        wait_until(lambda: "unique" not in indexes(items), timeout=10)
        items.refresh()
        assert indexes(items) == ["btree"]
    finally:
        admin.execute("DROP SUBSCRIPTION rows")
