"""CREATE STREAM TABLE against CREATE MATERIALIZED VIEW plus one index."""

from display import print_header, print_paragraph, print_row
from options import Options
from paired import paired_ratio
from targets import Bound, Scorecard

from .contenders import IndexedView, StreamTable
from .measure import case, measure_creation, milliseconds
from .shapes import SHAPES
from .workloads import SETTINGS, open_site


def run(options: Options, card: Scorecard) -> None:
    names = options.chosen(SHAPES)
    judged = [name for name in names if SHAPES[name].aggregates_or_joins]
    figures = {}
    with options.server(SETTINGS) as server, open_site(server.create_database(), options) as site:
        print_paragraph(f"{options.rows:,} rows. Medians of {options.rounds} rounds,"
                        " in milliseconds.")
        print_header("Shape", "Stream table", "Mat. view and index", "Ratio", "Aggregate or join")
        for name in names:
            with case(card, name, name, names):
                workload = site.workload(name)
                ours, theirs = measure_creation(
                    [StreamTable(workload, options.mode, may_recompute=True),
                     IndexedView(workload)], options.rounds).values()
                ratio = paired_ratio(ours, theirs)
                if name in judged:
                    figures[name] = ratio
                print_row(name, milliseconds(ours), milliseconds(theirs), f"{ratio:.2f}×",
                          "yes" if name in judged else "no")
    card.each("First fill of an aggregate or join, time", Bound(2, upper=True), figures,
              len(judged))
