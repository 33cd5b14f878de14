"""Whole-row checks and changes that preparation needs at full speed."""

import numpy as np

from app.engine.kernels.exact import dot
from app.engine.kernels.jit import Data, Matrix, kernel
from app.engine.kernels.lanes import DOUBLE_LANES, item, load_doubles, maximum, splat_double, store


@kernel
def largest_magnitude(data: Data, start: int, stop: int) -> float:
    """NaN if any of these rows holds NaN or infinity."""
    first, last = start * data.shape[1], stop * data.shape[1]
    whole = last - (last - first) % DOUBLE_LANES
    zero = largest = poison = splat_double(0.0)
    for at in range(first, whole, DOUBLE_LANES):
        values = load_doubles(data, at)
        largest = maximum(largest, maximum(values, zero - values))
        poison = poison + values * zero
    lanes = np.empty(DOUBLE_LANES)
    store(lanes, 0, largest + poison)
    result, spoilt = 0.0, 0.0
    for value in lanes:
        result, spoilt = max(result, value), spoilt + value * 0
    for at in range(whole, last):
        result, spoilt = max(result, abs(item(data, at))), spoilt + item(data, at) * 0
    return result + spoilt


@kernel
def to_unit_length(rows: Matrix) -> int:
    """In place. Returns the first row that is all zero, or -1."""
    for i in range(len(rows)):
        row = rows[i]
        squared = dot(row, row, 0, len(row))
        if squared < 1e-280:
            for t in range(len(row)):
                row[t] *= 2.0**550
            squared = dot(row, row, 0, len(row))
        if squared == 0:
            return i
        length = np.sqrt(squared)
        for t in range(len(row)):
            row[t] /= length
    return -1
