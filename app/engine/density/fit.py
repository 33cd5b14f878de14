"""`algorithm=density`: groups cut from the spanning tree. A new row joins that of its nearest row."""

from dataclasses import dataclass, field, replace

import numpy as np

from app.engine.arrays import Data, Indices, Labels, Mask, Vector
from app.engine.context import Context
from app.engine.density.cutting import Cut, DensityTree
from app.engine.kmeans.clustering import Centers, Clustering
from app.engine.kmeans.lloyd import too_few_rows
from app.engine.kmeans.partition import distances_to_own
from app.engine.neighbors.index import NeighborIndex, Neighbors
from app.engine.points import Points, canonical_keys, count_distinct, taken_rows
from app.lazy import Lazy


@dataclass(frozen=True)
class LabelledRows(Centers):
    """`centers` are the groups' means, which play no part in placing a row."""

    rows: Data
    groups: Labels
    _index: Lazy[NeighborIndex] = field(default_factory=Lazy)

    def index(self, context: Context) -> NeighborIndex:
        return self._index.get(lambda: NeighborIndex(self.rows, "euclidean", context))

    @property
    def built_index(self) -> NeighborIndex | None:
        return self._index.value

    def label(self, data: Data, context: Context) -> Labels:
        """Find the group of each row's nearest row, and the first group among equals."""
        index, labels = self.index(context), np.empty(len(data), np.int32)

        def keep(found: Neighbors) -> None:
            groups = self.groups[index.first_row[found.locations]]
            labels[found.queries] = np.minimum.reduceat(groups, found.starts[:-1])

        if len(data):
            index.search(data, 1, context, keep)
        return labels

    def locate(self, data: Data, context: Context) -> tuple[Labels, Vector]:
        labels = self.label(data, context)
        return labels, distances_to_own(data, self.centers, labels, context)


def cut_rows(points: Points, k: int | None, context: Context) -> tuple[Cut, Indices] | None:
    """Cut the rows that have weight, and give their places. One distinct row has no tree."""
    distinct = count_distinct(points, max(k or 0, 2), context)
    if distinct < (k or 1):
        raise too_few_rows(k or 1, distinct)
    if distinct == 1:
        return None
    # In this order, ties fall alike however the rows were sent.
    order = canonical_keys(points.data, context).argsort()
    order = order[points.weights[order] > 0]
    rows = taken_rows(points.data, order, context)
    return DensityTree.of(rows, points.weights[order], context).cut(k, context), order


def fit_density(points: Points, k: int | None, context: Context) -> Clustering:
    """Cut at the best k - 1 gaps, or without k at every clear one."""
    found = cut_rows(points, k, context)
    if found is None:
        first = int(points.weights.argmax())
        return extended(
            points, points.data[first : first + 1].copy(), np.zeros(1, np.int32), context
        )
    cut, order = found
    index, groups = cut.density.index, cut.location_labels()
    if len(order) < points.n:
        return extended(points, index.locations, groups, context)
    labels = np.empty(points.n, np.int32)
    labels[order] = groups[index.location_of]
    return _with_labels(
        points, LabelledRows(np.empty((0, 0)), index.locations, groups), labels, context
    )


def extended(points: Points, rows: Data, groups: Labels, context: Context) -> Clustering:
    """Give every point the group of the nearest of these rows."""
    shape = LabelledRows(np.empty((0, 0)), rows, groups)
    return _with_labels(points, shape, shape.label(points.data, context), context)


def _with_labels(
    points: Points, shape: LabelledRows, labels: Labels, context: Context
) -> Clustering:
    near = shape.rows[np.unique(shape.groups, return_index=True)[1]].astype(np.float64)
    plain = Clustering.of_labels(points, labels, near, context)
    return replace(plain, shape=replace(shape, centers=plain.centers))


def find_noise(points: Points, k: int | None, share: float | None, context: Context) -> Mask:
    """Mark the rows outside every group's dense part, or that `share` which is thinnest in its group."""
    is_noise = np.zeros(points.n, np.bool_)
    if (found := cut_rows(points, k, context)) is not None:
        cut, order = found
        if share is None:
            is_noise[order] = cut.noise()
        else:
            is_noise[
                order[np.argsort(-cut.thinness(), kind="stable")[: round(share * len(order))]]
            ] = True
    return is_noise
