"""freshet.consistency: what a read waits for, and that nothing else waits."""

import concurrent.futures

import psycopg
import pytest

from engine.streams import REVENUE, Streams
from harness import wait_until
from harness.wire import SYNC, answers, bind, execute, parse, query, run
from writes.reading import ADD, NORTH, warnings


@pytest.mark.parametrize("capture", ["trigger", "proxy"])
def test_eight_connections_read_their_own_writes(streams, proxy, capture):
    streams.run("CREATE TABLE counts (id int PRIMARY KEY, client int, n int);"
                " INSERT INTO counts SELECT i, i % 8, 0 FROM generate_series(0, 79) i")
    streams.create("totals", "SELECT client, sum(n) FROM counts GROUP BY 1", f"capture = {capture}")

    def work(client):
        own = Streams(proxy.connect())
        own.connection.prepare_threshold = 0 if client % 2 else None
        for done in range(1, 1251):
            own.run("UPDATE counts SET n = n + 1 WHERE id = %s", client + 8 * (done % 10))
            assert own.value("SELECT sum FROM totals WHERE client = %s", client) == done
        assert not own.notices

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert streams.is_current("totals")


@pytest.mark.parametrize("capture", ["trigger", "proxy"])
@pytest.mark.parametrize("write", [
    "SELECT bump()", "CALL bump_twice()", "DO $$BEGIN PERFORM bump(); END$$",
    "DO $$BEGIN EXECUTE concat('DELETE FROM ', 'orders WHERE id = 1'); END$$",
    "DELETE FROM baskets", "UPDATE baskets SET id = 9", "INSERT INTO bells VALUES (1)",
    "UPDATE small_orders SET amount = 0", "TRUNCATE orders", "EXECUTE prepared_bump",
    "WITH gone AS (DELETE FROM orders RETURNING 1) SELECT count(*) FROM gone",
    'UPDATE public . U&"ord\\0065rs" SET amount = 1', "TABLE bumping",
    "BEGIN; DELETE FROM orders; PREPARE TRANSACTION 'p'|COMMIT PREPARED 'p'",
    "BEGIN|DELETE FROM orders|COMMIT AND CHAIN", "SELECT clear()",
])
def test_any_way_of_writing_counts(shop, write, capture):
    shop.run(f"""
        CREATE TABLE baskets (id int PRIMARY KEY); INSERT INTO baskets VALUES (1), (2);
        ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES baskets
            ON DELETE CASCADE ON UPDATE CASCADE;
        DELETE FROM baskets WHERE id = 2;
        CREATE FUNCTION bump() RETURNS int LANGUAGE sql AS '{ADD} RETURNING 1';
        CREATE PROCEDURE bump_twice() LANGUAGE plpgsql
            AS 'BEGIN PERFORM bump(); COMMIT; PERFORM bump(); END';
        CREATE FUNCTION ring() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM bump(); RETURN NULL; END';
        CREATE TABLE bells (n int);
        CREATE TRIGGER ring AFTER INSERT ON bells EXECUTE FUNCTION ring();
        CREATE VIEW small_orders AS SELECT * FROM orders WHERE amount < 5;
        CREATE FUNCTION clear() RETURNS void LANGUAGE sql AS 'TRUNCATE bells *, orders';
        CREATE VIEW bumping AS SELECT bump();
        PREPARE prepared_bump AS {ADD}""")
    shop.create(options=f"capture = {capture}")
    before = shop.run("TABLE revenue").fetchall()
    for part in write.split("|"):
        shop.run(part)
    assert shop.run("TABLE revenue").fetchall() != before
    assert shop.is_current() and not warnings(shop)


