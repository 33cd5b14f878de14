"""The counts and statistics of each cluster of a table. Those of several parts add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add

import numpy as np

from app.engine.arrays import Cube, Indices, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.moments import (
    LEAST,
    MEAN,
    MOST,
    N_MOMENTS,
    SCATTER,
    WEIGHT,
    cluster_moments,
)
from app.engine.points import members_of
from app.tables.preparation.apply import PreparedTable
from app.tables.preparation.encode import Encoded
from app.tables.preparation.globe import around, middle_meridian
from app.tables.preparation.scaling import medians

_BLOCK_CELLS = 1 << 19  # sorted at a time, which bounds the copies at 4 MB
_NO_WEIGHTS = np.empty(0)


@dataclass(frozen=True)
class ClusteredRows:
    prepared: PreparedTable
    labels: Labels  # by kept row
    centers: Matrix
    weights: Vector | None  # by table row
    shown: Encoded  # the columns of the profiles

    @cached_property
    def members(self) -> list[Indices]:
        """Each cluster's places among the kept rows."""
        return members_of(self.labels, len(self.centers))

    @cached_property
    def by_table_row(self) -> Labels:
        if self.prepared.kept is None:
            return self.labels
        labels = np.full(self.prepared.table.n_rows, -1, np.int32)
        labels[self.prepared.kept] = self.labels
        return labels

    @cached_property
    def numbers(self) -> list[Vector]:
        """The features that are numbers. No cluster's longitudes jump by a turn at 180."""
        plan, shown = self.prepared.plan, self.shown
        columns = {at: v[:, 0] for at, v in enumerate(shown.values) if shown.features[at].is_number}
        for place in plan.locations:
            meridians = place.degrees(plan.steps.backward(self.centers))[1]
            meridians = around(meridians, middle_meridian(meridians))
            columns[place.longitude] = around(
                columns[place.longitude], meridians[self.by_table_row]
            )
        return list(columns.values())  # type: ignore[arg-type]


@dataclass(frozen=True)
class ClusterStatistics:
    """The first axis is the cluster."""

    moments: Cube  # (k, features that are numbers, moments)
    level_weights: list[Matrix]  # for each feature with levels, (k, levels)
    sizes: Indices
    weights: Vector

    def __add__(self, later: ClusterStatistics) -> ClusterStatistics:
        a, b = self.moments, later.moments
        moments = a + b
        share = b[..., WEIGHT] / np.where(moments[..., WEIGHT] > 0, moments[..., WEIGHT], 1)
        gap = b[..., MEAN] - a[..., MEAN]
        moments[..., MEAN] = a[..., MEAN] + gap * share
        moments[..., SCATTER] += gap * gap * share * a[..., WEIGHT]
        moments[..., LEAST] = np.fmin(a[..., LEAST], b[..., LEAST])
        moments[..., MOST] = np.fmax(a[..., MOST], b[..., MOST])
        by_level = list(map(add, self.level_weights, later.level_weights, strict=True))
        sizes, weights = self.sizes + later.sizes, self.weights + later.weights
        return ClusterStatistics(moments, by_level, sizes, weights)


def gather_statistics(rows: ClusteredRows, context: Context) -> ClusterStatistics:
    """Count and sum the columns by cluster."""
    prepared, labels, k = rows.prepared, rows.by_table_row, len(rows.centers)
    encoded, weights = rows.shown, _NO_WEIGHTS if rows.weights is None else rows.weights
    blocks = [c[:, None] for c in rows.numbers] if encoded.block is None else [encoded.block]
    moments = context.map(
        lambda block: cluster_moments(np.ascontiguousarray(block), labels, weights, k),
        blocks,
        len(labels) * len(blocks) * 3 - 1e6,
    )
    level_weights = []
    for feature, values in zip(encoded.features, encoded.values, strict=True):
        if feature.keys:
            codes = values if feature.kind == "category" else np.nan_to_num(values[:, 0]) - 1
            level_weights.append(
                _weigh_levels(rows, codes.astype(np.int32), len(feature.keys), context)
            )
    sizes = np.array(list(map(len, rows.members)))
    return ClusterStatistics(
        np.concatenate([np.empty((k, 0, N_MOMENTS)), *moments], axis=1),
        level_weights,
        sizes,
        np.bincount(rows.labels, prepared.select(rows.weights), k).astype(np.float64),
    )


def _weigh_levels(rows: ClusteredRows, codes: Labels, n_levels: int, context: Context) -> Matrix:
    labels, k = rows.by_table_row, len(rows.centers)
    known = (labels >= 0) & (codes >= 0)
    cells = labels[known].astype(np.int64) * n_levels + codes[known]
    context.reserve(2 * 8 * k * n_levels)
    totals = np.bincount(cells, None if rows.weights is None else rows.weights[known], k * n_levels)
    return totals.astype(np.float64).reshape(k, n_levels)


def cluster_medians(
    columns: Sequence[Vector], members: list[Indices], weights: Vector | None, context: Context
) -> Matrix:
    """Find each cluster's median of each column, with 0 where a cluster has no value."""
    result = np.zeros((len(members), len(columns)))

    def find(cluster: int) -> None:
        rows = members[cluster]
        if not len(rows):
            return
        size = _BLOCK_CELLS // (len(rows) + 1) + 1
        for first in range(0, len(columns), size):
            block = np.array([column[rows] for column in columns[first : first + size]], np.float64)
            found = medians(block) if weights is None else _weighted_medians(block, weights[rows])
            result[cluster, first : first + size] = found

    context.map(find, range(len(members)), sum(map(len, members)) * len(columns) * 10 - 2e6)
    return result


def _weighted_medians(columns: Matrix, weights: Vector) -> Vector:
    """Find each row's median, as if each value were repeated by its weight."""
    found = np.zeros(len(columns))
    for place, values in enumerate(columns):
        known = np.flatnonzero(~np.isnan(values) & (weights > 0))
        if len(known):
            order = known[np.argsort(values[known], kind="stable")]
            below = np.cumsum(weights[order])
            middle = [below.searchsorted(below[-1] / 2, side) for side in ("left", "right")]
            found[place] = values[order[middle]].mean()
    return found
