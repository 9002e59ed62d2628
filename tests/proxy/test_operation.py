"""Limits, stopping, takeover, failover, the log, and memory."""

import concurrent.futures
import contextlib
import json
import os
import resource
import signal
import threading

import psycopg
import pytest

from harness import PASSWORD, reserve_port, run_program, wait_until
from harness.mock import kb_grown_by_slow_reader, kb_per_idle_connection
from harness.postgres import SUPERUSER
from harness.wire import SYNC, TLS_REQUEST, Wire, brief, cancel, query, run, startup

# ASan's store of freed memory would count as the program's.
FREES_AT_ONCE = {"ASAN_OPTIONS": "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"}


def can_connect(proxy):
    try:
        return proxy.connect()
    except psycopg.OperationalError:
        return None


def test_connection_limit(start_proxy, open_wire, await_sleeper):
    proxy = start_proxy("--max-connections", 2)
    first, second = open_wire(proxy.port), proxy.connect()
    with pytest.raises(psycopg.OperationalError, match="too many(.|\n)*max_connections is 2"):
        proxy.connect()
    first.send(query("SELECT pg_sleep(60)"))
    await_sleeper()
    cancel(proxy.port, first.key)  # takes no place
    assert brief(first.until()) == "T E:57014 Z:I"
    second.close()
    wait_until(lambda: can_connect(proxy))


def test_login_timeout_ends_only_unfinished_logins(start_proxy, open_wire, proxy_identity):
    proxy = start_proxy("--login-timeout", 2, *proxy_identity.proxy_flags())
    finished = open_wire(proxy.port)
    with Wire.open(proxy.port) as silent, Wire.open(proxy.port) as no_password, \
            Wire.open(proxy.port) as no_handshake:
        no_password.send(startup(user="app"))
        no_handshake.send(TLS_REQUEST)
        assert brief(silent.until_closed()) == "E:57014"
        assert brief(no_password.until_closed()) == "R E:57014"
        assert no_handshake.take(1) == b"S" and no_handshake.until_closed() == []
    assert finished.value("SELECT 1") == b"1"


def test_running_out_of_files_turns_clients_away_for_a_while(proxy, conn):
    most = len(os.listdir(f"/proc/{proxy.pid}/fd")) + 10
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(Wire.open(proxy.port))
        proxy.wait_for_log("Too many open files")
        assert conn.execute("SELECT 1").fetchone() == (1,)
    wait_until(lambda: can_connect(proxy))
    assert proxy.log().count("could not accept") < 30  # it paused after each, and did not spin


def test_several_loops_serve_at_once(start_proxy, postgres, source, tmp_path):
    (tmp_path / "script").write_text("SELECT sum(n) FROM source;\nSHOW STREAM TABLES;\n")
    report = postgres.tool("pgbench", "-n", "-c12", "-j2", "-t20", "-Mprepared",
                           "-f", tmp_path / "script", start_proxy("--threads", 4).dsn())
    assert "processed: 240/240" in report


def test_sigterm_lets_transactions_finish(proxy, open_wire, source, direct):
    idle, in_block, in_pipeline = (open_wire(proxy.port) for _ in range(3))
    in_block.ask(query("BEGIN; INSERT INTO source VALUES (4)"))
    in_pipeline.send(run("INSERT INTO source VALUES (5)"))
    os.kill(proxy.pid, signal.SIGTERM)
    assert brief(idle.until_closed()) == "E:57P01"
    with pytest.raises(ConnectionRefusedError):
        Wire.open(proxy.port)

    in_pipeline.send(SYNC)
    assert brief(in_pipeline.until_closed()) == "1 2 C Z:I E:57P01"
    assert brief(in_block.ask(query("SHOW STREAM TABLES"))) == "T C Z:T"
    in_block.send(query("COMMIT"))
    assert brief(in_block.until_closed()) == "C Z:I E:57P01"
    proxy.wait()
    assert direct.execute("SELECT sum(n) FROM source").fetchone() == (15,)


def test_drain_has_a_time_limit(start_proxy, open_wire):
    proxy = start_proxy("--drain-timeout", 1)
    wire = open_wire(proxy.port)
    wire.ask(query("BEGIN"))
    os.kill(proxy.pid, signal.SIGTERM)
    assert brief(wire.until_closed()) == "E:57P01"
    proxy.wait()


def test_takeover_refuses_no_connection(start_proxy, database):
    def keep_connecting():
        while not done.is_set():
            with psycopg.connect(proxy.dsn(), autocommit=True) as connection:
                served.append(connection.execute("SELECT 1").fetchone())

    proxy = start_proxy()
    served, done = [], threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as threads, contextlib.ExitStack() as stack:
        stack.callback(done.set)
        clients = [threads.submit(keep_connecting) for _ in range(3)]
        for _ in range(3):
            before = len(served)
            wait_until(lambda: len(served) > before + 5 or any(c.done() for c in clients))
            predecessor, proxy = proxy, start_proxy("--takeover", port=proxy.port)
            predecessor.wait()
    assert [client.exception() for client in clients] == [None] * 3


