"""Counting how a batch's values lie against those of a fit."""

import numpy as np

from app.engine.arrays import CountMatrix, Data, Indices, Matrix
from app.engine.kernels.jit import kernel


@kernel
def count_up_to(data: Data, rows: Indices, edges: Matrix) -> CountMatrix:
    """Count, for each column and each of its edges, these rows' values that are no larger."""
    counts = np.zeros(edges.shape, np.int64)
    for row in rows:
        for t in range(len(edges)):
            value, own, limits = np.float64(data[row, t]), counts[t], edges[t]
            for edge in range(len(own)):
                own[edge] += value <= limits[edge]
    return counts
