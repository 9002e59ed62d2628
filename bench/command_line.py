"""The options of bench/run, and of the commands that run a part of it."""

import argparse
import fnmatch
from pathlib import Path
from typing import Any

from options import QUICK, Options
from refreshes.shapes import ALL_SHAPES, SHAPES
from refreshes.workloads import TPCH_NAMES
from sections import SECTIONS


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def percentages(text: str) -> list[float]:
    numbers = sorted({float(part) for part in text.split(",")})
    if not all(0 < number <= 100 for number in numbers):
        raise ValueError(text)
    return numbers


FLAGS: dict[str, tuple[Any, str]] = {
    "rows": (positive, "rows in the largest table"),
    "changed": (positive, "rows in a small change"),
    "percents": (percentages, "the sweep's larger changes, such as 1,10"),
    "mode": (str, "the refresh_mode that is measured, outside the sweep"),
    "scale": (float, "the TPC-H scale factor"),
    "rounds": (positive, "timed rounds"),
    "sweep_rounds": (positive, "timed rounds at each size of the sweep"),
    "samples": (positive, "timed commits for each latency, and in each batch of rounds"),
    "pgbench_scale": (positive, "pgbench's scale factor"),
    "clients": (positive, "pgbench's clients"),
    "seconds": (positive, "the length of a pgbench run"),
    "bulk_rows": (positive, "rows in a bulk write"),
    "copy_rows": (positive, "rows that COPY relays"),
    "idle": (int, "idle stream tables"),
    "idle_seconds": (positive, "how long idling is watched"),
    "tables": (positive, "stream tables beside the busy one"),
    "partitions": (positive, "partitions of the busy table's source"),
    "refreshes": (positive, "refreshes while a snapshot is held"),
    "chart": (Path, "the SVG file that the sweep writes"),
    "peers_chart": (Path, "the SVG file that shows the results of ivm and trickle"),
}
# For each command, the fields that it offers, and those among them that it spells differently.
OFFERED = {
    "run": list(FLAGS),
    "refresh": ["rows", "changed", "mode", "scale", "rounds"],
    "writes": ["rounds", "seconds", "clients", "pgbench_scale", "bulk_rows"],
    "pipelines": ["samples", "idle", "idle_seconds"],
    "scale": ["samples", "tables", "partitions"],
    "proxy": ["rounds", "seconds", "copy_rows"],
}
SPELLINGS = {("writes", "pgbench_scale"): "scale", ("pipelines", "samples"): "rounds",
             ("pipelines", "idle_seconds"): "seconds", ("scale", "samples"): "rounds"}
PARTS = {"refresh": ["small", "large", "tpch"], "writes": ["pgbench", "bulk"],
         "pipelines": ["visible", "chain", "idle"], "scale": ["tables", "partitions"],
         "proxy": ["queries", "tls", "copy", "memory"]}


def make_parser(command: str, defaults: Options) -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:10} {SECTIONS[name].title}"
                        for name in PARTS.get(command, SECTIONS))
    parser = argparse.ArgumentParser(
        prog=f"bench/{command}", description=f"sections:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter, argument_default=argparse.SUPPRESS)
    if command in ("run", "refresh"):
        parser.add_argument(
            "words", nargs="*", metavar="SECTION|SHAPE" if command == "run" else "SHAPE",
            help=f"shapes, or patterns of them: {', '.join(ALL_SHAPES)}, tpch_q01 to tpch_q22")
        parser.add_argument("--tpch-updates", action="store_true",
                            help="add the update batch to TPC-H's inserts and deletes")
    if command == "refresh":
        parser.add_argument("--scaling", action="store_true", help="run the scaling section")
    if command in ("proxy", "scale"):
        parser.add_argument("--only", choices=PARTS[command])
    parser.add_argument("--quick", action="store_true", help="small sizes and few rounds")
    for name in OFFERED[command]:
        kind, meaning = FLAGS[name]
        parser.add_argument(f"--{SPELLINGS.get((command, name), name).replace('_', '-')}",
                            dest=name, type=kind,
                            help=f"{meaning} (default: {getattr(defaults, name)})")
    parser.add_argument("--set", dest="settings", action="append", metavar="NAME=VALUE",
                        help="a server setting, such as fsync=on")
    return parser


def parse(command: str, arguments: list[str]) -> tuple[list[str], Options]:
    """The sections to run, and their options."""
    defaults: dict[str, Any] = {"scale": 0.1} if command == "refresh" else {}
    parser = make_parser(command, Options(**defaults))
    given = vars(parser.parse_intermixed_args(arguments))
    named, shapes = [], []
    for word in given.pop("words", []):
        if command == "run" and word in SECTIONS:
            named.append(word)
        elif matches := fnmatch.filter([*ALL_SHAPES, *TPCH_NAMES], word):
            shapes += matches
        else:
            parser.error(f"no section or shape is named {word}")
    if given.pop("scaling", False):
        named = ["scaling"]
    if "only" in given:
        named = [given.pop("only")]
    if command == "refresh" and not shapes:
        shapes = list(SHAPES)
    sizes = QUICK if given.pop("quick", False) else {}
    options = Options(shapes=shapes, **{**defaults, **sizes, **given})
    for name in named:
        if SECTIONS[name].shapes and not options.chosen(SECTIONS[name].shapes):
            parser.error(f"the section {name} has none of those shapes")
    return named or [name for name in PARTS.get(command, SECTIONS)
                     if not shapes or options.chosen(SECTIONS[name].shapes)], options
