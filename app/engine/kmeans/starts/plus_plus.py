"""Greedy k-means++ (Arthur and Vassilvitskii 2007): the best of several candidates at each step."""

import math
from functools import partial

import numpy as np

from app.engine.kernels.jit import Matrix
from app.engine.kernels.seeding import gains
from app.engine.kernels.vectors import LANES
from app.engine.kmeans.starts.common import ChosenRows, Task


def plus_plus(task: Task) -> Matrix:
    points, chosen = task.points, ChosenRows(task.points, task.rng, task.context)
    trials = min(2 + int(math.log(task.k)), LANES)
    chosen.add(*chosen.draw(1, by_distance=False))
    while len(chosen.rows) < task.k and len(candidates := chosen.draw(trials, by_distance=True)):
        weigh = partial(gains, points.weights, points.shadow, candidates, chosen.nearest)
        saved = task.context.over_rows(weigh, points.n, 3 + points.width / 3)
        chosen.add(candidates[np.sum(saved, axis=0).argmax()])
    return chosen.centers()
