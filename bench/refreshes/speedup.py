"""A refresh against REFRESH MATERIALIZED VIEW, plain and CONCURRENTLY."""

from typing import NamedTuple, Sequence

import tpch
from display import print_header, print_paragraph, print_row
from options import Options
from paired import paired_ratio
from targets import LARGE_GROUPS, SMALL_CHANGE, TPCH, Scorecard

from .contenders import IndexedView, MaterializedView, StreamTable
from .measure import Timings, case, measure, milliseconds
from .shapes import LARGE_SHAPES, SHAPES
from .workloads import SETTINGS, TPCH_NAMES, open_site

COLUMNS = ("Stream table", "Its slowest", "It did", "Mat. view", "Speed-up", "CONCURRENTLY",
           "Speed-up")


class Race(NamedTuple):
    timings: Timings
    speedup: float  # over the plain refresh
    cells: list[str]  # under COLUMNS


def race(table: StreamTable, rounds: int, *others: StreamTable) -> Race:
    plain = MaterializedView(table.workload)
    indexed = [IndexedView(table.workload)] if table.workload.key else []
    timings = measure([table, plain, *indexed, *others], rounds)
    ours = timings[table]
    cells = [milliseconds(ours), milliseconds([max(ours)]), table.did]
    for view in [plain, *indexed]:
        cells += [milliseconds(timings[view]), f"{paired_ratio(timings[view], ours):.2f}×"]
    return Race(timings, paired_ratio(timings[plain], ours),
                cells if indexed else [*cells, "no key", "-"])


def _speedups(options: Options, card: Scorecard, names: Sequence[str],
              sizes: str) -> dict[str, float]:
    figures = {}
    with options.server(SETTINGS) as server, open_site(server.create_database(), options) as site:
        print_paragraph(f"{sizes} Medians of {options.rounds} rounds, in milliseconds.")
        print_header("Shape", *COLUMNS)
        for name in names:
            with case(card, name, name, names):
                result = race(StreamTable(site.workload(name), options.mode), options.rounds)
                figures[name] = result.speedup
                print_row(name, *result.cells)
    return figures


def run_small(options: Options, card: Scorecard) -> None:
    names = options.chosen(SHAPES)
    sizes = f"{options.changed:,} of {options.rows:,} rows changed"
    figures = _speedups(options, card, names, f"{sizes}.")
    card.speedup(f"{sizes}, speed-up", SMALL_CHANGE, figures, len(names))


def run_large(options: Options, card: Scorecard) -> None:
    names = options.chosen(LARGE_SHAPES)
    sizes = f"{options.changed:,} of {options.rows:,} rows changed"
    figures = _speedups(options, card, names, f"{sizes}.")
    card.each_shape(f"Large groups, {sizes}, speed-up", LARGE_GROUPS, figures, names)


def run_tpch(options: Options, card: Scorecard) -> None:
    names = options.chosen(TPCH_NAMES)
    sizes = f"TPC-H at scale {options.scale:g}, batches of {tpch.REFRESH_FRACTION:.1%}"
    figures = _speedups(options, card, names, f"{sizes}.")
    card.speedup(f"{sizes}, speed-up", TPCH, figures, len(names))
