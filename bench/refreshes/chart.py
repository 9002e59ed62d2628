"""The chart of speed-up against change size."""

import statistics
from pathlib import Path

# For each size's label: its place on the axis, in percent, and each shape's speed-up.
Curves = dict[str, tuple[float, dict[str, float]]]


def draw(curves: Curves, rows: int, path: Path) -> None:
    # Imported here so that the other sections run without it.
    from matplotlib.figure import Figure  # type: ignore[import]

    points = sorted((point for point in curves.values() if point[1]), key=lambda point: point[0])
    figure = Figure(figsize=(9, 5.5), layout="constrained")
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
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, format="svg", metadata={"Date": None})
