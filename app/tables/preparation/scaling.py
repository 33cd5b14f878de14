"""Learning the fills, logs and scales of numeric columns."""

from collections.abc import Callable

import numpy as np

from app.engine.arrays import Indices, Mask, Matrix, Vector
from app.tables.preparation.plan import Feature, locations_of, signed_log

Scaler = Callable[[Matrix, Vector | None], tuple[Vector, Vector]]  # columns as rows; (offset, unit)

BLOCK_CELLS = 1 << 19  # Columns are copied to be learnt from, so a thread takes few at a time.
BLOCK_CELL_BYTES = 40  # with the copies that learning makes
# Without its top fiftieth, a log-normal column with a skewness of 3 keeps one of about 1.3.
_EXTREME_SHARE, _STILL_SKEWED = 0.02, 1.2
_LONG_TAIL = 3.5  # times the median of the values above 0; that column's reaches 4.3


def _standard(columns: Matrix, weights: Vector | None) -> tuple[Vector, Vector]:
    shifted = columns - columns[:, :1]  # exactly zero where a column is constant
    mean = _mean(shifted, weights)
    shifted -= mean[:, None]
    return columns[:, 0] + mean, np.sqrt(_mean(np.square(shifted, out=shifted), weights))


def _mean(columns: Matrix, weights: Vector | None) -> Vector:
    return np.asarray(columns.mean(axis=1) if weights is None else np.average(columns, 1, weights))


def _robust(columns: Matrix, weights: Vector | None) -> tuple[Vector, Vector]:
    low, median, high = np.percentile(columns, [25, 50, 75], axis=1)
    return median, np.where(high > low, high - low, _standard(columns, weights)[1])


SCALERS: dict[str, Scaler] = {
    "none": lambda columns, _: (np.zeros(len(columns)), np.ones(len(columns))),
    "standard": _standard,
    "robust": _robust,
    "minmax": lambda columns, _: (columns.min(axis=1), np.ptp(columns, axis=1)),
}


def learn(
    columns: Matrix, logged: Vector, scale: str, weights: Vector | None
) -> tuple[Vector, Vector, Vector]:
    """Learn the fill, offset and spread of each row of `columns`, which is changed in place."""
    fill = medians(columns)
    np.copyto(columns, fill[:, None], where=np.isnan(columns))
    columns[logged > 0] = signed_log(columns[logged > 0])
    return fill, *SCALERS[scale](columns, weights)


def units_of(features: tuple[Feature, ...], spreads: Vector) -> Vector:
    """Choose what to divide each column by. A location's axes share one, and weigh as two columns."""
    units = spreads.copy()
    for place in locations_of(features):
        units[place.axes] = np.sqrt(np.square(spreads[place.axes]).sum() / 2)
    return np.where(units > 0, units, 1.0)


def medians(columns: Matrix) -> Vector:
    """Find the median of each row's values that are not NaN, or 0 where there are none."""
    ordered = np.sort(columns, axis=1)
    return np.nan_to_num(middle(ordered, (~np.isnan(ordered)).sum(axis=1)))


def middle(ordered: Matrix, counts: Indices) -> Vector:
    """Take the median of the first `counts` values of each sorted row."""
    rows = np.arange(len(ordered))
    return np.asarray((ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2)


def _filled(columns: Matrix) -> Matrix:
    return np.where(np.isnan(columns), medians(columns)[:, None], columns)


def _skewness(columns: Matrix) -> Vector:
    mean, deviation = _standard(columns, None)
    scores = (columns - mean[:, None]) / np.where(deviation > 0, deviation, 1.0)[:, None]
    return _mean(scores * scores * scores, None)


def is_skewed_without_extremes(columns: Matrix) -> Mask:
    """Tell for each row whether its tail is more than a few far values, or small counts among zeros."""
    n_kept = max(int(columns.shape[1] * (1 - _EXTREME_SHARE)), 1)
    kept = np.sort(_filled(columns), axis=1)[:, :n_kept]
    usual = kept[
        np.arange(len(kept)), np.minimum((n_kept + (kept <= 0).sum(axis=1)) // 2, n_kept - 1)
    ]
    return np.asarray((_skewness(kept) > _STILL_SKEWED) & (kept[:, -1] > _LONG_TAIL * usual))
