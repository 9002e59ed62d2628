"""Constraints and triggers on a stream table, under a service role that is not its owner."""

import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until

DEFERRED = "DEFERRABLE INITIALLY DEFERRED"


@pytest.fixture
def constrained(shop):
    shop.run("""
        CREATE TABLE regions (region text PRIMARY KEY);
        INSERT INTO regions VALUES ('north'), ('south');
        CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'""")

    def create(options):
        shop.create(options=options)
        shop.run(f"""
            ALTER TABLE revenue ADD FOREIGN KEY (region) REFERENCES regions {DEFERRED},
                                ADD UNIQUE (count) {DEFERRED};
            CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON revenue {DEFERRED}
                FOR EACH ROW EXECUTE FUNCTION nothing();
            UPDATE orders SET customer = 3 - customer""")
    return create


def test_deferred_constraints_hold_on_a_schedule(shop, constrained):
    constrained("")
    shop.catches_up()
    shop.run("UPDATE customers SET region = 'west' WHERE id = 1")
    wait_until(lambda: "foreign key" in (shop.about("last_error") or ""))


@pytest.mark.parametrize("role, statement", [
    ("service", "REFRESH STREAM TABLE revenue"), ("service", "VERIFY STREAM TABLE revenue"),
    ("service", "BEGIN; REFRESH STREAM TABLE revenue; COMMIT"),
    ("postgres", "SELECT freshet.refresh('revenue')"), ("clerk", "REFRESH STREAM TABLE revenue"),
    ("service", f"CREATE OR REPLACE STREAM TABLE revenue AS SELECT *, 1 AS n FROM ({REVENUE}) q;"
                f" CREATE OR REPLACE STREAM TABLE revenue AS {REVENUE}"),
])
def test_they_hold_whoever_refreshes(make_role, shop, constrained, proxy, role, statement):
    make_role("clerk")
    constrained("schedule = manual")
    shop.run("GRANT TRUNCATE ON revenue TO clerk")
    proxy.connect(role).execute(statement)
    assert shop.is_current()


def test_the_callers_own_constraints_stay_deferred(shop, constrained, proxy):
    constrained("schedule = manual")
    shop.run(f"CREATE TABLE shops (region text REFERENCES regions {DEFERRED})")
    member = Streams(proxy.connect("service"))
    with member.connection.transaction():
        member.run("INSERT INTO shops VALUES ('east')")
        member.run("REFRESH STREAM TABLE revenue")
        member.run("INSERT INTO shops VALUES ('west')")
        member.run("INSERT INTO regions VALUES ('east'), ('west')")
    assert shop.is_current() and shop.value("SELECT count(*) FROM shops") == 2


def test_what_safety_rules_out_is_named_with_the_way_out(shop):
    shop.create(options="")
    shop.run("""
        CREATE FUNCTION scribble() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN CREATE TEMP TABLE pad () ON COMMIT DROP; RETURN NULL; END';
        CREATE TRIGGER scribble AFTER UPDATE ON revenue EXECUTE FUNCTION scribble();
        UPDATE orders SET amount = 1""")
    error = wait_until(lambda: shop.about("last_error"))
    assert "temporary table" in error and "make that the service role" in error
    shop.run("ALTER STREAM TABLE revenue SET (schedule = manual)")
    shop.refresh()


@pytest.mark.parametrize("options", ["", "refresh_mode = immediate", "capture = proxy",
                                     "refresh_mode = differential"])
def test_a_half_detached_partition_is_out_of_the_answer(streams, database, direct, options):
    streams.run("""
        CREATE TABLE ticks (day int PRIMARY KEY, n int) PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF ticks FOR VALUES FROM (0) TO (10);
        CREATE TABLE late PARTITION OF ticks FOR VALUES FROM (10) TO (20) PARTITION BY LIST (day);
        CREATE TABLE latest PARTITION OF late DEFAULT;
        INSERT INTO ticks VALUES (1, 1), (11, 1)""")
    streams.create("total", "SELECT sum(n) FROM ticks", options)
    reader = database.connect()
    with reader.transaction():
        reader.execute("TABLE ticks")
        direct.execute("SET statement_timeout = '1s'")
        Streams(direct).error("ALTER TABLE ticks DETACH PARTITION late CONCURRENTLY")
    for write in ["INSERT INTO ticks VALUES (2, 10)", "INSERT INTO latest VALUES (12, 100)"]:
        streams.run(write)
        streams.refresh("total")
    assert streams.value("TABLE total") == 11
    remedy = streams.value("SELECT remedy FROM freshet.health WHERE kind = 'detaching'")
    streams.run(remedy.split("run ")[1].removesuffix("."))
    for write in ["INSERT INTO latest VALUES (13, 100)", "INSERT INTO ticks VALUES (3, 10)"]:
        streams.run(write)
        assert streams.refresh("total")
    assert streams.about("last_action", "total") != "full"


def test_if_not_exists_mends_a_table_that_lost_its_query(shop):
    shop.create(options="")
    shop.run("ALTER TABLE orders DROP amount CASCADE")
    for query in ["SELECT count(*) FROM orders", "SELECT 'skipped'"]:
        shop.run(f"CREATE STREAM TABLE IF NOT EXISTS revenue AS {query}")
    shop.run("DELETE FROM orders WHERE id = 1")
    assert shop.value("TABLE revenue") == 2
