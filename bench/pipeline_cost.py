"""How soon a change shows: under light load, through a chain, and among many idle tables."""

import contextlib
import math
import select
import statistics
import subprocess
import time
from typing import Callable, Iterator, Sequence

from display import print_header, print_paragraph, print_row, progress
from harness import Proxy, mock
from harness.postgres import Connection, Postgres
from harness.sandbox import running_proxy
from options import Options
from paired import compared, in_turns, paired_ratio, timed
from server_cpu import server_cpu_seconds
from targets import COMMIT_TO_VISIBLE, Scorecard

SETTINGS = {"shared_buffers": "512MB", "fsync": "on"}
WARM_UP_ROUNDS = 10
PATIENCE_SECONDS = 30
DEPTH = 10
PAUSE_SECONDS = 0.03  # longer than a table rests
SOURCE = """CREATE TABLE {0} (id int PRIMARY KEY, n int);
            INSERT INTO {0} SELECT i, 0 FROM generate_series(1, {1}) i"""
WRITE = "UPDATE source SET n = n + 1 WHERE id = 1 RETURNING n"
# In each, the row with id 1 shows what WRITE returned. The light load never touches that row.
WATCHED = {"filter": "SELECT id, n FROM source WHERE n >= 0",
           "aggregate": "SELECT id % 100 AS id, sum(n) AS n FROM source GROUP BY 1"}