def test_predecessor_keeps_its_work_which_can_be_cancelled(proxy, wire, start_proxy, await_sleeper):
    wire.send(query("SELECT pg_sleep(60)"))
    await_sleeper()
    start_proxy("--takeover", port=proxy.port)
    proxy.wait_for_log("draining")
    cancel(proxy.port, wire.key)
    assert brief(wire.until_closed()) == "T E:57014 Z:I E:57P01"
    proxy.wait()


def test_failed_successor_leaves_its_predecessor_serving(proxy, database, postgres):
    taken = f"127.0.0.1:{proxy.port}"
    result = run_program("--upstream", database.dsn(), "--listen", taken)
    assert result.returncode == 1 and "use --takeover" in result.stderr
    result = run_program("--upstream", database.dsn(), "--takeover",
                         "--listen", f"{taken},127.0.0.1:{postgres.port}")
    assert result.returncode == 1 and "Address already in use" in result.stderr
    assert can_connect(proxy) and "draining" not in proxy.log()


def test_unreachable_server_is_named_and_tried_again(proxy, wire, postgres):
    postgres.stop()
    assert brief(wire.until_closed()) == "E:57P01"
    with pytest.raises(psycopg.OperationalError,
                       match=f"server at 127.0.0.1:{postgres.port}: Connection refused"):
        proxy.connect()
    proxy.stop()
    proxy.start()
    postgres.start()
    assert can_connect(proxy)


def test_dead_host_is_passed_over(start_proxy, database, postgres):
    upstream = database.dsn("service", host="127.0.0.1,127.0.0.1",
                            port=f"{reserve_port()},{postgres.port}")
    assert can_connect(start_proxy("--upstream", upstream))


def test_clients_and_refreshes_follow_a_failover(start_postgres, start_proxy):
    def port_reached():
        return proxy.connect().execute("SELECT inet_server_port()").fetchone()[0]

    primary = start_postgres()
    database = primary.create_database()
    standby = start_postgres(standby_of=start_proxy(database=database).dsn(SUPERUSER))
    proxy = start_proxy("--upstream", database.dsn(
        "service", host="127.0.0.1,127.0.0.1", port=f"{standby.port},{primary.port}",
        target_session_attrs="read-write"), database=database)
    assert port_reached() == primary.port
    proxy.connect().execute("CREATE TABLE t (n int); CREATE STREAM TABLE s AS TABLE t")

    primary.stop()
    with pytest.raises(psycopg.OperationalError, match="suits target_session_attrs"):
        proxy.connect()
    with standby.connect() as admin:
        admin.execute("SELECT pg_promote()")
    connection = wait_until(lambda: can_connect(proxy))
    assert port_reached() == standby.port
    connection.execute("INSERT INTO t VALUES (7)")
    wait_until(lambda: connection.execute("TABLE s").fetchall() == [(7,)], what="a refresh")


def test_json_log_is_valid_whatever_names_hold(start_proxy):
    proxy = start_proxy("--log-format", "json", env={'FRESHET_"\\\n\udcffé': "1"})
    proxy.stop()
    events = [json.loads(line) for line in proxy.log().splitlines()]
    assert all(set(event) == {"time", "level", "message"} for event in events)
    assert events[0]["level"] == "warning" and 'FRESHET_"\\ ?é' in events[0]["message"]


def test_log_holds_no_password_or_parameter(proxy, conn):
    conn.execute("SELECT %s", ["private"])
    for sql in ["SELECT 'private'::int", "CREATE STREAM TABLE s AS SELECT 'private'::int"]:
        with pytest.raises(psycopg.DataError):
            conn.execute(sql)
    with pytest.raises(psycopg.OperationalError):
        proxy.connect(password="private")
    proxy.stop()
    assert "private" not in proxy.log() and PASSWORD not in proxy.log()


def test_idle_connections_take_little_memory(start_proxy, mock):
    assert kb_per_idle_connection(mock, start_proxy(*mock.flags(), env=FREES_AT_ONCE), 1000) < 16


@pytest.mark.parametrize("row_size", [100, 2**27], ids=["small rows", "huge rows"])
def test_memory_stays_flat_for_a_slow_reader(start_proxy, mock, row_size):
    proxy = start_proxy(*mock.flags(), env=FREES_AT_ONCE)
    assert kb_grown_by_slow_reader(mock, proxy, row_size, 2**30) < 8 * 1024
