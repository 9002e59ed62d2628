"""Faults that other PostgreSQL proxies have shipped, each under the address of its report.

A proxy that has lost its place goes wrong at the next statement that it answers itself, so most of
these end with one.
"""

import contextlib
import struct
import threading
import time

import pytest

from harness.mock import cpu_seconds
from harness.wire import (COPY_DONE, FLUSH, SYNC, VERSION_3_0, Wire, answers, bind, brief, cancel,
                          cancel_request, copy_data, describe, execute, parse, query, run)

OURS = "SHOW STREAM TABLES"
COPY = "COPY source FROM STDIN"


def assert_in_step(wire):
    assert brief(wire.ask(query(OURS), run(OURS), SYNC, readies=2)) == "T C Z:I 1 2 C Z:I"
    assert wire.value("SELECT 'in step'") == b"in step"


def test_sync_during_copy_is_not_counted(wire, source):
    """github.com/pgbouncer/pgbouncer/pull/1025"""
    wire.send(run(COPY), SYNC)
    wire.until("G")
    assert brief(wire.ask(copy_data(b"4\n"), SYNC, COPY_DONE, SYNC)) == "C Z:I"
    assert_in_step(wire)


def test_sync_that_a_failed_copy_left_unread_is_answered(wire, source):
    """The other half of that: the server does answer a Sync if COPY fails before reading it."""
    wire.ask(query("CREATE VIEW unwritable AS SELECT DISTINCT n FROM source"))
    replies = wire.ask(run("COPY unwritable FROM STDIN"), SYNC, COPY_DONE, SYNC, query(OURS),
                       readies=3)
    assert brief(replies) == "1 2 G E:42809 Z:I Z:I T C Z:I"
    assert_in_step(wire)


def test_copy_done_after_a_copy_error(wire, source):
    """github.com/pgbouncer/pgbouncer/pull/1470"""
    assert brief(wire.ask(query(COPY), copy_data(b"bad\n"))) == "G E:22P02 Z:I"
    wire.send(copy_data(b"4\n"), COPY_DONE)
    assert_in_step(wire)


def test_earlier_ready_does_not_end_a_later_batch(wire):
    """github.com/pgbouncer/pgbouncer/issues/759"""
    wire.send(run("SELECT pg_sleep(0.05)"), SYNC, parse(OURS), describe("S"), FLUSH)
    assert brief(wire.until("T")) == "1 2 D C Z:I 1 t T"
    assert brief(wire.ask(bind(), execute(), SYNC)) == "2 C Z:I"
    assert_in_step(wire)


def test_newer_minor_version_is_negotiated(proxy, database, postgres):
    """github.com/pgbouncer/pgbouncer/pull/1007"""
    with Wire.open(proxy.port) as wire:
        first = wire.log_in(database.name, version=VERSION_3_0 + 9999)[0]
        newest = VERSION_3_0 + (2 if postgres.version >= 18 else 0)
        assert first == ("v", struct.pack("!II", newest, 0))
        assert_in_step(wire)


def test_cancel_adds_no_ready(proxy, wire, await_sleeper):
    """github.com/pgbouncer/pgbouncer/issues/141"""
    wire.send(query("SELECT pg_sleep(60)"), query(OURS))
    await_sleeper()
    cancel(proxy.port, wire.key)
    assert brief(wire.until("Z", 2)) == "T E:57014 Z:I T C Z:I"
    assert_in_step(wire)


def test_cancel_is_not_done_until_the_server_has_it(mock, mocked):
    """github.com/pgbouncer/pgbouncer/issues/245"""
    client, _ = mock.log_in(mocked.port)
    canceller = mock.enter_context(Wire.open(mocked.port))
    canceller.send(cancel_request(client.key))
    server = mock.accept()
    assert server.take(16) == cancel_request(client.key)
    canceller.socket.settimeout(0.2)
    with pytest.raises(TimeoutError):
        canceller.take(1)
    server.socket.close()
    canceller.socket.settimeout(20)
    assert canceller.until_closed() == []


