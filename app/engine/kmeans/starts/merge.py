"""k-means with too many centres, which are then merged in pairs."""

import numpy as np

from app.engine.kernels.breathing import Solution
from app.engine.kernels.jit import Matrix
from app.engine.kernels.ward import merge_down
from app.engine.kmeans.moves import Walker
from app.engine.kmeans.nearest import squared_distances
from app.engine.kmeans.starts.common import Task


def _too_many(task: Task, count: int) -> Solution:
    wider = Task(task.points, count, task.tuning, task.rng, task.context)
    summary = wider.summary()
    return Walker(summary, task.rng, task.context).scattered(min(count, summary.n), 20)


def merge(task: Task) -> Matrix:
    """The closest pair is the one whose union adds least error, which weighs distance by size."""
    solution = _too_many(task, task.tuning.k_start or 4 * task.k)
    return merge_down(solution.centers, solution.weights, task.k)


def merge_while_close(task: Task) -> Matrix:
    """For an open k: while any two centres are closer than `merge_distance`."""
    solution = _too_many(task, task.tuning.k_start or 60)
    centers = solution.centers[solution.weights > 0]
    weights = solution.weights[solution.weights > 0]
    squared = squared_distances(centers, centers, task.context)
    np.fill_diagonal(squared, np.inf)
    while squared.min() < (task.tuning.merge_distance or 0) ** 2:
        task.context.check()
        a, b = np.unravel_index(squared.argmin(), squared.shape)
        centers[a] = np.average(centers[[a, b]], axis=0, weights=weights[[a, b]])
        weights[a], weights[b] = weights[a] + weights[b], 0
        squared[a] = squared[:, a] = np.where(
            weights > 0, np.square(centers - centers[a]).sum(axis=1), np.inf
        )
        squared[a, a] = squared[b] = squared[:, b] = np.inf
    return centers[weights > 0]
