"""The tree of decisions from which a query is written.

A tree is filled at random the first time it is read. After that it only replays, and whatever it
lacks is decided in the simplest way. So any part can be cut from it, and what is left still gives
a query that obeys the generator's rules. That is how failures are shrunk.
"""

import itertools
import random
from typing import Iterator, Mapping, Optional, Sequence, TypeVar

T = TypeVar("T")

_serials = itertools.count(1)


class Choices:
    def __init__(self, source: Optional[random.Random] = None) -> None:
        self.source = source
        self.serial = next(_serials)  # gives aliases that stay the same when other parts are cut
        self.kind = ""  # a tree can stand in for another of its kind
        self.decisions: dict[str, str] = {}
        self.parts: dict[str, Choices] = {}

    def alias(self, letter: str) -> str:
        return f"{letter}_{self.serial}"

    def pick(self, name: str, options: Sequence[T], weights: Optional[Sequence[float]] = None) -> T:
        """One of `options`, of which the first should be the simplest."""
        labels = [getattr(option, "__name__", None) or str(option) for option in options]
        if self.source and name not in self.decisions:
            (self.decisions[name],) = self.source.choices(labels, weights)
        label = self.decisions.get(name)
        return options[labels.index(label) if label in labels else 0]

    def weighted(self, name: str, options: Mapping[T, float]) -> T:
        possible = [option for option, weight in options.items() if weight]
        return self.pick(name, possible, [options[option] for option in possible])

    def chance(self, name: str, probability: float) -> bool:
        return self.pick(name, (False, True), (1 - probability, probability))

    def part(self, name: str) -> "Choices":
        if name not in self.parts:
            self.parts[name] = Choices(self.source)
        return self.parts[name]

    def maybe(self, name: str, probability: float) -> Optional["Choices"]:
        wanted = self.source.random() < probability if self.source else name in self.parts
        return self.part(name) if wanted else None

    def many(self, name: str, least: int, most: int) -> list["Choices"]:
        if self.source:
            numbers = list(range(self.source.randint(least, most)))
        else:
            numbers = [n for n in range(most) if f"{name} {n}" in self.parts]
            numbers += [n for n in range(most) if n not in numbers][:max(0, least - len(numbers))]
        return [self.part(f"{name} {n}") for n in numbers]

    def walk(self) -> Iterator["Choices"]:
        """This tree and all within it, the outer ones first."""
        level = [self]
        while level:
            yield from level
            level = [part for node in level for part in node.parts.values()]

    def freeze(self) -> None:
        for node in self.walk():
            node.source = None

    def copy(self) -> "Choices":
        twin = Choices()
        twin.serial, twin.kind, twin.decisions = self.serial, self.kind, dict(self.decisions)
        twin.parts = {name: part.copy() for name, part in self.parts.items()}
        return twin
