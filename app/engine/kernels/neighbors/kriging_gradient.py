"""How the error of kriging left-out rows changes as the rows move, for learning a distance."""

import numpy as np

from app.engine.arrays import Cube32, LabelMatrix, Labels, Matrix32, Vector32
from app.engine.kernels.distance.rough import (
    AT_ONCE,
    closeness,
    half_squares,
    own_half_squares,
    products,
    read_turns,
)
from app.engine.kernels.jit import helper, kernel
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
from app.engine.kernels.simd.ops import (
    item,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    total,
)
from app.engine.kernels.simd.types import LANES

_TOUCHING = 1e-4  # Nearer pairs have no direction to be moved in.


@kernel
def rough_neighbors(points: Matrix32, queries: Labels, k: int) -> LabelMatrix:
    """Deal the points into k buckets in turn, and find the nearest in each to each query.

    That needs no sorting, and always includes the very nearest. Queries come in sixteens, and a
    bucket may hold `MOST_TURNS`.
    """
    n, width = points.shape
    near, found = np.empty((len(queries), k), np.int32), np.empty(LANES, np.int32)
    halves, columns = half_squares(points), np.empty((1, width, LANES), np.float32)
    for first in range(0, len(queries), LANES):
        for lane in range(LANES):
            place_row(points, queries[first + lane], columns, 0, lane)
        own = own_half_squares(columns[0], width)
        for bucket in range(k):
            best, size = splat(-np.inf), (n - 1 - bucket) // k + 1
            for start in range(0, size, AT_ONCE):
                some = products(columns[0], points, start * k + bucket, k, size - start)
                for place in range(AT_ONCE):
                    turn = min(start + place, size - 1)
                    half = item(halves, turn * k + bucket)
                    best = maximum(best, closeness(some[place], own, half, turn))
            read_turns(best, found)
            for lane in range(LANES):
                near[first + lane, bucket] = found[lane] * k + bucket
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
