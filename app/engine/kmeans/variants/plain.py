"""Ordinary k-means."""

from app.engine.context import Context
from app.engine.kernels.jit import Matrix
from app.engine.kmeans.clustering import Clustering, Method, Shape
from app.engine.kmeans.lloyd import Stopping, lloyd
from app.engine.kmeans.partition import Partition
from app.engine.kmeans.starts.common import Task
from app.engine.kmeans.variants.limited import run_limited
from app.engine.points import Points


def run_plain(task: Task, shape: Shape, method: Method) -> Clustering:
    if method.sizes is not None:
        return run_limited(task, shape["centers"], method, method.sizes)
    return run_from(task.points, shape["centers"], method.stopping, task.context)


def run_from(points: Points, centers: Matrix, stopping: Stopping, context: Context) -> Clustering:
    partition = Partition(points, centers, context)
    with context.stage("iterating", 0.5, 1):
        n_iter, converged = lloyd(partition, stopping, context)
    spread = partition.spread()
    return Clustering(
        {"centers": partition.centers},
        partition.labels,
        spread,
        n_iter,
        converged,
        float(spread.error.sum()),
    )
