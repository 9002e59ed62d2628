"""How soon a change shows: through a chain of stream tables, and among many idle ones."""

import argparse
import contextlib
import statistics
import time
from typing import Callable

from harness import Proxy, mock
from harness.postgres import Connection, Postgres
from harness.sandbox import running_proxy, throwaway_server
from paired import compared, in_turns, print_header, print_row

DEPTH = 10
PAUSE_SECONDS = 0.03  # longer than a table rests
SOURCE = """CREATE TABLE {0} (id int PRIMARY KEY, n int);
            INSERT INTO {0} SELECT i, 0 FROM generate_series(1, {1}) i"""
WRITE = "UPDATE source SET n = n + 1 WHERE id = 1 RETURNING n"


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def make_chain(proxy: Proxy, depth: int, schedule: str) -> Connection:
    connection = proxy.connect()
    connection.execute(SOURCE.format("source", 10_000))
    for level in range(1, depth + 1):
        connection.execute(f"CREATE STREAM TABLE level{level} WITH (schedule = {schedule}) AS"
                           f" SELECT id, n FROM {f'level{level - 1}' if level > 1 else 'source'}")
        connection.execute(f"CREATE INDEX ON level{level} (id)")
    return connection


def refresh_time(connection: Connection, table: str) -> float:
    ((written,),) = connection.execute(WRITE)
    time.sleep(PAUSE_SECONDS)
    taken = timed(lambda: connection.execute(f"REFRESH STREAM TABLE {table}"))
    assert connection.execute(f"SELECT n FROM {table} WHERE id = 1").fetchone() == (written,)
    return taken


def listen(proxy: Proxy, table: str) -> Connection:
    """A direct connection that is told when the table changes. Polling would take a core."""
    reader = proxy.database.connect()
    reader.execute(f"""
        CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NOTIFY seen; RETURN NULL; END';
        CREATE TRIGGER tell AFTER UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION tell();
        LISTEN seen""")
    return reader


def lag(writer: Connection, reader: Connection, table: str) -> float:
    """From a commit until the reader can see it."""
    time.sleep(PAUSE_SECONDS)
    ((written,),) = writer.execute(WRITE)
    taken = timed(lambda: next(reader.notifies()))
    assert reader.execute(f"SELECT n FROM {table} WHERE id = 1").fetchone() == (written,)
    return taken


def compare(label: str, measures: list[Callable[[], float]], rounds: int) -> None:
    sides: list[list[float]] = [[], []]
    for side in in_turns([0, 1], rounds + 10):
        sides[side].append(measures[side]())
    sides = [side[10:] for side in sides]
    ours, theirs, _ = compared(sides, ".2f")
    print_row(label, ours, theirs, f"{statistics.median(a / b for a, b in zip(*sides)):.2f}",
              f"{statistics.quantiles(sides[0], n=100)[98]:.1f}")


def measure_chain(server: Postgres, rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        manual, deep, single = [stack.enter_context(running_proxy(server.create_database()))
                                for _ in range(3)]
        asked, other = make_chain(manual, DEPTH, "manual"), make_chain(single, 1, "manual")
        live, reader = make_chain(deep, DEPTH, "continuous"), listen(deep, f"level{DEPTH}")
        print_header("One row, in ms", f"{DEPTH} deep", "One table's REFRESH", "Ratio", "p99")
        compare("REFRESH of the last", [lambda: refresh_time(asked, f"level{DEPTH}"),
                                        lambda: refresh_time(other, "level1")], rounds)
        compare("Continuous, commit to visible", [lambda: lag(live, reader, f"level{DEPTH}"),
                                                  lambda: refresh_time(other, "level1")], rounds)


def idle_share(proxy: Proxy, seconds: int) -> float:
    """Of a core, for the proxy and for every process of the server."""
    def used() -> float:
        pids = [pid for (pid,) in admin.execute(
            "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")]
        return sum(mock.cpu_seconds(pid) for pid in {proxy.pid, *pids} & lasting)

    admin = proxy.database.connect("postgres")
    time.sleep(35)  # until workers with nothing to do have left
    lasting = {proxy.pid, *(pid for (pid,) in admin.execute(
        "SELECT pid FROM pg_stat_activity WHERE backend_type <> 'autovacuum worker'"))}
    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def measure_crowd(server: Postgres, tables: int, rounds: int, seconds: int) -> None:
    with running_proxy(server.create_database()) as crowded:
        connection = make_chain(crowded, 1, "continuous")
        for number in range(tables):
            connection.execute(SOURCE.format(f"idle{number}", 10))
            connection.execute(
                f"CREATE STREAM TABLE sum{number} AS SELECT sum(n) FROM idle{number}")
        print(f"\nWith {tables} idle stream tables, proxy and server use"
              f" {idle_share(crowded, seconds):.2%} of a core.")
        with running_proxy(server.create_database()) as lonely:
            make_chain(lonely, 1, "continuous")
            print_header("Commit to visible, in ms", f"Among {tables}", "Alone", "Ratio", "p99")
            readers = [listen(proxy, "level1") for proxy in (crowded, lonely)]
            for label, writers in [("Through the proxy", [crowded.connect(), lonely.connect()]),
                                   ("Around it", [crowded.database.connect(),
                                                  lonely.database.connect()])]:
                compare(label, [lambda: lag(writers[0], readers[0], "level1"),
                                lambda: lag(writers[1], readers[1], "level1")], rounds)
            write = statistics.median(timed(lambda: writers[1].execute(WRITE)) for _ in range(200))
            print(f"\nA single-row write takes {write:.2f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/pipelines", description=__doc__)
    parser.add_argument("--rounds", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--idle", type=int, default=500, help="tables (default: %(default)s)")
    parser.add_argument("--seconds", type=int, default=60, help="of idling (default: %(default)s)")
    options = parser.parse_args()
    with throwaway_server({"shared_buffers": "512MB", "fsync": "on"}) as server:
        print(f"PostgreSQL {server.version}. Medians of {options.rounds} paired rounds.")
        measure_chain(server, options.rounds)
        if options.idle:
            measure_crowd(server, options.idle, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
