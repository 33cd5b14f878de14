"""k-segments (Verbeek, Vlassis and Kröse 2002): each centre is a stretch of its cluster's main axis."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Cube, Data, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.distance.columns import as_columns
from app.engine.kernels.kmeans.segments import nearest_segments, projected_moments
from app.engine.kmeans.clustering import Centers, Clustering, FitSettings
from app.engine.kmeans.lloyd import Stopping
from app.engine.kmeans.partition import Spread
from app.engine.kmeans.starts.common import FitSetup
from app.engine.kmeans.summary import even_sample, stages_of
from app.engine.points import Points, eigenpairs

_SPAN = 1.5  # deviations to either side of the mean; longer segments run into other clusters
_EXACT_WIDTH = 24  # up to here axes are eigenvectors; beyond, they take a power step at each pass

# Further starts are tried briefly on a sample. More of them, or of its rows, trade time for error.
_STARTS, _COSTLY_STARTS = 24, 3
_COSTLY_FROM = 100  # centres times columns
_TRIAL = Stopping(max_iter=30, tol=3e-3)
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CENTER = 1500, 60


@dataclass(frozen=True)
class Segments(Centers):
    axes: Matrix  # of unit length
    halves: Vector  # half of each segment's length

    def locate(self, data: Data, context: Context) -> tuple[Labels, Vector]:
        k, width = self.centers.shape
        padded = as_columns(np.column_stack([self.centers, self.axes, self.halves]))
        parts = padded[:width], padded[width:-1], padded[-1]
        labels, squared = np.empty(len(data), np.int32), np.empty(len(data))
        context.over_rows(
            lambda *rows: nearest_segments(data, *parts, k, labels, squared, *rows),
            len(data),
            k * (width / 2 + 1),
        )
        return labels, squared

    @property
    def ends(self) -> Cube:
        """The segments' end points, as (k, 2 ends, columns)."""
        offsets = self.axes * self.halves[:, None]
        return np.stack([self.centers - offsets, self.centers + offsets], axis=1)


def _refit(points: Points, labels: Labels, shape: Segments, context: Context) -> Segments:
    centers, axes, exact = shape.centers, shape.axes, points.width <= _EXACT_WIDTH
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
        variances, vectors = eigenpairs(moments[:, :-1] - steps[:, :, None] * steps[:, None])
        variance, axes = variances[:, -1], vectors[:, :, -1]
    else:
        pulled = moments[:, 0] - steps * (steps * axes).sum(axis=1, keepdims=True)
        variance, size = (pulled * axes).sum(axis=1), np.abs(pulled).max(axis=1, keepdims=True)
        axes = np.where(size > 0, pulled / np.where(size > 0, size, 1), axes)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return Segments(centers + steps, axes, _SPAN * np.sqrt(np.maximum(variance, 0)))


def _labelled(points: Points, shape: Segments, context: Context) -> tuple[Segments, Labels, Spread]:
    """Label the rows, restarting any segment that has none as a point on the worst-served row."""
    k = len(shape.centers)
    for attempt in range(2 * k + 2):
        labels, squared = shape.locate(points.data, context)
        spread = Spread.of(labels, squared, points.weights, k)
        if spread.weight.all():
            break
        shape = Segments(shape.centers.copy(), shape.axes, shape.halves.copy())
        idle = spread.weight.argmin()
        shape.centers[idle] = points.data[spread.farthest_row[spread.squared_radius.argmax()]]
        if attempt < k and spread.error.any():
            shape.halves[idle] = 0
        else:  # the other segments may cover every row, so all shrink to points
            shape.halves[:] = 0
    return shape, labels, spread


def _iterate(
    points: Points, shape: Segments, stopping: Stopping, context: Context
) -> Clustering[Segments]:
    shape, labels, spread = _labelled(points, shape, context)
    iteration, settled = 0, False
    while iteration < stopping.max_iter and not settled:
        context.check()
        iteration, before = iteration + 1, float(spread.error.sum())
        shape, labels, spread = _labelled(points, _refit(points, labels, shape, context), context)
        # The axis of a round cluster never stops turning, so the rule is on the error.
        error = float(spread.error.sum())
        steady = abs(before - error) <= max(stopping.tol, 1e-12) * error
        settled = steady or error <= (stopping.max_inertia or 0)
    return Clustering(shape, labels, spread, iteration, settled, float(spread.error.sum()))


def run_segments(setup: FitSetup, shape: Centers, settings: FitSettings) -> Clustering[Segments]:
    """Fit segments, starting from plain centres or going on from fitted segments."""
    points, rng, context = setup.points, setup.rng, setup.context
    if not isinstance(shape, Segments):
        axes = rng.normal(size=shape.centers.shape)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        shape = Segments(shape.centers, axes, np.zeros(setup.k))
        if isinstance(settings.start, str) and settings.start == "auto":
            size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CENTER * setup.k)
            shape = _best_of_many(even_sample(points, size, context), shape, rng, context)
        for summary in stages_of(points, setup.k, rng, context):
            shape = _iterate(summary, shape, settings.stopping, context).shape
    return _iterate(points, shape, settings.stopping, context)


def _best_of_many(
    sample: Points, shape: Segments, rng: np.random.Generator, context: Context
) -> Segments:
    """Try this start and others that lay segments between random rows, and keep the best.

    The others are needed because the best k-means cuts across long bands.
    """
    k, starts = len(shape.centers), [shape]
    for _ in range(_STARTS if k * sample.width < _COSTLY_FROM else _COSTLY_STARTS):
        first, second = sample.data[rng.integers(sample.n, size=(2, k))]
        lengths = np.linalg.norm(second - first, axis=1)
        directions = (second - first) / np.maximum(lengths, 1e-290)[:, None]
        axes = np.where(lengths[:, None] > 0, directions, shape.axes)
        starts.append(Segments((first + second) / 2, axes, lengths / 2))
    runs = [_iterate(sample, start, _TRIAL, context) for start in starts]
    return min(runs, key=_volume).shape


def _volume(run: Clustering[Segments]) -> float:
    """Compute the log of the room that the segments' tubes take.

    By error alone, one segment would rather bridge two round clusters than sit in one.
    """
    weight, across = run.spread.weight, run.centers.shape[1] - 1
    radius = np.sqrt(max(run.objective, 1e-290) / weight.sum() / max(across, 1))
    log_length = np.average(np.log(run.shape.halves + radius), weights=weight)
    return float(across * np.log(radius) + log_length)
