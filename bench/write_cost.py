"""What each kind of capture costs the application's writes, beside bare tables."""

import contextlib
import re
from typing import Callable, Iterable, Iterator, Optional

import targets
from display import print_header, print_paragraph, print_row, progress
from harness import Proxy
from harness.sandbox import running_proxy
from options import Options
from paired import compared, in_turns, paired_ratio, timed
from targets import Scorecard

QUERY = "SELECT bid, count(*), sum(abalance) FROM pgbench_accounts GROUP BY 1"
BARE, CAPTURED, CONTINUOUS = "Bare tables", "Triggers, not refreshing", "Triggers, continuous"
IMMEDIATE = "Immediate"
WAYS = {
    BARE: None,
    CAPTURED: "schedule = manual",
    CONTINUOUS: "schedule = continuous",
    "Proxy, not refreshing": "capture = proxy, schedule = manual",
    "Proxy, continuous": "capture = proxy",
    IMMEDIATE: "refresh_mode = immediate",
}
SETTINGS = {"fsync": "on", "full_page_writes": "on", "shared_buffers": "2GB", "max_wal_size": "8GB",
            "checkpoint_timeout": "1h", "wal_level": "replica"}
PROTOCOLS = ("prepared", "simple")
BULK = ("INSERT", "UPDATE", "DELETE", "COPY")

Results = dict[str, dict[str, list[float]]]  # by way, then by column: each round's figure


class Site:
    """A pgbench database behind a proxy of its own."""

    def __init__(self, proxy: Proxy, options: Optional[str], scale: int) -> None:
        self.proxy = proxy
        self.options = options
        proxy.database.postgres.tool("pgbench", "--initialize", "--quiet", f"--scale={scale}",
                                     proxy.database.dsn())
        self.connection = proxy.connect()
        if options:
            self.connection.execute(f"CREATE STREAM TABLE balances WITH ({options}) AS {QUERY}")

    def settle(self) -> None:
        """Checks the table, and leaves no work to spill into another's turn."""
        if self.options:
            ((result, *_),) = self.connection.execute("VERIFY STREAM TABLE balances")
            assert result == "equal", result
        self.connection.execute("VACUUM pgbench_branches, pgbench_tellers")

    def throughput(self, protocol: str, clients: int, seconds: int) -> float:
        output = self.proxy.database.postgres.tool(
            "pgbench", "--no-vacuum", f"--protocol={protocol}", f"--client={clients}",
            f"--time={seconds}", self.proxy.dsn())
        return float(re.findall(r"tps = ([\d.]+)", output)[0])

    def bulk_seconds(self, rows: int) -> dict[str, float]:
        """The table is checked after each statement, since together they cancel out."""
        def copy() -> None:
            with self.connection.cursor().copy("COPY pgbench_accounts FROM STDIN") as stream:
                stream.write(data)

        def run(statement: str) -> Callable[[], object]:
            return lambda: self.connection.execute(statement)

        data = "".join(f"{-number}\t1\t{number}\t\n" for number in range(1, rows + 1)).encode()
        delete = run("DELETE FROM pgbench_accounts WHERE aid < 0")
        writes = [run("INSERT INTO pgbench_accounts"
                      f" SELECT -i, 1, i, '' FROM generate_series(1, {rows}) i"),
                  run("UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid < 0"),
                  delete, copy]
        seconds = {}
        for name, write in zip(BULK, writes, strict=True):
            self.connection.execute("VACUUM pgbench_accounts")
            seconds[name] = timed(write)
            self.settle()
        delete()
        return seconds


@contextlib.contextmanager
def open_sites(options: Options, ways: Iterable[str]) -> Iterator[dict[str, Site]]:
    with options.server(SETTINGS) as server, contextlib.ExitStack() as stack:
        progress("loading")
        yield {name: Site(stack.enter_context(running_proxy(server.create_database())), WAYS[name],
                          options.pgbench_scale) for name in ways}


def take_turns(sites: dict[str, Site], rounds: int,
               measure: Callable[[Site], dict[str, float]]) -> Results:
    results: Results = {name: {} for name in sites}
    for turn, name in enumerate(in_turns(list(sites), rounds)):
        progress(f"round {turn // len(sites) + 1} of {rounds}, {name}")
        for column, figure in measure(sites[name]).items():
            results[name].setdefault(column, []).append(figure)
        sites[name].settle()
    return results


def print_results(results: Results, style: str) -> None:
    for name, columns in results.items():
        print_row(name, *(cell for column, own in columns.items()
                          for cell in compared([own, results[BARE][column]], style)[::2]))


def of_bare(results: Results, way: str, columns: Iterable[str]) -> dict[str, float]:
    return {column: paired_ratio(results[way][column], results[BARE][column]) for column in columns}


def run_pgbench(options: Options, card: Scorecard) -> None:
    with open_sites(options, WAYS) as sites:
        results = take_turns(sites, options.rounds, lambda site: {
            protocol: site.throughput(protocol, options.clients, options.seconds)
            for protocol in PROTOCOLS})
    print_paragraph(f"pgbench at scale {options.pgbench_scale} with {options.clients} clients,"
                    " all through the proxy.")
    print_header("Accounts table", "Prepared, tps", "of bare", "Simple, tps", "of bare")
    print_results(results, ",.0f")
    card.each("pgbench with its accounts captured, of bare", targets.PGBENCH_CAPTURED,
              of_bare(results, CAPTURED, PROTOCOLS))
    card.each("pgbench with a continuous aggregate, of bare", targets.PGBENCH_CONTINUOUS,
              of_bare(results, CONTINUOUS, PROTOCOLS))
    card.each("pgbench with an immediate aggregate, of bare", targets.PGBENCH_IMMEDIATE,
              of_bare(results, IMMEDIATE, PROTOCOLS))


def run_bulk(options: Options, card: Scorecard) -> None:
    with open_sites(options, [name for name in WAYS if "continuous" not in name]) as sites:
        results = take_turns(sites, options.rounds,
                             lambda site: site.bulk_seconds(options.bulk_rows))
    print_header(f"{options.bulk_rows:,} rows at once",
                 *(cell for name in BULK for cell in (f"{name}, s", "of bare")))
    print_results(results, ".2f")
    card.each("Bulk INSERT and COPY, time", targets.BULK_WRITE,
              of_bare(results, CAPTURED, ["INSERT", "COPY"]))
