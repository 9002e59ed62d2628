"""Shows a stream table following a shop's orders, on a throwaway PostgreSQL."""

import argparse
import contextlib
import signal
import statistics
import sys
import time
from typing import Any

from harness import Proxy, wait_until
from harness.postgres import Connection
from harness.sandbox import running_proxy, throwaway_server

SHOP = """
CREATE TABLE customers (customer_id int PRIMARY KEY, region text NOT NULL);
CREATE TABLE orders (order_id bigint GENERATED ALWAYS AS IDENTITY, customer_id int NOT NULL,
                     amount numeric(10,2) NOT NULL);
INSERT INTO customers
SELECT id, (ARRAY['Africa', 'Americas', 'Asia', 'Europe', 'Oceania'])[id % 5 + 1]
FROM generate_series(1, 10000) id;
{orders};
ALTER TABLE orders ADD PRIMARY KEY (order_id), ADD FOREIGN KEY (customer_id) REFERENCES customers;
CREATE INDEX ON orders (customer_id);
"""
NEW_ORDERS = """INSERT INTO orders (customer_id, amount)
SELECT 1 + floor(random() * 10000), 5 + random() * 195 FROM generate_series(1, {count})"""
SOME_ORDERS = "ANY (ARRAY(SELECT 1 + floor(random() * {rows})::int FROM generate_series(1, 20)))"
QUERY = """SELECT c.region, count(*) AS orders, sum(o.amount) AS amount
  FROM orders o JOIN customers c USING (customer_id) GROUP BY 1"""


def contents(connection: Connection, table: str) -> list[Any]:
    return connection.execute(f"SELECT * FROM {table} ORDER BY region").fetchall()


def trade(connection: Connection, rows: int) -> None:
    """One transaction: 60 orders are placed, 20 discounted and 20 cancelled."""
    some = SOME_ORDERS.format(rows=rows)
    connection.execute(f"{NEW_ORDERS.format(count=60)};"
                       f"UPDATE orders SET amount = amount * 0.9 WHERE order_id = {some};"
                       f"DELETE FROM orders WHERE order_id = {some}")


def follow_trade(connection: Connection, rows: int) -> tuple[float, float]:
    """Trades once. Returns the seconds that the stream table and the view took to refresh."""
    before = contents(connection, "revenue")
    trade(connection, rows)
    wait_until(lambda: contents(connection, "revenue") != before, what="the stream table to change")
    ((maintained,),) = connection.execute("SELECT last_duration FROM freshet.stream_tables"
                                          " WHERE stream_table = 'revenue'::regclass")
    started = time.perf_counter()
    connection.execute("REFRESH MATERIALIZED VIEW revenue_view")
    recomputed = time.perf_counter() - started
    if contents(connection, "revenue") != contents(connection, "revenue_view"):
        sys.exit("The stream table differs from the materialized view.")
    return maintained.total_seconds(), recomputed


def show(connection: Connection, rows: int, rounds: int) -> None:
    ratios = []
    for number in range(1, rounds + 1):
        maintained, recomputed = follow_trade(connection, rows)
        ratios.append(recomputed / maintained)
        lines = [f"After {number} of {rounds} transactions, each changing about 100 orders:", "",
                 f"  {'region':10} {'orders':>10} {'amount':>16}",
                 *(f"  {region:10} {orders:10,} {amount:16,}"
                   for region, orders, amount in contents(connection, "revenue")), "",
                 f"  the stream table refreshed itself in {maintained * 1000:8.1f} ms",
                 f"  REFRESH MATERIALIZED VIEW took       {recomputed * 1000:8.1f} ms", ""]
        if sys.stdout.isatty() and number > 1:
            time.sleep(0.5)
            print(f"\033[{len(lines)}F\033[J", end="")
        print("\n".join(lines), flush=True)
    print(f"They held the same rows each time. The median ratio of their times was"
          f" {statistics.median(ratios):.0f} to 1.")


def stay(proxy: Proxy) -> None:
    print(f"""
It is still running, until you press Ctrl-C. In another terminal:

    psql '{proxy.dsn()}'

    INSERT INTO orders (customer_id, amount) VALUES (1, 1000000);
    TABLE revenue;
    SHOW STREAM TABLES;
""", flush=True)
    signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--stay", action="store_true", help="keep running, for your own psql")
    parser.add_argument("--orders", type=int, default=1_000_000, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=10, help="default: %(default)s")
    options = parser.parse_args()
    if min(options.orders, options.rounds) < 1:
        parser.error("--orders and --rounds must be at least 1")

    with (throwaway_server({"shared_buffers": "256MB"}) as server,
          running_proxy(server.create_database()) as proxy):
        connection = proxy.connect()
        print(f"\nPostgreSQL {server.version} is on port {server.port}, and Freshet on port"
              f" {proxy.port}. Loading {options.orders:,} orders.", flush=True)
        connection.execute(SHOP.format(orders=NEW_ORDERS.format(count=options.orders)))
        connection.execute("VACUUM ANALYZE customers, orders")
        connection.execute(f"CREATE MATERIALIZED VIEW revenue_view AS {QUERY}")
        statement = f"CREATE STREAM TABLE revenue AS\n  {QUERY};"
        print(f"\n{statement}\n", flush=True)
        connection.execute(statement)
        show(connection, options.orders, options.rounds)
        if options.stay:
            stay(proxy)
        else:
            print("Run `scripts/demo --stay` to try it with your own psql.")


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
