"""Fuzzy c-means (Bezdek 1981), possibilistic c-means (Krishnapuram and Keller 1993), and EM on
spherical Gaussians: one loop, with three rules for memberships."""

import numpy as np

from app.engine.context import Context
from app.engine.kernels.columns import as_columns
from app.engine.kernels.jit import Data, Labels, Matrix, Vector
from app.engine.kernels.rows import to_unit_length
from app.engine.kernels.soft import (
    FUZZY,
    POSSIBILISTIC,
    PROBABILISTIC,
    Softness,
    soft_labels,
    soft_sums,
)
from app.engine.kmeans.clustering import Clustering, Method, Shape
from app.engine.kmeans.lloyd import Stopping, lloyd
from app.engine.kmeans.partition import Partition, Spread
from app.engine.kmeans.starts.common import Task
from app.engine.kmeans.summary import stages_of
from app.engine.points import Points

_TINY = 1e-290


def _softness(shape: Shape) -> Softness:
    centers = shape["centers"]
    columns = as_columns(centers)
    scales = offsets = np.array(shape.get("scales", ()), np.float64)
    if "priors" in shape:
        offsets = np.log(shape["priors"]) - centers.shape[1] / 2 * np.log(2 * np.pi * scales)
    kind = PROBABILISTIC if "priors" in shape else POSSIBILISTIC if "scales" in shape else FUZZY
    return Softness(
        kind, len(centers), columns, float(shape.get("fuzziness", [2.0])[0]), scales, offsets
    )


def _row_work(soft: Softness) -> float:
    return soft.k * (len(soft.columns) / 4 + (2 if soft.exponent == 2 else 40))


def _sums(points: Points, shape: Shape, context: Context) -> tuple[Matrix, Vector, Vector, float]:
    """By centre: its pull towards the rows, its weight and its error; then the objective."""
    soft = _softness(shape)
    parts = context.over_rows(
        lambda *rows: soft_sums(points.data, points.weights, soft, *rows), points.n, _row_work(soft)
    )
    sums = np.sum([part for part, _ in parts], axis=0)[:, : soft.k]
    return (
        sums[:-2].T,
        np.maximum(sums[-2], _TINY),
        sums[-1],
        sum(objective for _, objective in parts),
    )


def _iterate(
    points: Points, shape: Shape, stopping: Stopping, context: Context
) -> tuple[Shape, int, bool]:
    for iteration in range(1, stopping.max_iter + 1):
        context.check()
        pull, weight, error, _ = _sums(points, shape, context)
        steps = pull / weight[:, None]
        centers = np.ascontiguousarray(shape["centers"] + steps)
        if points.spherical and to_unit_length(centers) >= 0:
            centers = shape["centers"]
        shift, per_row = np.square(centers - shape["centers"]).sum(), error.sum() / weight.sum()
        shape = shape | {"centers": centers}
        if "priors" in shape:
            variances = (error / weight - np.square(steps).sum(axis=1)) / points.width
            # A floor keeps a cluster from collapsing onto a single row.
            variances = np.maximum(variances, max(1e-6 * per_row / points.width, _TINY))
            shift += points.width * np.square(np.sqrt(variances) - np.sqrt(shape["scales"])).sum()
            shape |= {"scales": variances, "priors": np.maximum(weight / weight.sum(), _TINY)}
        # These loops creep, so a step must be smaller than in Lloyd's to mean the same.
        if shift <= max(stopping.tol / 10, 1e-24) * per_row:
            return shape, iteration, True
    return shape, stopping.max_iter, False


def _converge(task: Task, shape: Shape, stopping: Stopping) -> tuple[Shape, int, bool]:
    """On growing summaries, so that few passes over all rows are needed."""
    for points in (
        stages_of(task.points, task.k, task.rng, task.context) if stopping.max_iter else ()
    ):
        shape = _iterate(points, shape, stopping, task.context)[0]
    return _iterate(task.points, shape, stopping, task.context)


def _finish(task: Task, shape: Shape, n_iter: int, converged: bool) -> Clustering:
    points, context = task.points, task.context
    labels, squared = locate(points.data, shape, context)
    spread = Spread.of(labels, squared, points.weights, task.k)
    return Clustering(shape, labels, spread, n_iter, converged, _sums(points, shape, context)[3])


def _filled(task: Task, centers: Matrix) -> Partition:
    """Centres that coincide would never part, so each first gets rows of its own."""
    partition = Partition(task.points, centers, task.context)
    lloyd(partition, Stopping(0), task.context)
    return partition


def _fuzzy_start(task: Task, shape: Shape, method: Method) -> Shape:
    return {
        "centers": _filled(task, shape["centers"]).centers,
        "fuzziness": np.array([method.fuzziness]),
    }


def run_fuzzy(task: Task, shape: Shape, method: Method) -> Clustering:
    start = shape if "fuzziness" in shape else _fuzzy_start(task, shape, method)
    return _finish(task, *_converge(task, start, method.stopping))


def run_possibilistic(task: Task, shape: Shape, method: Method) -> Clustering:
    if "scales" not in shape:
        shape = _converge(task, _fuzzy_start(task, shape, method), method.stopping)[0]
        _, weight, error, _ = _sums(task.points, shape, task.context)
        shape |= {"scales": np.maximum(error / weight, _TINY)}
    return _finish(task, *_converge(task, shape, method.stopping))


def run_probabilistic(task: Task, shape: Shape, method: Method) -> Clustering:
    if "priors" not in shape:
        partition = _filled(task, shape["centers"])
        spread, width = partition.spread(), task.points.width
        floor = max(1e-3 * spread.error.sum() / spread.weight.sum(), _TINY)
        variances = np.maximum(spread.error / spread.weight, floor) / width
        shape = {
            "centers": partition.centers,
            "scales": variances,
            "priors": spread.weight / spread.weight.sum(),
        }
    return _finish(task, *_converge(task, shape, method.stopping))


def _label(data: Data, shape: Shape, shares: Matrix, context: Context) -> tuple[Labels, Vector]:
    soft, labels, squared = _softness(shape), np.empty(len(data), np.int32), np.empty(len(data))
    context.over_rows(
        lambda *rows: soft_labels(data, soft, labels, squared, shares, *rows),
        len(data),
        _row_work(soft),
    )
    return labels, squared


def locate(data: Data, shape: Shape, context: Context) -> tuple[Labels, Vector]:
    return _label(data, shape, np.empty((0, 0)), context)


def memberships(data: Data, shape: Shape, context: Context) -> Matrix:
    shares = np.empty((len(data), len(shape["centers"])))
    _label(data, shape, shares, context)
    return shares
