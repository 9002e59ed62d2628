"""The sections of the benchmark, in the order of a whole run."""

from typing import Callable, NamedTuple, Sequence

import held_cost
import interfaces
import pipeline_cost
import proxy_cost
import round_cost
import scale_cost
import write_cost
from options import Options
from refreshes import fill, ivm, scaling, speedup, sweep, trickle
from refreshes.shapes import FILL_SHAPES, LARGE_SHAPES, PEER_SHAPES, SHAPES
from refreshes.workloads import TPCH_NAMES
from targets import Scorecard


class Section(NamedTuple):
    title: str
    run: Callable[[Options, Scorecard], None]
    shapes: Sequence[str] = ()  # none if its workload is fixed


SECTIONS = {
    "small": Section("A small change, against a full refresh", speedup.run_small, [*SHAPES]),
    "large": Section("Large groups and partitions", speedup.run_large, [*LARGE_SHAPES]),
    "sweep": Section("Speed-up against change size", sweep.run, [*SHAPES]),
    "tpch": Section("TPC-H, one refresh batch", speedup.run_tpch, TPCH_NAMES),
    "scaling": Section("Ten times the data", scaling.run, [*SHAPES, *TPCH_NAMES]),
    "ivm": Section("Write plus refresh, against pg_ivm's write", ivm.run, [*PEER_SHAPES]),
    "trickle": Section("A refresh, against pg_trickle's", trickle.run, [*PEER_SHAPES]),
    "fill": Section("The first fill", fill.run, [*FILL_SHAPES]),
    "pgbench": Section("pgbench, against bare tables", write_cost.run_pgbench),
    "bulk": Section("Bulk writes, against a bare table", write_cost.run_bulk),
    "visible": Section("Commit to visible", pipeline_cost.run_visible, [*pipeline_cost.WATCHED]),
    "chain": Section("A chain of stream tables", pipeline_cost.run_chain),
    "rounds": Section("A write that many continuous tables follow", round_cost.run),
    "idle": Section("Among idle stream tables", pipeline_cost.run_idle),
    "tables": Section("Beside thousands of stream tables", scale_cost.run_tables),
    "partitions": Section("A source with many partitions", scale_cost.run_partitions),
    "interfaces": Section("Other ways to refresh, read and connect", interfaces.run),
    "held": Section("Refreshes while a snapshot is held", held_cost.run),
    "queries": Section("Relaying queries, against PgBouncer", proxy_cost.run_queries),
    "tls": Section("The same with TLS on both legs", proxy_cost.run_tls),
    "copy": Section("Relaying COPY, against a direct connection", proxy_cost.run_copy),
    "memory": Section("The proxy's memory", proxy_cost.run_memory),
}
