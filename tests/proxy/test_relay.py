"""The parts of the protocol that the proxy only passes on."""

import hashlib
import os
import signal
import socket
import struct

import pytest

from harness import reserve_port
from harness.mock import AUTHENTICATION_OK, READY
from harness.postgres import SUPERUSER
from harness.wire import (SYNC, VERSION_3_0, Wire, bind, brief, cancel, execute, message, parse,
                          query, run, startup)


def test_copy_both_ways(conn):
    data = b"".join(b"%d\t%s\n" % (n, b"x" * (n % 300)) for n in range(50_000))
    conn.execute("CREATE TABLE copied (n int, filler text)")
    with conn.cursor().copy("COPY copied FROM STDIN") as copy:
        for start in range(0, len(data), 70_001):
            copy.write(data[start:start + 70_001])
    with conn.cursor().copy("COPY (TABLE copied ORDER BY n) TO STDOUT") as copy:
        assert b"".join(copy) == data


def test_notification_reaches_an_idle_client(wire, direct):
    wire.ask(query("LISTEN news"))
    direct.execute("NOTIFY news, 'hello'")
    assert wire.receive().body.endswith(b"news\0hello\0")


def test_notification_is_not_lost_during_a_stream_table_statement(wire, source):
    wire.ask(query("LISTEN news"))
    replies = wire.ask(run("NOTIFY news"), query("CREATE STREAM TABLE s AS TABLE source"))
    assert sorted(reply.kind for reply in replies if reply.kind != "N") == sorted("12CACZ")


def test_function_call(wire):
    absolute = int(wire.value("SELECT 'abs(int)'::regprocedure::oid"))
    replies = wire.ask(message("F", struct.pack("!IHHI2sH", absolute, 0, 1, 2, b"-7", 0)),
                       query("SHOW STREAM TABLES"), readies=2)
    assert brief(replies) == "V Z:I T C Z:I"
    assert replies[0].body.endswith(b"7")


def test_messages_longer_than_are_inspected(wire):
    value = b"0123456789" * 1_800_000
    assert wire.value(b"SELECT md5('%s')" % value) == hashlib.md5(value).hexdigest().encode()
    replies = wire.ask(parse("SHOW STREAM TABLES", "ours"), parse("SELECT $1::text"),
                       bind(values=[value]), execute(), bind("ours"), execute(), SYNC)
    assert brief(replies) == "1 1 2 D C 2 C Z:I"
    assert replies[3].cells == [value]


def test_client_that_stops_sending_still_gets_its_results(wire):
    wire.send(query("SELECT pg_sleep(0.1)"), query("SHOW STREAM TABLES"), query("SELECT 1"))
    wire.socket.shutdown(socket.SHUT_WR)
    assert brief(wire.until_closed()) == "T D C Z:I T C Z:I T D C Z:I"


@pytest.mark.parametrize("reset", [False, True], ids=["close", "reset"])
@pytest.mark.parametrize("closer", [0, 1], ids=["client", "server"])
def test_end_that_arrives_with_the_last_data_is_noticed(mock, mocked, closer, reset):
    pair = mock.log_in(mocked.port)
    os.kill(mocked.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, mocked.pid, os.WSTOPPED)
    pair[closer].send(message("d", b"last"))
    pair[closer].socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
    pair[closer].socket.close()
    os.kill(mocked.pid, signal.SIGCONT)
    assert pair[1 - closer].until_closed() == [("d", b"last")]


@pytest.mark.parametrize("encoding, codec, text", [
    ("LATIN1", "latin1", "café"), ("SJIS", "shift_jis", "表ソ"), ("GB18030", "gb18030", "乗𠀀"),
    ("WIN1251", "cp1251", "поток")])
