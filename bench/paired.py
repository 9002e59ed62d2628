"""Taking turns, and the ratios within pairs."""

import statistics
import time
from typing import Callable, Iterator, Sequence, TypeVar

T = TypeVar("T")


def timed(work: Callable[[], object]) -> float:
    """In seconds."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_round(items: Sequence[T], number: int) -> list[T]:
    """Odd rounds are reversed, so that drift favours none. Three or more items also rotate."""
    shift = number // 2 % len(items) if len(items) > 2 else 0
    order = [*items[shift:], *items[:shift]]
    return order[::-1] if number % 2 else order


def in_turns(items: Sequence[T], rounds: int) -> Iterator[T]:
    for number in range(rounds):
        yield from in_round(items, number)


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    return [one / other for one, other in zip(numerators, denominators, strict=True)]


def paired_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    return statistics.median(ratios(numerators, denominators))


def compared(sides: Sequence[Sequence[float]], style: str) -> list[str]:
    """The median of each side, and the median and range of the ratios within pairs."""
    each = ratios(*sides)
    return [*(format(statistics.median(side), style) for side in sides),
            f"{statistics.median(each):.2f} ({min(each):.2f}-{max(each):.2f})"]
