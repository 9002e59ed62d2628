"""Measures the CPU of the server process that verifies, while an unrelated table is written."""

import argparse
import os
import time
from pathlib import Path

from harness import Postgres, Proxy
from harness.postgres import SUPERUSER

SCHEMA = """
    CREATE TABLE sales AS SELECT i AS id, i % 1000 AS shop, i % 97 AS cents
        FROM generate_series(1, {rows}) i;
    CREATE TABLE shops AS SELECT i AS id FROM generate_series(1, 1000) i;
    CREATE TABLE visits (at timestamptz);
    CREATE FUNCTION gross(cents int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT cents * 2';
    ANALYZE"""
TABLES = {
    "large_at_risk": "SELECT shop, sum(gross(cents)) FROM sales GROUP BY 1",
    "large": "SELECT shop, count(*) FROM sales GROUP BY 1",
    "small_at_risk": "SELECT sum(gross(id)) FROM shops",
    **{f"small_{n}": f"SELECT id % {n + 2}, count(*) FROM shops GROUP BY 1" for n in range(47)},
}


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(server: Postgres, proxy: Proxy, rows: int, seconds: int) -> None:
    connection = proxy.connect()
    connection.execute(SCHEMA.format(rows=rows))
    for name, query in TABLES.items():
        connection.execute(f"CREATE STREAM TABLE {name} AS {query}")
    for _ in range(seconds):
        connection.execute("INSERT INTO visits VALUES (now())")
        time.sleep(1)
    log = server.log()
    (pid,) = {line.split()[0] for line in log.splitlines() if "pg_temp.\"digest_" in line}
    print(f"{100 * cpu_seconds(int(pid)) / seconds:.2f}% of a core over {seconds} s. Comparisons:")
    for name in list(TABLES)[:4]:
        ((oid,),) = connection.execute("SELECT %s::regclass::oid", [name])
        print(f"  {name}:", log.count(f"('{oid}', 'query')"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/verifier", description=__doc__)
    parser.add_argument("--rows", type=int, default=500000, help="in the large source")
    parser.add_argument("--seconds", type=int, default=300)
    options = parser.parse_args()
    server = Postgres({"log_line_prefix": "%p "})
    try:
        database = server.create_database()
        database.connect(SUPERUSER).execute("ALTER ROLE service SET log_statement = 'all'")
        proxy = Proxy(database)
        try:
            measure(server, proxy, options.rows, options.seconds)
        finally:
            proxy.stop()
    finally:
        server.destroy()


if __name__ == "__main__":
    main()
