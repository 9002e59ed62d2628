"""Oversized, truncated or deeply nested input ends at most its own connection."""

import contextlib
import socket
import struct

import pytest

from harness.mock import AUTHENTICATION_OK, READY
from harness.wire import (SYNC, TERMINATE, VERSION_3_0, Wire, bind, brief, cancel_request, message,
                          parse, query, run, startup)

OPENINGS = {
    "too short": (struct.pack("!I", 3), "E:08P01"),
    "too long": (startup(user="app", options="x" * 10_000), "E:08P01"),
    "negative length": (b"\xff" * 8, "E:08P01"),
    "HTTP": (b"GET / HTTP/1.1\r\n\r\n", "E:08P01"),
    "protocol 2": (startup(2 << 16, user="app"), "E:0A000"),
    "no user": (startup(database="postgres"), "E:28000"),
    "no terminator": (struct.pack("!II", 16, VERSION_3_0) + b"user\0app", "E:08P01"),
    "short cancel key": (cancel_request(b"1234"), "E:08P01"),
    "long cancel key": (cancel_request(bytes(300)), "E:08P01"),
    "TLS that is not offered": (b"\x16\x03\x01" + bytes(50), ""),
    "truncated": (startup(user="app")[:-3], ""),
    "huge password": (startup(user="app") + b"p\x7f\xff\xff\xff", "R E:08P01"),
}

REQUESTS = {
    "length 3": b"Q\0\0\0\3",
    "length of 1 GB": b"Q\x40\0\0\0SHOW STREAM TABLES",
    "negative length": b"B\xff\xff\xff\xff",
    "long Sync": message("S", bytes(20_000)),
    "unknown type": message("?"),
    "empty Query": message("Q"),
    "Query with no terminator": message("Q", b"SHOW STREAM TABLES"),
    "Query with trailing bytes": message("Q", b"SHOW STREAM TABLES\0x\0"),
    "Parse with no text": message("P", b"name\0"),
    "Parse with no types": message("P", b"\0SHOW STREAM TABLES\0"),
    "Bind with one name": message("B", b"\0"),
    "Execute with no limit": bind("x") + message("E", b"\0"),
    "Execute with trailing bytes": bind("x") + message("E", bytes(9)),
    "empty Close": message("C"),
    "truncated Query": query("SHOW STREAM TABLES" + " " * 100)[:30],
}


def until_closed(wire, data):
    wire.send(data)
    with contextlib.suppress(OSError):  # it may have been reset already
        wire.socket.shutdown(socket.SHUT_WR)
    return brief(wire.until_closed())


def test_bad_openings(proxy, wire):
    for name, (data, expected) in OPENINGS.items():
        with Wire.open(proxy.port) as other:
            assert until_closed(other, data) == expected, name
    assert wire.value("SELECT 1") == b"1"


def test_bad_requests_are_treated_as_by_the_server(proxy, postgres, wire, open_wire):
    for name, data in REQUESTS.items():
        seen = []
        for port, sql in [(proxy.port, "SHOW STREAM TABLES"), (postgres.port, "SHOW ALL")]:
            other = open_wire(port)
            other.ask(parse(sql, "x"), SYNC)
            seen.append(until_closed(other, data + SYNC + TERMINATE))
        assert seen[0] == seen[1], name
    assert wire.value("SELECT 1") == b"1"


@pytest.mark.parametrize("expression", [
    "1" + "+1" * 5_000, "1" + "+1" * 200_000, "(" * 100_000 + "1" + ")" * 100_000,
    "(SELECT " * 400 + "1" + ")" * 400, "1" + "/* " * 100_000 + "*/ " * 100_000,
], ids=["10 kB sum", "400 kB sum", "parentheses", "subqueries", "comments"])
def test_deep_nesting_leaves_the_connection_usable(wire, source, expression):
    """Whether the server can take it depends on its release and its stack."""
    select = f"SELECT {expression} AS e FROM source"
    for requests in [query(select), query(f"{select}; SHOW STREAM TABLES"),
                     run(f"CREATE STREAM TABLE s AS {select}") + SYNC]:
        *_, outcome, ready = wire.ask(requests)
        assert outcome.brief() in ("C", "E:54001", "E:42601") and ready.brief() == "Z:I"
    assert wire.value("SELECT 1") == b"1"


def test_overlong_statement_is_refused(wire):
    error, ready = wire.ask(query("CREATE STREAM TABLE s AS SELECT '" + "x" * 2**20 + "'"))
    assert (error.brief(), ready.brief()) == ("E:54000", "Z:I")


@pytest.mark.parametrize("answer", [
    b"", b"HTTP/1.1 400 Bad Request\r\n\r\n", message("R"), message("D", b"\0\0"),
    message("v", b""), b"R\0\0\0\3",
], ids=["nothing", "HTTP", "empty request", "row", "empty negotiation", "length 3"])
def test_server_that_makes_no_sense_at_login(mock, mocked, answer):
    client, server = mock.begin(mocked.port)
    server.take_packet()
    server.send(answer)
    server.socket.close()
    assert client.until_closed()[-1].brief() in ("E:08P01", "E:57P03")
    assert mock.log_in(mocked.port)


@pytest.mark.parametrize("answer", [
    b"3\0\0\0\3", b"E\x7f\xff\xff\xff", message("Z"), message("D", b"\xff" * 9), message("E"),
    message("G", bytes(3)) * 2, message("K") + message("S") + AUTHENTICATION_OK + READY * 9,
], ids=["length 3", "huge error", "no status", "bad row", "empty error", "copy", "greeting"])
def test_server_that_makes_no_sense_during_a_statement(mock, mocked, answer):
    bystander = mock.log_in(mocked.port)
    client, server = mock.log_in(mocked.port)
    client.send(query("SHOW STREAM TABLES"))
    server.receive()
    server.send(answer)
    server.socket.close()
    assert "C" not in brief(client.until_closed())
    bystander.client.send(SYNC)
    assert bystander.server.receive().kind == "S"
