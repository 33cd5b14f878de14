"""k distinct rows, at random (Forgy 1965)."""

import numpy as np

from app.engine.kernels.jit import Matrix
from app.engine.kmeans.starts.common import ChosenRows, Task


def random_rows(task: Task) -> Matrix:
    data, chosen = task.points.data, ChosenRows(task.points, task.rng, task.context)
    while len(drawn := chosen.draw(task.k - len(chosen.rows), by_distance=False)):
        _, firsts = np.unique(data[drawn], axis=0, return_index=True)
        if len(firsts) == task.k:  # the usual case needs no pass over the data
            return data[drawn].astype(np.float64)
        chosen.add(*drawn[np.sort(firsts)])
    return chosen.centers()
