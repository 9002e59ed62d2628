"""Sessions that wait hold no thread, and a shortage of anything ends nothing else."""

import contextlib
import os
import re
import resource
import signal
import socket
from pathlib import Path

from harness import wait_until
from harness.wire import TLS_REQUEST, Wire, answers, brief, query, startup

CROWD = 20  # more than any pool has threads


def status(proxy, field):
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{proxy.pid}/status").read_text())[0])


def count_lock_waits(admin):
    return admin.execute("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
                         " AND datname = current_database()").fetchone()[0]


def test_unfinished_logins_take_no_thread(start_proxy, mock, proxy_identity):
    proxy = start_proxy(*mock.flags(), *proxy_identity.proxy_flags())
    mock.log_in(proxy.port)
    before = status(proxy, "Threads")
    for _ in range(CROWD):
        mock.enter_context(Wire.open(proxy.port))
        handshaking = mock.enter_context(Wire.open(proxy.port))
        handshaking.send(TLS_REQUEST)
        assert handshaking.take(1) == b"S"
        mock.begin(proxy.port)  # the server does not answer
    mock.log_in(proxy.port)
    assert status(proxy, "Threads") <= before + 2  # the scheduler's come and go


def test_commands_that_wait_for_a_lock_leave_threads_for_its_holder(
        proxy, wire, open_wire, source, admin):
    wire.ask(query("CREATE STREAM TABLE s AS TABLE source"))
    wire.ask(query("BEGIN; INSERT INTO source VALUES (4); REFRESH STREAM TABLE s"))
    waiters = [open_wire(proxy.port) for _ in range(CROWD)]
    for waiter in waiters:
        waiter.send(query("REFRESH STREAM TABLE s"))
    wait_until(lambda: count_lock_waits(admin) >= CROWD)
    assert answers(wire.ask(query("REFRESH STREAM TABLE s; COMMIT"))) == "C C Z:I"
    assert {answers(waiter.until()) for waiter in waiters} == {"C Z:I"}


def test_commands_queue_if_no_thread_can_start_and_logins_with_no_stack_are_refused(
        proxy, open_wire, source):
    wires = [open_wire(proxy.port) for _ in range(4)]
    with contextlib.ExitStack() as stack:  # leaves a spare stack for each
        logins = [stack.enter_context(Wire.open(proxy.port)) for _ in wires]
        for login in logins:
            login.send(TLS_REQUEST)
            assert login.take(1) == b"N"
        for login in logins:
            login.socket.shutdown(socket.SHUT_WR)
            login.until_closed()
    limits = resource.prlimit(proxy.pid, resource.RLIMIT_AS)
    room = (status(proxy, "VmSize") + 4096) * 1024
    resource.prlimit(proxy.pid, resource.RLIMIT_AS, (room, limits[1]))
    for wire in wires:
        wire.send(query("SHOW STREAM TABLES"))
    assert {answers(wire.until()) for wire in wires} == {"T C Z:I"}

    with contextlib.ExitStack() as stack:
        newcomers = [stack.enter_context(Wire.open(proxy.port)) for _ in range(50)]
        assert brief(newcomers[-1].until_closed()) == "E:53200"
        assert wires[0].value("SELECT sum(n) FROM source") == b"6"
    resource.prlimit(proxy.pid, resource.RLIMIT_AS, limits)
    assert open_wire(proxy.port).value("SELECT 1") == b"1"


def test_sigint_ends_parked_sessions(proxy, wire, open_wire, source, admin, database):
    wire.ask(query("CREATE STREAM TABLE s AS TABLE source"))
    subscriber, locked_out = open_wire(proxy.port), open_wire(proxy.port)
    subscriber.send(query("SUBSCRIBE s WITH (snapshot = false)"))
    subscriber.until("H")
    wire.ask(query("BEGIN; LOCK source"))
    locked_out.send(query("CREATE STREAM TABLE t AS TABLE source"))
    wait_until(lambda: count_lock_waits(admin))
    with Wire.open(proxy.port) as logging_in:
        logging_in.send(startup(user="app", database=database.name))
        logging_in.until("R")
        os.kill(proxy.pid, signal.SIGINT)
        assert logging_in.until_closed() == []
    assert brief(subscriber.until_closed()) == "E:57P01"
    assert brief(locked_out.until_closed()) == "E:57P01"
    proxy.wait()


def test_it_works_without_epoll(start_proxy, open_wire, source):
    proxy = start_proxy(env={"EVENT_NOEPOLL": "1"})
    wire = open_wire(proxy.port)
    wire.ask(query("CREATE STREAM TABLE s AS SELECT sum(n) FROM source"))
    wire.ask(query("INSERT INTO source VALUES (4)"))
    assert wire.value("TABLE s") == b"10"
    assert len(wire.value(f"SELECT '{'x' * 2**23}'")) == 2**23
    assert not [file for file in Path(f"/proc/{proxy.pid}/fd").iterdir()
                if "eventpoll" in os.path.realpath(file)]
