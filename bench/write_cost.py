"""What each kind of capture costs the application's writes, beside bare tables."""

import argparse
import contextlib
import re
import time
from typing import Callable, Optional

from harness import Proxy
from harness.sandbox import running_proxy, throwaway_server
from paired import compared, in_turns, print_header, print_row

QUERY = "SELECT bid, count(*), sum(abalance) FROM pgbench_accounts GROUP BY 1"
WAYS = {
    "Bare tables": None,
    "Triggers, not refreshing": "schedule = manual",
    "Triggers, continuous": "schedule = continuous",
    "Proxy, not refreshing": "capture = proxy, schedule = manual",
    "Proxy, continuous": "capture = proxy",
    "Immediate": "refresh_mode = immediate",
}
SETTINGS = {"fsync": "on", "full_page_writes": "on", "shared_buffers": "2GB", "max_wal_size": "8GB",
            "checkpoint_timeout": "1h", "wal_level": "replica"}
BULK_ROWS = 200_000
BULK = {
    "INSERT": "INSERT INTO pgbench_accounts SELECT -i, 1, i, ''"
              f" FROM generate_series(1, {BULK_ROWS}) i",
    "UPDATE": "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid < 0",
    "DELETE": "DELETE FROM pgbench_accounts WHERE aid < 0",
}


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

    def seconds(self, statement: str) -> float:
        start = time.perf_counter()
        self.connection.execute(statement)
        return time.perf_counter() - start


def take_turns(sites: dict[str, Site], rounds: int,
               measure: Callable[[Site], list[float]]) -> dict[str, list[list[float]]]:
    results: dict[str, list[list[float]]] = {name: [] for name in sites}
    for name in in_turns(list(sites), rounds):
        results[name].append(measure(sites[name]))
        sites[name].settle()
    return results


def print_results(results: dict[str, list[list[float]]], style: str) -> None:
    bare = list(zip(*results["Bare tables"]))
    for name, rounds in results.items():
        print_row(name, *(cell for column, own in enumerate(zip(*rounds))
                          for cell in compared([own, bare[column]], style)[::2]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/writes", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=2, help="of each run (default: %(default)s)")
    parser.add_argument("--clients", type=int, default=4, help="default: %(default)s")
    parser.add_argument("--scale", type=int, default=10, help="pgbench's (default: %(default)s)")
    options = parser.parse_args()
    with throwaway_server(SETTINGS) as server, contextlib.ExitStack() as stack:
        sites = {name: Site(stack.enter_context(running_proxy(server.create_database())), way,
                            options.scale) for name, way in WAYS.items()}
        print(f"PostgreSQL {server.version}."
              f" pgbench at scale {options.scale} with {options.clients}"
              " clients, all through the proxy.")
        print_header("Accounts table", "Prepared, tps", "of bare", "Simple, tps", "of bare")
        print_results(take_turns(sites, options.rounds, lambda site: [
            site.throughput(protocol, options.clients, options.seconds)
            for protocol in ("prepared", "simple")]), ",.0f")
        print_header(f"{BULK_ROWS:,} rows at once", *(cell for name in BULK for cell in (
            f"{name}, s", "of bare")))
        resting = {name: site for name, site in sites.items() if "continuous" not in name}
        print_results(take_turns(resting, 3, lambda site: [
            site.seconds(statement) for statement in BULK.values()]), ".2f")


if __name__ == "__main__":
    main()
