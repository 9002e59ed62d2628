"""Stream table statements that are cancelled, time out, or lose one of their connections."""

import pytest

from harness import wait_until
from harness.wire import SYNC, Wire, answers, brief, cancel, cancel_request, message, query, run

SLOW = "CREATE STREAM TABLE s AS SELECT n, slow(n) FROM source"

WAYS = {
    "simple": (query(SLOW), "E:57014 Z:I"),
    "extended": (run(SLOW) + SYNC, "1 2 E:57014 Z:I"),
    "pipeline": (run("DELETE FROM source WHERE n = 1") + run(SLOW) + run("SELECT") + SYNC,
                 "1 2 C 1 2 E:57014 Z:I"),
    "script": (query(f"DELETE FROM source WHERE n = 1; {SLOW}; SELECT"), "C E:57014 Z:I"),
    "block": (query(f"BEGIN; {SLOW}"), "C E:57014 Z:E"),
}


@pytest.fixture(autouse=True)
def slow_function(direct, source):
    direct.execute("CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql"
                   " AS 'BEGIN PERFORM pg_sleep(60); RETURN n; END'")


def assert_nothing_left(connection):
    assert connection.execute(
        "SELECT to_regclass('s'), count(*),"
        " EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'source'::regclass) FROM source"
    ).fetchone() == (None, 3, False)


@pytest.mark.parametrize("way", WAYS)
def test_cancel(proxy, wire, direct, await_sleeper, way):
    requests, expected = WAYS[way]
    wire.send(requests)
    await_sleeper()
    cancel(proxy.port, wire.key)
    assert answers(wire.until()) == expected
    wire.ask(query("ROLLBACK"))
    assert brief(wire.ask(query("SHOW STREAM TABLES"))) == "T C Z:I"
    assert_nothing_left(direct)


def test_cancel_from_another_proxy(start_proxy, wire, await_sleeper):
    wire.send(query(SLOW))
    await_sleeper()
    cancel(start_proxy().port, wire.key)
    assert answers(wire.until()) == "E:57014 Z:I"


def test_cancel_between_two_steps_is_not_lost(mock, mocked):
    """The server is idle when the request reaches it, and so ignores it."""
    client, server = mock.log_in(mocked.port)
    client.send(query("BEGIN; DELETE FROM source; SHOW STREAM TABLES"))
    completions = {"C": message("3"), "P": message("1"), "B": message("2"),
                   "E": message("C", b"DO\0"), "S": message("Z", b"I")}
    while (request := server.receive()).kind != "Q":
        server.send(completions[request.kind])
    with Wire.open(mocked.port) as canceller:
        canceller.send(cancel_request(client.key))
        assert mock.accept().take(16) == cancel_request(client.key)
    server.send(message("C", b"BEGIN\0"), message("Z", b"T"))

    assert brief(server.until("H")) == "P H"  # a Parse that must fail, in place of the DELETE
    server.send(message("E", b"SERROR\0C42601\0Mbad\0\0"))
    server.until("S")
    server.send(message("Z", b"E"))
    assert brief(client.until()) == "C E:57014 Z:E"


def test_cancel_while_idle_or_with_a_wrong_key_does_nothing(proxy, wire):
    cancel(proxy.port, wire.key)
    wire.send(query("SELECT pg_sleep(0.3); SHOW STREAM TABLES"))
    cancel(proxy.port, wire.key[:-1] + bytes([wire.key[-1] ^ 1]))
    assert brief(wire.until()) == "T D C T C Z:I"


def test_statement_timeout(wire, direct):
    wire.ask(query("SET statement_timeout = '500ms'"))
    assert answers(wire.ask(query(SLOW))) == "E:57014 Z:I"
    assert_nothing_left(direct)


def test_other_clients_are_served_meanwhile(start_proxy, open_wire, await_sleeper):
    proxy = start_proxy("--threads", 1)
    open_wire(proxy.port).send(query(SLOW))
    await_sleeper()
    assert brief(open_wire(proxy.port).ask(query("SHOW STREAM TABLES"))) == "T C Z:I"


def test_server_ends_the_session(wire, admin, await_sleeper):
    wire.send(query(SLOW))
    await_sleeper()
    admin.execute("SELECT pg_terminate_backend(%s)", [int.from_bytes(wire.key[:4], "big")])
    assert answers(wire.until_closed()) == "E:57P01"
    assert admin.execute("SELECT to_regclass('s')").fetchone() == (None,)


def test_proxy_stops(proxy, wire, await_sleeper):
    wire.send(query(SLOW))
    await_sleeper()
    proxy.stop()
    assert answers(wire.until_closed()) == "E:57P01"


def test_client_that_leaves_frees_its_session_on_the_server(wire, admin):
    process = int.from_bytes(wire.key[:4], "big")
    wire.send(query("BEGIN; CREATE STREAM TABLE s AS TABLE source"))
    wire.socket.close()
    wait_until(lambda: not admin.execute(
        "SELECT FROM pg_stat_activity WHERE pid = %s", [process]).rowcount)
    assert_nothing_left(admin)
