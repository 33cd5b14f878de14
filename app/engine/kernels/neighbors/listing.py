"""From lists of locations to lists of rows."""

import numpy as np

from app.engine.arrays import Indices, LabelMatrix, Labels, Matrix, Vector
from app.engine.kernels.jit import kernel


@kernel
def nearest_rows(
    queries: Indices,
    starts: Indices,
    locations: Labels,
    distances: Vector,
    row_starts: Indices,
    rows: Indices,
    own_rows: Indices,
    found: LabelMatrix,
    apart: Matrix,
) -> None:
    """Write out each query's first rows, by distance and then by number, as many as `found` is wide.

    `rows` lists the rows by location. A query's own row is passed over, unless `own_rows` is empty.
    """
    k = found.shape[1]
    for q, query in enumerate(queries):
        count, own = 0, own_rows[query] if len(own_rows) else -1
        listed, gaps = found[query], apart[query]
        for at in range(starts[q], starts[q + 1]):
            for place in range(row_starts[locations[at]], row_starts[locations[at] + 1]):
                row, hole = rows[np.uint64(place)], count
                if row == own:
                    continue
                while hole and gaps[hole - 1] == distances[at] and listed[hole - 1] > row:
                    if hole < k:
                        listed[hole], gaps[hole] = listed[hole - 1], gaps[hole - 1]
                    hole -= 1
                if hole == k:
                    break
                listed[hole], gaps[hole], count = row, distances[at], min(count + 1, k)
