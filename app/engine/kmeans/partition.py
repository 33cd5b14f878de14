"""Rows in memory as Lloyd's loop sees them: centres go in, per-cluster totals come out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from app.engine.arrays import Data, Indices, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.distance.exact import own_distances
from app.engine.kernels.jit import with_numpy
from app.engine.kernels.kmeans.assign import assign, new_bounds
from app.engine.kernels.kmeans.center_layout import (
    ERROR,
    EXTRA_COLUMNS,
    WEIGHT,
    arrange,
    move_centers,
    new_layout,
)
from app.engine.kernels.kmeans.totals import CANCELLED, add_rows, describe_clusters, means, recount
from app.engine.points import Points
from app.engine.workers import row_ranges

_NO_TOTALS = np.empty((0, 0))
_TOTALS_BUDGET = 1 << 22  # values held by the ranges' private totals
_LARGE_TOTALS, _MOVES_PER_TOTAL = 1 << 15, 8  # values; moves that cost as much as adding up a row
# Regrouping voids every lower bound, so it is done seldom, and only when they prune little.
_REGROUP_UNPRUNED = 0.6
_REGROUP_EVERY = 6  # steps


@dataclass(frozen=True)
class Spread:
    """How the rows lie around their centres. All but `squared` are by cluster."""

    squared: Vector  # by row
    sizes: Indices
    first_row: Indices
    farthest_row: Indices  # -1 where no row has weight
    weight: Vector
    summed_distance: Vector
    error: Vector
    squared_radius: Vector

    @classmethod
    def of(cls, labels: Labels, squared: Vector, weights: Vector, k: int) -> Spread:
        sizes, first, farthest, *sums = describe_clusters(labels, squared, weights, k)
        radii = np.where(farthest >= 0, squared[farthest], 0.0)
        return cls(squared, sizes, first, farthest, sums[0], sums[1], sums[2], radii)

    def __add__(self, later: Spread) -> Spread:
        """Combine these rows with those of `later`, which follow them. Nothing by row is kept."""
        before = self.sizes.sum()
        farther = (later.squared_radius > self.squared_radius) | (self.weight == 0)
        first_is_here = (self.sizes > 0) | (later.sizes == 0)
        return Spread(
            np.empty(0),
            self.sizes + later.sizes,
            np.where(first_is_here, self.first_row, later.first_row + before),
            np.where(farther & (later.weight > 0), later.farthest_row + before, self.farthest_row),
            self.weight + later.weight,
            self.summed_distance + later.summed_distance,
            self.error + later.error,
            np.maximum(self.squared_radius, later.squared_radius),
        )

    @property
    def mean_distance(self) -> Vector:
        return self.summed_distance / np.where(self.weight > 0, self.weight, np.inf)


class Partition:
    """Keeps every row labelled with its nearest centre as the centres move.

    Sums are taken over fixed ranges and added in order, so no bit depends on the thread count.
    """

    def __init__(self, points: Points, centers: Matrix, context: Context) -> None:
        self.points = points
        self._context = context
        self._layout = new_layout(centers, points.shadow)
        self._bounds = with_numpy(new_bounds)(points.n, self._layout)
        context.counted(self._bounds.lower)
        (k, width), groups = centers.shape, len(self._bounds.lower)
        self._row_work = groups * (10 + self._layout.span * width / 3)
        most = _TOTALS_BUDGET // (k * (width + EXTRA_COLUMNS))
        self._ranges = row_ranges(points.n, points.n * self._row_work / 4, most)
        self._totals: Matrix | None = None
        self._peak: Matrix = _NO_TOTALS  # the most that the running totals have held
        self._unpruned = 1.0  # the share of all scores that the last step needed
        self._recent_drift = np.zeros(k)
        self._steps = self._moved = 0
        context.over_rows(partial(self._assign, _NO_TOTALS), points.n, self._row_work)

    @property
    def spherical(self) -> bool:
        return self.points.spherical

    @property
    def centers(self) -> Matrix:
        return self._layout.centers

    @property
    def labels(self) -> Labels:
        return self._bounds.labels[: self.points.n]

    @property
    def totals(self) -> Matrix:
        return self.recount() if self._totals is None else self._totals

    def move_to(self, centers: Matrix) -> int:
        """Relabel the rows for these centres, and return how many changed cluster."""
        totals = self.totals
        self._peak = np.maximum(self._peak, totals[:, WEIGHT:])
        move_centers(self._layout, centers, self.points.shadow, totals)
        self._peak = np.maximum(self._peak, totals[:, WEIGHT:])
        self._regroup_if_it_pays()
        work = self.points.n * (1 + self._unpruned * self._row_work)
        if self._moved < _MOVES_PER_TOTAL * len(centers) and totals.size > _LARGE_TOTALS:
            self._moved, scored = self._assign_then_count(totals, work)
        else:
            parts = self._add_up(self._assign, totals, work)
            self._moved, scored = map(sum, zip(*parts, strict=True))
        self._unpruned = scored / self._bounds.lower.size
        error_cancelled = totals[:, ERROR].sum() < CANCELLED * self._peak[:, ERROR].sum()
        if error_cancelled or (totals[:, WEIGHT] < CANCELLED * self._peak[:, WEIGHT]).any():
            self._totals = None
        return self._moved

    def recount(self) -> Matrix:
        """Replace the running totals with fresh ones."""
        points, (k, width) = self.points, self.centers.shape
        totals = self._totals = np.zeros((k, width + EXTRA_COLUMNS))

        def count(part: Matrix, start: int, stop: int) -> None:
            recount(points.data, points.weights, self.centers, self.labels, part, start, stop)

        self._add_up(count, totals, points.n * (width / 2 + 3))
        self._peak = totals[:, WEIGHT:].copy()
        return totals

    def squared_distances(self) -> Vector:
        """Measure each row's squared distance to its own centre."""
        return distances_to_own(self.points.data, self.centers, self.labels, self._context)

    def spread(self) -> Spread:
        squared = self.squared_distances()
        return Spread.of(self.labels, squared, self.points.weights, len(self.centers))

    def farthest(self) -> tuple[Vector, Matrix]:
        """Find each cluster's squared radius, and the row that lies there."""
        spread = self.spread()
        return spread.squared_radius, self.points.data[spread.farthest_row].astype(np.float64)

    def _regroup_if_it_pays(self) -> None:
        """Regroup the centres by how much they move, if the bounds prune little.

        In many dimensions no centres are near each other. Then it is better to keep those that move
        most together, so that they spoil fewer bounds.
        """
        self._steps += 1
        self._recent_drift = self._recent_drift / 2 + self._layout.drift
        due = self._steps % _REGROUP_EVERY == 0
        if due and self._unpruned > _REGROUP_UNPRUNED and len(self._bounds.lower) > 1:
            order = np.argsort(self._recent_drift, kind="stable").astype(np.int32)
            arrange(self._layout, order, self.points.shadow)
            self._bounds.lower.fill(0)

    def _assign(self, totals: Matrix, start: int, stop: int) -> tuple[int, int]:
        data, weights, shadow = self.points.data, self.points.weights, self.points.shadow
        return assign(data, weights, shadow, self._layout, self._bounds, totals, start, stop)

    def _assign_then_count(self, totals: Matrix, work: float) -> tuple[int, int]:
        """Spare the threads their private totals, which cost more to add up than a few moves."""
        data, weights, before = self.points.data, self.points.weights, self.labels.copy()
        parts = self._context.over_rows(
            partial(self._assign, _NO_TOTALS), len(data), work / len(data)
        )
        rows = np.flatnonzero(self.labels != before)
        for sign, labels in ((-1, before), (1, self.labels)):
            add_rows(data, rows, sign * weights[rows], self.centers, labels[rows], totals)
        return int(np.count_nonzero(weights[rows])), sum(scored for _, scored in parts)

    def _add_up[Value](
        self, function: Callable[[Matrix, int, int], Value], totals: Matrix, work: float
    ) -> list[Value]:
        def privately(rows: tuple[int, int]) -> tuple[Matrix, Value]:
            part = self._context.counted(np.zeros(totals.shape))
            return part, function(part, *rows)

        done = self._context.map(privately, self._ranges, work)
        for part, _ in done:
            totals += part
        return [result for _, result in done]


def distances_to_own(data: Data, centers: Matrix, labels: Labels, context: Context) -> Vector:
    """Measure each row's squared distance to the centre that its label names."""
    squared = np.empty(len(data))
    context.over_rows(
        lambda *rows: own_distances(data, centers, labels, squared, *rows),
        len(data),
        data.shape[1] / 2 + 2,
    )
    return squared


def group_means(
    points: Points, labels: Labels, k: int, near: Matrix | None = None
) -> tuple[Matrix, Vector]:
    """Compute each group's mean and weight.

    Sums are exact to rounding when taken from `near` the means. Without it, a first pass finds such
    points.
    """
    centers = np.tile(points.shadow.origin, (k, 1)) if near is None else near
    for _ in range(2 if near is None else 1):
        totals = np.zeros((k, points.width + EXTRA_COLUMNS))
        recount(points.data, points.weights, centers, labels, totals, 0, points.n)
        centers = means(centers, totals, points.spherical, False)
    return centers, totals[:, WEIGHT].copy()
