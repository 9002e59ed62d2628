"""SUBSCRIBE."""

import collections
import concurrent.futures
import random
import signal
import subprocess

import psycopg
import pytest

from engine.streams import Streams
from harness import wait_until
from harness.postgres import SUPERUSER
from harness.wire import SYNC, answers, cancel, query, run


def next_change(wire):
    reply = wire.receive()
    assert reply.kind == "d", reply
    number, weight, *row = reply.body.decode().rstrip("\n").split("\t")
    return int(number), int(weight), tuple(row)


def subscribe(wire, statement="SUBSCRIBE revenue"):
    wire.send(query(statement))
    assert wire.receive().kind == "H"
    return wire


def parked_since(streams, application):
    """When the subscriber last spoke to the server, if it has been quiet for a moment."""
    return streams.value(
        "SELECT max(state_change) FROM pg_stat_activity WHERE application_name = %s"
        " AND datname = current_database() AND query = 'COMMIT' AND state = 'idle'"
        " AND backend_xmin IS NULL AND state_change < clock_timestamp() - interval '0.3 s'",
        application)


@pytest.mark.parametrize("mode", ["auto", "immediate", "full"])
def test_replaying_it_reproduces_the_table_under_concurrent_writes(
        shop, proxy, database, open_wire, mode):
    shop.create(query="SELECT customer % 3 AS c, amount FROM orders",
                options=f"refresh_mode = {mode}")

    def write(client):
        generator, own = random.Random(client), database.connect()
        for _ in range(300):
            own.execute(generator.choice([
                "INSERT INTO orders VALUES ({}, {}, 1) ON CONFLICT (id) DO UPDATE SET amount = 2",
                "DELETE FROM orders WHERE id = {} AND {} > 0",
                "UPDATE orders SET amount = 3 WHERE id = {} AND {} > 0; SELECT pg_sleep(0.01)",
            ]).format(generator.randint(1, 30), generator.randint(1, 9)))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, client) for client in range(2)]
        wires = []
        for _ in range(3):
            shop.run("SELECT pg_sleep(0.2)")
            wires.append(subscribe(open_wire(proxy.port),
                                   "SUBSCRIBE revenue WITH (snapshot = true)"))
        for writer in writers:
            writer.result()
    shop.run("REFRESH STREAM TABLE revenue")
    shop.run("INSERT INTO orders VALUES (99, 0, 99)")
    shop.run("REFRESH STREAM TABLE revenue")
    expected = collections.Counter(shop.run("SELECT c::text, amount::text FROM revenue"))
    for wire in wires:
        rows, last = collections.Counter(), 0
        while not rows["0", "99"]:
            number, weight, row = next_change(wire)
            rows[row] += weight
            assert number >= last and rows[row] >= 0
            last = number
        assert +rows == expected


def test_without_a_snapshot_only_changes_come(shop, proxy, open_wire):
    shop.create()
    wire = open_wire(proxy.port)
    wire.send(run("subscribe public.revenue with (snapshot => off)"), SYNC)
    assert answers(wire.until("H")) == "1 2 H"
    shop.run("BEGIN; UPDATE orders SET amount = 0; REFRESH STREAM TABLE revenue; ROLLBACK")
    shop.run("UPDATE orders SET amount = 1 WHERE id = 3; REFRESH STREAM TABLE revenue")
    number = shop.about("refreshes")
    assert [next_change(wire), next_change(wire)] == [
        (number, -1, ("south", "1", "7")), (number, 1, ("south", "1", "1"))]
    shop.run("TRUNCATE revenue")
    assert [next_change(wire)[1] for _ in range(2)] == [-1, -1]
    cancel(proxy.port, wire.key)
    assert answers(wire.until()) == "E:57014 Z:I"
    assert wire.value("SELECT count(*) FROM freshet.subscribers") == b"0"


def test_a_cancel_request_that_is_slow_to_arrive_spares_the_cleanup(
        shop, proxy, open_wire, postgres, database):
    shop.create()
    wire = subscribe(open_wire(proxy.port), "SUBSCRIBE revenue WITH (snapshot = false)")
    holder = database.connect(SUPERUSER, autocommit=False)
    holder.execute("SELECT FROM freshet.subscribers FOR KEY SHARE")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        postgres.process.send_signal(signal.SIGSTOP)  # the postmaster takes cancel requests
        try:
            cancelling = pool.submit(cancel, proxy.port, wire.key)
            shop.run("SELECT pg_sleep(0.2)")
            shop.run("UPDATE orders SET amount = 1; REFRESH STREAM TABLE revenue")
            shop.run("SELECT pg_sleep(1)")
        finally:
            postgres.process.send_signal(signal.SIGCONT)
        cancelling.result()
    holder.commit()
    assert answers(wire.until()).endswith("E:57014 Z:I")
    assert wire.value("SELECT count(*) FROM freshet.subscribers") == b"0"


def test_rows_are_printed_as_the_subscribers_settings_say(streams, proxy, open_wire):
    streams.run("CREATE TABLE t (at date, f float8, s text, a int[], j json)")
    streams.create("copy", "TABLE t", "")
    wire = subscribe(open_wire(proxy.port, DateStyle="German"), "SUBSCRIBE copy")
    streams.run(
        """INSERT INTO t VALUES ('2020-02-03', 0.1::float8 + 0.2, E'a\\t"(é', '{1,NULL}', NULL)""")
    assert next_change(wire)[2] == (
        "03.02.2020", "0.30000000000000004", 'a\\t"(é', "{1,NULL}", "\\N")


