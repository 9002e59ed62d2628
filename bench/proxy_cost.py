"""What the proxy costs: beside PgBouncer, beside a direct connection, and in memory."""

import contextlib
import shutil
import signal
import subprocess
import time
from typing import Callable, Iterator, NamedTuple, Sequence

from display import print_header, print_row, progress
from harness import Database, Proxy, mock, wait_until
from harness.certificates import Authority
from harness.pgbouncer import PgBouncer
from harness.support import server_directory
from options import Options
from paired import compared, in_round, in_turns, paired_ratio
from targets import LEVEL_WITH_PGBOUNCER, Scorecard

STREAM_TABLES = [
    "balances AS SELECT bid, count(*), sum(abalance) FROM pgbench_accounts GROUP BY 1",
    "overdrawn AS SELECT aid, abalance FROM pgbench_accounts WHERE abalance < 0",
]
CASES = [(protocol, clients) for protocol in ("simple", "prepared") for clients in (1, 16, 64)]
WARM_UP_SECONDS = 0.5
TURN_SECONDS = 0.1


class Way(NamedTuple):
    dsn: str
    pid: int  # of the process whose CPU time counts


class Load:
    """A pgbench that logs in, warms up, and from then on runs only during its turns."""

    def __init__(self, database: Database, way: Way, protocol: str, clients: int) -> None:
        self.way = way
        self.seconds = self.cpu_seconds = 0.0
        self.queries = 0
        self.process = subprocess.Popen(
            [str(database.postgres.bin / "pgbench"), "-S", "-n", "-M", protocol, f"-c{clients}",
             "-T600", "--log", way.dsn], cwd=database.postgres.directory, stdout=subprocess.DEVNULL)
        self.log = database.postgres.directory / f"pgbench_log.{self.process.pid}"
        wait_until(lambda: self.log.exists() and self._clients_served() == clients)
        time.sleep(WARM_UP_SECONDS)
        self.process.send_signal(signal.SIGSTOP)
        self.warm = time.time()

    def _clients_served(self) -> int:
        """PgBouncer logs in to the server only at a client's first query."""
        return len({line.split()[0] for line in self.log.read_text().splitlines()[:-1]})

    def take_turn(self) -> None:
        start, cpu_start = time.monotonic(), mock.cpu_seconds(self.way.pid)
        self.process.send_signal(signal.SIGCONT)
        time.sleep(TURN_SECONDS)
        self.process.send_signal(signal.SIGSTOP)
        self.seconds += time.monotonic() - start
        self.cpu_seconds += mock.cpu_seconds(self.way.pid) - cpu_start

    def finish(self) -> None:
        self.process.send_signal(signal.SIGALRM)  # pgbench's own sign that time is up
        self.process.send_signal(signal.SIGCONT)
        assert self.process.wait() == 0, f"pgbench ended with {self.process.returncode}"
        ends = (line.split()[4:6] for line in self.log.read_text().splitlines())
        self.queries = sum(int(second) + int(micro) / 1e6 > self.warm for second, micro in ends)
        self.log.unlink()


def run_pair(database: Database, ways: Sequence[Way], protocol: str, clients: int,
             seconds: int, number: int) -> list[Load]:
    loads = {}
    with contextlib.ExitStack() as stack:
        for way in in_round(ways, number):
            loads[way] = Load(database, way, protocol, clients)
            stack.callback(loads[way].finish)
        for load in in_turns([*loads.values()], round(seconds / TURN_SECONDS)):
            load.take_turn()
    return [loads[way] for way in ways]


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
            server_lifetime=0,  # so that its server processes start as cold as Freshet's
            max_client_conn=200, log_connections=0, log_disconnections=0,
            client_tls_sslmode=sslmode, server_tls_sslmode=sslmode,
            client_tls_cert_file=identity.certificate, client_tls_key_file=identity.key))
        for definition in STREAM_TABLES:
            proxy.connect().execute(f"CREATE STREAM TABLE IF NOT EXISTS {definition}")
        yield [Way(proxy.dsn(sslmode=sslmode), proxy.pid),
               Way(bouncer.dsn(sslmode=sslmode), bouncer.process.pid)]


