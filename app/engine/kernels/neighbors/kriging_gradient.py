"""How the error of kriging left-out rows changes as the rows move, for learning a distance."""

import numpy as np

from app.engine.arrays import Cube32, LabelMatrix, Labels, Matrix32, Vector32
from app.engine.kernels.jit import helper, inline, kernel
from app.engine.kernels.neighbors.kriging import (
    VACANT,
    Covariance,
    System,
    fading,
    new_system,
    place_row,
    solve_lower,
    solve_upper,
    weigh,
)
from app.engine.kernels.simd.bits import store_tags, tag
from app.engine.kernels.simd.ops import (
    Lanes,
    item,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    total,
)
from app.engine.kernels.simd.types import LANES

MOST_PER_BUCKET = 256
_TAG_MASK = MOST_PER_BUCKET * LANES - 1
_TOUCHING = 1e-4  # Nearer pairs have no direction to be moved in.


@inline
def _tagged(score: Lanes, turn: int) -> Lanes:
    # Arithmetic on the denormal that tagging makes of a zero would be slow.
    return tag(minimum(score, splat(-1e-20)), np.int32(_TAG_MASK), np.int32(turn * LANES))


@kernel
def rough_neighbors(points: Matrix32, queries: Labels, k: int) -> LabelMatrix:
    """Deal the points into k buckets in turn, and find the nearest in each to each query.

    That needs no sorting, and always includes the very nearest. Queries come in sixteens.
    """
    n, width = points.shape
    near, found = np.empty((len(queries), k), np.int32), np.empty(LANES, np.int32)
    halves, columns = np.zeros(n, np.float32), np.empty((1, width, LANES), np.float32)
    for row in range(n):
        for t in range(width):
            halves[row] -= points[row, t] * points[row, t] / 2
    for first in range(0, len(queries), LANES):
        for lane in range(LANES):
            place_row(points, queries[first + lane], columns, 0, lane)
        own = splat(0.0)
        for t in range(width):
            own = multiply_add(
                load(columns, t * LANES), load(columns, t * LANES) * splat(-0.5), own
            )
        for bucket in range(k):
            best, last = splat(-np.inf), (n - 1 - bucket) // k
            for turn in range(0, last + 1, 4):
                t1, t2, t3 = min(turn + 1, last), min(turn + 2, last), min(turn + 3, last)
                r0, r1, r2, r3 = (
                    turn * k + bucket,
                    t1 * k + bucket,
                    t2 * k + bucket,
                    t3 * k + bucket,
                )
                s0, s1 = own + splat(item(halves, r0)), own + splat(item(halves, r1))
                s2, s3 = own + splat(item(halves, r2)), own + splat(item(halves, r3))
                for t in range(width):
                    column = load(columns, t * LANES)
                    s0 = multiply_add(column, splat(item(points, r0 * width + t)), s0)
                    s1 = multiply_add(column, splat(item(points, r1 * width + t)), s1)
                    s2 = multiply_add(column, splat(item(points, r2 * width + t)), s2)
                    s3 = multiply_add(column, splat(item(points, r3 * width + t)), s3)
                low = maximum(_tagged(s0, turn), _tagged(s1, t1))
                best = maximum(best, maximum(low, maximum(_tagged(s2, t2), _tagged(s3, t3))))
            store_tags(found, 0, best, np.int32(_TAG_MASK), np.int32(0))
            for lane in range(LANES):
                near[first + lane, bucket] = found[lane] // LANES * k + bucket
    return near


@helper
def _back_to_weights(
    weights: Matrix32,
    lane: int,
    query: int,
    near: Labels,
    residuals: Matrix32,
    errors: Vector32,
    by_weight: Matrix32,
    by_residual: Matrix32,
) -> None:
    """Differentiate half of one query's squared error by its neighbours' weights and residuals."""
    for c in range(len(errors)):
        errors[c] = -residuals[query, c]
    for a in range(len(near)):
        for c in range(len(errors)):
            errors[c] += weights[a, lane] * residuals[np.uint32(near[a]), c]
    for c in range(len(errors)):
        by_residual[query, c] -= errors[c]
    for a in range(len(near)):
        row, slope = np.uint32(near[a]), np.float32(0)
        for c in range(len(errors)):
            slope += errors[c] * residuals[row, c]
            by_residual[row, c] += weights[a, lane] * errors[c]
        by_weight[a, lane] = slope


