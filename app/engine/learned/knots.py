"""The knots between which every learned curve of a column is straight."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Data, Indices, Matrix, Matrix32
from app.engine.context import Context
from app.engine.kernels.neighbors.curves import along_curves, find_positions, place_knots
from app.engine.points import are_alike

MOST_KNOTS = 11  # 9 and 21 predicted about as well, and the trend costs their square.
_MARGIN = 0.1  # of a column's range


@dataclass(frozen=True, eq=False)
class Knots:
    values: Matrix  # (columns, knots); a column with fewer repeats its last
    counts: Indices

    def positions(self, data: Data) -> Matrix32:
        return find_positions(data, self.values, self.counts)

    def only(self, columns: Indices) -> Knots:
        return Knots(self.values[columns], self.counts[columns])

    def are_exceeded(self, data: Data) -> bool:
        """Tell whether some value lies well beyond its column's knots, where no curve can follow it."""
        low, high = self.values[:, 0], self.values[:, -1]
        margin = _MARGIN * (high - low)
        return bool(((data.min(axis=0) < low - margin) | (data.max(axis=0) > high + margin)).any())

    @property
    def shares(self) -> Matrix:
        """How far each knot lies along its column's range."""
        offsets = self.values - self.values[:, :1]
        return offsets / np.where(offsets[:, -1:] > 0, offsets[:, -1:], 1.0)


def knots_of(data: Data, may_be_alike: bool, context: Context) -> tuple[Knots, Matrix]:
    """Choose the knots, and give the height of each on the scale that learning starts from.

    Columns that are alike keep their common unit, and have knots at their ends only.
    """
    if may_be_alike and are_alike(np.ptp(data, axis=0).astype(np.float64)):
        values = np.column_stack([data.min(axis=0), data.max(axis=0)]).astype(np.float64)
        heights = values - values[:, :1]
        return Knots(values, np.full(len(values), 2)), heights / (heights.max() or 1.0)
    ordered = context.empty(data.shape[::-1])
    ordered[:] = data.T
    ordered.sort(axis=1)
    values, heights = np.empty((2, len(ordered), MOST_KNOTS))
    counts = np.empty(len(ordered), np.int64)
    place_knots(ordered, values, heights, counts)
    return Knots(values, counts), heights


def each_curve(positions: Matrix32, columns: Indices, heights: Matrix | Matrix32) -> Matrix32:
    """Read a curve of each of these columns, as (rows, curves)."""
    exact = np.ascontiguousarray(heights, np.float32)
    return along_curves(positions, columns, exact, np.arange(len(columns)))