@pytest.mark.parametrize("read", [
    NORTH, "SELECT sum FROM northern", "SELECT north()", "EXECUTE prepared_north",
    'SELECT r.sum FROM customers c, public."revenue" r WHERE c.id = 1 AND r.region = c.region',
    "WITH n AS (TABLE northern) SELECT sum FROM n", "SELECT sum AS update FROM northern",
])
def test_any_way_of_reading_waits(live, stall, read):
    live.run(f"""CREATE VIEW northern AS {NORTH}; PREPARE prepared_north AS {NORTH};
                 CREATE FUNCTION north() RETURNS numeric LANGUAGE sql STABLE AS 'TABLE northern'""")
    assert live.value(read) == 12.5
    live.run("SET freshet.max_wait = '50ms'")
    live.notices.clear()
    with stall():
        live.run(ADD)
        assert live.value(read) == 12.5
    assert len(warnings(live)) == 1 and "freshet.max_wait" in warnings(live)[0]
    live.run("RESET freshet.max_wait")
    assert live.value(read) == 13.5


def test_statements_prepared_before_the_table_existed_count(shop, proxy, open_wire):
    wire = open_wire(proxy.port)
    shop.run("CREATE VIEW northern AS SELECT 0::numeric AS sum")
    wire.ask(parse(ADD, "write"), parse("TABLE northern", "read"), SYNC)
    shop.create(options="")
    shop.run(f"CREATE OR REPLACE VIEW northern AS {NORTH}; TABLE northern")
    shop.run("TABLE northern")
    for done in range(1, 20):
        replies = wire.ask(bind("write"), execute(), SYNC, bind("read"), execute(), SYNC, readies=2)
        assert float(replies[4].cells[0]) == 12.5 + done


@pytest.mark.parametrize("messages, readies", [
    (run(ADD) + SYNC + run(NORTH) + SYNC, 2),
    (query(ADD) + query(NORTH), 2),
    (run("BEGIN") + run(ADD) + run("COMMIT") + run(NORTH) + SYNC, 1),
    (query(f"BEGIN; {ADD}; COMMIT; {NORTH}"), 1),
    (query(ADD) + query("BEGIN ISOLATION LEVEL REPEATABLE READ") + query("SELECT 1 WHERE false")
     + query(NORTH) + query("COMMIT"), 5),
    (query(ADD) + run("BEGIN ISOLATION LEVEL SERIALIZABLE") + run(NORTH) + run("END") + SYNC, 2),
], ids=["pipeline", "queries", "one batch", "one string", "later in a snapshot", "first in one"])
def test_a_read_sent_right_behind_its_write_waits(live, proxy, open_wire, messages, readies):
    wire = open_wire(proxy.port)
    for done in range(1, 20):
        replies = wire.ask(messages, readies=readies)
        assert [float(r.cells[0]) for r in replies if r.kind == "D"] == [12.5 + done], replies
        assert not [r for r in replies if r.kind in "EN"]


def test_nothing_else_waits(live, stall, proxy):
    live.run("CREATE TABLE other (revenue int); CREATE STREAM TABLE others AS TABLE other")
    reader = Streams(proxy.connect())
    assert live.is_current()
    with stall():
        for own in (live, reader):
            own.run("SET freshet.max_wait = '15s'; SET statement_timeout = '20s'")
        live.run(ADD)
        live.run(ADD)
        live.run("INSERT INTO other (revenue) SELECT 1 FROM (SELECT 0, revenue FROM other) o")
        live.run("SELECT 1, revenue FROM other FOR UPDATE")
        live.run("CREATE VIEW northern AS TABLE revenue")
        reader.run("SET freshet.consistency = session")
        assert reader.value(NORTH) == 12.5
        live.run("SET freshet.consistency = eventual")
        assert live.value(NORTH) == 12.5
    assert not warnings(live) and not warnings(reader)


def test_waiters_share_one_refresh(live, stall, proxy):
    readers = [Streams(proxy.connect()) for _ in range(6)]
    live.run("CREATE TABLE refreshes ();"
             " CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql"
             " AS 'BEGIN INSERT INTO public.refreshes DEFAULT VALUES; RETURN NULL; END';"
             " CREATE TRIGGER counter AFTER UPDATE ON revenue EXECUTE FUNCTION count_it()")
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        with stall():
            for reader in readers:
                reader.run(ADD)
            reads = [pool.submit(reader.value, NORTH) for reader in readers]
        assert [read.result() for read in reads] == [18.5] * 6
    assert live.value("SELECT count(*) FROM refreshes") == 1


