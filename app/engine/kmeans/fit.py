"""A whole k-means fit: start, run, keep the best."""

from dataclasses import dataclass, field

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Labels, Matrix
from app.engine.kmeans.lloyd import Stopping, lloyd, too_few_rows
from app.engine.kmeans.partition import Partition, Spread
from app.engine.kmeans.starts import STARTS
from app.engine.kmeans.starts.common import Task, Tuning
from app.engine.points import Points


@dataclass(frozen=True)
class Method:
    start: str | Matrix = "auto"  # a name, or the centres themselves
    tuning: Tuning = field(default_factory=Tuning)
    runs: int = 1
    stopping: Stopping = field(default_factory=Stopping)


@dataclass(frozen=True)
class Clustering:
    centers: Matrix
    labels: Labels
    spread: Spread
    n_iter: int
    converged: bool

    @property
    def inertia(self) -> float:
        return float(self.spread.error.sum())

    def by_size(self) -> Labels:
        """A number for each centre: from the largest cluster down, equals by their first row."""
        order = np.lexsort((self.spread.first_row, -self.spread.sizes))
        return order.argsort().astype(np.int32)


def fit_kmeans(
    points: Points, k: int, method: Method, rng: np.random.Generator, context: Context
) -> Clustering:
    if k > points.n:
        raise too_few_rows(k, len(np.unique(points.data[points.weights > 0], axis=0)))
    if not isinstance(method.start, str):
        return run_from(points, method.start, method.stopping, context)
    start, task = STARTS[method.start], Task(points, k, method.tuning, rng, context)
    runs = (
        run_from(points, np.resize(start(task), (k, points.width)), method.stopping, context)
        for _ in range(method.runs)
    )
    return min(runs, key=lambda run: run.inertia)


def run_from(points: Points, centers: Matrix, stopping: Stopping, context: Context) -> Clustering:
    partition = Partition(points, centers, context)
    n_iter, converged = lloyd(partition, stopping)
    return Clustering(partition.centers, partition.labels, partition.spread(), n_iter, converged)
