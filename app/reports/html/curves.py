"""Plots of figures against a count, such as that of the clusters."""

from collections.abc import Mapping, Sequence

from app.reports.html.axis import Axis
from app.reports.html.plot import BLUE, GREY, RED, Plot, color_of

CLUSTERS = "Number of clusters"
_MOST_DOTTED = 50

Curve = Mapping[int, float | None]


def curves(
    title: str,
    note: str,
    across: str,
    lines: Mapping[str, Curve],
    pick: int | None,
    levels: Sequence[tuple[str, float]] = (),
) -> Plot:
    """`levels` are figures that do not depend on the count, the first of them a mere yardstick."""
    counts = [count for line in lines.values() for count in line]
    figures = [figure for line in lines.values() for figure in line.values()]
    x = Axis.of_numbers(across, [*counts, pick], whole=True)
    y = Axis.of_numbers("", [*figures, *(level for _, level in levels)])
    plot = Plot(title, note, x, y, aspect=2)
    for place, (name, line) in enumerate(lines.items()):
        xs, ys, color = list(line), list(line.values()), color_of(place) if place else BLUE
        plot.line(xs, ys, color, name)
        if len(line) <= _MOST_DOTTED:
            plot.dots(xs, ys, color, 7)
    for place, (name, level) in enumerate(levels):
        plot.level(level, color_of(place + 1) if place else GREY, name)
    if pick is not None:
        plot.upright(pick, RED, "the pick")
    return plot
