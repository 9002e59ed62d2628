"""CREATE STREAM TABLE against CREATE MATERIALIZED VIEW plus one index."""

from display import print_header, print_paragraph, print_row
from options import Options
from paired import paired_ratio
from targets import FILL, FILL_ALLOWANCE_SECONDS, Scorecard

from .contenders import IndexedView, StreamTable
from .measure import case, measure_creation, milliseconds
from .shapes import FILL_SHAPES
from .workloads import SETTINGS, open_site


def run(options: Options, card: Scorecard) -> None:
    names = options.chosen(FILL_SHAPES)
    allowance = f"less {FILL_ALLOWANCE_SECONDS * 1000:g} ms"
    figures = {}
    with options.server(SETTINGS) as server, open_site(server.create_database(), options) as site:
        print_paragraph(f"{options.rows:,} rows. Medians of {options.rounds} rounds,"
                        " in milliseconds.")
        print_header("Shape", "Stream table", "Mat. view and index", "Ratio", f"Ratio, {allowance}")
        for name in names:
            with case(card, name, name, names):
                workload = site.workload(name)
                ours, theirs = measure_creation(
                    [StreamTable(workload, options.mode, may_recompute=True),
                     IndexedView(workload)], options.rounds).values()
                figures[name] = paired_ratio(
                    [max(0, seconds - FILL_ALLOWANCE_SECONDS) for seconds in ours], theirs)
                print_row(name, milliseconds(ours), milliseconds(theirs),
                          f"{paired_ratio(ours, theirs):.2f}×", f"{figures[name]:.2f}×")
    card.each_shape(f"First fill, time {allowance}", FILL, figures, names)
