"""Numbers such as -999 that stand for a gap."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Mask, Vector

HIGHEST_NEGATIVE_CODE = -99.0  # that is a gap wherever it first appears
_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_DECIMAL_NINES = [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_AS_FLOAT32 = np.array(_DECIMAL_NINES, np.float32).tolist()
_POSITIVE = [*_NINES, *_DECIMAL_NINES, *_AS_FLOAT32, 2.0**15 - 1, 2.0**31 - 1]
NEGATIVE_CODES = [*(-code for code in _POSITIVE), -(2.0**15), -(2.0**31)]
# Surveys tell "refused" from "not known" by codes like these, beside one of nines.
_COMPANIONS = [
    sign * code
    for sign in (1, -1)
    for nines in _NINES[:5]
    for code in (nines - 1, nines - 2, nines / 9 * 8, nines / 9 * 7)
] + [-8.0, -7.0]
_CODES = frozenset([*_POSITIVE, *NEGATIVE_CODES, -9.0])
_LEAST_OTHERS, _LEAST_OTHERS_IF_PLAUSIBLE = 3, 10  # rows, to show where the true values lie
_FAR = 2  # A code that could be a value lies this many times the others' range beyond them.


@dataclass(frozen=True)
class GapCodes:
    found: tuple[float, ...] = ()
    floor: float | None = None  # Below it any negative code is a gap, also one that is new.

    def __bool__(self) -> bool:
        return bool(self.found) or self.floor is not None

    def mask(self, values: Vector) -> Mask | None:
        """Mark the values that are codes, unless there are none."""
        may_be_new = self.floor is not None and np.fmin.reduce(values) < self.floor
        if not self.found and not may_be_new:
            return None
        mask = np.isin(values, self.found)
        if self.floor is not None and may_be_new:
            mask |= (values < self.floor) & np.isin(values, NEGATIVE_CODES)
        return mask if mask.any() else None


def _floor(low: float, high: float) -> float | None:
    """Find where "far below" begins. A column that is never negative has no room for a code."""
    if low >= 0:
        return HIGHEST_NEGATIVE_CODE + 1
    floor = low - max(high - low, -low)
    return min(floor, HIGHEST_NEGATIVE_CODE + 1) if floor > min(NEGATIVE_CODES) else None


def find_gap_codes(values: Vector, low: float, high: float) -> GapCodes:
    """Find the codes that lie far outside all other values, whose ends are `low` and `high`."""
    if low not in _CODES and high not in _CODES:
        return GapCodes((), _floor(low, high))
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_other = ~np.isin(distinct, [*_CODES, *_COMPANIONS])
    others, n_others = distinct[is_other], counts[is_other].sum()
    if len(others) < 2 or n_others < _LEAST_OTHERS:
        return GapCodes((), _floor(low, high))
    least, most = float(others[0]), float(others[-1])
    floor = _floor(least, most)
    is_code = np.zeros(len(distinct), np.bool_)
    if floor is not None and low in _CODES and low < floor:
        is_code |= distinct < (0 if least >= 0 else floor)
    # One 999 may be a true outlier, and among prices that end in 9 it is a price.
    if n_others >= _LEAST_OTHERS_IF_PLAUSIBLE and 2 * _n_ending_in_nine(others) < len(others):
        reach = _FAR * max(most - least, abs(most) / 2)
        above, below = distinct > most + reach, distinct < least - reach
        if high in _CODES and counts[above].sum() > 1:
            is_code |= above
        if low in _CODES and least >= 0 and counts[below].sum() > 1:
            is_code |= below & (distinct < 0)
    return GapCodes(tuple(distinct[is_code].tolist()), floor)


def _n_ending_in_nine(values: Vector) -> int:
    with np.errstate(invalid="ignore", over="ignore"):
        return int(((values % 10 == 9) | (np.rint(values * 100) % 100 == 99)).sum())
