"""Whether new rows are spread as the rows of a fit were, column by column.

At each of a column's quantiles, the two shares of rows below it are compared by their likelihood ratio
(Berk and Jones 1979), which unlike their difference also sees the tails.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from app.engine.arrays import CountMatrix, Data, Indices, Mask, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.drift import count_up_to

_LEVELS = np.array([0, 0, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 100]) / 100
N_EDGES = len(_LEVELS)
LEAST_ROWS = 30  # of a batch; fewer show only the grossest change
_ROWS, _CELLS = (200, 2_048), 200_000  # A sample has so many cells, within those limits on rows.
_FALSE_ALARMS = 0.01  # at most, for a batch; the bound behind it is loose by several times
_LEAST_EFFECT = 0.25  # Cohen's h, as from 50% to 62% of the rows, or from none to 1.6%
_ROUNDING = 1e-14
_GOLDEN = (5**0.5 - 1) / 2


def _spread_rows(data: Data) -> Indices:
    """Take a row from each stretch, at places that follow no period in the data."""
    n, size = len(data), min(max(_CELLS // data.shape[1], _ROWS[0]), _ROWS[1])
    if n <= size:
        return np.arange(n)
    steps = np.arange(size)
    return np.asarray(steps * n // size + (steps * _GOLDEN % 1 * (n // size)).astype(np.int64))


@dataclass(frozen=True, eq=False)
class Tally:
    """Of some rows, how many lie at or below each edge."""

    n_rows: int
    counts: CountMatrix

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.n_rows + other.n_rows, self.counts + other.counts)


class Shifts(NamedTuple):
    """The columns that have moved, the most first, each at the edge that shows it best."""

    columns: Indices
    edges: Vector
    is_lowest: Mask  # The edge is the one just below the fit's least value.
    before: Vector  # the share of rows at or below the edge
    now: Vector


@dataclass(frozen=True, eq=False)
class Usual:
    edges: Matrix  # by column: just below its least value, and then quantiles up to its largest
    counts: CountMatrix

    @classmethod
    def of(cls, data: Data, context: Context) -> Self:
        rows = _spread_rows(data)
        with context.scope():
            context.reserve(16 * (len(rows) + 2 * N_EDGES) * data.shape[1])
            ordered = np.ascontiguousarray(data[rows].T)
            ordered.sort(axis=1)
            edges = ordered.take((_LEVELS * (len(rows) - 1)).astype(np.int64), axis=1).astype(
                np.float64
            )
        edges[:, 0] = np.nextafter(edges[:, 0], -np.inf)
        return cls(edges, count_up_to(data, rows, _lenient(edges)))

    @property
    def n_rows(self) -> int:
        return int(self.counts[0, -1])

    @cached_property
    def _lenient_edges(self) -> Matrix:
        return _lenient(self.edges)

    def tally(self, data: Data, unseen: Mapping[int, int]) -> Tally:
        """`unseen` counts by column the rows of a new category. They count as below all values there."""
        rows = _spread_rows(data)
        counts = count_up_to(data, rows, self._lenient_edges)
        for column, count in unseen.items():
            counts[column, 0] = min(count * len(rows) // max(len(data), 1), len(rows))
        return Tally(len(rows), counts)

    def shifts(self, tally: Tally) -> Shifts:
        before, now = self.counts / self.n_rows, tally.counts / tally.n_rows
        both = (self.counts + tally.counts) / (self.n_rows + tally.n_rows)
        evidence = self.n_rows * _divergence(before, both) + tally.n_rows * _divergence(now, both)
        effects = 2 * np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(before)))
        effects[evidence < np.log(self.edges.size / _FALSE_ALARMS)] = 0
        largest = effects.max(axis=1)
        columns = np.argsort(-largest, kind="stable")[: np.count_nonzero(largest >= _LEAST_EFFECT)]
        best = columns, effects[columns].argmax(axis=1)
        return Shifts(columns, self.edges[best], best[1] == 0, before[best], now[best])


def _lenient(edges: Matrix) -> Matrix:
    """Move the edges so that a value that passes one only by rounding has not passed it."""
    return np.asarray(edges + _ROUNDING * np.abs(edges).max() * np.where(np.arange(N_EDGES), 1, -1))


def _divergence(shares: Matrix, both: Matrix) -> Matrix:
    below = shares * np.log((shares + 1e-300) / (both + 1e-300))
    return np.asarray(below + (1 - shares) * np.log((1 - shares + 1e-300) / (1 - both + 1e-300)))
