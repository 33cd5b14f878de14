"""The passes of the local outlier factor (Breunig et al. 2000), for several k at once.

Each takes a block of ragged neighbour lists over distinct locations. A location's own copies are in
its list at distance 0, and `own` is 1 for a query that is one of those copies itself.
"""

import numpy as np

from app.engine.arrays import Data, Indices, LabelMatrix, Labels, Matrix, Vector
from app.engine.kernels.distance.exact import TIED, distance
from app.engine.kernels.jit import as_index, kernel
from app.engine.kernels.simd.ops import item


@kernel
def neighborhoods(starts: Indices, distances: Vector, ks: Indices) -> tuple[Matrix, LabelMatrix]:
    """Find, by query and k, the distance to the k-th other location and the entries within it."""
    k_distance = np.empty((len(starts) - 1, len(ks)))
    sizes = np.empty(k_distance.shape, np.int32)
    for q in range(len(k_distance)):
        first, stop = starts[q], starts[q + 1]
        for c in range(len(ks)):
            # A list that begins at distance 0 begins with the query's own location.
            at = min(first + ks[c] - (distances[first] > 0), stop - 1)
            k_distance[q, c] = max(distances[at], 1e-160)  # distinct rows' distance may underflow
            while at < stop and distances[at] <= k_distance[q, c] * (1 + TIED):
                at += 1
            sizes[q, c] = at - first
    return k_distance, sizes


@kernel
def list_distances(
    data: Data, queries: Indices, starts: Indices, locations: Labels, metric: int
) -> Vector:
    """Measure again the distances of lists that were kept without them."""
    distances = np.empty(len(locations))
    for q in range(len(queries)):
        for at in range(starts[q], starts[q + 1]):
            location = as_index(item(locations, at))
            distances[np.uint64(at)] = distance(data, queries[q], data, location, metric)
    return distances


@kernel
def neighborhood_means(
    starts: Indices,
    locations: Labels,
    floors: Vector,
    sizes: LabelMatrix,
    counts: Vector,
    values: Matrix,
    own: Vector,
) -> Matrix:
    """Average `values` over each neighbourhood, each raised to its entry of `floors`, if any."""
    ks = sizes.shape[1]
    means = np.empty(sizes.shape)
    for q in range(len(means)):
        first = starts[q]
        for c in range(ks):
            total, weight = 0.0, 0.0
            for at in range(first + sizes[q, c] - 1, first - 1, -1):
                location = item(locations, at)
                value = item(values, location * ks + c)
                if len(floors):
                    value = max(value, item(floors, at))
                count = item(counts, location) - (own[q] if at == first else 0.0)
                total, weight = total + count * value, weight + count
            means[q, c] = total / weight
    return means


@kernel
def isolation(
    data: Data, samples: Matrix, size: int, metric: int, result: Vector, start: int, stop: int
) -> None:
    """Average each row's distance to each sample's nearest row (Sugiyama and Borgwardt 2013)."""
    for i in range(start, stop):
        total = 0.0
        for first in range(0, len(samples), size):
            least = np.inf
            for j in range(first, first + size):
                least = min(least, distance(data, i, samples, j, metric))
            total += least
        result[i] = total * size / len(samples)
