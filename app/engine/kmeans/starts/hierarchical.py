"""Ward's agglomerative clustering, cut at k."""

from app.engine.kernels.jit import Matrix
from app.engine.kernels.ward import merge_down
from app.engine.kmeans.starts.common import Task


def hierarchical(task: Task) -> Matrix:
    sample = task.sample()
    return merge_down(sample.data, sample.weights, task.k)
