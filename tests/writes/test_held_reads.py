"""Reads that are held for a refresh: what ends their wait, and what does not."""

import pytest

from harness import wait_until
from harness.wire import SYNC, answers, cancel, close, query, run
from scheduler.catalog_reading import failing_reading, slow_reading
from writes.reading import ADD, NORTH, warns

TIMEOUT = "statement_timeout = 200"
PATIENT = "-c freshet.max_wait=1h"


def timed_out(replies):
    return [reply.fields["M"] for reply in replies if reply.kind == "E"] == [
        "canceling statement due to statement timeout"]


def await_parking(admin, application, seconds=0):
    wait_until(lambda: admin.execute(
        "SELECT FROM pg_stat_activity WHERE application_name = %s AND datname = current_database()"
        " AND query = 'SHOW statement_timeout'"
        " AND state_change < clock_timestamp() - make_interval(secs => %s)",
        [application, seconds]).rowcount)


def test_statement_timeout_ends_it_however_that_was_set(
        live, stall, proxy, open_wire, admin, database):
    def connect(options=""):
        return open_wire(proxy.port, options=f"{PATIENT} {options}")

    wires = [connect("-c statement_timeout=200"), connect(), connect()]
    wires[1].ask(query(f"SET {TIMEOUT}"))
    wires[2].ask(query("SELECT set_config('statement_timeout', '0.2s', false)"))
    for scope in [f'ROLE app IN DATABASE "{database.name}"', f'DATABASE "{database.name}"']:
        admin.execute(f"ALTER {scope} SET {TIMEOUT}")
        wires.append(connect())
        admin.execute(f"ALTER {scope} RESET statement_timeout")
    with stall():
        live.run(ADD)
        for request in [query(NORTH), run(NORTH) + SYNC]:
            for wire in wires:
                wire.send(request)
            for wire in wires:
                replies = wire.until()
                assert answers(replies) == "E:57014 Z:I" and timed_out(replies)
    wires[0].ask(query("SET statement_timeout = 0"))
    assert wires[0].value(NORTH) == b"13.5"


@pytest.mark.parametrize("requests, expected", [
    ([f"BEGIN; SET LOCAL {TIMEOUT}", NORTH], "E:57014 Z:E"),
    ([f"BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL {TIMEOUT}", NORTH], "E:57014 Z:E"),
    ([f"BEGIN; SET LOCAL {TIMEOUT}; {NORTH}"], "C C E:57014 Z:E"),
    ([f"SET {TIMEOUT}; {NORTH}"], "C E:57014 Z:I"),
    ([f"SET {TIMEOUT}; SET freshet.consistency = 'strong'", NORTH], "E:57014 Z:I"),
], ids=["local", "one snapshot", "local in one string", "in one string", "strong"])
def test_statement_timeout_fails_it_as_the_server_would(
        live, stall, proxy, open_wire, requests, expected):
    wire = open_wire(proxy.port, options=PATIENT)
    with stall():
        live.run(ADD)
        replies = [wire.ask(query(request)) for request in requests][-1]
    assert answers(replies) == expected and timed_out(replies)


def test_a_timeout_that_was_lifted_or_is_longer_leaves_it_to_max_wait(
        live, stall, proxy, open_wire):
    wire = open_wire(proxy.port, options="-c freshet.max_wait=400ms -c statement_timeout=200")
    with stall():
        live.run(ADD)
        for timeout in ["0", "'1min'"]:
            replies = wire.ask(query(f"SET statement_timeout = {timeout}; {NORTH}"))
            assert answers(replies) == "C T D C Z:I"
            assert any("may lack" in reply.fields["M"] for reply in replies if reply.kind == "N")


@pytest.mark.parametrize("opening", ["SELECT", "BEGIN"])
def test_the_servers_idle_timeouts_do_not_end_it(live, stall, proxy, open_wire, admin, opening):
    wire = open_wire(proxy.port, options=PATIENT, application_name="reader")
    with stall():
        live.run(ADD)
        wire.send(query("SET idle_session_timeout = 300;"
                        " SET idle_in_transaction_session_timeout = 300"),
                  query(opening), query(NORTH))
        await_parking(admin, "reader", 0.5)
    assert wire.until("D", 1 + (opening == "SELECT"))[-1].cells == [b"13.5"]


def test_a_cancel_request_or_the_end_of_its_backend_wakes_it(live, stall, proxy, open_wire, admin):
    wires = {name: open_wire(proxy.port, options=PATIENT, application_name=name)
             for name in ["cancelled", "terminated"]}
    with stall():
        live.run(ADD)
        for name, wire in wires.items():
            wire.send(query(NORTH))
            await_parking(admin, name)
        cancel(proxy.port, wires["cancelled"].key)
        assert answers(wires["cancelled"].until()) == "E:57014 Z:I"
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                      " WHERE application_name = 'terminated' AND datname = current_database()")
        assert answers(wires["terminated"].until_closed()) == "E:57P01"


