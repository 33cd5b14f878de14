"""Each row's nearest centre in one pass, where measuring to all is quicker than bounding them."""

import numpy as np

from app.engine.arrays import Data, Labels, Matrix, Vector
from app.engine.kernels.distance.exact import squared_distance
from app.engine.kernels.jit import as_index, inline, kernel
from app.engine.kernels.simd.ops import (
    item,
    load_doubles,
    maximum,
    minimum,
    multiply_add,
    splat_double,
    store,
)
from app.engine.kernels.simd.types import DOUBLE_LANES

_BLOCK = 64  # rows, which are turned so that a vector holds one column of eight of them
# Sums by column are rounded otherwise than the exact distance, which decides among those so near.
_ROUNDING, _UNDERFLOW = 1e-11, 1e-290
_HUGE = 1e300  # Times this, any gain above the underflow exceeds every centre's place.


@inline
def _two_best(columns: Matrix, first: int, centers: Matrix, found: Matrix) -> None:
    """For eight rows, find the nearest centre's place, its rough distance, and the next one's."""
    width, nearest = centers.shape[1], splat_double(0.0)
    best = second = splat_double(np.inf)
    for j in range(len(centers)):
        own = splat_double(0.0)
        for t in range(width):
            gaps = load_doubles(columns, t * _BLOCK + first) - splat_double(
                item(centers, j * width + t)
            )
            own = multiply_add(gaps, gaps, own)
        nearest = maximum(nearest, minimum((best - own) * splat_double(_HUGE), splat_double(j)))
        second, best = minimum(second, maximum(best, own)), minimum(best, own)
    store(found, first, nearest)
    store(found, _BLOCK + first, best)
    store(found, 2 * _BLOCK + first, second)


@kernel
def label_directly(
    data: Data, centers: Matrix, labels: Labels, squared: Vector, start: int, stop: int
) -> None:
    """Give each row its nearest centre, the first among equals, and the squared distance to it."""
    width = data.shape[1]
    columns, found = np.zeros((width, _BLOCK)), np.empty((3, _BLOCK))
    for first in range(start, stop, _BLOCK):
        size = min(_BLOCK, stop - first)
        for t in range(width):
            for r in range(size):
                columns[np.uint64(t), np.uint64(r)] = item(data, (first + r) * width + t)
        for r in range(0, size, DOUBLE_LANES):
            _two_best(columns, r, centers, found)
        for r in range(size):
            i, label = first + r, as_index(item(found, r))
            exact = squared_distance(data, i, centers, label)
            if (
                item(found, 2 * _BLOCK + r)
                <= item(found, _BLOCK + r) * (1 + _ROUNDING) + _UNDERFLOW
            ):
                for j in range(len(centers) - 1, -1, -1):
                    other = squared_distance(data, i, centers, j)
                    if other <= exact:
                        exact, label = other, j
            labels[np.uint64(i)], squared[np.uint64(i)] = label, exact
