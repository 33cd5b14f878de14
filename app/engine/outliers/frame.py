"""The units in which the combined detector measures, learned so that outliers cannot stretch them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Indices, Mask, Matrix, Matrix32, Vector
from app.engine.kernels.outliers import Frame
from app.engine.points import are_alike, eigenpairs

_NORMAL_90 = 1.645  # the 90th percentile of a normal value's size
_MOVER_UNITS = 5.0  # at most, for the usual move of a column that seldom moves
_ROWS_PER_SLIP = 1_000  # A column that moves in no more rows than one in so many has never moved.
_ROWS_FOR_A_SLIP = 30  # Among fewer, a single move is not rare.
_TOLERANCE = 1e-6  # of such a column's size, which covers float32
_LEAST_UNIT = 1e-9  # of the largest, for a column that is always 0
_ROUNDINGS = 2.0  # times the rounding that a steady column has shown
_LEVEL_UNIT = 0.5  # so that another category is about as far as one and a half deviations
_MOST_RELATED = 512  # numbers; relating them costs the cube of that
_TAIL_POWER, _MOST_TAIL_RATIO = 0.33, 4.0
_CELL_MARGIN = 1.9  # A value is impossible this many times as far out as its column's tail.
_LEAST_SHARED_TAIL = 2.0  # units, for columns such as pixels, of which some hardly move
_LEAST_RESIDUAL_TAIL = 0.15  # of the column's own, since a near-exact relation may just be rounded
# Of the mean variance, added in every direction. More is added where the columns are many for the rows.
_WHITENING_FLOOR, _SLOPE_FLOOR = 0.012, 0.003
_LEAST_SPARSE_SHARE = 0.005  # A column that moves in fewer rows may well mark them as odd.
_AXES = 3  # of a place, which have one unit however unlike their spreads
_CLIP = 6.0  # units


@dataclass(frozen=True)
class Layout:
    """What is known of the prepared columns."""

    is_level: Mask
    is_steady: Mask  # constant, but for rounding
    shared: Sequence[Indices]  # sets of columns with one unit, such as the axes of a place
    zeros: Vector  # where each column's own 0 lies
    ranks: Indices  # by name


def _order_statistic(ordered: Matrix, skipped: Indices | int, share: float | Vector) -> Vector:
    """Take that quantile of each sorted row, without its first `skipped` values."""
    last = ordered.shape[1] - 1
    places = np.minimum(
        skipped + (share * (last - skipped) + np.zeros(len(ordered))).astype(np.int64), last
    )
    return np.asarray(ordered[np.arange(len(ordered)), places], np.float64)


def _sorted_sizes(deviations: Matrix | Matrix32) -> tuple[Matrix, Indices]:
    """Sort each column's sizes, as a row, and count those that are 0."""
    ordered = np.sort(np.abs(deviations.T, order="C"), axis=1)
    return ordered, (ordered == 0).sum(axis=1)


def _medians(rows: Matrix | Matrix32) -> Vector:
    return _order_statistic(np.sort(np.ascontiguousarray(rows.T), axis=1), 0, 0.5)


