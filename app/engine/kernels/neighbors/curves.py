"""Piecewise-linear functions of single columns.

A value's *position* is the number of the knot below it, plus its share of the way to the next.
"""

import numpy as np

from app.engine.arrays import Cube, Data, Indices, Matrix, Matrix32, Vector
from app.engine.kernels.jit import helper, kernel
from app.engine.kernels.simd.ops import item

_SHORT_OF_ONE = 1 - 2.0**-18  # keeps a position within its segment, in float32 too
_ROWS_PER_EXTREME, _FAR = (
    200,
    12.0,
)  # Extremes have no say in the deviation, and count as so many at most.
_GRID = 2.0**20  # Rounding to this hides the last bits, which follow the order of the rows.


@helper
def _moments(column: Vector, extremes: int) -> tuple[float, float]:
    """Find a sorted column's mean and its deviation, without so many at each end."""
    n, mean, variance = len(column) - 2 * extremes, 0.0, 0.0
    for row in range(extremes, extremes + n):
        mean += column[row] - column[extremes]
    mean /= n
    for row in range(extremes, extremes + n):
        variance += (column[row] - column[extremes] - mean) ** 2
    return mean + column[extremes], np.sqrt(variance / n)


@kernel
def place_knots(ordered: Matrix, knots: Matrix, heights: Matrix, n_knots: Indices) -> None:
    """Put knots on values of each sorted column, evenly on a scale halfway between rank and value.

    `heights` gets that scale, which has a deviation of about 1. Spare knots repeat the last.
    """
    n, most = ordered.shape[1], knots.shape[1]
    values, scale = np.empty(n), np.empty(n)
    for t, column in enumerate(ordered):
        mean, deviation = _moments(column, n // _ROWS_PER_EXTREME + 1 if n > 8 else 0)
        if not deviation:
            mean, deviation = _moments(column, 0)
        count, first = 0, 0
        for row in range(1, n + 1):
            if row == n or column[row] != column[first]:
                score = (column[first] - mean) / deviation if deviation else 0.0
                halfway = ((first + row) / n - 1) * 0.866 + np.arcsinh(
                    min(max(score, -_FAR), _FAR) / 2
                )
                values[count], scale[count] = column[first], np.rint(halfway * _GRID) / _GRID
                count, first = count + 1, row
        used, at, step = 0, 0, (scale[count - 1] - scale[0]) / (most - 1)
        for knot in range(most):
            wanted = scale[0] + step * knot if knot < most - 1 else np.inf
            while at < count - 1 and (at < knot if count <= most else scale[at] < wanted):
                at += 1
            # A knot that falls in a wide gap goes to its near side, so that a far value flattens no others.
            chosen = (
                at - 1
                if count > most and at and knot < most - 1 and scale[at] > wanted + step
                else at
            )
            if not used or values[chosen] > knots[t, used - 1]:
                for spare in range(used, most):
                    knots[t, spare], heights[t, spare] = values[chosen], scale[chosen]
                used += 1
        n_knots[t] = max(used, 2)


@kernel
def find_positions(data: Data, knots: Matrix, n_knots: Indices) -> Matrix32:
    """Place each value among its column's knots. Values beyond the ends count as the ends."""
    positions, most = np.empty(data.shape, np.float32), knots.shape[1]
    for row in range(len(data)):
        for t in range(len(knots)):
            value, segment = np.float64(data[row, t]), 0
            for knot in range(1, n_knots[t] - 1):
                segment += value >= item(knots, t * most + knot)
            low, high = item(knots, t * most + segment), item(knots, t * most + segment + 1)
            share = (value - low) / (high - low) if high > low else 0.0
            positions[row, t] = segment + min(max(share, 0.0), _SHORT_OF_ONE)
    return positions


@kernel
def along_curves(
    positions: Matrix32, columns: Indices, heights: Matrix32, axes: Indices
) -> Matrix32:
    """Read a curve of each of these columns, given by its heights at the knots, and add it to its axis."""
    values, most = np.zeros((len(positions), axes.max() + 1), np.float32), heights.shape[1]
    for row in range(len(positions)):
        for t in range(len(columns)):
            position = item(positions, row * positions.shape[1] + columns[t])
            segment = np.int32(position)
            low, high = item(heights, t * most + segment), item(heights, t * most + segment + 1)
            values[row, np.uint64(axes[t])] += low + (position - np.float32(segment)) * (high - low)
    return values


@kernel
def mix(points: Matrix32, mixing: Matrix32) -> None:
    """Multiply the first few values of each row by `mixing`. Unlike BLAS, it treats all rows alike."""
    mixed = np.empty(len(mixing), np.float32)
    for own in points:
        for b in range(len(mixed)):
            mixed[b] = 0
        for a in range(len(mixed)):
            for b in range(len(mixed)):
                mixed[b] += own[a] * mixing[a, b]
        for b in range(len(mixed)):
            own[b] = mixed[b]


@kernel
def gradient_by_height(
    positions: Matrix32, columns: Indices, axes: Indices, by_value: Matrix32, n_knots: int
) -> Matrix32:
    """Take a gradient by the values of `along_curves` back to the heights."""
    by_height = np.zeros((len(columns), n_knots), np.float32)
    for row in range(len(positions)):
        if not (by_value[row, 0] or by_value[row].any()):
            continue  # It was nobody's neighbour.
        for t in range(len(columns)):
            position = item(positions, row * positions.shape[1] + columns[t])
            segment, slope = np.uint32(position), by_value[row, np.uint64(axes[t])]
            upper = (position - np.float32(segment)) * slope
            by_height[t, segment] += slope - upper
            by_height[t, segment + np.uint32(1)] += upper
    return by_height


@kernel
def sum_curves(positions: Matrix32, columns: Indices, heights: Cube) -> Matrix:
    """Add up these columns' curves, of which each has several: (columns, knots, outputs)."""
    sums = np.zeros((len(positions), heights.shape[2]))
    for row in range(len(positions)):
        for t in range(len(columns)):
            position = item(positions, row * positions.shape[1] + columns[t])
            segment = np.uint32(position)
            share = np.float64(position) - segment
            for c in range(sums.shape[1]):
                low = heights[t, segment, c]
                sums[row, c] += low + share * (heights[t, segment + np.uint32(1), c] - low)
    return sums
