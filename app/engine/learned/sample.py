"""The rows that are learned from, and those of them that judge what was learned."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.engine.arrays import Data, Indices, Matrix, Vector
from app.engine.context import Context
from app.engine.neighbors.voter import Targets, mostly_distinct
from app.engine.points import canonical_keys, distinct_rows

_ROWS = (4_096, 40_000)  # at least and at most
_CELLS = 600_000  # Between those limits, the sample has this many.
_ROWS_PER_CLASS, _CLASS_CELLS = (
    40,
    6_000_000,
)  # Many classes get more rows, up to so many rows times classes.
_SLIPS, _ROWS_PER_SLIP = 3, 25  # at each end, at most
_HELD_OUT_SHARE = 1 / 3
_MOST_HELD_OUT = 1_500  # These settle four coefficients.
_HELD_OUT_CELLS = 500_000  # rows times classes
_LEAST_PER_CLASS = 50  # rows that a rare class keeps, beyond a tenth of an even share


@dataclass(frozen=True, eq=False)
class Sample:
    """It is drawn by the rows' values, so their order changes nothing. The held-out rows come last."""

    units: Indices  # all the rows, but one of each set of copies
    places: Indices  # of the sample among those
    n_learning: int
    targets: Targets  # of the sample
    rates: Vector  # the share of each class that was drawn; for values, of all rows
    seed: int  # for whatever learns from it
    limits: (
        Vector  # to which values are held, so that one slip in the target cannot pull everything
    )

    @classmethod
    def of(cls, data: Data, targets: Targets, ranks: Indices, seed: int, context: Context) -> Self:
        n, n_classes, rng = len(data), targets.n_classes, np.random.default_rng(seed)
        context.reserve(64 * n)
        keys = canonical_keys(data, context, ranks)
        copy_of, firsts = distinct_rows(data, context)
        order = np.argsort(keys) if len(firsts) == n else np.lexsort((targets.values, keys))
        units = order[rng.permutation(n)]
        if n > len(firsts) and mostly_distinct(len(firsts), n):
            units = units[np.sort(np.unique(copy_of[units], return_index=True)[1])]
        strata = targets.values[units].astype(np.int64) if n_classes else np.zeros_like(units)
        size = int(np.clip(max(_CELLS // data.shape[1], _ROWS_PER_CLASS * n_classes), *_ROWS))
        size = max(min(size, _CLASS_CELLS // max(n_classes, 1)), _ROWS[0])
        rates = _rates(np.bincount(strata, minlength=max(n_classes, 1)), size)
        places = np.flatnonzero(rng.random(len(units)) < rates[strata])
        most = min(_MOST_HELD_OUT, _HELD_OUT_CELLS // len(rates))
        n_held_out = min(int(len(places) * _HELD_OUT_SHARE), most)
        own = targets.of(units[places])
        limits = np.array([0.0, n_classes]) if n_classes else _limits(own.values)
        own = replace(own, values=np.clip(own.values, *limits))
        return cls(units, places, len(places) - n_held_out, own, rates, seed + 1, limits)

    @property
    def rows(self) -> Indices:
        return self.units[self.places]

    @property
    def held_out(self) -> slice:
        return slice(self.n_learning, None)

    @property
    def weights(self) -> Vector:
        """What each row of the sample counts for, since classes are drawn at different rates."""
        if not self.targets.n_classes:
            return np.ones(len(self.places))
        return 1 / self.rates[self.targets.values.astype(np.int64)]

    @property
    def mean(self) -> Vector:
        """The mean value, or the share of each class, among all the units."""
        if not self.targets.n_classes:
            return np.array([self.targets.values.mean()])
        sizes = np.bincount(self.targets.values.astype(np.int64), self.weights, len(self.rates))
        return np.asarray(sizes / sizes.sum())

    def outcomes(self, codes: Matrix | None = None) -> Matrix:
        """Write the targets as numbers: the value, or a column for each class, or the class's code."""
        values, n_classes = self.targets.values, self.targets.n_classes
        if not n_classes:
            return values[:, None]
        return np.asarray((np.eye(n_classes) if codes is None else codes)[values.astype(np.int64)])


def _rates(sizes: Indices, wanted: int) -> Vector:
    """Draw all classes at one rate, except that a rare one gets enough rows to be learned."""
    least = min(wanted / 10 / len(sizes) + _LEAST_PER_CLASS, wanted / len(sizes))
    return np.asarray(np.clip(least / np.maximum(sizes, 1), min(wanted / sizes.sum(), 1), 1))


def _limits(values: Vector) -> Vector:
    """Allow the range of all but a few values once more on either side, unless that range is nothing."""
    ordered, few = np.sort(values), min(_SLIPS, len(values) // _ROWS_PER_SLIP)
    low, high = ordered[few], ordered[-1 - few]
    if low == high:
        low, high = ordered[0], ordered[-1]
    return np.array([low - (high - low), high + (high - low)])
