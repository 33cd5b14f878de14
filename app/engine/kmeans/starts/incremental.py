"""From one cluster upwards, each solution starting from the last and the row farthest from it."""

import numpy as np

from app.engine.kernels.exact import own_distances
from app.engine.kernels.jit import Matrix
from app.engine.kmeans.moves import Walker
from app.engine.kmeans.starts.common import Task


def incremental(task: Task) -> Matrix:
    summary = task.summary()
    walker, squared = Walker(summary, task.rng, task.context), np.empty(summary.n)
    solution = walker.settle(summary.data[[summary.weights.argmax()]])
    for _ in range(1, task.k):
        task.context.check()
        own_distances(summary.data, solution.centers, solution.labels, squared, 0, summary.n)
        row = (squared * (summary.weights > 0)).argmax()
        solution = walker.settle(np.vstack([solution.centers, summary.data[row]]))
    return solution.centers
