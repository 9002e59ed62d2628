"""Targets, and whether the figures meet them."""

import statistics
from dataclasses import dataclass, field
from typing import Mapping, NamedTuple, Optional, Sequence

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


@dataclass(frozen=True)
class ShapeBounds:
    """A target that differs for some shapes. One whose bound is None is only reported."""

    usual: Bound
    exceptions: Mapping[str, Optional[Bound]]

    def of(self, shape: str) -> Optional[Bound]:
        return self.exceptions.get(shape, self.usual)


class Speedup(NamedTuple):
    each: Bound
    mean: Bound


# Speed-ups over REFRESH MATERIALIZED VIEW.
SMALL_CHANGE = Speedup(each=Bound(35), mean=Bound(110))
ONE_PERCENT = Speedup(each=Bound(3), mean=Bound(8))
TPCH = Speedup(each=Bound(5), mean=Bound(30))
# Half of this result changes, so maintaining it cannot be much faster than recomputing it.
UNJUDGED = {"large_running_sum_middle": None}
LARGE_GROUPS = ShapeBounds(
    Bound(50), {"large_mode": Bound(25), "large_appends_huge": Bound(8), **UNJUDGED})

# Speed-ups over the peers.
PG_IVM = ShapeBounds(Bound(2), {"filter": Bound(1.3), **UNJUDGED})
PG_TRICKLE = ShapeBounds(Bound(6), UNJUDGED)

# Times, as multiples of the alternative's.
AUTO = Bound(1.3, upper=True)
TEN_TIMES_THE_DATA = Bound(1.5, upper=True)
FILL = ShapeBounds(Bound(1.6, upper=True), {"count_distinct_no_index": Bound(3, upper=True)})
FILL_ALLOWANCE_SECONDS = 0.05
BULK_WRITE = Bound(1.6, upper=True)
COMMIT_TO_VISIBLE = Bound(20, upper=True)
CROWDED_LAG = Bound(2, upper=True)

# Throughput, as a share of that on bare tables, or through PgBouncer.
PGBENCH_CAPTURED = Bound(0.92)
PGBENCH_CONTINUOUS = Bound(0.8)
PGBENCH_IMMEDIATE = Bound(0.3)
LEVEL_WITH_PGBOUNCER = Bound(0.98)

HEALTH_CPU = Bound(200, upper=True, strict=True, unit=" ms")

# For each write that many continuous tables follow. The first depends on the processor.
FOLLOWED_WRITE_CPU = Bound(6.2, upper=True, unit=" ms")
FOLLOWED_WRITE_IDS = Bound(3, upper=True, unit="")


class Lap(NamedTuple):
    """Median seconds for one shape, and the median of the rounds' ratios."""

    ours: float
    theirs: float
    speedup: float


@dataclass
class Scorecard:
    """A case that failed is absent from the figures, so no target over `cases` is then met."""

    rows: list[tuple[str, str, str, str]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # For the chart of the peers: by peer and panel title, then by shape.
    laps: dict[tuple[str, str], dict[str, Lap]] = field(default_factory=dict)

    def each(self, measure: str, bound: Bound, figures: Figures, cases: int = 0) -> None:
        if not figures:
            return self.unmeasured(measure, bound, "no figures")
        worst = (max if bound.upper else min)(figures, key=lambda name: figures[name])
        missed = [name for name, figure in figures.items() if not bound.admits(figure)]
        self._add(measure, f"each {bound}", f"worst {figures[worst]:.2f}{bound.unit} ({worst})",
                  f"missed by {', '.join(missed)}" if missed else "", cases - len(figures))

    def each_shape(self, measure: str, bounds: ShapeBounds, figures: Figures,
                   shapes: Sequence[str]) -> None:
        """A row for each bound that applies to some of `shapes`."""
        for bound in filter(None, dict.fromkeys(map(bounds.of, shapes))):
            own = [shape for shape in shapes if bounds.of(shape) == bound]
            self.each(measure if bound == bounds.usual else f"{measure} ({', '.join(own)})", bound,
                      {shape: figures[shape] for shape in own if shape in figures}, len(own))

    def speedup(self, measure: str, target: Speedup, figures: Figures, cases: int) -> None:
        self.each(measure, target.each, figures, cases)
        self.mean(measure, target.mean, figures, cases)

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