def test_a_wait_can_be_cancelled(live, stall):
    live.run("SET freshet.max_wait = '15s'")
    with stall(), concurrent.futures.ThreadPoolExecutor() as pool:
        live.run(ADD)
        read = pool.submit(live.value, NORTH)
        wait_until(lambda: live.connection.cancel() or read.done())
        assert isinstance(read.exception(), psycopg.errors.QueryCanceled)
    assert live.value(NORTH) == 13.5


def test_a_snapshot_that_is_too_old_gets_a_warning(live, stall):
    live.run("SET freshet.max_wait = '50ms'")
    with stall():
        live.run(ADD)
        live.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        live.run("UPDATE customers SET note = ''")
    assert live.value(NORTH) == 12.5
    assert "took its snapshot" in warnings(live)[0]


def test_a_transaction_does_not_wait_for_its_own_lock(live, stall):
    live.run("SET freshet.max_wait = '15s'; BEGIN; COMMIT")
    for _ in range(10):
        live.run(f"{ADD}; COMMIT; BEGIN; REFRESH STREAM TABLE revenue")
        assert live.is_current()
        live.run("ROLLBACK")
    assert not warnings(live)


def test_a_transaction_that_refreshed_a_table_reads_a_later_commit(live, proxy):
    live.run("BEGIN; REFRESH STREAM TABLE revenue")
    proxy.connect().execute(ADD)
    assert live.value(NORTH) == 13.5
    assert not warnings(live)


def test_a_failing_table_warns_or_fails_and_then_heals(shop):
    shop.create("inverse", "SELECT 1 / amount AS n FROM orders", "")
    shop.run("SET freshet.max_wait = '15s'; UPDATE orders SET amount = 0")
    assert shop.value("SELECT count(*) FROM inverse") == 3
    assert "failing" in warnings(shop)[0]
    shop.run("SET freshet.consistency = 'strong'")
    assert shop.error("TABLE inverse").sqlstate == "55000"
    shop.run("UPDATE orders SET amount = 1")
    wait_until(lambda: shop.about("status", "inverse") == "active")
    assert shop.is_current("inverse")


@pytest.mark.parametrize("way", ["set", "local", "function", "role", "options", "file"])
def test_strong_sees_what_anyone_committed(live, direct, admin, start_proxy, proxy, way, tmp_path):
    options = {}
    if way == "role":
        admin.execute(f"ALTER ROLE app IN DATABASE {admin.info.dbname}"
                      " SET freshet.consistency = strong")
    elif way == "options":
        options = {"options": "-c freshet.consistency=strong"}
    elif way == "file":
        (tmp_path / "ini").write_text("consistency = eventual\n[role app]\nconsistency = Strong")
        proxy = start_proxy("--config", tmp_path / "ini")
    reader = Streams(proxy.connect(**options))
    start = {"set": "SET freshet.consistency TO STRONG",
             "local": "BEGIN; SET LOCAL freshet.consistency = 'strong'",
             "function": "SELECT set_config('freshet.consistency', 'strong', false)"}
    reader.run(NORTH)
    reader.run(start.get(way, ""))
    assert reader.value("SHOW freshet.consistency").lower() == "strong"
    for done in range(1, 30):
        direct.execute(ADD)
        assert reader.value(NORTH) == 12.5 + done


def test_strong_fails_after_max_wait(live, stall, direct, proxy, open_wire):
    wire = open_wire(proxy.port)
    wire.ask(query("SET freshet.consistency = strong; SET freshet.max_wait = 30"))
    with stall():
        direct.execute(ADD)
        assert answers(wire.ask(query(NORTH))) == "E:57014 Z:I"
        assert answers(wire.ask(run("BEGIN"), run(NORTH), run("SELECT"), SYNC)) == (
            "1 2 C E:57014 Z:E")
    assert answers(wire.ask(query("ROLLBACK; SET freshet.max_wait = '1min'"))) == "C C Z:I"
    assert wire.value(NORTH) == b"13.5"


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_strong_reads_its_own_transaction(live, isolation):
    live.run("SET freshet.consistency = strong")
    assert live.is_current()
    live.run(f"BEGIN ISOLATION LEVEL {isolation}")
    live.run(ADD)
    assert live.value(NORTH) == 13.5
    live.run("SAVEPOINT s")
    assert live.run(f"{ADD}; {NORTH}").nextset() and live.value(NORTH) == 14.5
    live.run("ROLLBACK TO s")
    assert live.value(NORTH) == 13.5
    live.run("ROLLBACK")
    assert live.value(NORTH) == 12.5