def compare_queries(database: Database, authority: Authority, tls: bool,
                    options: Options) -> dict[str, float]:
    """Returns the median paired ratio of the rates, for each case."""
    medians = {}
    print_header("pgbench -S", "Freshet q/s", "PgBouncer q/s", "ratio",
                 "Freshet CPU µs", "PgBouncer CPU µs", "ratio")
    with both_proxies(database, authority, tls) as ways:
        for protocol, clients in CASES:
            name = f"{protocol}, {clients}{', TLS' if tls else ''}"
            progress(name)
            sides = list(zip(*(run_pair(database, ways, protocol, clients, options.seconds, number)
                               for number in range(options.rounds))))
            rates = [[load.queries / load.seconds for load in side] for side in sides]
            costs = [[1e6 * load.cpu_seconds / load.queries for load in side] for side in sides]
            print_row(name, *compared(rates, ",.0f"), *compared(costs, ".1f"))
            medians[name] = paired_ratio(*rates)
    return medians


def compare_copy(database: Database, authority: Authority, rounds: int, count: int) -> None:
    def timed(dsn: str, command: str, preparation: str) -> float:
        database.connect().execute(preparation).connection.close()
        start = time.monotonic()
        database.postgres.tool("psql", "-X", "-c", command, dsn)
        return time.monotonic() - start

    database.connect().execute("CREATE UNLOGGED TABLE copied (n int, filler text)"
                               " WITH (autovacuum_enabled = off)")
    scratch = database.postgres.directory
    with open(scratch / "rows", "w") as rows:
        rows.writelines(f"{n:09}\t{'x' * 89}\n" for n in range(count))  # 100 bytes each
    print_header(f"COPY, {count / 10_000:g} MB", "Freshet s", "direct s", "ratio")
    with both_proxies(database, authority, tls=False) as (through, _):
        for name, command, preparation in [
                ("in", f"\\copy copied FROM {scratch / 'rows'}", "TRUNCATE copied"),
                ("out", "\\copy copied TO /dev/null", "SELECT count(*) FROM copied")]:
            times: dict[str, list[float]] = {through.dsn: [], database.dsn(sslmode="disable"): []}
            for dsn in in_turns(list(times), rounds):
                progress(f"{name}, round {len(times[dsn]) + 1} of {rounds}")
                times[dsn].append(timed(dsn, command, preparation))
            print_row(name, *compared(list(times.values()), ".2f"))


def measure_memory(database: Database) -> None:
    measures: dict[str, Callable[[mock.MockServer, Proxy], float]] = {
        "each of 5,000 idle connections":
            lambda server, proxy: mock.kb_per_idle_connection(server, proxy, 5000),
        "growth while 1 GB goes to a slow reader":
            lambda server, proxy: mock.kb_grown_by_slow_reader(server, proxy, 100, 2**30)}
    print_header("Resident memory", "kB")
    for name, measure in measures.items():
        progress(name)
        with mock.MockServer() as server:
            proxy = Proxy(database, *server.flags())
            server.callback(proxy.stop)
            print_row(name, f"{measure(server, proxy):.1f}")


@contextlib.contextmanager
def open_database(options: Options) -> Iterator[tuple[Database, Authority]]:
    """A pgbench database on a server that speaks TLS, and the issuer of its certificate."""
    with contextlib.ExitStack() as stack:
        scratch = server_directory()
        stack.callback(shutil.rmtree, scratch)
        authority = Authority(scratch)
        postgres = stack.enter_context(options.server({
            "shared_buffers": "1GB", "max_connections": "300",
            **authority.issue("server").server_settings()}))
        database = postgres.create_database()
        postgres.tool("pgbench", "--initialize", f"--scale={options.pgbench_scale}", database.dsn())
        yield database, authority


def run_queries(options: Options, card: Scorecard) -> None:
    with open_database(options) as (database, authority):
        card.each("pgbench -S, against PgBouncer", LEVEL_WITH_PGBOUNCER,
                  compare_queries(database, authority, False, options), len(CASES))


def run_tls(options: Options, _: Scorecard) -> None:
    with open_database(options) as (database, authority):
        compare_queries(database, authority, True, options)


def run_copy(options: Options, _: Scorecard) -> None:
    with open_database(options) as (database, authority):
        compare_copy(database, authority, options.rounds, options.copy_rows)


def run_memory(options: Options, _: Scorecard) -> None:
    with options.server({}) as server:
        measure_memory(server.create_database())
