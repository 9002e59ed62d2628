"""Compares REFRESH STREAM TABLE with REFRESH MATERIALIZED VIEW, on a throwaway server."""

import argparse
import contextlib
import fnmatch
import functools
import statistics
import sys
from typing import Optional

import psycopg

import tpch
from harness.sandbox import running_proxy, throwaway_server

from .measure import Contender, MaterializedView, StreamTable, measure, paired_ratio
from .shapes import SHAPES
from .workloads import TPCH_NAMES, Site

SETTINGS = {"shared_buffers": "2GB", "work_mem": "64MB", "maintenance_work_mem": "512MB",
            "max_wal_size": "8GB", "checkpoint_timeout": "1h", "wal_level": "replica"}
GROWTH = 10


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/refresh", description=__doc__,
        epilog=f"Shapes: {', '.join(SHAPES)}, and tpch_q01 to tpch_q22.")
    parser.add_argument("patterns", nargs="*", metavar="SHAPE",
                        help="a name, or a pattern such as 'tpch*' (default: all but TPC-H)")
    parser.add_argument("--rows", type=positive, default=1_000_000,
                        help="rows in the largest table (default: %(default)s)")
    parser.add_argument("--changed", type=positive, default=100,
                        help="rows changed before each refresh (default: %(default)s)")
    parser.add_argument("--rounds", type=positive, default=7,
                        help="timed refreshes of each kind (default: %(default)s)")
    parser.add_argument("--scale", type=float, default=0.1,
                        help="the TPC-H scale factor (default: %(default)s)")
    parser.add_argument("--tpch-updates", action="store_true",
                        help="add the update batch to TPC-H's inserts and deletes")
    parser.add_argument("--scaling", action="store_true",
                        help=f"compare with the same change on {GROWTH} times the data instead")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE",
                        help="a server setting, such as fsync=on")
    options = parser.parse_intermixed_args()
    options.names = [] if options.patterns else list(SHAPES)
    for pattern in options.patterns:
        if not (matches := fnmatch.filter([*SHAPES, *TPCH_NAMES], pattern)):
            parser.error(f"no shape is named {pattern}")
        options.names += matches
    return options


def show_progress(label: str, activity: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{label} {activity}".rstrip(" "), end="", file=sys.stderr, flush=True)


def run_shape(name: str, label: str, sites: list[Site],
              options: argparse.Namespace) -> Optional[float]:
    """Prints the shape's line, and returns its ratio unless it failed."""
    progress = functools.partial(show_progress, label)
    workloads = [site.shape(name, options.changed, progress) if name in SHAPES
                 else site.tpch_query(name, options.tpch_updates, progress) for site in sites]
    peer: Contender = (StreamTable(workloads[1]) if options.scaling
                       else MaterializedView(workloads[0]))
    try:
        theirs, ours = measure([peer, StreamTable(workloads[0])], options.rounds, progress)
    except psycopg.Error as error:
        show_progress("", "")
        print(f"{name:18} FAILED: {error}", flush=True)
        return None
    show_progress("", "")
    ratio, fault = paired_ratio(theirs, ours), ours.fault or theirs.fault
    print(f"{name:18} {theirs.median * 1000:12.1f} {ours.median * 1000:12.1f}"
          f" {max(ours.seconds) * 1000:12.1f} {ratio:9.2f}x{f'  FAILED: {fault}' if fault else ''}",
          flush=True)
    return None if fault else ratio


def main() -> int:
    options = parse_options()
    settings = {**SETTINGS, **dict(setting.partition("=")[::2] for setting in options.set)}
    with throwaway_server(settings) as server, contextlib.ExitStack() as stack:
        sites = [Site(stack.enter_context(running_proxy(server.create_database())),
                      options.rows * factor, options.scale * factor, tpch.REFRESH_FRACTION / factor)
                 for factor in ((1, GROWTH) if options.scaling else (1,))]
        print(f"PostgreSQL {server.version}, fsync {server.settings['fsync']}."
              f" Medians of {options.rounds} rounds, in milliseconds.")
        if any(name in SHAPES for name in options.names):
            print(f"{options.rows:,} rows, {options.changed:,} changed.")
        if any(name in TPCH_NAMES for name in options.names):
            print(f"TPC-H at scale {options.scale:g}, batches of {tpch.REFRESH_FRACTION:.1%}.")
        print(f"{'shape':18} {f'{GROWTH}x the data' if options.scaling else 'mat. view':>12}"
              f" {'stream table':>12} {'its slowest':>12} {'ratio':>10}", flush=True)
        results = [run_shape(name, f"[{place}/{len(options.names)}] {name}:", sites, options)
                   for place, name in enumerate(options.names, 1)]
    ratios = [ratio for ratio in results if ratio is not None]
    if ratios:
        print(f"Geometric mean of {len(ratios)}: {statistics.geometric_mean(ratios):.2f}x;"
              f" {len(results) - len(ratios)} failed.")
    return 0 if len(ratios) == len(results) else 1


sys.exit(main())
