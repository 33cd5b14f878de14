"""The means of k slices of equal weight along the main axis."""

import numpy as np

from app.engine.kernels.jit import Matrix
from app.engine.kmeans.partition import group_means
from app.engine.kmeans.starts.common import Task
from app.engine.points import main_axes


def partition(task: Task) -> Matrix:
    summary = task.summary()
    mean, axes = main_axes(summary.data, summary.weights, 1)
    order = np.argsort((summary.data - mean) @ axes[0], kind="stable")
    passed = np.cumsum(summary.weights[order])
    slices = np.empty(summary.n, np.int32)
    slices[order] = np.minimum(
        (passed - summary.weights[order] / 2) / passed[-1] * task.k, task.k - 1
    )
    centers, weights = group_means(summary, slices, task.k)
    return centers[weights > 0]
