"""The default consistency: a read sees what its login committed, however that came about."""

import socket
import struct

import pytest

from engine.streams import Streams
from harness import run_program, wait_until
from harness.wire import FLUSH, SYNC, message, query, run
from writes.reading import ADD, NORTH, warnings, warns

TRUE_NORTH = "SELECT sum(amount) FROM orders WHERE customer = 1"
BRIEFLY = "SET freshet.max_wait = '20ms'"


@pytest.fixture
def slow(live):
    """Each refresh takes long enough that a read which does not wait is sure to miss it."""
    live.run("""CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
                    AS 'BEGIN PERFORM pg_sleep(0.04); RETURN NULL; END';
                CREATE TRIGGER dawdle AFTER UPDATE ON revenue EXECUTE FUNCTION dawdle()""")
    assert live.value(NORTH) == 12.5
    return live


def test_connections_come_and_go(slow, proxy):
    for done in range(1, 4):
        with proxy.connect() as writer:
            writer.execute(ADD)
        with proxy.connect() as reader:
            assert Streams(reader).value(NORTH) == 12.5 + done


def test_another_login_does_not_wait(live, stall, proxy, make_role):
    live.run(f"GRANT SELECT ON revenue TO {make_role('viewer')}")
    viewer, same = Streams(proxy.connect("viewer")), Streams(proxy.connect())
    for reader in (viewer, same):
        reader.run(NORTH)
        reader.run(BRIEFLY)
    with stall():
        live.run(ADD)
        assert warns(same, NORTH) and "application's" in warnings(same)[0]
        assert not warns(viewer, NORTH)


def test_a_write_counts_through_another_owners_table(slow, proxy, admin, make_role):
    admin.execute(f"GRANT {make_role('analyst')} TO service;"
                  " GRANT CREATE ON SCHEMA public TO analyst")
    slow.run("GRANT SELECT, TRIGGER ON revenue TO analyst")
    proxy.connect("analyst").execute("""
        CREATE STREAM TABLE theirs AS SELECT sum(sum) FROM revenue;
        CREATE STREAM TABLE doubled AS SELECT 2 * sum AS sum FROM theirs;
        GRANT SELECT, TRIGGER ON theirs, doubled TO app""")
    slow.run("CREATE STREAM TABLE ours AS TABLE doubled")
    for done, (table, factor) in enumerate([("theirs", 1), ("doubled", 2), ("ours", 2)] * 3, 1):
        slow.run(ADD)
        assert slow.value(f"TABLE {table}") == factor * (19.5 + done)
    assert not warnings(slow)


def test_every_way_of_committing_counts_on_another_connection(slow, proxy, direct, open_wire):
    slow.run(f"CREATE PROCEDURE twice() LANGUAGE plpgsql AS 'BEGIN {ADD}; COMMIT; {ADD}; END'")
    wire = open_wire(proxy.port)
    for steps in (
        ["BEGIN", ADD, "END"], ["BEGIN", ADD, "COMMIT AND CHAIN"], [ADD, "COMMIT WORK"],
        [f"BEGIN; {ADD}; COMMIT; BEGIN"],
        [f"{ADD}; PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"],
        ["CALL twice()"], [f"DO 'BEGIN {ADD}; COMMIT; PERFORM 1 / 0; END'"],
        [f"{ADD}; COMMIT; SELECT 1 / 0"],
    ):
        before = slow.value(NORTH)
        for step in steps:
            wire.ask(query(step))
        assert before < slow.value(NORTH) == slow.value(TRUE_NORTH), steps
    assert not warnings(slow)


def test_a_commit_counts_before_its_reply_has_come(slow, proxy, direct, open_wire):
    block = "pg_advisory_xact_lock(1)"
    for request in (
        query(f"DO 'BEGIN {ADD}; COMMIT; PERFORM {block}; END'"),
        query(f"BEGIN; {ADD}; COMMIT; SELECT {block}"),
        run("BEGIN") + run(ADD) + run("COMMIT") + FLUSH,
    ):
        wire = open_wire(proxy.port)
        before = slow.value(NORTH)
        with direct.transaction():
            direct.execute(f"SELECT {block}")
            wire.send(request)
            wait_until(lambda: slow.value(TRUE_NORTH) > before)
            assert slow.value(NORTH) == before + 1
        wire.ask(SYNC)


