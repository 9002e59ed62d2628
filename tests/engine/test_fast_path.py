"""Small refreshes skip most questions to the catalog, but only while the answers hold."""

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until

TAKES_IT = "SELECT cardinality(freshet.refresh_fast(ARRAY[%s::regclass::oid], '{}')) = 1"


def takes_fast_path(streams, name="revenue"):
    with streams.connection.transaction(force_rollback=True):
        return streams.value(TAKES_IT, name)


def warm_up(streams, name="revenue"):
    """A refresh that was slow is followed by one that takes the general way."""
    def is_warm():
        streams.run("UPDATE orders SET amount = amount + 1 WHERE id = 1")
        streams.refresh(name)
        return takes_fast_path(streams, name)
    wait_until(is_warm)


@pytest.mark.parametrize("ddl", [
    "ALTER TABLE orders ALTER note TYPE int USING 1",
    "ALTER TABLE orders DISABLE TRIGGER USER; DELETE FROM orders WHERE id = 2;"
    " ALTER TABLE orders ENABLE TRIGGER USER",
    "CREATE TABLE more (LIKE orders); INSERT INTO more VALUES (9, 1, 9);"
    " ALTER TABLE more INHERIT orders",
    "ALTER TABLE customers DROP CONSTRAINT customers_pkey;"
    " INSERT INTO customers VALUES (1, 'west')",
    "ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
], ids=["rewrite", "unlogged write", "child", "key", "row security"])
def test_ddl_around_the_proxy_closes_it(shop, direct, ddl):
    shop.create(query="SELECT o.id, amount, region"
                      " FROM orders o LEFT JOIN customers c ON c.id = customer")
    warm_up(shop)
    direct.execute(ddl)
    assert not takes_fast_path(shop)
    shop.refresh()


def test_it_uses_the_creators_settings_and_gives_the_callers_back(shop):
    query = ("SELECT id, (timestamptz '2020-01-01 12:00+00' + amount::int * interval '1 h')::text"
             " FROM orders")
    shop.run("SET TimeZone = 'UTC'")
    shop.create("hours", query)
    warm_up(shop, "hours")
    shop.run("SET TimeZone = 'Asia/Tokyo'; UPDATE orders SET amount = 1")
    with shop.connection.transaction():
        assert shop.value(TAKES_IT, "hours")
        assert shop.value("SHOW TimeZone") == "Asia/Tokyo"
    shop.run("SET TimeZone = 'UTC'")
    assert shop.difference("hours") is None


def test_tables_on_one_source_share_a_transaction_until_one_fails(shop, direct):
    plain = Streams(direct)  # so that no read waits, which would give its table a round of its own
    names = [f"copy{number}" for number in range(6)]
    for name in names:
        shop.create(name, REVENUE, "")
    shop.create("ratios", "SELECT id, 1 / amount AS ratio FROM orders", "")

    def share_one():
        shop.run("UPDATE orders SET amount = amount + 1 WHERE id = 1")
        for name in [*names, "ratios"]:
            plain.catches_up(name, shop.queries[name])
        return shop.value("SELECT count(DISTINCT own_xid::text) FROM freshet.progress") == 1

    wait_until(share_one)
    shop.run("UPDATE orders SET amount = 0 WHERE id = 1")
    for name in names:
        shop.catches_up(name)
    wait_until(lambda: shop.about("status", "ratios") == "failing")
