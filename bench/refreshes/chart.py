"""The charts: speed-up against change size, and Freshet beside its peers."""

import statistics
from pathlib import Path
from typing import Any

from targets import Lap

from .shapes import PEER_SHAPES

# For each size's label: its place on the axis, in percent, and each shape's speed-up.
Curves = dict[str, tuple[float, dict[str, float]]]


def _figure(width: float, height: float) -> Any:
    # Imported here so that the other sections run without it.
    from matplotlib.figure import Figure  # type: ignore[import]

    return Figure(figsize=(width, height), layout="constrained")


def _save(figure: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, format="svg", metadata={"Date": None})


def draw_sweep(curves: Curves, rows: int, path: Path) -> None:
    points = sorted((point for point in curves.values() if point[1]), key=lambda point: point[0])
    figure = _figure(9, 5.5)
    axes = figure.subplots()
    for number, name in enumerate(dict.fromkeys(name for _, shapes in points for name in shapes)):
        own = [(place, shapes[name]) for place, shapes in points if name in shapes]
        axes.plot(*zip(*own), label=name, linewidth=1, alpha=0.7,
                  linestyle=("-", "--", ":")[number // 10 % 3])
    axes.plot([place for place, _ in points],
              [statistics.geometric_mean(shapes.values()) for _, shapes in points],
              label="geometric mean", color="black", linewidth=2.5, marker="o")
    axes.axhline(1, color="grey", linewidth=1)
    axes.set(xscale="log", yscale="log", xlabel=f"Changed, with {rows:,} rows in the largest table",
             ylabel="Speed-up over REFRESH MATERIALIZED VIEW")
    axes.set_xticks([place for place, _ in curves.values()], list(curves))
    axes.yaxis.set_major_formatter("{x:g}×")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", frameon=False)
    _save(figure, path)


def draw_peers(panels: dict[tuple[str, str], dict[str, Lap]], path: Path) -> None:
    """A panel for each peer and size of change, with a line for each shape that the peer keeps."""
    measured = {name for laps in panels.values() for name in laps}
    names = [name for name in PEER_SHAPES if name in measured]
    colours = {peer: f"C{number}"
               for number, peer in enumerate(dict.fromkeys(peer for peer, _ in panels), 1)}
    figure = _figure(2 + 2.6 * len(panels), 1.6 + 0.26 * len(names))
    (row,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    markers = {}
    for axes, ((peer, title), laps) in zip(row, panels.items()):
        lines = [names.index(name) for name in laps]
        ours = [lap.ours * 1000 for lap in laps.values()]
        theirs = [lap.theirs * 1000 for lap in laps.values()]
        axes.hlines(lines, ours, theirs, color="lightgrey")
        markers["Freshet"], = axes.plot(ours, lines, "o", color="C0")
        markers[peer], = axes.plot(theirs, lines, "s", color=colours[peer])
        for line, lap in zip(lines, laps.values()):
            right = max(lap.ours, lap.theirs) * 1000
            axes.annotate(f"{lap.speedup:,.1f}×", (right, line), (6, 0), va="center",
                          textcoords="offset points", fontsize="small")
        axes.set(xscale="log", xlabel="Milliseconds")
        least, most = min(ours + theirs) / 3, max(ours + theirs) * 3
        axes.set_xlim(least, most * (most / least) ** 0.3)  # with room for the labels
        axes.locator_params(axis="x", numticks=5)
        axes.set_title(f"Against {peer}\n{title}", fontsize="medium")
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
        axes.grid(axis="x", alpha=0.3)
    row[0].set_yticks(range(len(names)), names)
    row[0].set_ylim(len(names) - 0.5, -0.5)
    row[-1].legend(markers.values(), markers, loc="upper left", bbox_to_anchor=(1, 1),
                   fontsize="small", frameon=False)
    _save(figure, path)