def test_statements_that_differ_only_slightly_are_told_apart(live, stall):
    live.run("""CREATE VIEW v1 AS SELECT 1; CREATE VIEW v2 AS TABLE revenue;
                CREATE VIEW "3" AS SELECT 1; CREATE VIEW "4" AS TABLE revenue""")
    live.run("TABLE v2")
    live.run("SET freshet.max_wait = '30ms'")
    with stall():
        live.run(ADD)
        for unrelated, reading in [("TABLE v1", "TABLE v2"), ('TABLE "3"', 'TABLE "4"')]:
            assert [warns(live, sql) for sql in [unrelated, reading] * 2] == [False, True] * 2
    live.run("SET freshet.max_wait = '5s'; CREATE OR REPLACE VIEW v1 AS SELECT count(*)::int"
             ' AS "?column?" FROM revenue')
    assert live.value("TABLE v1") == 2
    live.run("SET freshet.max_wait = '30ms'")
    with stall():
        live.run(ADD)
        assert warns(live, "TABLE v1")


def test_a_read_after_ddl_waits_as_long_as_max_wait_now_says(live, proxy, open_wire, admin):
    wire = open_wire(proxy.port, options="-c freshet.max_wait=0", application_name="reader")
    live.run(NORTH)
    wire.ask(query(NORTH))
    with slow_reading(admin):
        wire.ask(query(f"SET freshet.max_wait = '1h'; CREATE VIEW northern AS {NORTH}"))
        wire.send(query("TABLE northern"))
        await_parking(admin, "reader", 1.2)
    assert wire.until("D")[-1].cells == [b"12.5"]


def test_a_read_after_ddl_waits_for_a_second_however_short_max_wait_is(live, admin):
    live.run(f"{NORTH}; SET freshet.max_wait = 0")
    with slow_reading(admin):
        made_at = live.value("SELECT now()")
        live.run(f"CREATE VIEW northern AS {NORTH}")
        assert live.value("SELECT now() - %s >= '1 s' FROM northern", made_at)


def test_the_wait_after_ddl_fails_no_statement_by_its_timeout(live, admin):
    live.run(f"{NORTH}; SET freshet.max_wait = '1h'")
    with slow_reading(admin):
        live.run(f"CREATE VIEW northern AS {NORTH}; SET statement_timeout = 700")
        live.run("INSERT INTO customers VALUES (3)")
        assert live.value("SELECT count(*) FROM customers") == 3


def test_a_held_statement_that_follows_a_close_is_still_first(live, proxy, open_wire):
    wire = open_wire(proxy.port)
    wire.ask(query(f"SET lock_timeout = '1h'; CREATE VIEW northern AS {NORTH}"))
    replies = wire.ask(close("S", "evicted"), run("REINDEX TABLE CONCURRENTLY customers"), SYNC)
    assert answers(replies) == "3 1 2 C Z:I"


@pytest.mark.parametrize("obstacle, max_wait, expected", [
    (slow_reading, "50ms", "E:57014 Z:I"), (failing_reading, "1h", "E:55000 Z:I")])
def test_strong_reads_no_view_while_the_catalog_is_unread(
        live, proxy, open_wire, admin, obstacle, max_wait, expected):
    wire = open_wire(proxy.port, options="-c freshet.consistency=strong")
    wire.value(NORTH)
    with obstacle(admin):
        wire.ask(query(f"SET freshet.max_wait = '{max_wait}'; CREATE VIEW northern AS {NORTH}"))
        for _ in range(2):
            assert answers(wire.ask(query("TABLE northern"))) == expected
            assert wire.value("SELECT count(*) FROM orders") == b"3"
    wait_until(lambda: answers(wire.ask(query("TABLE northern"))) == "T D C Z:I")


@pytest.mark.parametrize("max_wait", ["0", "soon"])
def test_waiting_after_ddl_disturbs_no_transaction(live, proxy, open_wire, admin, max_wait):
    wire = open_wire(proxy.port, options="-c freshet.max_wait=0")
    live.run(NORTH)
    wire.ask(query(NORTH))
    wire.ask(query(f"SELECT set_config('freshet.max_wait', '{max_wait}', false)"))
    with slow_reading(admin):
        live.run("CREATE VIEW anything AS TABLE revenue")
        for mode in ["ISOLATION LEVEL SERIALIZABLE", "DEFERRABLE"]:
            wire.ask(query("BEGIN; SET LOCAL freshet.consistency = session"))
            replies = wire.ask(query(f"SET TRANSACTION {mode}; SELECT count(*) FROM orders; END"))
            assert answers(replies) == "C T D C C Z:I"
