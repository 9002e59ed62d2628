"""A table that no longer follows its sources is not read as if it did."""

import struct

import pytest

from engine.streams import REVENUE
from harness import wait_until
from harness.wire import SYNC, answers, message, query, run
from writes.reading import ADD, NORTH, warnings

BREAK = "ALTER TABLE customers DROP COLUMN region CASCADE"


@pytest.mark.parametrize("options", ["", "schedule = manual"])
def test_a_read_of_a_broken_table_fails(shop, proxy, open_wire, options):
    shop.create(options=options)
    shop.run(f"""
        CREATE VIEW northern AS {NORTH}; PREPARE ready AS {NORTH};
        CREATE FUNCTION north() RETURNS numeric LANGUAGE sql AS 'TABLE northern';
        CREATE VIEW by_function AS SELECT north();
        CREATE FUNCTION ask() RETURNS void LANGUAGE plpgsql
            AS $$BEGIN EXECUTE 'TABLE revenue'; END$$;
        CREATE TABLE guarded (n int); CREATE POLICY some_rows ON guarded USING (n < ({NORTH}));
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    function = shop.value("SELECT 'north'::regproc::oid")
    proxy.connect().execute(BREAK)
    for read in ("TABLE revenue", "TABLE public.revenue", "TABLE northern", "SELECT north()",
                 "TABLE by_function", "SELECT ask()", "TABLE guarded", "EXECUTE ready",
                 "SELECT table_to_xml('revenue', true, true, '')", "COPY revenue TO STDOUT",
                 "CREATE TABLE kept AS TABLE revenue", "DO 'BEGIN PERFORM FROM revenue; END'"):
        error = shop.error(read)
        assert error.sqlstate == "55000" and "CREATE OR REPLACE" in error.message_hint, read
    wire = open_wire(proxy.port)
    assert answers(wire.ask(run(NORTH), SYNC)) == "E:55000 Z:I"
    assert answers(wire.ask(message("F", struct.pack("!IHHH", function, 0, 0, 0)))) == "E:55000 Z:I"
    assert answers(wire.ask(query(f"BEGIN; {NORTH}"))) == "C E:55000 Z:E"

    shop.run("SET freshet.consistency = eventual")
    assert shop.value(NORTH) == 12.5
    shop.run("RESET freshet.consistency; ALTER TABLE customers ADD region text DEFAULT 'north'")
    shop.run(f"CREATE OR REPLACE STREAM TABLE revenue AS {REVENUE}")
    assert shop.value(NORTH) == 19.5


def test_the_sweep_spares_a_table_that_is_given_its_query_again(live, proxy, admin):
    with live.connection.transaction():
        live.run('LOCK freshet_app."revenue$lock" IN EXCLUSIVE MODE')
        proxy.connect().execute(f"{BREAK}; ALTER TABLE customers ADD region text DEFAULT 'north'")
        wait_until(lambda: admin.execute(
            "SELECT FROM pg_stat_activity WHERE datname = current_database()"
            " AND wait_event_type = 'Lock' AND query LIKE '%lock_stream_table%'").rowcount)
        live.run(f"CREATE OR REPLACE STREAM TABLE revenue AS {REVENUE}")
    live.run(ADD)
    assert live.value(NORTH) == 20.5 and not warnings(live)


def test_nothing_is_dropped_by_the_number_of_an_object_that_has_gone(live):
    live.run("CREATE VIEW passing AS SELECT")
    view = live.value("SELECT 'passing'::regclass::oid")
    statement = f"SELECT freshet.drop_statement('pg_class', {view})"
    assert live.value(statement) == "DROP view IF EXISTS public.passing CASCADE;"
    live.run("DROP VIEW passing")
    assert live.value(statement) == ""


def test_a_broken_table_fails_nothing_else(live, proxy, postgres):
    live.run("""
        CREATE SCHEMA other; CREATE TABLE other.revenue (revenue int);
        CREATE VIEW other.northern AS TABLE other.revenue; CREATE VIEW northern AS TABLE revenue;
        CREATE FUNCTION run(text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE $1; END';
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM FROM revenue; RETURN NULL; END';
        CREATE TRIGGER look AFTER UPDATE ON orders EXECUTE FUNCTION look()""")
    live.run(BREAK)
    for statement in ("TABLE other.revenue", "TABLE other.northern", ADD, "SELECT run('SELECT')",
                      "SELECT 1, revenue FROM (SELECT 1 AS revenue) r",
                      "DO 'BEGIN ALTER TABLE revenue SET (fillfactor = 90); END'",
                      "BEGIN; SET LOCAL search_path = other; TABLE revenue; COMMIT"):
        live.run(statement)
    assert "north\t2\t12.5" in postgres.tool("pg_dump", "-t", "public.revenue", proxy.dsn())


def test_a_table_made_over_a_broken_one_is_frozen(shop):
    shop.create(options="")
    shop.run("ALTER TABLE orders DROP amount CASCADE; CREATE STREAM TABLE child AS TABLE revenue")
    assert shop.value("SELECT kind FROM freshet.health WHERE stream_table = 'child'::regclass"
                      ) == "frozen"
