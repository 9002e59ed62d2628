"""Runs pgbench for a long time, and checks that memory, logs, history and catalogs level off."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from display import print_header, print_row
from harness import Proxy
from harness.postgres import Connection
from harness.sandbox import running_proxy, throwaway_server

TABLES = {
    "balances": "AS SELECT bid, count(*), sum(abalance) FROM pgbench_accounts GROUP BY 1",
    "total": "AS SELECT sum(sum) FROM balances",
    "tellers": "WITH (capture = proxy)"
               " AS SELECT bid, max(tbalance) FROM pgbench_tellers GROUP BY 1",
    "busiest": "WITH (schedule = '5s') AS"
               " SELECT tid, count(*) FROM pgbench_history GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3",
}
SIZES = {
    "Logs": r"relname ~ '#(log|chunks)$|^inbox$'",
    "Stream tables and state": rf"relname ~ '^({'|'.join(TABLES)})($|\$)'",
    "History and progress": "relnamespace = 'freshet'::regnamespace",
    "System catalogs": "relnamespace = 'pg_catalog'::regnamespace",
}
SAMPLES = 30
MOST_GROWTH = 1.2  # from the largest sample of the middle third to that of the last


def sample(proxy: Proxy, admin: Connection) -> list[float]:
    """In megabytes."""
    pages = int(Path(f"/proc/{proxy.pid}/statm").read_text().split()[1])
    sizes = [next(iter(admin.execute("SELECT sum(pg_total_relation_size(oid)) FROM pg_class"
                                     f" WHERE relkind = 'r' AND {test}")))[0]
             for test in SIZES.values()]
    return [float(size) / 2**20 for size in (pages * 4096, *sizes)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/soak", description=__doc__)
    parser.add_argument("--minutes", type=int, default=30, help="default: %(default)s")
    parser.add_argument("--rate", type=int, default=100,
                        help="transactions a second (default: %(default)s)")
    options = parser.parse_args()
    seconds = options.minutes * 60
    with throwaway_server() as server, running_proxy(server.create_database()) as proxy:
        server.tool("pgbench", "--initialize", "--quiet", "--scale=2", proxy.dsn())
        connection, admin = proxy.connect(), proxy.database.connect("postgres")
        for name, definition in TABLES.items():
            connection.execute(f"CREATE STREAM TABLE {name} {definition}")
        load = subprocess.Popen([str(server.bin / "pgbench"), "--no-vacuum", "--client=4",
                                 "--protocol=prepared",
                                 f"--rate={options.rate}", f"--time={seconds}", proxy.dsn()],
                                stdout=subprocess.DEVNULL)
        print_header("Minute", "Proxy, MB", *SIZES)
        samples = []
        for number in range(1, SAMPLES + 1):
            time.sleep(seconds / SAMPLES)
            with proxy.database.connect(port=proxy.port) as visitor:
                visitor.execute("UPDATE pgbench_accounts SET abalance = 0 WHERE aid = 1")
                visitor.execute("TABLE total")
            samples.append(sample(proxy, admin))
            print_row(f"{number * options.minutes / SAMPLES:g}",
                      *(f"{size:.1f}" for size in samples[-1]))
        assert load.wait() == 0, "pgbench failed"
        for name in TABLES:
            ((result, *_),) = connection.execute(f"VERIFY STREAM TABLE {name}")
            assert result == "equal", name
        ((refreshes,),) = connection.execute("SELECT sum(refreshes) FROM freshet.stream_tables")
    third = SAMPLES // 3
    growth = [max(column[2 * third:]) / max(column[third:2 * third]) for column in zip(*samples)]
    print_row("Growth", *(f"{ratio:.2f}x" for ratio in growth))
    print(f"\n{refreshes:,} refreshes. Every table is exact.")
    return 0 if max(growth) <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
