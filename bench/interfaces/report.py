"""Tables of paired figures."""

from typing import Callable, Sequence

from display import print_header, print_row
from options import Options
from paired import compared
from pipeline_cost import WARM_UP_ROUNDS, take_turns


def short_rounds(options: Options) -> int:
    """For what takes milliseconds."""
    return max(1, options.samples // 5)


def print_titles(title: str, ours: str, theirs: str) -> None:
    print_header(title, ours, theirs, "Ratio (range)")


def report(label: str, measures: Sequence[Callable[[], float]], rounds: int,
           scale: float = 1000, style: str = ".2f") -> None:
    """Prints a row. By default the two measures return seconds, shown as milliseconds."""
    sides = take_turns(label, measures, rounds, warm_up=min(WARM_UP_ROUNDS, 1 + rounds // 4))
    print_row(label, *compared([[figure * scale for figure in side] for side in sides], style))
