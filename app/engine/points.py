"""Rows ready for the kernels: the exact values, their weights and their float32 shadow."""

import math
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Data, Indices, Labels, Matrix, Vector
from app.engine.context import Context, current_context
from app.engine.kernels.distance.lower_bounds import Shadow, cast_shadow, shadow_width
from app.engine.kernels.distance.rows import find_copies, hash_rows, take_rows

_FRAME_SAMPLE = 63  # rows; a rough median is enough, since only speed depends on it
_EXACT_AXES_WIDTH = 64  # columns beyond the axes wanted; with more, all eigenvectors cost too much
# More of either makes the range finder more accurate, and slower.
_OVERSAMPLING = 12
_POWER_STEPS = 3
_NEGLIGIBLE = 1e-60  # of a matrix's largest entry, far below its rounding
_FIRST_LOOK = 4  # rows for each distinct one wanted, which usually spares a pass over them all
_UNLIKE = 20  # times the median spread; pixels and embeddings stay well within that
_GRAIN_ROWS = 300
_ROUNDED_SHARE = 0.9  # A column with a smaller share of distinct values is taken to be rounded.


@dataclass(frozen=True)
class Points:
    data: Data  # (n, d), finite, C-ordered
    weights: Vector  # (n,), none negative
    shadow: Shadow
    spherical: bool  # rows have unit length, and so must centres

    @classmethod
    def of(
        cls, data: Data, context: Context, weights: Vector | None = None, spherical: bool = False
    ) -> Points:
        weights = np.ones(len(data)) if weights is None else weights
        return cls(data, weights, shadow_of(data, *frame_of(data), context), spherical)

    @property
    def n(self) -> int:
        return len(self.data)

    @property
    def width(self) -> int:
        return int(self.data.shape[1])


