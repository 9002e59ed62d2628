"""Taking turns, and printing what was compared."""

import statistics
from typing import Iterator, Sequence, TypeVar

T = TypeVar("T")


def in_turns(items: Sequence[T], rounds: int) -> Iterator[T]:
    """The order is reversed every round, so that drift favours none."""
    for number in range(rounds):
        yield from reversed(items) if number % 2 else items


def compared(sides: Sequence[Sequence[float]], style: str) -> list[str]:
    """The median of each side, and the median and range of the ratios within pairs."""
    ratios = [ours / theirs for ours, theirs in zip(*sides)]
    return [*(format(statistics.median(side), style) for side in sides),
            f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")
