"""Ever larger changes: against a materialized view, and `auto` against its two alternatives."""

import statistics

from display import print_header, print_paragraph, print_row
from options import Options
from paired import paired_ratio
from targets import AUTO, ONE_PERCENT, Scorecard

from . import chart
from .contenders import StreamTable
from .measure import case, milliseconds
from .shapes import SHAPES
from .speedup import COLUMNS, race
from .workloads import SETTINGS, Site, open_site


def _one_size(site: Site, options: Options, card: Scorecard, percent: float,
              curves: chart.Curves) -> dict[str, float]:
    """Returns `auto`'s time over the better way's. A `percent` of 0 stands for the small change."""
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
        card.speedup("1% changed, speed-up", ONE_PERCENT, speedups, len(names))
    return {f"{name} at {size}": regret for name, regret in regrets.items()}


def run(options: Options, card: Scorecard) -> None:
    curves: chart.Curves = {}
    percents, regrets = (0, *options.percents), {}
    with options.server(SETTINGS) as server, open_site(server.create_database(), options) as site:
        print_paragraph(f"{options.rows:,} rows. Medians of {options.sweep_rounds} rounds,"
                        " in milliseconds.")
        for percent in percents:
            regrets.update(_one_size(site, options, card, percent, curves))
    card.each("`auto` against the better way, time", AUTO, regrets,
              len(percents) * len(options.chosen(SHAPES)))
    chart.draw_sweep(curves, options.rows, options.chart)
    print_paragraph(f"![Speed-up against change size]({options.chart})")