def test_psql_and_a_driver_read_it(shop, proxy, postgres, open_wire):
    shop.create()
    driver = proxy.connect()
    with pytest.raises(psycopg.errors.QueryCanceled):
        with driver.cursor().copy("SUBSCRIBE revenue") as copy:
            assert {copy.read_row()[2] for _ in range(2)} == {"north", "south"}
            driver.cancel()
            copy.read_row()
    with open_wire(proxy.port) as leaving:
        subscribe(leaving)
    wait_until(lambda: shop.value("SELECT count(*) = 0 FROM freshet.subscribers"))
    psql = subprocess.Popen([postgres.bin / "psql", "-X", proxy.dsn(), "-c", "SUBSCRIBE revenue"],
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: parked_since(shop, "psql"))
    shop.run("DROP STREAM TABLE revenue")
    output, errors = psql.communicate(timeout=20)
    assert "1\t1\tnorth\t2\t12.5" in output and "dropped" in errors


def test_a_stalled_subscriber_holds_up_nothing_and_is_cut_off(shop, proxy, start_proxy, open_wire):
    proxy.stop()
    limited = start_proxy("--max-backlog", "1000")
    own = Streams(limited.connect())
    own.create("wide", "SELECT id, amount, repeat('x', 20000) FROM orders",
               "refresh_mode = differential")
    wire = subscribe(open_wire(limited.port), "SUBSCRIBE wide")
    own.run("INSERT INTO orders SELECT i, 1, 1 FROM generate_series(10, 1000) i")
    assert own.is_current("wide")
    wait_until(lambda: own.value("SELECT taking > taken FROM freshet.subscribers"))
    own.run("UPDATE orders SET amount = 2")
    assert own.is_current("wide")
    wait_until(lambda: own.value("SELECT count(*) = 0 FROM freshet.subscribers"))
    wait_until(lambda: own.value('SELECT count(*) = 0 FROM "freshet_app#mail".outbox'))
    assert "too far behind" in wire.until("E")[-1].fields["M"]


def test_it_shows_a_role_only_what_it_may_select(make_role, shop, proxy, open_wire):
    make_role("reader")
    shop.create()
    wire = open_wire(proxy.port, user="reader")
    for grant in ["SELECT 1", "GRANT SELECT (region) ON revenue TO reader",
                  "GRANT SELECT ON revenue TO reader;"
                  " ALTER TABLE revenue ENABLE ROW LEVEL SECURITY"]:
        shop.run(grant)
        assert answers(wire.ask(query("SUBSCRIBE revenue"))) == "E:42501 Z:I"
    shop.run("ALTER TABLE revenue DISABLE ROW LEVEL SECURITY")
    subscribe(wire)
    assert {next_change(wire)[2][0] for _ in range(2)} == {"north", "south"}
    reader = Streams(proxy.connect("reader"))
    assert reader.error('TABLE "freshet_app#mail".outbox').sqlstate == "42501"
    shop.run("REVOKE SELECT ON revenue FROM reader; DELETE FROM orders;"
             " REFRESH STREAM TABLE revenue")
    assert answers(wire.until()) == "E:42501 Z:I"


def test_an_idle_subscriber_leaves_the_server_alone_and_outlasts_its_idle_timeout(
        shop, proxy, open_wire):
    shop.create(options="")
    wire = subscribe(open_wire(proxy.port, application_name="idler", idle_session_timeout="200"),
                     "SUBSCRIBE revenue WITH (snapshot = false)")
    wait_until(lambda: parked_since(shop, "idler"))
    shop.run("DELETE FROM orders WHERE id = 3")
    assert next_change(wire)[1:] == (-1, ("south", "1", "7"))
    wait_until(lambda: parked_since(shop, "idler"))
    shop.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
             " WHERE application_name = 'idler' AND datname = current_database()")
    assert answers(wire.until_closed()) == "E:57P01"


def test_changes_come_through_a_proxy_that_does_not_serve_the_database(
        shop, start_proxy, open_wire):
    shop.create()
    other = start_proxy("--databases", "postgres")
    wire = subscribe(open_wire(other.port), "SUBSCRIBE revenue WITH (snapshot = false)")
    for amount in range(3):
        shop.run(f"UPDATE orders SET amount = {amount} WHERE id = 3; REFRESH STREAM TABLE revenue")
        assert [next_change(wire)[2] for _ in range(2)][1] == ("south", "1", str(amount))


def test_bad_subscriptions_are_refused(shop):
    shop.create()
    for statement, sqlstate in [("SUBSCRIBE orders", "42809"), ("SUBSCRIBE missing", "42P01"),
                                ("SUBSCRIBE revenue WITH (snapshot = maybe)", "22023"),
                                ("SUBSCRIBE revenue WITH (other = 1)", "42601"),
                                ("BEGIN; SUBSCRIBE revenue", "25001")]:
        assert shop.error(statement).sqlstate == sqlstate


def test_a_refresh_is_on_disk_before_it_is_sent(shop, proxy, open_wire):
    shop.create()
    wire = subscribe(open_wire(proxy.port), "SUBSCRIBE revenue WITH (snapshot = false)")
    shop.run("SET synchronous_commit = off; DELETE FROM orders WHERE id = 1")
    with shop.connection.transaction():
        shop.run("REFRESH STREAM TABLE revenue")
        written = shop.value("SELECT pg_current_wal_insert_lsn()")
    next_change(wire)
    assert shop.value("SELECT pg_current_wal_flush_lsn() > %s", written)
