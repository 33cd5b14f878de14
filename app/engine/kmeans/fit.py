"""A whole fit: start, run, keep the best."""

from dataclasses import replace

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Matrix
from app.engine.kernels.rows import to_unit_length
from app.engine.kmeans.clustering import Clustering, Method
from app.engine.kmeans.lloyd import Stopping, too_few_rows
from app.engine.kmeans.starts import STARTS
from app.engine.kmeans.starts.common import Task
from app.engine.kmeans.summary import sample_of
from app.engine.kmeans.variants import ALGORITHMS
from app.engine.points import Points, count_distinct


def fit_kmeans(
    points: Points, k: int, method: Method, rng: np.random.Generator, context: Context
) -> Clustering:
    plain = method.algorithm == "kmeans" and method.sizes is None
    # Lloyd's loop finds out for free whether there are enough distinct rows.
    if (k > points.n or not plain) and (distinct := count_distinct(points, k, context)) < k:
        raise too_few_rows(k, distinct)
    context.expect(
        method.runs * min(points.n, method.sample_size or points.n) * k * points.width / 150
    )
    runs = (
        _run(points, k, method, rng, context)
        for _ in context.steps(range(method.runs), "clustering")
    )
    return min(runs, key=lambda run: run.objective)


def _run(
    points: Points, k: int, method: Method, rng: np.random.Generator, context: Context
) -> Clustering:
    algorithm = ALGORITHMS[method.algorithm]
    if method.sample_size is None or method.sample_size >= points.n:
        task = Task(points, k, method.tuning, rng, context)
        return algorithm.run(task, {"centers": _start(task, method)}, method)
    task = Task(sample_of(points, method.sample_size, rng, context), k, method.tuning, rng, context)
    k_found = count_distinct(task.points, k, context)
    if k_found < k:
        raise too_few_rows(k, k_found, " in a sample of `sample_size` rows")
    sampled = algorithm.run(task, {"centers": _start(task, method)}, replace(method, sizes=None))
    labelled = algorithm.run(
        replace(task, points=points), sampled.shape, replace(method, stopping=Stopping(0))
    )
    return replace(labelled, n_iter=sampled.n_iter, converged=sampled.converged)


def _start(task: Task, method: Method) -> Matrix:
    if not isinstance(method.start, str):
        return method.start
    with task.context.stage("start", 0, 0.5):
        centers = np.resize(STARTS[method.start].centers(task), (task.k, task.points.width))
    if task.points.spherical and method.start != "auto":
        centers[~centers.any(axis=1)] = task.points.data[0]  # opposite rows have no mean direction
        to_unit_length(centers)
    return centers
