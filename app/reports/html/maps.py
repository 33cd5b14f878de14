"""Plots of the rows themselves, flattened to two axes."""

from collections.abc import Sequence

import numpy as np

from app.engine.arrays import Indices
from app.reports.html.axis import Axis, padded
from app.reports.html.plot import GREY, INK, RED, Plot, color_of
from app.services.projection import Projection

_ASPECT = 1.25
_HIGHEST_LATITUDE = 85  # At a pole, a degree of longitude has no length.
_MOST_MARKED = 60  # clusters; more labels would cover the rows


def sample_note(shown: int, total: int) -> str:
    return f" The plot is a sample: {shown:,} of {total:,} rows." if shown < total else ""


def dot_size(count: int) -> float:
    return round(float(np.clip(150 / count**0.5, 3.5, 7)), 1)


def _blank(view: Projection, note: str) -> Plot:
    points = view.points if view.centers is None else np.vstack([view.points, view.centers])
    ranges = np.array([padded(points[:, 0]), padded(points[:, 1])])
    title = "The rows in two dimensions"
    if view.is_map:  # A kilometre is as long northwards as eastwards, in the middle.
        title, middles = "The rows on a map", ranges.mean(axis=1, keepdims=True)
        eastwards = _ASPECT / np.cos(np.radians(min(abs(middles[1, 0]), _HIGHEST_LATITUDE)))
        height = max(np.ptp(ranges[0]) / eastwards, np.ptp(ranges[1]))
        ranges = middles + np.outer([height * eastwards, height], [-0.5, 0.5])
    x, y = (
        Axis.of_column(direction.name, direction.feature, *ends)
        for direction, ends in zip(view.directions, ranges.tolist(), strict=True)
    )
    return Plot(title, note + sample_note(len(view.rows), view.total), x, y, _ASPECT)


def cluster_maps(projection: Projection, numbers: Sequence[int]) -> list[Plot]:
    return [_cluster_map(view, numbers[:_MOST_MARKED]) for view in projection.views]


def _cluster_map(view: Projection, marked: Sequence[int]) -> Plot:
    labels, centers = view.labels, view.centers
    assert labels is not None
    assert centers is not None
    which = "the" if len(marked) == len(centers) else f"the first {len(marked)}"
    note = f"Each dot is a row, and numbers mark {which} clusters' centres."
    plot = _blank(view, note + " Black rows were set aside." * bool((labels < 0).any()))
    for cluster in np.unique(labels).tolist():
        color = INK if cluster < 0 else color_of(cluster)
        xs, ys = view.points[labels == cluster].T
        plot.dots(xs, ys, color, dot_size(len(labels)))
    for ends in () if view.segments is None else view.segments[: len(marked)]:
        plot.line(ends[:, 0], ends[:, 1], INK)
    xs, ys = centers[: len(marked)].T
    plot.mark(xs, ys, list(map(str, marked)), list(map(color_of, marked)))
    return plot


def outlier_map(view: Projection, outliers: Indices, n_marked: int) -> Plot:
    note = "Each dot is a row."
    if len(outliers):
        note = "Outliers are red, and the strangest carry their rank. One may look ordinary here and be strange in other columns."
    plot, is_flagged, size = (
        _blank(view, note),
        np.isin(view.rows, outliers),
        dot_size(len(view.rows)),
    )
    for rows, color, width in ((~is_flagged, GREY, size), (is_flagged, RED, max(size, 6))):
        plot.dots(view.points[rows, 0], view.points[rows, 1], color, width)
    xs, ys = view.points[view.rows.searchsorted(outliers[:n_marked])].T
    ranks = [str(rank + 1) for rank in range(len(xs))]
    plot.mark(xs, ys, ranks, [RED] * len(ranks), beside=True)
    return plot