def plain_frame(sample: Matrix, layout: Layout) -> tuple[Frame, Mask]:
    """Centre and scale the columns. The numbers that have never moved are marked too."""
    numbers, levels = np.flatnonzero(~layout.is_level), np.flatnonzero(layout.is_level)
    centers = _medians(sample)
    ordered, n_still = _sorted_sizes(sample - centers)
    units = np.maximum(
        _order_statistic(ordered, 0, 0.9) / _NORMAL_90,
        _order_statistic(ordered, n_still, 0.9) / _MOVER_UNITS,
    )
    is_still = layout.is_steady | (
        len(sample) - n_still <= max(len(sample) // _ROWS_PER_SLIP, len(sample) >= _ROWS_FOR_A_SLIP)
    )
    tolerances = np.maximum(_TOLERANCE * np.abs(centers - layout.zeros), _LEAST_UNIT * units.max())
    tolerances = np.maximum(tolerances, _ROUNDINGS * ordered[:, -1] * layout.is_steady)
    units = np.where(is_still, tolerances, units)
    for columns in layout.shared:
        moving = units[columns] * ~is_still[columns]
        if moving.any() and (len(columns) <= _AXES or are_alike(moving)):
            units[columns] = moving.max() * np.sqrt(np.square(moving / moving.max()).mean())
            is_still[columns] = False
    units = np.maximum(units, 1e-290)
    frame = Frame(
        np.concatenate([numbers, levels]),
        np.concatenate([centers[numbers], np.zeros(len(levels))]),
        np.concatenate([units[numbers], np.full(len(levels), _LEVEL_UNIT)]),
        np.empty((0, 0), np.float32),
        np.empty((0, 0), np.float32),
        np.zeros(len(numbers), np.float32),
        np.zeros((2, len(numbers)), np.float32),
    )
    return frame, is_still[numbers]


def _tails(deviations: Matrix32) -> Vector:
    """Find how far each column's tail reaches. The heavier it is, the farther past its 99th percentile."""
    ordered, n_still = _sorted_sizes(deviations)
    n_moved = np.maximum(ordered.shape[1] - n_still, 1)
    high = _order_statistic(ordered, n_still, np.clip(1 - 3 / n_moved, 0.7, 0.99))
    middle = _order_statistic(ordered, n_still, 0.7)
    return np.asarray(
        high * np.minimum(high / np.maximum(middle, 1e-30), _MOST_TAIL_RATIO) ** _TAIL_POWER
    )


def _covariance(rows: Matrix32, floor: float) -> tuple[Vector, Matrix, Vector]:
    """Give its eigenvalues and eigenvectors, and the values raised by that share of their mean."""
    centered = rows - rows.mean(axis=0, dtype=np.float64)
    variances, axes = eigenpairs(centered.T @ centered / len(rows))
    return variances, axes, np.maximum(variances, 0) + floor * (variances.mean() + 1e-9)


def related_frame(
    frame: Frame, is_still: Mask, layout: Layout, scaled: Matrix32, points: Matrix32, usual: Mask
) -> tuple[Frame, float]:
    """Add how the numbers go together among the `usual` rows, and how far out each may lie.

    The number of directions in which the rows vary is given too.
    """
    size, limits = len(is_still), np.zeros((2, len(is_still)))
    numbers, crowding = scaled[:, :size], size / len(scaled)
    tails = np.where(is_still, 1.0, _tails(numbers))
    for columns in layout.shared:
        is_shared = np.isin(frame.columns[:size], columns)
        tails[is_shared] = np.maximum(tails[is_shared], _LEAST_SHARED_TAIL)
    # Few rows show little of a tail, and the more columns, the likelier it is that one shows too little.
    margin = _CELL_MARGIN * (1 + (12 + 6 * np.log(size + 1)) / len(scaled))
    limits[0] = 1 / (margin * np.maximum(tails, 1e-6))
    variances = points[usual].var(axis=0, dtype=np.float64)
    if 1 < size <= _MOST_RELATED:
        own, axes, raised = _covariance(points[usual, :size], _WHITENING_FLOOR + crowding)
        whitener, variances = (
            axes.T * np.sqrt(raised.mean() / raised)[:, None],
            np.append(own, variances[size:]),
        )
        _, axes, raised = _covariance(
            np.clip(numbers[usual], -_CLIP, _CLIP), _SLOPE_FLOOR + crowding * (0.3 + 3 * crowding)
        )
        precision = axes / raised @ axes.T
        slopes = np.ascontiguousarray(precision / precision.diagonal()[:, None], np.float32)
        slopes[:, is_still] = np.eye(size)[
            :, is_still
        ]  # One that moves at last is no fault of the others.
        residuals = numbers @ slopes.T
        offsets = _medians(residuals).astype(np.float32)
        least = np.where(is_still, 1.0, _LEAST_RESIDUAL_TAIL * tails + 1e-6)
        limits[1] = 1 / (margin * np.maximum(_tails(residuals - offsets), least))
        frame = frame._replace(
            whitener=np.ascontiguousarray(whitener, np.float32), slopes=slopes, offsets=offsets
        )
    directions = variances.sum() ** 2 / np.square(variances).sum() if variances.any() else 1.0
    return frame._replace(limits=limits.astype(np.float32)), float(directions)


def sparse_part(sample: Matrix, frame: Frame) -> tuple[Matrix, Frame] | None:
    """Keep only the categories, and the numbers that mostly have one value, without their extreme moves."""
    own = sample[:, frame.columns] - frame.centers
    ordered, n_still = _sorted_sizes(own)
    is_sparse = (np.arange(own.shape[1]) >= frame.limits.shape[1]) | (2 * n_still >= len(sample))
    is_sparse &= len(sample) - n_still > _LEAST_SPARSE_SHARE * len(sample)
    if not is_sparse.any():
        return None
    usual = _order_statistic(ordered, n_still, 0.9)[is_sparse]
    rows, size = (
        np.ascontiguousarray(np.clip(own[:, is_sparse], -usual, usual)),
        int(is_sparse.sum()),
    )
    return rows, frame._replace(
        columns=np.arange(size), centers=np.zeros(size), units=frame.units[is_sparse]
    )
