"""Each column's statistics within each cluster, and its skewness."""

import numpy as np

from app.engine.arrays import Cube, Data, Indices, LabelMatrix, Labels, Vector
from app.engine.kernels.jit import kernel

# The scatter is the weighted sum of squared deviations.
COUNT, WEIGHT, MEAN, SCATTER, LEAST, MOST = range(6)
N_MOMENTS = 6


@kernel
def cluster_moments(values: Data, labels: Labels, weights: Vector, k: int) -> Cube:
    """Compute the statistics of each cluster and column, as (k, columns, N_MOMENTS).

    NaN is a gap, and a row with a negative label is left out. Without any weights, each is 1.
    """
    result = np.zeros((k, values.shape[1], N_MOMENTS))
    origins = np.zeros((k, values.shape[1]))  # sums from a member lose nothing to a large offset
    for i in range(len(values)):
        if labels[i] < 0:
            continue
        j, weight = np.uint64(labels[i]), weights[i] if len(weights) else 1.0
        for t in range(values.shape[1]):
            value = np.float64(values[i, t])
            if value != value:
                continue
            result[j, t, COUNT] += 1
            if weight == 0:
                continue
            if result[j, t, WEIGHT] == 0:
                origins[j, t] = result[j, t, LEAST] = result[j, t, MOST] = value
            gap = value - origins[j, t]
            result[j, t, WEIGHT] += weight
            result[j, t, MEAN] += weight * gap
            result[j, t, SCATTER] += weight * gap * gap
            result[j, t, LEAST] = min(result[j, t, LEAST], value)
            result[j, t, MOST] = max(result[j, t, MOST], value)
    for c in range(k):
        for t in range(values.shape[1]):
            total, summed = result[c, t, WEIGHT], result[c, t, MEAN]
            if total == 0:
                result[c, t, LEAST] = result[c, t, MOST] = np.nan
            else:
                result[c, t, MEAN] = origins[c, t] + summed / total
                result[c, t, SCATTER] = max(result[c, t, SCATTER] - summed * (summed / total), 0.0)
    return result


@kernel
def nearest_members(labels: Labels, squared: Vector, k: int, count: int) -> LabelMatrix:
    """List each cluster's `count` nearest rows, the first among equals, with -1 where it has fewer."""
    rows, distances = np.full((k, count), -1, np.int32), np.full((k, count), np.inf)
    for i in range(len(labels)):
        j, place = np.uint64(labels[i]), count - 1
        if squared[i] < distances[j, place]:
            while place and squared[i] < distances[j, place - 1]:
                rows[j, place], distances[j, place] = rows[j, place - 1], distances[j, place - 1]
                place -= 1
            rows[j, place], distances[j, place] = i, squared[i]
    return rows


@kernel
def tail_skewness(values: Data, rows: Indices, weights: Vector, columns: Indices) -> Vector:
    """Compute the skewness of these rows in each of `columns`, or 0 for one that is ever negative.

    NaN is a gap. `weights` go with `rows`, and without any each is 1.
    """
    least, most, mass, sums = np.zeros((4, len(columns)))
    for at, row in enumerate(rows):
        weight = weights[at] if len(weights) else 1.0
        for t, column in enumerate(columns):
            value = np.float64(values[row, np.uint64(column)])
            if value == value:
                least[t], most[t] = min(least[t], value), max(most[t], value)
                mass[t], sums[t] = mass[t] + weight, sums[t] + weight * value
    skewness, squares, cubes = np.zeros((3, len(columns)))
    means, scales = np.zeros(len(columns)), np.zeros(len(columns))
    for t in range(len(columns)):
        if least[t] == 0 and most[t] > 1e-300:
            means[t], scales[t] = sums[t] / mass[t], 1 / most[t]
    for at, row in enumerate(rows):
        weight = weights[at] if len(weights) else 1.0
        for t, column in enumerate(columns):
            gap = (values[row, np.uint64(column)] - means[t]) * scales[t]
            if gap == gap:
                squares[t], cubes[t] = (
                    squares[t] + weight * gap * gap,
                    cubes[t] + weight * gap * gap * gap,
                )
    for t in range(len(columns)):
        if squares[t] > 1e-24 * mass[t]:  # Less is the rounding of the mean.
            skewness[t] = cubes[t] / mass[t] / (squares[t] / mass[t]) ** 1.5
    return skewness
