"""The max-min distance rule: farthest-first from the row farthest from the mean, without chance."""

import numpy as np

from app.engine.kernels.jit import Matrix
from app.engine.kmeans.nearest import squared_distances
from app.engine.kmeans.starts.common import ChosenRows, Task
from app.engine.kmeans.starts.farthest import walk_outwards


def _walk(task: Task, theta: float) -> ChosenRows:
    points = task.points
    mean = np.einsum("i,ij->j", points.weights / points.weights.sum(), points.data)
    reach = squared_distances(points.data, mean[None], task.context)[:, 0]
    first = int(np.where(points.weights > 0, reach, -1).argmax())
    return walk_outwards(ChosenRows(points, task.rng, task.context), first, task.k, theta)


def maximin(task: Task) -> Matrix:
    return _walk(task, 0.0).centers()


def maximin_until_close(task: Task) -> Matrix:
    """For an open k, of which `task.k` is the most."""
    return _walk(task, task.tuning.theta or 0.5).centers()
