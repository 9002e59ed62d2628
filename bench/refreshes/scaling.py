"""The same change, over ten times the data."""

from display import print_header, print_paragraph, print_row
from options import Options
from paired import paired_ratio
from targets import TEN_TIMES_THE_DATA, Scorecard

from .contenders import StreamTable
from .measure import case, measure, milliseconds
from .shapes import SHAPES
from .workloads import SETTINGS, TPCH_NAMES, open_site

GROWTH = 10


def run(options: Options, card: Scorecard) -> None:
    names = options.chosen([*SHAPES, *TPCH_NAMES] if options.shapes else SHAPES)
    figures = {}
    with (options.server(SETTINGS) as server,
          open_site(server.create_database(), options) as usual,
          open_site(server.create_database(), options, GROWTH) as grown):
        print_paragraph(f"{options.changed:,} of {options.rows:,} rows changed."
                        f" Medians of {options.rounds} rounds, in milliseconds.")
        print_header("Shape", "Stream table", f"{GROWTH}× the data", "Ratio")
        for name in names:
            with case(card, name, name, names):
                small, large = measure([StreamTable(site.workload(name), options.mode)
                                        for site in (usual, grown)], options.rounds).values()
                figures[name] = paired_ratio(large, small)
                print_row(name, milliseconds(small), milliseconds(large), f"{figures[name]:.2f}×")
    card.each("Ten times the data, time", TEN_TIMES_THE_DATA, figures, len(names))