@pytest.mark.parametrize("isolation, first", [
    ("READ COMMITTED", ""), ("REPEATABLE READ", ""), ("READ COMMITTED", "SELECT 1"),
    ("READ COMMITTED", "SELECT pg_current_xact_id()")])
def test_strong_takes_no_reader_for_a_writer_after_a_migration(
        live, proxy, direct, isolation, first):
    reader = Streams(proxy.connect())
    reader.run(f"BEGIN READ ONLY, ISOLATION LEVEL {isolation};"
               f" SET LOCAL freshet.consistency = strong; {first}")
    live.create("counted", "SELECT count(*) FROM orders", "")
    direct.execute(ADD)
    assert reader.value(NORTH) == 13.5


@pytest.mark.parametrize("work", ["INSERT INTO audit VALUES (1)", "CREATE TEMP TABLE scratch ()"])
def test_strong_needs_no_ownership_after_unrelated_work(make_role, live, proxy, direct, work):
    make_role("web")
    live.run("CREATE TABLE audit (n int); GRANT SELECT, INSERT ON audit, revenue TO web")
    reader = Streams(proxy.connect("web", options="-c freshet.consistency=strong"))
    reader.run(NORTH)
    reader.run(f"BEGIN; {work}")
    live.create("counted", "SELECT count(*) FROM orders", "")
    direct.execute(ADD)
    assert reader.value(NORTH) == 13.5


def test_strong_reads_what_its_own_transaction_defined(shop):
    shop.run("SET freshet.consistency = strong")
    with shop.connection.transaction(force_rollback=True):
        shop.create(options="")
        shop.run(f"CREATE VIEW northern AS {NORTH}")
        shop.run(ADD)
        assert shop.value("TABLE northern") == 13.5


def test_strong_is_refused_with_proxy_capture(shop):
    shop.create(options="capture = proxy")
    shop.run("SET freshet.consistency = strong")
    error = shop.error(NORTH)
    assert error.sqlstate == "0A000" and "proxy" in error.message_detail


def test_a_standby_never_waits_and_refuses_strong(live, postgres, database, start_postgres,
                                                  start_proxy):
    standby = start_postgres(standby_of=postgres.dsn())
    relay = start_proxy("--upstream", standby.dsn("service", database.name))
    reader = Streams(relay.connect())
    assert reader.value(NORTH) == 12.5
    reader.run("SET freshet.consistency = strong")
    assert "standby" in reader.error(NORTH).message_detail
    assert reader.value("SELECT count(*) FROM orders") == 3


def test_only_continuous_differential_tables_are_waited_for(shop, stall):
    shop.create("timed", REVENUE, "schedule = '1h'")
    shop.create("whole", REVENUE, "refresh_mode = full")
    shop.run("SET freshet.max_wait = '15s'")
    with stall("timed"), stall("whole"):
        shop.run(ADD)
        assert shop.value("SELECT sum(sum) FROM (TABLE timed UNION ALL TABLE whole) t") == 39


def test_bad_values_are_refused(live):
    assert (live.value("SHOW freshet.consistency"), live.value("SHOW freshet.max_wait")) == (
        "application", "5s")
    for statement in ["SET freshet.consistency = 'weak'", "SET LOCAL freshet.max_wait TO soon"]:
        assert live.error(statement).sqlstate == "22023"
    live.run("SELECT set_config('freshet.consistency', 'weak', false)")
    assert "'strong'" in live.error(NORTH).message_hint
    live.run("SET freshet.consistency TO DEFAULT")
    assert live.value(NORTH) == 12.5
