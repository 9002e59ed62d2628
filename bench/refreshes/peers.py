"""Racing an extension that also maintains views, on each shape that it can."""

import statistics
from dataclasses import dataclass
from typing import Callable, ContextManager

from display import print_header, print_paragraph, print_row
from harness import Postgres
from options import Options
from paired import paired_ratio
from targets import Lap, Scorecard, ShapeBounds

from .contenders import Contender, StreamTable, Unfit
from .measure import case, measure, milliseconds
from .shapes import PEER_SHAPES
from .workloads import Site, open_site

LARGER = 100  # the second change is this many times the small one

# Gives the peer's contender for a shape and a number of changed rows, on tables of its own.
Opener = Callable[[str, int], ContextManager[Contender]]


@dataclass(frozen=True)
class Peer:
    extension: str
    target: ShapeBounds
    with_write: bool = False

    @property
    def _work(self) -> str:
        return "Write and refresh" if self.with_write else "Refresh"

    @property
    def _measure(self) -> str:
        return f"{self._work}, speed-up over {self.extension}"

    def is_offered(self, server: Postgres, card: Scorecard) -> bool:
        """Prints its version, or that the section is skipped."""
        with server.connect() as admin:
            found = admin.execute("SELECT default_version FROM pg_available_extensions"
                                  " WHERE name = %s", [self.extension]).fetchone()
        if found:
            print_paragraph(f"{self.extension} {found[0]}.")
        else:
            print_paragraph(f"Skipped: this server does not offer the {self.extension} extension.")
            card.unmeasured(self._measure, self.target.usual, f"{self.extension} is not installed")
        return bool(found)

    def race(self, server: Postgres, opener: Opener, options: Options, card: Scorecard) -> None:
        with open_site(server.create_database(), options) as site:
            print_paragraph(f"{options.rows:,} rows. Medians of {options.rounds} rounds,"
                            " in milliseconds.")
            for changed in (options.changed, options.changed * LARGER):
                self._one_size(site, opener, options, card, changed)

    def _one_size(self, site: Site, opener: Opener, options: Options, card: Scorecard,
                  changed: int) -> None:
        names, size = options.chosen(PEER_SHAPES), f"{changed:,} rows"
        laps, judged = {}, list(names)
        extra = ["With a free refresh"] if self.with_write else []
        print_header(f"{size} changed", self._work, "It did", self.extension, "It did", "Speed-up",
                     *extra)
        for name in names:
            with case(card, f"{name}, {size}", name, names):
                try:
                    with opener(name, changed) as peer:
                        table = StreamTable(site.shape(name, changed), options.mode)
                        timings = measure([peer, table], options.rounds, self.with_write)
                except Unfit as reason:
                    judged.remove(name)
                    print_row(name, "-", "-", "-", reason, "-", *("-" for _ in extra))
                    continue
                ours, theirs = timings[table], timings[peer]
                laps[name] = Lap(statistics.median(ours), statistics.median(theirs),
                                 paired_ratio(theirs, ours))
                print_row(name, milliseconds(ours), table.did, milliseconds(theirs),
                          peer.did or "-", f"{laps[name].speedup:.2f}×",
                          *(f"{paired_ratio(theirs, table.writes[1:]):.2f}×" for _ in extra))
        card.each_shape(f"{self._measure} at {size}", self.target,
                        {name: lap.speedup for name, lap in laps.items()}, judged)
        if laps:
            card.laps[self.extension, f"{self._work}, {size}"] = laps