@helper
def _back_to_pairs(
    system: System, adjoint: Matrix32, smoothness: float, pulls: Cube32
) -> tuple[float, float]:
    """Fill `pulls` with the gradient by each pair's distance, over that distance.

    The gradients by noise and by smoothness are returned.
    """
    k = len(system.weights)
    by_noise = by_smoothness = splat(0.0)
    for a in range(k + 1):
        # With a weight of -1 and an adjoint of 0 for the query, one formula serves all pairs.
        own_weight = load(system.weights, a * LANES) if a < k else splat(-1.0)
        own_adjoint = load(adjoint, a * LANES)
        by_noise = by_noise - own_weight * own_adjoint
        for b in range(a):
            lift = own_adjoint * load(system.weights, b * LANES)
            lift = multiply_add(own_weight, load(adjoint, b * LANES), lift)
            distance = load(system.distances, (a * (k + 1) + b) * LANES)
            u = fading(distance)
            lift = lift * (u * u) * (u * u) * u
            by_smoothness = by_smoothness - lift * distance
            rough = splat(1 - smoothness) / maximum(distance, splat(_TOUCHING))
            pull = lift * multiply_add(splat(1.25 * smoothness), u, rough)
            store(pulls, (a * (k + 1) + b) * LANES, pull)
            store(pulls, (b * (k + 1) + a) * LANES, pull)
    return total(by_noise), total(by_smoothness)


@helper
def _back_to_point(points: Cube32, a: int, pulls: Cube32, moves: Matrix32) -> None:
    size, width = points.shape[:2]
    for t in range(width):
        own, move = load(points, (a * width + t) * LANES), splat(0.0)
        for b in range(size):
            gap = own - load(points, (b * width + t) * LANES)
            move = multiply_add(load(pulls, (a * size + b) * LANES), gap, move)
        store(moves, t * LANES, move)


@kernel
def kriging_gradients(
    points: Matrix32,
    residuals: Matrix32,
    queries: Labels,
    near: LabelMatrix,
    covariance: Covariance,
) -> tuple[Matrix32, Matrix32, float, float]:
    """Predict the queries' residuals from their neighbours', and differentiate half the squared error.

    Queries are among the points, and come in sixteens. The gradients are by point, by residual, by
    noise and by smoothness.
    """
    k, width = near.shape[1], points.shape[1]
    by_point, by_residual = (
        np.zeros(points.shape, np.float32),
        np.zeros(residuals.shape, np.float32),
    )
    system, errors = new_system(k, width), np.zeros(residuals.shape[1], np.float32)
    adjoint, moves = np.zeros((k + 1, LANES), np.float32), np.zeros((width, LANES), np.float32)
    pulls, by_noise, by_smoothness = np.zeros((k + 1, k + 1, LANES), np.float32), 0.0, 0.0
    for first in range(0, len(queries), LANES):
        for lane in range(LANES):
            query = queries[first + lane]
            place_row(points, query, system.points, k, lane)
            for a in range(k):
                row = near[first + lane, a]
                place_row(points, row, system.points, a, lane)
                system.noise[a, lane] = VACANT if row == query else covariance.noise
        weigh(system, covariance.smoothness)
        for lane in range(LANES):
            query, own = queries[first + lane], near[first + lane]
            _back_to_weights(
                system.weights, lane, query, own, residuals, errors, adjoint, by_residual
            )
        solve_lower(system.factor, adjoint)
        solve_upper(system.factor, adjoint)
        noisier, smoother = _back_to_pairs(system, adjoint, covariance.smoothness, pulls)
        by_noise, by_smoothness = by_noise + noisier, by_smoothness + smoother
        for a in range(k + 1):
            _back_to_point(system.points, a, pulls, moves)
            for lane in range(LANES):
                row = np.uint32(near[first + lane, a] if a < k else queries[first + lane])
                for t in range(width):
                    by_point[row, t] += item(moves, t * LANES + lane)
    return by_point, by_residual, by_noise, by_smoothness
