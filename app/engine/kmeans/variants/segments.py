"""k-segments (Verbeek, Vlassis and Kröse 2002): each centre is a stretch of its cluster's main axis."""

import numpy as np

from app.engine.context import Context
from app.engine.kernels.columns import as_columns
from app.engine.kernels.jit import Data, Labels, Vector
from app.engine.kernels.segments import nearest_segments, projected_moments
from app.engine.kmeans.clustering import Clustering, Method, Shape
from app.engine.kmeans.lloyd import Stopping
from app.engine.kmeans.partition import Spread
from app.engine.kmeans.starts.common import Task
from app.engine.kmeans.summary import sample_of, stages_of
from app.engine.points import Points

_SPAN = 1.5  # deviations to either side of the mean
_EXACT_WIDTH = 24  # up to here axes are eigenvectors; beyond, they take a power step at each pass
_STARTS = 24


def locate(data: Data, shape: Shape, context: Context) -> tuple[Labels, Vector]:
    k, width = shape["centers"].shape
    padded = as_columns(np.column_stack([shape["centers"], shape["axes"], shape["halves"]]))
    parts = padded[:width], padded[width:-1], padded[-1]
    labels, squared = np.empty(len(data), np.int32), np.empty(len(data))
    context.over_rows(
        lambda *rows: nearest_segments(data, *parts, k, labels, squared, *rows),
        len(data),
        k * (width / 2 + 1),
    )
    return labels, squared


def _refit(points: Points, labels: Labels, shape: Shape, context: Context) -> Shape:
    centers, axes, exact = shape["centers"], shape["axes"], points.width <= _EXACT_WIDTH
    basis = np.empty((0, 0, 0)) if exact else np.ascontiguousarray(axes[:, None])
    parts = context.over_rows(
        lambda *rows: projected_moments(points.data, points.weights, labels, centers, basis, *rows),
        points.n,
        points.width * (points.width if exact else 3) / 2,
    )
    weight = np.maximum(np.bincount(labels, points.weights, len(centers)), 1e-290)
    moments = np.sum(parts, axis=0) / weight[:, None, None]
    steps = moments[:, -1]
    if exact:
        variances, vectors = np.linalg.eigh(moments[:, :-1] - steps[:, :, None] * steps[:, None])
        variance, axes = variances[:, -1], vectors[:, :, -1]
    else:
        pulled = moments[:, 0] - steps * (steps * axes).sum(axis=1, keepdims=True)
        variance, size = (pulled * axes).sum(axis=1), np.abs(pulled).max(axis=1, keepdims=True)
        axes = np.where(size > 0, pulled / np.where(size > 0, size, 1), axes)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return {
        "centers": centers + steps,
        "axes": axes,
        "halves": _SPAN * np.sqrt(np.maximum(variance, 0)),
    }


def _labelled(points: Points, shape: Shape, context: Context) -> tuple[Shape, Labels, Spread]:
    """A segment with no rows starts again as a point, on the row that is worst served."""
    k = len(shape["centers"])
    for attempt in range(2 * k + 2):
        labels, squared = locate(points.data, shape, context)
        spread = Spread.of(labels, squared, points.weights, k)
        if spread.weight.all():
            break
        shape = {name: array.copy() for name, array in shape.items()}
        idle = spread.weight.argmin()
        shape["centers"][idle] = points.data[spread.farthest_row[spread.squared_radius.argmax()]]
        shape["halves"][idle if attempt < k and spread.error.any() else slice(None)] = 0
    return shape, labels, spread


def _iterate(points: Points, shape: Shape, stopping: Stopping, context: Context) -> Clustering:
    shape, labels, spread = _labelled(points, shape, context)
    iteration, settled = 0, False
    while iteration < stopping.max_iter and not settled:
        context.check()
        iteration, before = iteration + 1, spread.error.sum()
        shape, labels, spread = _labelled(points, _refit(points, labels, shape, context), context)
        # The axis of a round cluster never stops turning, so the rule is on the error.
        error = spread.error.sum()
        settled = abs(before - error) <= max(stopping.tol, 1e-12) * error or error <= (
            stopping.max_inertia or 0
        )
    return Clustering(shape, labels, spread, iteration, bool(settled), float(spread.error.sum()))


def run_segments(task: Task, shape: Shape, method: Method) -> Clustering:
    points, rng, context = task.points, task.rng, task.context
    if "axes" not in shape:
        axes = rng.normal(size=shape["centers"].shape)
        shape = shape | {
            "axes": axes / np.linalg.norm(axes, axis=1, keepdims=True),
            "halves": np.zeros(task.k),
        }
        if isinstance(method.start, str) and method.start == "auto":
            shape = _best_of_many(
                sample_of(points, max(1500, 60 * task.k), rng, context), shape, rng, context
            )
        for summary in stages_of(points, task.k, rng, context):
            shape = _iterate(summary, shape, method.stopping, context).shape
    return _iterate(points, shape, method.stopping, context)


def _best_of_many(
    sample: Points, shape: Shape, rng: np.random.Generator, context: Context
) -> Shape:
    """The best k-means cuts across long bands, so other starts lay segments between random rows."""
    k, starts = len(shape["centers"]), [shape]
    for _ in range(_STARTS if k * sample.width < 100 else 3):
        first, second = sample.data[rng.integers(sample.n, size=(2, k))]
        lengths = np.linalg.norm(second - first, axis=1)
        axes = np.where(
            lengths[:, None] > 0,
            (second - first) / np.maximum(lengths, 1e-290)[:, None],
            shape["axes"],
        )
        starts.append({"centers": (first + second) / 2, "axes": axes, "halves": lengths / 2})
    runs = [_iterate(sample, start, Stopping(30, 3e-3), context) for start in starts]
    return min(runs, key=_volume).shape


def _volume(run: Clustering) -> float:
    """The log of the room that the segments' tubes take. By error alone, one segment would rather
    bridge two round clusters than sit in one."""
    weight, across = run.spread.weight, run.centers.shape[1] - 1
    radius = np.sqrt(max(run.objective, 1e-290) / weight.sum() / max(across, 1))
    return float(
        across * np.log(radius) + np.average(np.log(run.shape["halves"] + radius), weights=weight)
    )