def frame_of(data: Data) -> tuple[Vector, float]:
    """Choose an origin amid the rows, and a scale that brings their extent to about 1,000.

    Only speed depends on them.
    """
    sample = np.sort(data[:: len(data) // _FRAME_SAMPLE + 1], axis=0).astype(np.float64)
    extent = float((sample[-1] - sample[0]).max())
    return sample[len(sample) // 2], math.ldexp(1.0, min(10 - math.frexp(extent)[1], 500))


def shadow_of(
    data: Data, origin: Vector, scale: float, context: Context, packed: bool = True
) -> Shadow:
    """Make the rows' shadow. Without `packed`, even wide rows stay float32."""
    n, width = data.shape
    stride = shadow_width(width) if packed else width + 1
    shadow = Shadow(context.empty((n, stride), np.float32), origin, scale)
    context.over_rows(lambda start, stop: cast_shadow(data, shadow, start, stop), n, width + 4)
    return shadow


def distinct_rows(data: Data, context: Context) -> tuple[Labels, Indices]:
    """Number the rows so that equal ones share a number, and list the first row with each."""
    hashes = np.empty(len(data), np.int64)
    context.over_rows(lambda *rows: hash_rows(data, hashes, *rows), len(data), data.shape[1] + 2)
    return find_copies(data, hashes)


def rows_of(data: Data, rows: Indices, context: Context) -> Matrix:
    """Take `data[rows]`, in float64."""
    taken = context.empty((len(rows), data.shape[1]))
    context.over_rows(
        lambda *some: take_rows(data, rows, taken, *some), len(rows), data.shape[1] + 10
    )
    return taken


def taken_rows(values: Data, rows: Indices, context: Context) -> Data:
    """Take `values[rows]`, in their own precision."""
    taken = context.empty((len(rows), values.shape[1]), values.dtype)

    def take(start: int, stop: int) -> None:
        values.take(rows[start:stop], 0, taken[start:stop], "clip")  # `raise` would copy twice

    context.over_rows(take, len(rows), values.shape[1] / 2 + 6)
    return taken


def members_of(labels: Labels, k: int = 0) -> list[Indices]:
    """List the rows of each label in order, for k labels at least."""
    order = np.argsort(labels.astype(np.int16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(labels, minlength=k))[:-1])


def eigenpairs(covariances: Matrix) -> tuple[Matrix, Matrix]:
    """Decompose one or a stack of them, the least eigenvalue first.

    LAPACK may not converge on entries hundreds of powers of ten apart, so the negligible become 0.
    """
    sizes = np.abs(covariances)
    is_negligible = sizes < _NEGLIGIBLE * sizes.max(axis=(-2, -1), keepdims=True)
    return np.linalg.eigh(np.where(is_negligible, 0.0, covariances))


def main_axes(data: Data, weights: Vector | None, count: int) -> tuple[Vector, Matrix]:
    """Find the mean and, as rows, at most `count` directions of most variance, the widest first."""
    mean = np.average(data, axis=0, weights=weights)
    centered = np.subtract(data, mean, out=current_context().empty(data.shape, mean.dtype))
    if weights is not None:
        centered *= np.sqrt(weights)[:, None]
    centered /= max(centered.max(), -centered.min()) or 1.0
    if len(data) < min(data.shape[1], _EXACT_AXES_WIDTH + count):  # few rows span few directions
        basis = np.linalg.qr(centered.T)[0]
    elif data.shape[1] > _EXACT_AXES_WIDTH + count:
        # A randomised range finder (Halko et al. 2011) narrows it first.
        basis = np.random.default_rng(0).normal(size=(data.shape[1], count + _OVERSAMPLING))
        rough = current_context().counted(centered.astype(np.float32))
        for _ in range(_POWER_STEPS):
            projected = rough @ basis.astype(np.float32)
            basis = np.linalg.qr((projected.T @ rough).T.astype(np.float64))[0]
    else:
        basis = np.eye(data.shape[1])
    narrowed = centered @ basis
    widest_first = eigenpairs(narrowed.T @ narrowed)[1][:, ::-1]
    axes = (basis @ widest_first[:, :count]).T
    # An eigenvector's sign is arbitrary, so its largest coordinate is made positive.
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return mean, axes * np.sign(largest)[:, None]


def count_distinct(points: Points, enough: int, context: Context) -> int:
    """Count the distinct rows that have weight. Counting may stop once there are enough."""
    for stop in (_FIRST_LOOK * enough, points.n):
        count = len(distinct_rows(points.data[:stop][points.weights[:stop] > 0], context)[1])
        if count >= enough:
            break
    return count


def canonical_keys(data: Data, context: Context, ranks: Indices | None = None) -> Vector:
    """Place the rows along one fixed line, which orders them by value. Rounding hardly disturbs that.

    With the columns' `ranks` by name, their order does not either.
    """
    context.reserve(4 * 8 * len(data))  # with what sorting them takes
    line, keys = np.random.default_rng(0).uniform(1, 2, (data.shape[1],)), np.empty(len(data))
    line = line if ranks is None else line[ranks]
    context.over_rows(
        lambda start, stop: np.einsum("nd,d->n", data[start:stop], line, out=keys[start:stop]),
        len(data),
        len(line) + 2,
    )
    return keys


def grains(rows: Matrix) -> tuple[Vector, Indices]:
    """Find the step to which each column is rounded, or else 0, and count its distinct values."""
    n, width = rows.shape
    found, distinct = np.zeros(width), np.full(width, n)
    # Sorting all of a wide matrix is slow, and needless for a column whose sampled values all differ.
    some = rows[:: n // _GRAIN_ROWS + 1]
    repeats = (np.diff(np.sort(some, axis=0), axis=0) == 0).any(axis=0)
    steps = np.diff(np.sort(rows[:, repeats], axis=0), axis=0)
    distinct[repeats] = (steps > 0).sum(axis=0) + 1
    found[repeats] = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf)
    return np.where((distinct > 1) & (distinct < _ROUNDED_SHARE * n), found, 0.0), distinct


def are_alike(spreads: Vector) -> bool:
    """Tell whether columns of these spreads could have one unit. Those that never move say nothing."""
    moving = spreads[spreads > 0]
    return not len(moving) or bool(moving.max() <= _UNLIKE * np.median(moving))