LOAD = """\\set id 100 * random(0, 99) + random(2, 99)
UPDATE source SET n = n + 1 WHERE id = :id;
"""
LOAD_RATE = 50  # writes a second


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
            AS $$BEGIN PERFORM pg_notify('seen', NEW.n::text); RETURN NULL; END$$;
        CREATE TRIGGER tell AFTER INSERT OR UPDATE ON {table} FOR EACH ROW WHEN (NEW.id = 1)
            EXECUTE FUNCTION tell();
        LISTEN seen""")
    return reader


def wait_for(reader: Connection, value: int) -> None:
    while True:
        while notice := reader.pgconn.notifies():
            if int(notice.extra) == value:
                return
        ready, _, _ = select.select([reader], [], [], PATIENCE_SECONDS)
        assert ready, f"a change did not show within {PATIENCE_SECONDS} s"
        reader.pgconn.consume_input()


def lag(writer: Connection, reader: Connection, table: str, write: str = WRITE,
        pause: float = PAUSE_SECONDS) -> float:
    """From a commit until the reader can see it."""
    time.sleep(pause)
    ((written,),) = writer.execute(write)
    taken = timed(lambda: wait_for(reader, written))
    assert reader.execute(f"SELECT n FROM {table} WHERE id = 1").fetchone() == (written,)
    return taken


def take_turns(label: str, measures: Sequence[Callable[[], float]], rounds: int,
               warm_up: int = WARM_UP_ROUNDS) -> list[list[float]]:
    """The figures of each of two measures, without those of the warm-up."""
    sides: list[list[float]] = [[], []]
    for side in in_turns([0, 1], rounds + warm_up):
        progress(f"{label}, {len(sides[side]) + 1} of {rounds + warm_up}")
        sides[side].append(measures[side]())
    return [side[warm_up:] for side in sides]


def compare(label: str, measures: list[Callable[[], float]], rounds: int) -> float:
    """Prints a row in milliseconds, and returns the ratio of the first measure to the second."""
    sides = [[taken * 1000 for taken in side] for side in take_turns(label, measures, rounds)]
    ratio = paired_ratio(*sides)
    p99 = sorted(sides[0])[math.ceil(rounds * 0.99) - 1]
    print_row(label, *compared(sides, ".2f")[:2], f"{ratio:.2f}", f"{p99:.1f}",
              f"{p99 / statistics.median(sides[1]):.1f}")
    return ratio


def print_columns(title: str, ours: str, theirs: str) -> None:
    print_header(f"{title}, in ms", ours, theirs, "Ratio", "p99", "p99's ratio")


@contextlib.contextmanager
def light_load(proxy: Proxy, most_seconds: int, rate: int = LOAD_RATE) -> Iterator[None]:
    server = proxy.database.postgres
    (script := server.directory / "load.sql").write_text(LOAD)
    with subprocess.Popen([str(server.bin / "pgbench"), "--no-vacuum", f"--file={script}",
                           f"--rate={rate}", f"--time={most_seconds}", proxy.dsn()],
                          stdout=subprocess.DEVNULL) as load:
        try:
            yield
            assert load.poll() is None, "the light load ended early"
        finally:
            load.terminate()


def round_trip(connection: Connection) -> float:
    """Of a write to a bare table. It follows another, so that waking up is not counted."""
    write = WRITE.replace("source", "bare")
    connection.execute(write)
    return timed(lambda: connection.execute(write))


def measure_visible(proxy: Proxy, name: str, rounds: int) -> float:
    writer, direct = proxy.connect(), proxy.database.connect()
    for table in ("source", "bare"):
        writer.execute(SOURCE.format(table, 10_000))
    writer.execute(f"CREATE STREAM TABLE watched AS {WATCHED[name]}")
    reader = listen(proxy, "watched")
    with light_load(proxy, most_seconds=60 + rounds):
        ratio = compare(name, [lambda: lag(writer, reader, "watched"), lambda: round_trip(direct)],
                        rounds)
    ((result, *_),) = writer.execute("VERIFY STREAM TABLE watched")
    assert result == "equal", result
    return ratio


def measure_chain(server: Postgres, rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        manual, deep, single = [stack.enter_context(running_proxy(server.create_database()))
                                for _ in range(3)]
        asked, other = make_chain(manual, DEPTH, "manual"), make_chain(single, 1, "manual")
        live, reader = make_chain(deep, DEPTH, "continuous"), listen(deep, f"level{DEPTH}")
        print_columns("One row", f"{DEPTH} deep", "One table's REFRESH")
        compare("REFRESH of the last", [lambda: refresh_time(asked, f"level{DEPTH}"),
                                        lambda: refresh_time(other, "level1")], rounds)
        compare("Continuous, commit to visible", [lambda: lag(live, reader, f"level{DEPTH}"),
                                                  lambda: refresh_time(other, "level1")], rounds)


def idle_share(proxy: Proxy, seconds: int) -> float:
    """Of a core, for the proxy and for every process of the server."""
    def used() -> float:
        return mock.cpu_seconds(proxy.pid) + server_cpu_seconds(proxy.database.postgres)

    time.sleep(35)  # until workers with nothing to do have left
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
        progress("idling")
        print_paragraph(f"With {tables} idle stream tables, proxy and server use"
                        f" {idle_share(crowded, seconds):.2%} of a core.")
        with running_proxy(server.create_database()) as lonely:
            make_chain(lonely, 1, "continuous")
            print_columns("Commit to visible", f"Among {tables}", "Alone")
            readers = [listen(proxy, "level1") for proxy in (crowded, lonely)]
            for label, writers in [("Through the proxy", [crowded.connect(), lonely.connect()]),
                                   ("Around it", [crowded.database.connect(),
                                                  lonely.database.connect()])]:
                compare(label, [lambda: lag(writers[0], readers[0], "level1"),
                                lambda: lag(writers[1], readers[1], "level1")], rounds)
            write = statistics.median(timed(lambda: writers[1].execute(WRITE)) for _ in range(200))
            print_paragraph(f"A single-row write takes {write * 1000:.2f} ms.")


def run_visible(options: Options, card: Scorecard) -> None:
    figures = {}
    with options.server(SETTINGS) as server:
        print_paragraph(f"Medians of {options.samples} paired rounds, among {LOAD_RATE} other"
                        " writes a second.")
        print_columns("Shape", "Commit to visible", "A write's round trip")
        for name in options.chosen(WATCHED):
            with running_proxy(server.create_database()) as proxy:
                figures[name] = measure_visible(proxy, name, options.samples)
    card.each("Commit to visible, median in write round trips", COMMIT_TO_VISIBLE, figures)


def run_chain(options: Options, _: Scorecard) -> None:
    with options.server(SETTINGS) as server:
        print_paragraph(f"Medians of {options.samples} paired rounds.")
        measure_chain(server, options.samples)


def run_idle(options: Options, _: Scorecard) -> None:
    if not options.idle:
        return print_paragraph("Skipped: no idle tables were asked for.")
    with options.server(SETTINGS) as server:
        measure_crowd(server, options.idle, options.samples, options.idle_seconds)