@pytest.mark.parametrize("forget", ["DEALLOCATE ALL", "DISCARD ALL", "DEALLOCATE x"])
def test_deallocated_statement_is_gone(wire, forget):
    """github.com/pgbouncer/pgbouncer/issues/974"""
    wire.ask(parse(OURS, "x"), SYNC, query(forget), readies=2)
    assert brief(wire.ask(bind("x"), execute(), SYNC)) == "E:26000 Z:I"
    wire.ask(query("PREPARE x AS SELECT 'another'"))
    assert wire.ask(bind("x"), execute(), SYNC)[1].cells == [b"another"]


@pytest.mark.parametrize("sql", ["SELECT 1 WHERE false", OURS])
def test_flush_is_obeyed(wire, sql):
    """github.com/postgresml/pgcat/pull/953"""
    wire.send(parse(sql), describe("S"), FLUSH)
    assert brief(wire.until("T")) == "1 t T"
    wire.send(bind(), execute(), FLUSH)
    assert brief(wire.until("C")) == "2 C"
    assert brief(wire.ask(SYNC)) == "Z:I"


def test_own_error_undoes_and_skips_the_batch(wire, source):
    """github.com/postgresml/pgcat/pull/155"""
    insert = "INSERT INTO source VALUES (4)"
    replies = wire.ask(run(insert), run("REFRESH STREAM TABLE"), run(insert), query(insert), SYNC)
    assert brief(replies) == "1 2 C 1 2 E:42601 Z:I"
    assert wire.value("SELECT count(*) FROM source") == b"3"
    assert_in_step(wire)


def test_failed_statement_leaves_no_state_behind(wire):
    """github.com/pgdogdev/pgdog/pull/887"""
    wire.ask(parse("REFRESH STREAM TABLE missing", "x"), SYNC)
    for _ in range(2):
        wire.send(bind("x"), execute(), FLUSH)
        assert brief(wire.until("E")) == "2 E:42P01"
        assert brief(wire.ask(SYNC)) == "Z:I"
    assert_in_step(wire)


def test_full_socket_during_copy_costs_no_cpu(mock, mocked):
    """github.com/yandex/odyssey/issues/316"""
    for sender in mock.log_in(mocked.port):
        sender.socket.settimeout(0.2)
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                sender.send(copy_data(bytes(2**20)))
    before = cpu_seconds(mocked.pid)
    time.sleep(0.5)
    assert cpu_seconds(mocked.pid) - before < 0.1


def test_copy_data_is_never_taken_for_messages(wire):
    """github.com/yandex/odyssey/issues/554"""
    value = (query(OURS) + SYNC) * 10
    row = struct.pack("!HI", 1, len(value)) + value
    wire.ask(query("CREATE TABLE blobs (b bytea)"))
    wire.send(query("COPY blobs FROM STDIN (FORMAT binary)"),
              copy_data(b"PGCOPY\n\xff\r\n\0" + bytes(8)))
    for byte in copy_data(row):
        wire.send(bytes([byte]))
        time.sleep(0.0005)
    assert brief(wire.ask(copy_data(row * 999), COPY_DONE)) == "G C Z:I"
    assert wire.value(f"SELECT count(*) FROM blobs WHERE b = '\\x{value.hex()}'") == b"1000"
    assert_in_step(wire)


def test_every_pipelined_batch_is_answered(wire):
    """github.com/supabase/supabase/issues/50358"""
    batches = [run(OURS if n % 200 == 0 else f"SELECT {n}, repeat('x', 2000)") + SYNC
               for n in range(5000)]
    sender = threading.Thread(target=wire.send, args=batches)
    with contextlib.ExitStack() as stack:
        sender.start()
        stack.callback(sender.join)
        replies = wire.until("Z", len(batches))
    numbers = [int(reply.cells[0]) for reply in replies if reply.kind == "D"]
    assert numbers == [n for n in range(5000) if n % 200]
    assert_in_step(wire)


def test_transaction_status_is_the_servers(wire, source):
    """github.com/readysettech/readyset/issues/1037"""
    wire.ask(parse("BEGIN", "begin"), SYNC, bind("begin"), execute(), SYNC, readies=2)
    assert answers(wire.ask(query("CREATE STREAM TABLE s AS TABLE source"))) == "C Z:T"
    assert brief(wire.ask(query("DROP STREAM TABLE missing"))) == "E:42P01 Z:E"
    assert brief(wire.ask(run("COMMIT"), SYNC)) == "1 2 C Z:I"
    assert wire.value("SELECT to_regclass('s')") is None