def test_client_encoding(proxy, open_wire, direct, source, encoding, codec, text):
    wire = open_wire(proxy.port, client_encoding=encoding)
    assert wire.value(f"SELECT '{text}'".encode(codec)) == text.encode(codec)
    sql = f"CREATE STREAM TABLE {text} AS SELECT n, E'{text}' AS \"{text}\" FROM source"
    assert brief(wire.ask(query(sql.encode(codec)))) == "C Z:I"
    direct.execute("INSERT INTO source VALUES (4)")
    assert brief(wire.ask(run(f"REFRESH STREAM TABLE {text}".encode(codec)), SYNC)) == "1 2 C Z:I"
    assert direct.execute(f"SELECT {text} FROM {text} WHERE n = 4").fetchall() == [(text,)]
    assert text.encode(codec) in wire.ask(query("SHOW STREAM TABLES"))[1].cells[0]
    for sql in (f"DROP STREAM TABLE {text}2", f"CREATE STREAM TABLE s AS TABLE {text}2"):
        assert f'"{text}2" does not'.encode(codec) in wire.ask(query(sql.encode(codec)))[0].body


def test_protocol_3_2_is_negotiated_as_by_the_server(proxy, postgres, database, await_sleeper):
    with Wire.open(postgres.port) as direct, Wire.open(proxy.port) as wire:
        expected = direct.log_in(database.name, version=VERSION_3_0 + 2)
        replies = wire.log_in(database.name, version=VERSION_3_0 + 2)
        assert (brief(replies), replies[0]) == (brief(expected), expected[0])
        assert len(wire.key) == (36 if postgres.version >= 18 else 8)
        wire.send(query("SELECT pg_sleep(60)"))
        await_sleeper()
        cancel(proxy.port, wire.key)
        assert brief(wire.until()) == "T E:57014 Z:I"


def test_one_negotiation_tells_of_what_the_proxy_and_the_server_decline(mock, mocked):
    client = mock.enter_context(Wire.open(mocked.port))
    client.send(startup(VERSION_3_0 + 9999, user="app", **{"_pq_.future": "on"}))
    server = mock.accept()
    assert server.take_packet() == startup(VERSION_3_0 + 2, user="app")[4:]
    server.send(message("v", struct.pack("!II", VERSION_3_0, 0)), AUTHENTICATION_OK, READY)
    replies = client.until()
    assert brief(replies) == "v R Z:I"
    assert replies[0].body == struct.pack("!II", VERSION_3_0, 1) + b"_pq_.future\0"


def test_logical_replication(proxy, postgres, admin, direct, source):
    dsn, slot = proxy.dsn(SUPERUSER), admin.info.dbname
    direct.execute("CREATE PUBLICATION everything FOR TABLE source")
    postgres.tool("pg_recvlogical", "-d", dsn, "-S", slot, "--create-slot", "-P", "pgoutput")
    direct.execute("INSERT INTO source VALUES (424242)")
    (end,) = admin.execute("SELECT pg_current_wal_lsn()").fetchone()
    changes = postgres.tool("pg_recvlogical", "-d", dsn, "-S", slot, "--start", "-f-", "-E", end,
                            "-o", "proto_version=1", "-o", "publication_names=everything",
                            errors="replace")
    assert "424242" in changes


def test_ipv6_on_both_legs(start_secure):
    port = reserve_port()
    proxy = start_secure("--listen", f"[::1]:{port}", host="::1")
    connection = proxy.connect(host="::1", port=port)
    assert connection.execute("SELECT host(inet_client_addr())").fetchone() == ("::1",)


def test_unix_sockets_on_both_legs(start_proxy, database, postgres, tmp_path_factory):
    directory = tmp_path_factory.mktemp("s")
    proxy = start_proxy("--listen", f"{directory}:7432, 127.0.0.1:{reserve_port()}",
                        "--upstream", database.dsn("service", host=postgres.directory))
    connection = proxy.connect(host=directory, port=7432)
    assert connection.execute("SELECT inet_client_addr()").fetchone() == (None,)
    proxy.kill()
    proxy.start()  # over the file that was left behind
    assert proxy.connect(host=directory, port=7432).execute("SELECT 1").fetchone() == (1,)
    proxy.stop()
    assert list(directory.iterdir()) == []
