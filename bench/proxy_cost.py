"""What the proxy costs: beside PgBouncer, beside a direct connection, and in memory."""

import argparse
import contextlib
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Sequence, TypeVar

from harness import Database, Proxy, mock
from harness.certificates import Authority
from harness.pgbouncer import PgBouncer
from harness.sandbox import throwaway_server
from harness.support import server_directory

T = TypeVar("T")

STREAM_TABLES = [
    "balances AS SELECT bid, count(*), sum(abalance) FROM pgbench_accounts GROUP BY 1",
    "overdrawn AS SELECT aid, abalance FROM pgbench_accounts WHERE abalance < 0",
]
COPY_ROWS = 5_000_000  # of 100 bytes


class Way(NamedTuple):
    dsn: str
    pid: int  # of the process whose CPU time counts


class Run(NamedTuple):
    per_second: float
    cpu_microseconds: float  # per query


def in_turns(measure: Callable[[Way], T], ways: Sequence[Way], rounds: int) -> list[list[T]]:
    """Each way's results. The order is reversed every round, so that drift favours none."""
    results: dict[Way, list[T]] = {way: [] for way in ways}
    for number in range(rounds):
        for way in reversed(ways) if number % 2 else ways:
            results[way].append(measure(way))
    return list(results.values())


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    ratios = [one / other for one, other in zip(ours, theirs)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def run_pgbench(database: Database, way: Way, protocol: str, clients: int, seconds: int) -> Run:
    """Counts from pgbench's first progress report, which leaves the logins out."""
    command = [str(database.postgres.bin / "pgbench"), "-S", "-n", "-M", protocol, f"-c{clients}",
               f"-T{seconds + 60}", "-P1", way.dsn]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          text=True) as pgbench:
        assert pgbench.stderr
        rates, used = [], []
        for _ in range(seconds + 1):
            line = pgbench.stderr.readline()
            assert line.startswith("progress:"), line
            rates.append(float(line.split()[3]))
            used.append(mock.cpu_seconds(way.pid))
        pgbench.terminate()
    return Run(statistics.mean(rates[1:]), 1e6 * (used[-1] - used[0]) / sum(rates[1:]))


@contextlib.contextmanager
def both_proxies(database: Database, authority: Authority, tls: bool) -> Iterator[list[Way]]:
    sslmode = "require" if tls else "disable"
    identity = authority.issue("proxy")
    with contextlib.ExitStack() as stack:
        proxy = Proxy(database, "--upstream", database.dsn("service", sslmode=sslmode),
                      "--threads", 1, *identity.proxy_flags())
        stack.callback(proxy.stop)
        bouncer = stack.enter_context(PgBouncer(
            database, database.postgres.port, pool_mode="session", default_pool_size=64,
            max_client_conn=200, log_connections=0, log_disconnections=0,
            client_tls_sslmode=sslmode, server_tls_sslmode=sslmode,
            client_tls_cert_file=identity.certificate, client_tls_key_file=identity.key))
        for definition in STREAM_TABLES:
            proxy.connect().execute(f"CREATE STREAM TABLE IF NOT EXISTS {definition}")
        yield [Way(proxy.dsn(sslmode=sslmode), proxy.pid),
               Way(bouncer.dsn(sslmode=sslmode), bouncer.process.pid)]


def compare_queries(database: Database, authority: Authority, rounds: int, seconds: int) -> None:
    print_header("pgbench -S", "Freshet q/s", "PgBouncer q/s", "ratio",
                 "Freshet CPU µs", "PgBouncer CPU µs", "ratio")
    for tls in (False, True):
        with both_proxies(database, authority, tls) as ways:
            for protocol, clients in [(p, c) for p in ("simple", "prepared") for c in (1, 16, 64)]:
                ours, theirs = in_turns(
                    lambda way: run_pgbench(database, way, protocol, clients, seconds),
                    ways, rounds)
                (our_rates, our_cpu), (their_rates, their_cpu) = zip(*ours), zip(*theirs)
                print_row(f"{protocol}, {clients}{', TLS' if tls else ''}",
                          f"{statistics.median(our_rates):,.0f}",
                          f"{statistics.median(their_rates):,.0f}", ratio(our_rates, their_rates),
                          f"{statistics.median(our_cpu):.1f}",
                          f"{statistics.median(their_cpu):.1f}", ratio(our_cpu, their_cpu))


def compare_copy(database: Database, authority: Authority, rounds: int, scratch: Path) -> None:
    def timed(way: Way, command: str, preparation: str) -> float:
        database.connect().execute(preparation).connection.close()
        start = time.monotonic()
        database.postgres.tool("psql", "-X", "-c", command, way.dsn)
        return time.monotonic() - start

    database.connect().execute("CREATE UNLOGGED TABLE copied (n int, filler text)"
                               " WITH (autovacuum_enabled = off)")
    with open(scratch / "rows", "w") as rows:
        rows.writelines(f"{n:09}\t{'x' * 89}\n" for n in range(COPY_ROWS))
    print_header("COPY, 500 MB", "Freshet s", "direct s", "ratio")
    with both_proxies(database, authority, tls=False) as (through, _):
        for name, command, preparation in [
                ("in", f"\\copy copied FROM {scratch / 'rows'}", "TRUNCATE copied"),
                ("out", "\\copy copied TO /dev/null", "SELECT count(*) FROM copied")]:
            ours, theirs = in_turns(lambda way: timed(way, command, preparation),
                                    [through, Way(database.dsn(sslmode="disable"), 0)], rounds)
            print_row(name, f"{statistics.median(ours):.2f}", f"{statistics.median(theirs):.2f}",
                      ratio(ours, theirs))


def measure_memory(database: Database) -> None:
    measures: dict[str, Callable[[mock.MockServer, Proxy], float]] = {
        "each of 5,000 idle connections":
            lambda server, proxy: mock.kb_per_idle_connection(server, proxy, 5000),
        "growth while 1 GB goes to a slow reader":
            lambda server, proxy: mock.kb_grown_by_slow_reader(server, proxy, 100, 2**30)}
    print_header("Resident memory", "kB")
    for name, measure in measures.items():
        with mock.MockServer() as server:
            proxy = Proxy(database, *server.flags())
            server.callback(proxy.stop)
            print_row(name, f"{measure(server, proxy):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/proxy", description=__doc__)
    parser.add_argument("--only", choices=["queries", "copy", "memory"])
    parser.add_argument("--rounds", type=int, default=7, help="pairs of runs for each figure")
    parser.add_argument("--seconds", type=int, default=2, help="the measured part of a pgbench run")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        scratch = server_directory()
        stack.callback(shutil.rmtree, scratch)
        authority = Authority(scratch)
        postgres = stack.enter_context(throwaway_server({
            "shared_buffers": "1GB", "max_connections": "300",
            **authority.issue("server").server_settings()}))
        database = postgres.create_database()
        postgres.tool("pgbench", "-i", "-s10", database.dsn())
        if options.only in (None, "queries"):
            compare_queries(database, authority, options.rounds, options.seconds)
        if options.only in (None, "copy"):
            compare_copy(database, authority, options.rounds, scratch)
        if options.only in (None, "memory"):
            measure_memory(database)


if __name__ == "__main__":
    main()