def test_a_commit_counts_after_its_client_has_gone(slow, proxy, direct, open_wire):
    wire = open_wire(proxy.port)
    with direct.transaction():
        direct.execute("SELECT pg_advisory_xact_lock(1)")
        wire.send(query(f"BEGIN; {ADD}; SELECT pg_advisory_xact_lock(1); COMMIT"))
        wait_until(lambda: slow.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        wire.socket.close()
        assert slow.value(NORTH) == 12.5
    wait_until(lambda: slow.value(TRUE_NORTH) > 12.5)
    assert slow.value(NORTH) == 13.5


def test_writes_before_a_restart_count(slow, proxy, stall):
    with stall():
        slow.run(ADD)
        proxy.stop()
    proxy.start()
    assert Streams(proxy.connect()).value(NORTH) == 13.5


def test_ddl_counts_on_another_connection(slow, proxy):
    reader = Streams(proxy.connect())
    slow.run(ADD)
    slow.run(f"DO $$BEGIN CREATE VIEW inner_north AS {NORTH}; END$$")
    slow.run("CREATE VIEW outer_north AS TABLE inner_north")
    assert reader.value("TABLE outer_north") == 13.5
    slow.run("ALTER TABLE orders ALTER note SET DEFAULT ''; TRUNCATE orders")
    assert reader.value("SELECT count(*) FROM revenue") == 0


def test_every_way_of_taking_a_lasting_snapshot_waits(slow, proxy):
    repeatable = "BEGIN ISOLATION LEVEL REPEATABLE READ"
    write = "UPDATE customers SET note = note WHERE false"
    slow.run("CREATE TABLE other ()")
    for options, steps in (
        ("", [repeatable, write]),
        ("", [repeatable, "DECLARE c CURSOR FOR TABLE other"]),
        ("", [f"{repeatable}; SELECT 1"]),
        ("", ["BEGIN", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "EXPLAIN TABLE other"]),
        ("", ["BEGIN", "SET transaction_isolation = 'repeatable read'", "SELECT 1"]),
        ("", [repeatable, "SELECT 1", ADD, "COMMIT AND CHAIN", "SELECT 1"]),
        ("", [repeatable, f"{ADD}; COMMIT; {repeatable}; SELECT 1"]),
        ("", ["SELECT set_config('default_transaction_isolation', 'serializable', false)",
              "BEGIN", write]),
        ("", ["BEGIN", "SELECT 1", "SET default_transaction_isolation = serializable"]),
        ("-c default_transaction_isolation=serializable", ["BEGIN", write]),
    ):
        with proxy.connect(options=options) as connection:
            reader = Streams(connection)
            slow.run(ADD)
            for step in steps:
                reader.run(step)
            assert reader.value(NORTH) == reader.value(TRUE_NORTH), steps
            assert not warnings(reader), steps


def test_a_pipeline_with_a_lasting_snapshot_waits(slow, proxy, open_wire):
    wire = open_wire(proxy.port, options="-c default_transaction_isolation=serializable")
    for done in range(1, 3):
        slow.run(ADD)
        replies = wire.ask(run("SELECT WHERE false") + run(NORTH) + SYNC)
        assert [float(r.cells[0]) for r in replies if r.kind == "D"] == [12.5 + done]


def test_later_commits_are_not_owed_to_a_snapshot(live, proxy):
    reader = Streams(proxy.connect())
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    live.run(ADD)
    assert reader.value(NORTH) == 12.5 and not warnings(reader)


def test_a_stuck_table_delays_only_one_transaction_that_may_not_read_it(live, stall):
    live.run("SET freshet.max_wait = '500ms'")
    with stall():
        live.run(ADD)
        started = live.value("SELECT clock_timestamp()")
        for _ in range(10):
            live.run("BEGIN ISOLATION LEVEL SERIALIZABLE")
            live.run(ADD)
            live.run("COMMIT")
        assert live.value("SELECT clock_timestamp() - %s < '3s'", started)


HIDDEN = f"""
    CREATE FUNCTION north() RETURNS numeric LANGUAGE sql STABLE AS $${NORTH}$$;
    CREATE FUNCTION run(text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE $1; END';
    CREATE TABLE guarded (n int); INSERT INTO guarded VALUES (1);
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY some_rows ON guarded USING (n < ({NORTH}));
    CREATE VIEW over_guarded AS TABLE guarded;
    CREATE VIEW as_xml AS SELECT query_to_xml('TABLE rev' || 'enue', true, true, '');
    CREATE MATERIALIZED VIEW copied AS TABLE revenue;
    CREATE TABLE ruled (n int);
    CREATE RULE answer AS ON INSERT TO ruled DO INSTEAD {NORTH};
    CREATE TABLE defaulted (n numeric DEFAULT north());
    CREATE TABLE checked (n int CHECK (n < north()));
    CREATE DOMAIN small AS int CHECK (VALUE < north()); CREATE TABLE typed (n small);
    CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM FROM revenue; RETURN NULL; END';
    CREATE FUNCTION look_at() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN EXECUTE format('TABLE %s', TG_ARGV[0]); RETURN NULL; END$$;
    CREATE TABLE watched (n int);
    CREATE TRIGGER look AFTER INSERT ON watched EXECUTE FUNCTION look();
    CREATE TRIGGER look_at AFTER DELETE ON watched EXECUTE FUNCTION look_at('public.revenue');
    CREATE FUNCTION plus(numeric, int) RETURNS numeric LANGUAGE sql AS 'SELECT north() + $2';
    CREATE OPERATOR ### (function = plus, leftarg = numeric, rightarg = int);
    CREATE AGGREGATE total(int) (sfunc = plus, stype = numeric);
    CREATE FUNCTION by_operator() RETURNS numeric LANGUAGE sql AS 'SELECT 1.0 ### 1';
    CREATE FUNCTION by_default(n numeric DEFAULT north()) RETURNS numeric LANGUAGE sql RETURN n;
    CREATE TYPE compass AS ENUM ('n');
    CREATE FUNCTION worth(compass) RETURNS numeric LANGUAGE sql AS 'SELECT north()';
    CREATE CAST (compass AS numeric) WITH FUNCTION worth AS IMPLICIT;
    CREATE TABLE headings (h compass);
    CREATE FUNCTION portion(checked) RETURNS numeric LANGUAGE sql AS 'SELECT north()';
    CREATE PROCEDURE report() LANGUAGE sql AS 'TABLE revenue';
    CREATE UNIQUE INDEX ON revenue (region);
    CREATE TABLE offices (region text REFERENCES revenue (region));
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN EXECUTE format('INSERT INTO %I DEFAULT VALUES', 'trail'); RETURN NULL; END$$;
    CREATE TABLE audited (n int); CREATE TABLE trail ();
    CREATE TRIGGER audit AFTER INSERT ON audited EXECUTE FUNCTION audit()"""


def test_reads_that_do_not_name_the_table_wait(live, stall, proxy, open_wire):
    live.run(HIDDEN)
    function = live.value("SELECT 'north'::regproc::oid")
    live.run(NORTH)
    live.run(BRIEFLY)
    wire = open_wire(proxy.port, options="-c freshet.max_wait=20ms")
    with stall():
        live.run(ADD)
        assert [read for read in (
            "TABLE guarded", "TABLE over_guarded", "EXPLAIN ANALYZE TABLE guarded",
            "DELETE FROM guarded WHERE false",
            "SELECT run('TABLE rev' || 'enue')", "DO $$BEGIN EXECUTE 'TABLE rev' || 'enue'; END$$",
            "SELECT table_to_xml('revenue', true, true, '')", "TABLE as_xml",
            "DECLARE c CURSOR WITH HOLD FOR TABLE revenue", "CALL report()",
            "REFRESH MATERIALIZED VIEW copied", "CREATE TEMP TABLE kept AS TABLE guarded",
            "INSERT INTO ruled VALUES (1)", "INSERT INTO defaulted DEFAULT VALUES",
            "INSERT INTO checked VALUES (1)", "INSERT INTO typed VALUES (1)", "SELECT 1::small",
            "INSERT INTO watched VALUES (1)", "DELETE FROM watched", "SELECT 1.0 ### 1",
            "SELECT total(1)", "SELECT by_operator()", "SELECT by_default()",
            "SELECT 'n'::compass::numeric", "SELECT h + 1.0 FROM headings",
            "SELECT c.portion FROM checked c", "INSERT INTO offices VALUES ('north')",
        ) if not warns(live, read)] == []
        assert [other for other in (
            "INSERT INTO audited VALUES (1)", "TABLE ruled", "TABLE defaulted", "TABLE watched",
            "TABLE copied", "TABLE offices", "SELECT 1 + 1, 'revenue'", "UPDATE watched SET n = 1",
            "DO $$BEGIN LOCK TABLE revenue IN ACCESS SHARE MODE; END$$",
        ) if warns(live, other)] == []
        for request in (message("F", struct.pack("!IHHH", function, 0, 0, 0)),
                        query("COPY guarded TO STDOUT")):
            assert "N:01000" in [reply.brief() for reply in wire.ask(request)]


def test_a_write_reads_through_what_its_session_has_just_defined(slow):
    slow.run(f"CREATE FUNCTION north() RETURNS numeric LANGUAGE sql AS $${NORTH}$$;"
             " CREATE TABLE marks (n numeric)")
    slow.run("TABLE marks")
    slow.run("ALTER TABLE marks ALTER n SET DEFAULT north()")
    slow.run(ADD)
    assert slow.value("INSERT INTO marks DEFAULT VALUES RETURNING n") == 13.5
    slow.run(ADD)
    slow.run("CREATE VIEW fresh AS SELECT north()")
    slow.run("CREATE TABLE copied AS TABLE fresh")
    assert slow.value("TABLE copied") == 14.5


def test_strong_reads_its_own_transaction_through_dynamic_sql(live):
    live.run("""CREATE FUNCTION ask(text, OUT n numeric) LANGUAGE plpgsql STABLE
                AS 'BEGIN EXECUTE $1 INTO n; END'; SET freshet.consistency = strong""")
    with live.connection.transaction():
        live.run(ADD)
        assert live.value("SELECT ask(%s)", NORTH) == 13.5


def test_the_file_gives_a_login_its_defaults(live, start_proxy, stall, tmp_path):
    (tmp_path / "ini").write_text(
        "max_wait = 1h\n[role app]\nmax_wait = 20ms\nconsistency = session")
    own = Streams(start_proxy("--config", tmp_path / "ini").connect())
    assert own.value("SHOW freshet.max_wait") == "20ms"
    with stall():
        own.run(ADD)
        assert warns(own, NORTH) and "session's" in warnings(own)[0]
    (tmp_path / "ini").write_text("[role app]\nmax_wait = soon")
    assert "ini:2: invalid value" in run_program("--upstream", "", "--config",
                                                 tmp_path / "ini").stderr
