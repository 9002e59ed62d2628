"""Timed rounds, taken in turns, each checked against its query."""

import contextlib
import statistics
from typing import Iterator, Sequence

import psycopg

from display import print_row, progress
from paired import in_round, timed
from targets import Scorecard

from .contenders import Contender

Timings = dict[Contender, list[float]]  # in seconds


class Fault(Exception):
    """A contender failed its check."""


def check(contender: Contender) -> None:
    if fault := contender.fault():
        raise Fault(f"{contender.name}: {fault}")


def _rounds(count: int) -> Iterator[int]:
    """Round 0 only warms up."""
    for number in range(count + 1):
        progress(f"round {number} of {count}" if number else "warming up")
        yield number


def measure(contenders: Sequence[Contender], rounds: int, with_write: bool = False) -> Timings:
    """Each round changes the sources, then refreshes all contenders.

    `with_write` times the change too, so each contender needs a workload of its own.
    """
    timings: Timings = {contender: [] for contender in contenders}
    with contextlib.ExitStack() as stack:
        progress("creating")
        for contender in contenders:
            stack.callback(contender.drop)
            contender.create()
        for number in _rounds(rounds):
            if not with_write:
                for workload in dict.fromkeys(contender.workload for contender in contenders):
                    workload.draw_change()()
                    workload.settle()
            for contender in in_round(contenders, number):
                write = timed(contender.workload.draw_change()) if with_write else 0
                contender.writes.append(write)
                timings[contender].append(write + timed(contender.refresh))
            for contender in contenders:
                check(contender)
    return {contender: seconds[1:] for contender, seconds in timings.items()}


def measure_creation(contenders: Sequence[Contender], rounds: int) -> Timings:
    timings: Timings = {contender: [] for contender in contenders}
    for number in _rounds(rounds):
        for contender in in_round(contenders, number):
            try:
                timings[contender].append(timed(contender.create))
                check(contender)
            finally:
                contender.drop()
    return {contender: seconds[1:] for contender, seconds in timings.items()}


@contextlib.contextmanager
def case(card: Scorecard, label: str, name: str, names: Sequence[str]) -> Iterator[None]:
    """One row of a table. If it fails, the row says so and the section goes on."""
    progress.item = f"{label} ({names.index(name) + 1}/{len(names)})"
    try:
        yield
    except (Fault, psycopg.Error) as error:
        reason = " ".join(str(error).split())
        card.failures.append(f"{progress.section}, {label}: {reason}")
        print_row(label, f"FAILED: {reason}")


def milliseconds(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds) * 1000:,.1f}"
