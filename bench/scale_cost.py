"""One busy table's lag, and the cost of freshet.health, among many tables or partitions."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from display import print_header, print_paragraph, print_row, progress
from harness import Proxy, mock, wait_until
from harness.postgres import SUPERUSER, Connection, Database
from harness.sandbox import running_proxy
from options import Options
from pipeline_cost import (PAUSE_SECONDS, SETTINGS, SOURCE, WRITE, compare, lag, listen,
                           print_columns)
from targets import CROWDED_LAG, HEALTH_CPU, Scorecard

ROWS = 10_000
TABLES_PER_SOURCE = 10
CREATORS = 2
HEALTH_SESSIONS = 5
SETTLING_SECONDS = 300
TRIM_SECONDS = 30


def make_source(database: Database, partitions: int = 0) -> None:
    with database.connect() as connection:
        if not partitions:
            connection.execute(SOURCE.format("source", ROWS))
            return
        connection.execute("CREATE TABLE source (id int PRIMARY KEY, n int)"
                           " PARTITION BY RANGE (id)")
        size = -(-ROWS // partitions)
        for number in range(partitions):
            progress(f"making partition {number + 1} of {partitions}")
            first = number * size + 1
            connection.execute(f"CREATE TABLE part{number} PARTITION OF source"
                               f" FOR VALUES FROM ({first}) TO ({first + size})")
        connection.execute(f"INSERT INTO source SELECT i, 0 FROM generate_series(1, {ROWS}) i")


def make_crowd(database: Database, tables: int) -> int:
    """Returns the number of sources. No scheduler runs, which would read each new table at once."""
    def make(first: int) -> None:
        progress(f"making stream table {first + 1} of {tables}")
        source = f"idle{first // TABLES_PER_SOURCE}"
        # A session gets slower with each stream table that it makes.
        with proxy.connect() as connection:
            connection.execute(SOURCE.format(source, 10))
            for number in range(first, min(first + TABLES_PER_SOURCE, tables)):
                connection.execute(f"CREATE STREAM TABLE copy{number} AS"
                                   f" SELECT id, n FROM {source} WHERE id <> {number + 100}")

    firsts = range(0, tables, TABLES_PER_SOURCE)
    proxy = Proxy(database, "--databases", "postgres")
    try:
        make(firsts[0])  # installs the catalog
        with ThreadPoolExecutor(CREATORS) as pool:
            list(pool.map(make, firsts[1:]))
    finally:
        proxy.stop()
    return len(firsts)


def settle(connection: Connection, sources: int) -> None:
    """Each idle table takes one change, as real ones have had some."""
    progress("waiting for the idle tables")
    for number in range(sources):
        connection.execute(f"UPDATE idle{number} SET n = 1 WHERE id = 1")

    def has_settled() -> bool:
        time.sleep(1)
        return not connection.execute("SELECT FROM freshet.stream_tables WHERE refreshes < 2"
                                      " AND stream_table <> 'busy'::regclass").rowcount
    wait_until(has_settled, SETTLING_SECONDS, "the idle tables to take their change")
    progress("waiting for their logs to be trimmed")
    for _ in range(TRIM_SECONDS):
        if not connection.execute("TABLE freshet.logs_with_rows").rowcount:
            break
        time.sleep(1)


def waiting_read(writer: Connection) -> float:
    """From a commit through the proxy until the writer has read it back."""
    time.sleep(PAUSE_SECONDS)
    ((written,),) = writer.execute(WRITE)
    start = time.perf_counter()
    seen = writer.execute("SELECT n FROM busy WHERE id = 1").fetchone()
    taken = time.perf_counter() - start
    assert seen == (written,)
    return taken


def measures(proxy: Proxy) -> dict[str, Callable[[], float]]:
    writer, direct = proxy.connect(), proxy.database.connect()
    writer.execute("CREATE STREAM TABLE busy AS SELECT id, n FROM source")
    writer.execute("CREATE INDEX ON busy (id)")
    writer.execute("SET freshet.max_wait = '60s'")
    reader = listen(proxy, "busy")
    return {"through the proxy": lambda: waiting_read(writer),
            "around it": lambda: lag(direct, reader, "busy")}


def health_cpu(database: Database, role: str) -> tuple[float, float]:
    """Milliseconds of a backend's CPU, for a session's first query and for its second."""
    def query() -> float:
        before = mock.cpu_seconds(connection.info.backend_pid)
        connection.execute("TABLE freshet.health")
        return (mock.cpu_seconds(connection.info.backend_pid) - before) * 1000

    firsts, seconds = [], []
    for _ in range(HEALTH_SESSIONS):
        with database.connect(role) as connection:
            firsts.append(query())
            seconds.append(query())
    return statistics.median(firsts), statistics.median(seconds)


def measure_health(database: Database, among: str, card: Scorecard) -> None:
    progress("reading freshet.health")
    # Tables that have long been idle cost the most, as their logs must be looked at.
    database.connect(SUPERUSER).execute(
        "UPDATE freshet.progress SET refreshed_at = refreshed_at - interval '1 hour'")
    print_header("freshet.health, in ms of CPU", "A session's first query", "Its second",
                 "Rows")
    figures = {}
    for reader, role in [("the owner", "app"), ("another role", "service")]:
        figures[reader], second = health_cpu(database, role)
        rows = database.connect(role).execute("TABLE freshet.health").rowcount
        print_row(f"As {reader}", f"{figures[reader]:.0f}", f"{second:.0f}", rows)
    card.each(f"CPU of freshet.health with {among}", HEALTH_CPU, figures)


def measure(large: Database, sources: int, among: str, options: Options, card: Scorecard) -> None:
    small = large.postgres.create_database()
    make_source(small)
    with running_proxy(large) as crowded:
        ours = measures(crowded)
        settle(large.connect(), sources)
        large.connect(SUPERUSER).execute("ANALYZE")
        with running_proxy(small) as lonely:
            theirs = measures(lonely)
            print_paragraph(f"Medians of {options.samples} paired rounds.")
            print_columns("Commit to visible", f"With {among}", "Alone")
            ratios = {way: compare(f"Written {way}", [ours[way], theirs[way]], options.samples)
                      for way in ours}
        card.each(f"Lag with {among}, against alone", CROWDED_LAG, ratios)
        measure_health(large, among, card)


def run_tables(options: Options, card: Scorecard) -> None:
    with options.server(SETTINGS) as server:
        database = server.create_database()
        make_source(database)
        start = time.perf_counter()
        sources = make_crowd(database, options.tables)
        print_paragraph(f"{CREATORS} sessions made {options.tables:,} continuous stream tables on"
                        f" {sources:,} sources in {time.perf_counter() - start:.0f} s.")
        measure(database, sources, f"{options.tables:,} other stream tables", options, card)


def run_partitions(options: Options, card: Scorecard) -> None:
    with options.server(SETTINGS) as server:
        database = server.create_database()
        make_source(database, options.partitions)
        measure(database, 0, f"{options.partitions:,} partitions", options, card)
