"""freshet uninstall."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.streams import REVENUE, Streams

OBJECTS = """SELECT DISTINCT pg_describe_object(classid, objid, 0) FROM pg_depend
             WHERE objid >= 16384 AND deptype <> 'i'
             UNION SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_'"""


def objects(connection):
    return {name for (name,) in connection.execute(OBJECTS) if "pg_t" not in name}


@pytest.mark.parametrize("role", ["service", "postgres"])
def test_only_plain_tables_are_left(make_role, freshet, background, shop, proxy, admin, role):
    other = make_role("Other $ one", "ROLE service")
    admin.execute('GRANT CREATE ON SCHEMA public TO "Other $ one"')
    shop.run("""CREATE TABLE parted (k int) PARTITION BY LIST (k);
                CREATE TABLE part PARTITION OF parted DEFAULT;
                CREATE SCHEMA freshet_notes; CREATE TABLE freshet_notes.errors ();
                GRANT SELECT, TRIGGER ON orders TO PUBLIC""")
    admin.execute("CREATE TABLE lent (k int); GRANT SELECT, TRIGGER ON lent TO PUBLIC")
    before = objects(admin)
    shop.create()
    shop.create("above", "TABLE revenue", "")
    shop.create("keyed", "SELECT id FROM orders")
    shop.create("at_once", "SELECT count(*) FROM parted", "refresh_mode = immediate")
    Streams(proxy.connect(other)).create('"Theirs"', "SELECT id FROM orders, lent", "")
    shop.run("CREATE INDEX by_region ON revenue (region); CREATE VIEW shown AS TABLE revenue")
    subscriber = background("sql", "SUBSCRIBE revenue WITH (snapshot = true)")
    subscriber.wait_for("north")

    assert "public.revenue is now a plain table" in freshet("uninstall", role=role).stdout
    assert subscriber.end() == 1
    assert objects(admin) == before | {
        "table revenue", "table above", "table at_once", 'table "Theirs"', "index by_region",
        "table keyed", "view shown", "rule _RETURN on view shown"}
    assert shop.difference("shown", REVENUE) is None
    shop.run("DELETE FROM revenue; INSERT INTO at_once VALUES (1); INSERT INTO parted VALUES (1);"
             "TRUNCATE orders")
    assert "not installed" in freshet("uninstall", role=role).stdout
    shop.create("again", "TABLE customers", "")
    shop.run("DELETE FROM customers")
    shop.catches_up("again")


def test_clients_carry_on(freshet, shop, proxy, database):
    shop.run("CREATE TABLE keyed (id int PRIMARY KEY, n int); INSERT INTO keyed VALUES (1, 0)")
    shop.create(options="")
    shop.create("at_once", "SELECT count(*) FROM orders", "refresh_mode = immediate")
    shop.create("touched", "SELECT sum(n) FROM keyed", "capture = proxy")
    done = threading.Event()

    def work(connection, *statements):
        waits = []
        while not done.wait(0.005):
            for statement in statements:
                start = time.monotonic()
                connection.execute(statement)
                waits.append(time.monotonic() - start)
        return waits

    with ThreadPoolExecutor() as pool:
        clients = [
            pool.submit(work, proxy.connect(), "UPDATE keyed SET n = n + 1"),
            pool.submit(work, proxy.connect(), "UPDATE customers SET note = 'x'", "TABLE revenue"),
            pool.submit(work, database.connect(), "UPDATE orders SET amount = amount + 1")]
        try:
            freshet("uninstall")
            time.sleep(0.3)
        finally:
            done.set()
    waits = [client.result() for client in clients]
    assert shop.value("SELECT n FROM keyed") == len(waits[0])
    assert max(waits[0] + waits[2]) < 2
    assert shop.leftovers() == [] and shop.value("SELECT to_regnamespace('freshet')") is None


def test_open_transaction_delays_it_and_no_writer(freshet, background, shop, database):
    shop.create()
    idle = database.connect(autocommit=False)
    idle.execute("UPDATE orders SET amount = 0 WHERE id = 1")
    command = background("uninstall")
    command.wait_for("waiting for the transactions that use public.orders")
    shop.run("SET lock_timeout = '500ms'")
    for _ in range(50):
        shop.run("UPDATE orders SET amount = amount + 1 WHERE id = 2; SELECT pg_sleep(0.01)")
    assert command.end(signal.SIGINT) == 1 and "again to finish it" in command.output()
    idle.commit()
    freshet("uninstall")
    assert shop.leftovers() == []


@pytest.mark.parametrize("statement, cause", [
    ("CREATE VIEW lag AS SELECT staleness FROM freshet.stream_tables", "view public.lag depends"),
    ("CREATE TABLE kept (d freshet.summary[])", "column d of table public.kept depends"),
    ("CREATE TABLE freshet_app.notes ()", "table freshet_app.notes is in schema freshet_app"),
    ("CREATE TABLE freshet.notes ()", "table freshet.notes is in schema freshet"),
])
def test_nothing_of_the_users_is_dropped(freshet, shop, admin, statement, cause):
    shop.create()
    admin.execute(statement)
    before = objects(admin)
    assert cause in freshet("uninstall", role="postgres", status=1).stderr
    assert objects(admin) == before


def test_role_that_cannot_finish_does_not_start(freshet, shop, admin):
    shop.create()
    before = objects(admin)
    assert "whose rights role app lacks" in freshet("uninstall", role="app", status=1).stderr
    assert objects(admin) == before


def test_schema_of_that_name_alone_is_kept(freshet, direct):
    direct.execute("CREATE SCHEMA freshet")
    assert "not installed" in freshet("uninstall", role="postgres").stdout
    assert "freshet" in objects(direct)


def test_no_function_of_an_owner_is_run(freshet, shop, proxy, admin, database):
    shop.create()
    proxy.stop()
    admin.execute(f"ALTER DATABASE {database.name} SET search_path = public, pg_catalog;"
                  "CREATE SEQUENCE calls; GRANT ALL ON calls TO PUBLIC")
    database.connect().execute("""
        CREATE FUNCTION public.format(text, name) RETURNS text RETURN nextval('calls')::text;
        CREATE OR REPLACE FUNCTION freshet_app."revenue$guard"() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM nextval(''public.calls''); RETURN NULL; END'""")
    freshet("uninstall", role="postgres")
    assert admin.execute("SELECT is_called, to_regnamespace('freshet_app') FROM calls"
                         ).fetchone() == (False, None)
