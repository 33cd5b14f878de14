"""The nearest centre of rows that played no part in the fit."""

import numpy as np

from app.engine.arrays import Data, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.distance.exact import all_distances
from app.engine.kernels.kmeans.direct import label_directly
from app.engine.kmeans.partition import Partition
from app.engine.points import Points

_WORTH_BOUNDS = 200_000  # multiplications; for fewer, all distances are quicker
_MOST_DIRECT_COLUMNS, _MOST_DIRECT_VALUES = 20, 400  # For larger centres, bounds are quicker.
_FEWEST_ROWS = 8  # for fewer, laying out the centres costs more than it saves


def nearest_centers(data: Data, centers: Matrix, context: Context) -> tuple[Labels, Vector]:
    """Find each row's nearest centre, the first among equals, and the squared distance to it."""
    multiplications = len(data) * len(centers) * (data.shape[1] + 8)
    if len(data) < _FEWEST_ROWS or multiplications < _WORTH_BOUNDS:
        squared = squared_distances(data, centers, context)
        return squared.argmin(axis=1).astype(np.int32), np.minimum.reduce(squared, 1)
    if centers.shape[1] <= _MOST_DIRECT_COLUMNS and centers.size <= _MOST_DIRECT_VALUES:
        return _directly(data, centers, context)
    partition = Partition(Points.of(data, context), centers, context)
    return partition.labels, partition.squared_distances()


def _directly(data: Data, centers: Matrix, context: Context) -> tuple[Labels, Vector]:
    labels, squared = np.empty(len(data), np.int32), np.empty(len(data))
    context.over_rows(
        lambda *rows: label_directly(data, centers, labels, squared, *rows),
        len(data),
        10 + centers.size / 16,
    )
    return labels, squared


def squared_distances(data: Data, centers: Matrix, context: Context) -> Matrix:
    """Measure from every row to every centre, as (rows, centres)."""
    squared = context.empty((len(data), len(centers)))
    context.over_rows(
        lambda start, stop: all_distances(data, centers, squared, start, stop),
        len(data),
        len(centers) * (data.shape[1] / 4 + 2),
    )
    return squared
