"""What a dump or a subscription copies from another cluster is not believed."""

import pytest

from engine.streams import REVENUE, Streams
from harness import Database, Postgres, Proxy, wait_until

SCHEMA = """CREATE TABLE customers (id int PRIMARY KEY, region text);
            CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric)"""
TABLES = {"live": "", "manual": "schedule = manual", "at_once": "refresh_mode = immediate"}
ADVANCE = "DO $$BEGIN FOR i IN 1..{} LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END$$"


def migrate(proxy):
    streams = Streams(proxy.connect())
    streams.run(SCHEMA)
    for name, options in TABLES.items():
        streams.create(name, REVENUE, options)
    return streams


def stays_exact(streams, passing):
    """While the cluster's transaction ids pass those of the other."""
    for turn in range(4):
        for name in TABLES:
            streams.refresh(name, REVENUE)
        streams.run("UPDATE orders SET amount = amount + 1 WHERE id < 3")
        streams.run(ADVANCE.format(passing // 2))
    assert streams.refresh("manual", REVENUE) == "differential"


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    """A cluster whose ids are far ahead, with rows in its logs, its chunks and its state."""
    server = Postgres()
    try:
        database = server.create_database()
        proxy = Proxy(database)
        streams = migrate(proxy)
        streams.run(ADVANCE.format(20000))
        streams.run("INSERT INTO customers VALUES (1, 'north'), (2, 'south');"
                    " INSERT INTO orders SELECT n, n % 2 + 1, n FROM generate_series(1, 700) n")
        streams.refresh("live")
        proxy.stop()
        yield database
    finally:
        server.destroy()


@pytest.mark.parametrize("way", ["plain", "disabling triggers", "as a replica"])
def test_a_data_only_restore(production, start_postgres, start_proxy, way):
    staging = start_postgres()
    database = staging.create_database()
    streams = migrate(start_proxy(database=database))
    script = production.postgres.tool("pg_dump", "--data-only", production.dsn("postgres"),
                                      *["--disable-triggers"] * (way == "disabling triggers"))
    if way == "as a replica":
        script = "SET session_replication_role = replica;\n" + script
    staging.tool("psql", "-X", database.dsn("postgres"), input=script)
    assert streams.value("SELECT count(*) FROM orders") == 700
    stays_exact(streams, 20000)


@pytest.mark.parametrize("published", ["ALL TABLES", "TABLE {}"])
@pytest.mark.parametrize("lead", ["blue", "green"])
def test_a_switch_to_a_logically_replicated_clone(start_postgres, start_proxy, published, lead):
    blue = start_postgres()
    old = blue.create_database()
    proxy = start_proxy(database=old)
    streams = migrate(proxy)
    streams.run("INSERT INTO customers VALUES (1, 'north'), (2, 'south');"
                " INSERT INTO orders VALUES (1, 1, 1)")
    for name in TABLES:
        streams.refresh(name)
    proxy.stop()

    green = start_postgres(standby_of=blue.dsn())
    green.connect().execute("SELECT pg_promote()")
    new = Database(green, old.name)
    source, target = Streams(old.connect("postgres")), Streams(new.connect("postgres"))
    names = source.value("SELECT string_agg(oid::regclass::text, ', ') FROM pg_class"
                         " WHERE oid >= 16384 AND relkind = 'r' AND relpersistence = 'p'")
    source.run(f"CREATE PUBLICATION switch FOR {published.format(names)}")
    target.run(f"CREATE SUBSCRIPTION switch CONNECTION '{old.dsn('postgres')}' PUBLICATION switch"
               " WITH (copy_data = false)")
    (source if lead == "blue" else target).run(ADVANCE.format(2000))

    proxy.start()
    streams = Streams(proxy.connect())
    for number in range(2, 8):
        streams.run("INSERT INTO orders VALUES (%s, %s, 5)", number, number % 2 + 1)
        streams.refresh("manual" if number == 4 else "live", REVENUE)
    proxy.stop()
    wait_until(lambda: target.value("SELECT count(*) FROM orders") == 7)
    target.run("DROP SUBSCRIPTION switch")
    stays_exact(Streams(start_proxy(database=new).connect()), 2000)


def test_a_row_written_as_a_replica_is_let_in_and_then_put_right(shop, admin):
    shop.create(options="")
    admin.execute("SET session_replication_role = replica; INSERT INTO revenue VALUES ('x', 1, 1)")
    shop.catches_up()
    shop.run("DELETE FROM orders WHERE id = 1")
    assert shop.refresh() != "full"
