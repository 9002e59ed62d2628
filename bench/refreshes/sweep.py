"""Ever larger changes: against a materialized view, and `auto` against its two alternatives."""

import statistics

from display import print_header, print_paragraph, print_row
from options import Options
from paired import paired_ratio
from targets import Bound, Scorecard

from . import chart
from .contenders import StreamTable
from .measure import case, milliseconds
from .shapes import SHAPES
from .speedup import COLUMNS, race
from .workloads import SETTINGS, Site, open_site


def _one_size(site: Site, options: Options, card: Scorecard, percent: float,
              curves: chart.Curves) -> None:
    """A `percent` of 0 stands for the small change."""
    names = options.chosen(SHAPES)
    size = f"{percent:g}%" if percent else f"{options.changed:,} rows"
    speedups, regrets = {}, {}
    print_header(f"{size} changed", *COLUMNS, "`differential`", "It did", "`full`",
                 "`auto` / the better")
    for name in names:
        with case(card, f"{name}, {size}", name, names):
            total = site.shop.size(SHAPES[name].tables)
            changed = max(1, round(total * percent / 100)) if percent else options.changed
            workload = site.shape(name, changed)
            auto, deltas, full = (StreamTable(workload, mode, may_recompute=True)
                                  for mode in ("auto", "differential", "full"))
            timings, speedups[name], cells = race(auto, options.sweep_rounds, deltas, full)
            better = min(timings[deltas], timings[full], key=statistics.median)
            regrets[name] = paired_ratio(timings[auto], better)
            print_row(name, *cells, milliseconds(timings[deltas]), deltas.did,
                      milliseconds(timings[full]), f"{regrets[name]:.2f}×")
    curves[size] = (percent or 100 * options.changed / options.rows, speedups)
    if percent == 1:
        card.each("1% changed, speed-up", Bound(1), speedups, len(names))
        card.mean("1% changed, speed-up", Bound(5), speedups, len(names))
    if percent >= 10:
        card.each(f"{size} changed, `auto` against the better way", Bound(1.3, upper=True),
                  regrets, len(names))


def run(options: Options, card: Scorecard) -> None:
    curves: chart.Curves = {}
    with options.server(SETTINGS) as server, open_site(server.create_database(), options) as site:
        print_paragraph(f"{options.rows:,} rows. Medians of {options.sweep_rounds} rounds,"
                        " in milliseconds.")
        for percent in (0, *options.percents):
            _one_size(site, options, card, percent, curves)
    chart.draw(curves, options.rows, options.chart)
    print_paragraph(f"![Speed-up against change size]({options.chart})")
