"""Kriging (Matheron 1963) among each query's neighbours, for sixteen queries at a time.

Each query has a lane of its own, so its result never depends on the others. The covariance is a
mixture over scales of Matern's of order 1/2 and 3/2, which needs no `exp`: with u = 1 / (1 + d / 4),
it is u^4 (1 + smoothness d u).
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import Cube32, LabelMatrix, Matrix, Matrix32
from app.engine.kernels.jit import helper, inline, kernel
from app.engine.kernels.neighbors.vote import Ballots
from app.engine.kernels.simd.ops import (
    Lanes,
    item,
    load,
    maximum,
    multiply_add,
    root,
    splat,
    store,
)
from app.engine.kernels.simd.types import LANES

VACANT = 1e20  # the noise of a place in a list that holds no neighbour


class Covariance(NamedTuple):
    noise: float  # the variance of one row about the surface, whose own variance is 1
    smoothness: float  # from 0 for a rough surface to 1 for one with slopes


class System(NamedTuple):
    """The last axis of each is the lane. The query comes after its k neighbours."""

    points: Cube32  # (k + 1, d)
    noise: Matrix32  # (k,)
    distances: Cube32  # (k + 1, k + 1), in the lower triangle
    factor: Cube32  # Cholesky's, with the inverses of its diagonal
    weights: Matrix32  # (k,)


@kernel
def new_system(k: int, width: int) -> System:
    return System(
        np.zeros((k + 1, width, LANES), np.float32),
        np.zeros((k, LANES), np.float32),
        np.zeros((k + 1, k + 1, LANES), np.float32),
        np.zeros((k + 1, k + 1, LANES), np.float32),
        np.zeros((k, LANES), np.float32),
    )


@inline
def place_row(rows: Matrix32, row: int, points: Cube32, at: int, lane: int) -> None:
    width, target = rows.shape[1], points[at]
    for t in range(width):
        target[t, np.uint64(lane)] = item(rows, row * width + t)


@inline
def fading(distance: Lanes) -> Lanes:
    return splat(1.0) / multiply_add(distance, splat(0.25), splat(1.0))


@helper
def _measure(system: System) -> None:
    points, distances = system.points, system.distances
    size, width = points.shape[:2]
    step = width * LANES
    for a in range(1, size):
        for b in range(0, a, 2):  # The second of a pair may be a itself, whose distance is unused.
            first = second = splat(0.0)
            for t in range(0, step, LANES):
                own = load(points, a * step + t)
                gap, other = (
                    own - load(points, b * step + t),
                    own - load(points, (b + 1) * step + t),
                )
                first, second = multiply_add(gap, gap, first), multiply_add(other, other, second)
            store(distances, (a * size + b) * LANES, root(first))
            store(distances, (a * size + b + 1) * LANES, root(second))


@helper
def _factorize(system: System, smoothness: float) -> None:
    factor, size = system.factor, len(system.factor)
    for b in range(size - 1):
        noise, pivot_row = load(system.noise, b * LANES), b * size * LANES
        pivot = splat(1.0) + noise
        for c in range(0, b * LANES, LANES):
            pivot = pivot - load(factor, pivot_row + c) * load(factor, pivot_row + c)
        inverse = splat(1.0) / root(maximum(pivot, noise))  # Only rounding can take it lower.
        store(factor, pivot_row + b * LANES, inverse)
        for a in range(b + 1, size):
            row, known = a * size * LANES, splat(0.0)
            for c in range(0, b * LANES, LANES):
                known = multiply_add(load(factor, row + c), load(factor, pivot_row + c), known)
            distance = load(system.distances, row + b * LANES)
            u = fading(distance)
            covariance = u * u * (u * u) * multiply_add(splat(smoothness) * distance, u, splat(1.0))
            store(factor, row + b * LANES, (covariance - known) * inverse)


@helper
def solve_lower(factor: Cube32, values: Matrix32) -> None:
    size = len(factor)
    for a in range(size - 1):
        rest = load(values, a * LANES)
        for b in range(a):
            rest = rest - load(factor, (a * size + b) * LANES) * load(values, b * LANES)
        store(values, a * LANES, rest * load(factor, (a * size + a) * LANES))


@helper
def solve_upper(factor: Cube32, values: Matrix32) -> None:
    size = len(factor)
    for a in range(size - 2, -1, -1):
        value = load(values, a * LANES) * load(factor, (a * size + a) * LANES)
        store(values, a * LANES, value)
        for b in range(a):
            rest = load(values, b * LANES) - load(factor, (a * size + b) * LANES) * value
            store(values, b * LANES, rest)


@helper
def weigh(system: System, smoothness: float) -> None:
    k = len(system.weights)
    _measure(system)
    _factorize(system, smoothness)
    for a in range(k):
        store(system.weights, a * LANES, load(system.factor, (k * (k + 1) + a) * LANES))
    solve_upper(system.factor, system.weights)


@kernel
def kriging_weights(
    points: Matrix32, queries: Matrix32, near: LabelMatrix, counts: Matrix32, covariance: Covariance
) -> Matrix32:
    """Find the weight of each query's `near` points, each of which is the mean of `counts` rows."""
    n, k = near.shape
    system, weights = new_system(k, points.shape[1]), np.empty((n, k), np.float32)
    for first in range(0, n, LANES):
        lanes = min(LANES, n - first)
        for lane in range(LANES):
            query = first + min(lane, lanes - 1)
            place_row(queries, query, system.points, k, lane)
            for a in range(k):
                place_row(points, near[query, a], system.points, a, lane)
                count = counts[query, a]
                system.noise[a, lane] = covariance.noise / count if count > 0 else VACANT
        weigh(system, covariance.smoothness)
        for lane in range(lanes):
            for a in range(k):
                weights[first + lane, a] = system.weights[a, lane]
    return weights


@kernel
def weighted_residuals(
    near: LabelMatrix, weights: Matrix, ballots: Ballots, expected: Matrix, sums: Matrix
) -> None:
    """Add up how far each location's targets lie above what is `expected` of them, if anything is."""
    for query in range(len(near)):
        for a in range(near.shape[1]):
            location, weight = near[query, a], weights[query, a]
            for entry in range(ballots.starts[location], ballots.starts[location + 1]):
                sums[query, ballots.classes[entry]] += weight * ballots.amounts[entry]
            for c in range(expected.shape[1]):
                sums[query, c] -= weight * expected[location, c]
