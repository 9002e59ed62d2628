"""Targets, and whether the figures meet them."""

import statistics
from dataclasses import dataclass, field
from typing import Mapping

from display import print_header, print_paragraph, print_row

Figures = Mapping[str, float]


@dataclass(frozen=True)
class Bound:
    limit: float
    upper: bool = False
    strict: bool = False
    unit: str = "×"

    def admits(self, figure: float) -> bool:
        if figure == self.limit:
            return not self.strict
        return (figure < self.limit) == self.upper

    def __str__(self) -> str:
        return f"{('≥>', '≤<')[self.upper][self.strict]} {self.limit:g}{self.unit}"


FASTER = Bound(1, strict=True)


@dataclass
class Scorecard:
    """A case that failed is absent from the figures, so no target over `cases` is then met."""

    rows: list[tuple[str, str, str, str]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def each(self, measure: str, bound: Bound, figures: Figures, cases: int = 0) -> None:
        if not figures:
            return self.unmeasured(measure, bound, "no figures")
        worst = (max if bound.upper else min)(figures, key=lambda name: figures[name])
        missed = [name for name, figure in figures.items() if not bound.admits(figure)]
        self._add(measure, f"each {bound}", f"worst {figures[worst]:.2f}{bound.unit} ({worst})",
                  f"missed by {', '.join(missed)}" if missed else "", cases - len(figures))

    def mean(self, measure: str, bound: Bound, figures: Figures, cases: int = 0) -> None:
        if figures:
            mean = statistics.geometric_mean(figures.values())
            self._add(measure, f"geometric mean {bound}", f"{mean:.2f}× over {len(figures)}",
                      "" if bound.admits(mean) else "missed", cases - len(figures))

    def unmeasured(self, measure: str, bound: Bound, reason: str) -> None:
        self.rows.append((measure, f"each {bound}", reason, "not measured"))

    def _add(self, measure: str, target: str, figure: str, miss: str, failed: int) -> None:
        faults = filter(None, [miss, f"{failed} failed" if failed > 0 else ""])
        self.rows.append((measure, target, figure, "; ".join(faults) or "met"))

    def print(self) -> None:
        if self.rows:
            print_paragraph("## Targets")
            print_header("Measure", "Target", "Measured", "Verdict")
            for row in self.rows:
                print_row(*row)
        if self.failures:
            print_paragraph("## Failures")
            print_paragraph("\n".join(f"- {failure}" for failure in self.failures))
