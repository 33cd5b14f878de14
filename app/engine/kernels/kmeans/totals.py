"""Per-cluster sums, and the centres that follow from them."""

import numpy as np

from app.engine.arrays import Data, Indices, Labels, Matrix, Vector
from app.engine.kernels.distance.exact import copy_row, squared_distance
from app.engine.kernels.jit import as_index, inline, kernel
from app.engine.kernels.kmeans.center_layout import ERROR, MEMBERS, WEIGHT
from app.engine.kernels.simd.ops import item, load_doubles, prefetch, splat_double, store, total
from app.engine.kernels.simd.types import DOUBLE_LANES, LANES

# Running totals are counted afresh once they have lost this share of their size to cancellation.
CANCELLED = 1e-5
_AHEAD = 3  # rows
_NOISE = 1e-26  # a squared shift this small beside the error per row is rounding


@inline
def add_row(data: Data, i: int, weight: float, centers: Matrix, j: int, totals: Matrix) -> None:
    """Add row i to cluster j, or with a negative weight take it out."""
    width = data.shape[1]
    whole = width - width % DOUBLE_LANES
    first = j * totals.shape[1]
    squared = 0.0
    if whole:
        weights, sums = splat_double(weight), splat_double(0.0)
        for t in range(0, whole, DOUBLE_LANES):
            gaps = load_doubles(data, i * width + t) - load_doubles(centers, j * width + t)
            store(totals, first + t, load_doubles(totals, first + t) + weights * gaps)
            sums = sums + gaps * gaps
        squared = total(sums)
    row, t = np.uint64(j), whole
    while t < width:
        gap = item(data, i * width + t) - item(centers, j * width + t)
        totals[row, np.uint64(t)] += weight * gap
        squared += gap * gap
        t += 1
    totals[row, WEIGHT] += weight
    totals[row, MEMBERS] += (weight > 0) - (weight < 0)  # the sign, without a branch
    totals[row, ERROR] += weight * squared


@kernel
def recount(
    data: Data,
    weights: Vector,
    centers: Matrix,
    labels: Labels,
    totals: Matrix,
    start: int,
    stop: int,
) -> None:
    """Add each of these rows to its cluster's totals."""
    for i in range(start, stop):
        add_row(data, i, item(weights, i), centers, as_index(item(labels, i)), totals)


@inline
def fetch_ahead(data: Data, rows: Indices, at: int) -> None:
    """Begin to load a row that comes soon after rows[at]."""
    first = item(rows, min(at + _AHEAD, len(rows) - 1)) * data.shape[1]
    for t in range(0, data.shape[1], LANES):
        prefetch(data, first + t)


@kernel
def add_rows(
    data: Data, rows: Indices, weights: Vector, centers: Matrix, labels: Labels, totals: Matrix
) -> None:
    """Add the listed rows to their clusters. The weights and labels are by place in the list."""
    for at in range(len(rows)):
        fetch_ahead(data, rows, at)
        add_row(data, rows[at], weights[at], centers, as_index(labels[at]), totals)


@inline
def normalize(centers: Matrix, j: int, fallback: Matrix) -> float:
    """Give a centre unit length and return the length it had. With none it stays as `fallback`."""
    length = 0.0
    for t in range(centers.shape[1]):
        length += centers[j, t] ** 2
    length = float(np.sqrt(length))
    for t in range(centers.shape[1]):
        centers[j, t] = centers[j, t] / length if length > 1e-12 else fallback[j, t]
    return length


@kernel
def means(centers: Matrix, totals: Matrix, spherical: bool, settle: bool) -> Matrix:
    """Compute each cluster's mean. With `settle`, a centre that only rounding would move stays."""
    result = centers.copy()
    for j in range(len(centers)):
        weight = totals[j, WEIGHT]
        if totals[j, MEMBERS] == 0 or weight <= 0:
            continue
        for t in range(centers.shape[1]):
            result[j, t] += totals[j, t] / weight
        if spherical:
            normalize(result, j, centers)
        if settle and squared_distance(result, j, centers, j) * weight <= _NOISE * totals[j, ERROR]:
            copy_row(centers, j, result, j)
    return result


@kernel
def describe_clusters(
    labels: Labels, squared: Vector, weights: Vector, k: int
) -> tuple[Indices, Indices, Indices, Vector, Vector, Vector]:
    """Find each cluster's size, first row, farthest row, weight, summed distance and error.

    Rows of no weight count in the size alone.
    """
    sizes, first, farthest = np.zeros(k, np.int64), np.full(k, -1), np.full(k, -1)
    mass, distance, error, largest = np.zeros(k), np.zeros(k), np.zeros(k), np.full(k, -1.0)
    for i in range(len(labels)):
        j = np.uint64(labels[i])
        if sizes[j] == 0:
            first[j] = i
        sizes[j] += 1
        if squared[i] > largest[j] and weights[i] > 0:
            largest[j], farthest[j] = squared[i], i
        mass[j] += weights[i]
        distance[j] += weights[i] * np.sqrt(squared[i])
        error[j] += weights[i] * squared[i]
    return sizes, first, farthest, mass, distance, error
