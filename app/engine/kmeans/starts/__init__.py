"""Every start by name. One may return fewer than k centres; Lloyd's loop places the rest."""

from collections.abc import Callable

from app.engine.kernels.jit import Matrix
from app.engine.kmeans.search import search
from app.engine.kmeans.starts.common import Task
from app.engine.kmeans.starts.plus_plus import plus_plus
from app.engine.kmeans.starts.random_rows import random_rows

STARTS: dict[str, Callable[[Task], Matrix]] = {
    "auto": lambda task: search(task.points, task.k, task.tuning.effort, task.rng, task.context),
    "k-means++": plus_plus,
    "random": random_rows,
}
