"""What a write costs the server when many continuous stream tables follow its table."""

import statistics
import time

from display import print_header, print_paragraph, print_row, progress
from harness import Proxy
from harness.sandbox import running_proxy
from options import Options
from pipeline_cost import LOAD_RATE, SETTINGS, SOURCE
from server_cpu import server_cpu_seconds
from targets import FOLLOWED_WRITE_CPU, FOLLOWED_WRITE_IDS, Scorecard

FOLLOWERS = 50
ROWS = 20_000
QUERY = "SELECT id % 100 AS bucket, count(*), sum(n + {}) FROM source GROUP BY 1"
WRITE = "INSERT INTO source VALUES (%s, 1)"
NEXT_ID = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"


def cost_of_a_write(proxy: Proxy, tables: int, options: Options) -> tuple[float, float]:
    """Milliseconds of CPU and transaction ids, the writer's included, as medians of the batches."""
    writer, server = proxy.connect(), proxy.database.postgres
    writer.execute(f"{SOURCE.format('source', ROWS)}; ANALYZE source")
    names = [f"follower{number}" for number in range(tables)]
    for number, name in enumerate(names):
        writer.execute(f"CREATE STREAM TABLE {name} AS {QUERY.format(number)}")
    totals = " UNION ".join(f"SELECT sum(count) FROM {name}" for name in names)
    rows, cpu, ids = ROWS, [], []
    for batch in range(options.rounds + 1):  # the first only warms up
        progress(f"{tables} tables, batch {batch} of {options.rounds}")
        ((first_id,),) = writer.execute(NEXT_ID)
        used, start = server_cpu_seconds(server), time.monotonic()
        for number in range(options.samples):
            time.sleep(max(0, start + number / LOAD_RATE - time.monotonic()))
            rows += 1
            writer.execute(WRITE, [rows])
        # The read waits for the writes, so work that lags behind them is counted too.
        assert writer.execute(totals).fetchall() == [(rows,)], "a table lacks a write"
        cpu.append((server_cpu_seconds(server) - used) * 1000 / options.samples)
        ((next_id,),) = writer.execute(NEXT_ID)
        ids.append((next_id - first_id) / options.samples)
    for name in names:
        ((result, *_),) = writer.execute(f"VERIFY STREAM TABLE {name}")
        assert result == "equal", result
    return statistics.median(cpu[1:]), statistics.median(ids[1:])


def run(options: Options, card: Scorecard) -> None:
    with options.server({**SETTINGS, "autovacuum": "off"}) as server:
        print_paragraph(f"Medians of {options.rounds} batches of {options.samples} writes,"
                        f" at {LOAD_RATE} a second.")
        print_header("Continuous tables", "Server CPU for a write, ms", "Transaction ids")
        for tables in (1, FOLLOWERS):
            with running_proxy(server.create_database()) as proxy:
                cpu, ids = cost_of_a_write(proxy, tables, options)
            print_row(tables, f"{cpu:.1f}", f"{ids:.2f}")
    label = f"{FOLLOWERS} tables"
    card.each("Server CPU for a followed write", FOLLOWED_WRITE_CPU, {label: cpu})
    card.each("Transaction ids for a followed write", FOLLOWED_WRITE_IDS, {label: ids})
