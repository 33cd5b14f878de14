"""The combined detector, whose score is 1 at the cut and 0 for the median row.

It takes the largest of three kinds of evidence. *Remoteness* is the distance to small samples (Sugiyama
and Borgwardt 2013), which sees odd clumps, times that to the nearest of many rows once the columns are
whitened, which sees broken relations. *Isolation* compares the latter with the neighbours' own, as LOF
does. An *impossible value* lies far beyond its column's tail, by itself or given the other columns.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.engine.arrays import Data, Indices, Labels, MaskMatrix, Matrix, Matrix32, Vector
from app.engine.context import Context
from app.engine.kernels.distance.rough import MOST_TURNS
from app.engine.kernels.outliers import (
    AROUND,
    CELL,
    FAR,
    NEAR,
    Frame,
    References,
    fill_expected,
    measure_rows,
    place_rows,
)
from app.engine.kmeans.summary import even_among
from app.engine.outliers.frame import Layout, plain_frame, related_frame, sparse_part
from app.engine.points import canonical_keys, rows_of

THRESHOLD = 1.0
FAR_GROUPS, NEAR_GROUPS = 12, 4  # part of the model file's format
_FAR_GROUP = 32  # so small that a clump of outliers is seldom in one twice
_SAMPLE_ROWS, _SAMPLE_CELLS = (2_048, 4_096), 150_000
_NEAR_CELLS, _LEAST_NEAR_GROUP = 10_000, 128  # In many columns, more rows are hardly nearer.
_ORDINARY_ROWS = 1_024
_USUAL_SHARE = 0.93  # of the rows, from which the columns' relations are learned
_NEAR_WEIGHT = 0.4
_LEAST_NEAR = (
    0.25  # of the distance to small samples, so that a far clump gains little by being tight
)
# In units. Added to every distance, it keeps a tight clump from making all else look remote.
_RESOLUTION = 0.62
# The cut lies above the median by this many times as far as the 15th percentile lies below, which no
# outlier can stretch. It is no nearer than the tail of a bell, which is longer in few directions.
_LOWER_HALF, _BELL, _BELL_POWER = 2.2, 1.1, 0.42
_FEW_ROWS = 6  # over their count, widens every cut
_ON_ONE_SPOT, _LEAST_APART = 0.01, 0.15  # of the 90th percentile's distance; of the rows
_STEP_SHARE = 0.995
_NOISE = 2e-3  # in units, of a distance in float32
_ISOLATED = 2.8  # times the neighbours' own distance
# Below the cut, the other two kinds of evidence rank rows worse than remoteness does. Past it, they
# are the surer sign of a fault.
_STEEPNESS = 5.5
_BLOCK_WORK = 2e7
_NO_GAPS = np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class Combined:
    frame: Frame
    far: References
    near: References
    middle: float  # of the log of remoteness
    reach: float  # from there to the cut
    resolution: float  # for isolation

    @classmethod
    def fit(cls, data: Data, layout: Layout, seed: int, context: Context) -> tuple[Self, Matrix]:
        """Learn from a sample that is drawn by value. Some of its ordinary rows are given too."""
        rng, width = np.random.default_rng(seed), data.shape[1]
        size = int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS))
        keys = canonical_keys(data, context, layout.ranks)
        drawn = rng.permutation(even_among(keys, np.arange(len(data)), size))
        sample, n = rows_of(data, drawn, context), len(drawn)
        context.reserve(56 * sample.size + 64 * min(width, 512) ** 2)
        frame, is_still = plain_frame(sample, layout)
        scaled, points = place_rows(sample, frame)
        few = _groups(n, FAR_GROUPS, min(_FAR_GROUP, n // 3), rng)
        far, remote = (
            References(points[few], FAR_GROUPS, _NO_GAPS),
            _far_distances(sample, few, frame, context),
        )
        sparse = sparse_part(sample, frame)
        steps = (
            np.zeros(n) if sparse is None else _far_distances(sparse[0], few, sparse[1], context)
        )
        usual = remote <= np.quantile(remote, _USUAL_SHARE, method="lower")
        frame, directions = related_frame(frame, is_still, layout, scaled, points, usual)
        most = min(MOST_TURNS, max(_NEAR_CELLS // width, _LEAST_NEAR_GROUP))
        many = _groups(n, NEAR_GROUPS, min(most, n // NEAR_GROUPS), rng)
        near = References(_whitened(points[many], frame), NEAR_GROUPS, _NO_GAPS)
        measures = _measured(sample, frame, far, near, context)[0]
        middle, reach = _cut(measures, steps, directions)
        ordinary = np.flatnonzero(_remoteness(measures) < middle + reach)
        ordinary = ordinary[measures[ordinary, CELL] <= max(np.median(measures[ordinary, CELL]), 1)]
        near = near._replace(gaps=measures[many, NEAR].astype(np.float32))
        fitted = cls(frame, far, near, middle, reach, _resolution(measures[:, NEAR], steps))
        return fitted, sample[ordinary[:_ORDINARY_ROWS]]

    @property
    def row_work(self) -> float:
        return _row_work(self.frame, self.far, self.near)

    def view(self, rows: Data) -> Matrix32:
        """Place rows where their distances are judged, with the columns in their first order."""
        return place_rows(rows, self.frame)[1].take(np.argsort(self.frame.columns), axis=1)

    def completed(self, rows: Matrix, unknown: MaskMatrix) -> Matrix:
        """Replace unknown numbers, in place, by what the others lead one to expect."""
        fill_expected(rows, unknown, self.frame)
        return rows

    def score(self, rows: Data, context: Context) -> tuple[Vector, Labels]:
        """Give each row's score, and the column of its impossible value, or else -1."""
        context.reserve(112 * len(rows))
        measures, culprits = _measured(rows, self.frame, self.far, self.near, context)
        isolation = np.log(
            (measures[:, NEAR] + self.resolution) / (measures[:, AROUND] + self.resolution)
        )
        cells = measures[:, CELL]
        others = np.maximum(
            isolation / math.log(_ISOLATED),
            np.where(cells > 1, 1 + np.log(np.maximum(cells, 1)), cells),
        )
        others = 1 + (others - 1) * _STEEPNESS
        scores = np.maximum((_remoteness(measures) - self.middle) / self.reach, others)
        return scores, np.where(cells >= 1, self.frame.columns[culprits], -1).astype(np.int32)


def _far_distances(rows: Matrix, groups: Indices, frame: Frame, context: Context) -> Vector:
    far = References(place_rows(rows[groups], frame)[1], FAR_GROUPS, _NO_GAPS)
    return _measured(rows, frame, far, far._replace(points=far.points[:0]), context)[0][:, FAR]


def _cut(measures: Matrix, steps: Vector, directions: float) -> tuple[float, float]:
    """Find the median's remoteness, and the way from there to the cut.

    `steps` are the rows' distances in categories and sparse columns alone, which must flag hardly any.
    """
    far, n = measures[:, FAR], len(measures)
    # Rows on one spot, such as a parked car's, do not show how far apart the others may be.
    is_apart = far > _ON_ONE_SPOT * np.quantile(far, 0.9) + 2 * _NOISE
    judges = is_apart if is_apart.mean() >= _LEAST_APART else slice(None)
    low, middle = np.quantile(_remoteness(measures[judges]), [0.15, 0.5]).tolist()
    reach = max(_LOWER_HALF * (middle - low), _BELL / directions**_BELL_POWER)
    usual, step, long_step = (
        np.median(far[judges]),
        np.median(steps[judges]),
        np.quantile(steps, _STEP_SHARE),
    )
    stepped = math.sqrt(max(usual**2 - step**2 + long_step**2, 0.0))
    reach = max(reach, math.log((stepped + _RESOLUTION) / (usual + _RESOLUTION)))
    return middle, reach * (1 + 1 / math.sqrt(n) + _FEW_ROWS / n)


def _resolution(near: Vector, steps: Vector) -> float:
    """Choose the distance below which isolation does not count: a finer one if nearly all rows lie close."""
    usual = 2 * float(np.quantile(near, 0.98))
    finest = min(usual, _RESOLUTION) if usual > 4 * _NOISE else _RESOLUTION
    return max(finest, 0.7 * float(np.quantile(steps, _STEP_SHARE))) * (1 + _FEW_ROWS / len(near))


def _groups(n: int, count: int, size: int, rng: np.random.Generator) -> Indices:
    """Deal rows into groups, of four at least. Rows repeat only where they are too few."""
    size = max(size, 4)
    if count * size <= n:
        return rng.permutation(n)[: count * size]
    return np.concatenate([np.resize(rng.permutation(n), size) for _ in range(count)])


def _whitened(points: Matrix32, frame: Frame) -> Matrix32:
    numbers = slice(len(frame.whitener))
    points[:, numbers] = points[:, numbers] @ frame.whitener.T
    return points


def _row_work(frame: Frame, far: References, near: References) -> float:
    width = len(frame.columns)
    return 50 + (len(far.points) + len(near.points) + 2 * len(frame.slopes)) * (width + 8) / 80


def _measured(
    rows: Data, frame: Frame, far: References, near: References, context: Context
) -> tuple[Matrix, Labels]:
    work = _row_work(frame, far, near)
    size = int(max(min(_BLOCK_WORK / work, len(rows) / 2), 256))
    parts = context.map(
        lambda start: measure_rows(rows[start : start + size], frame, far, near),
        range(0, max(len(rows), 1), size),
        len(rows) * work,
        reports=True,
    )
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _remoteness(measures: Matrix) -> Vector:
    far = measures[:, FAR]
    near = np.maximum(measures[:, NEAR], _LEAST_NEAR * far)
    return np.asarray(
        (1 - _NEAR_WEIGHT) * np.log(far + _RESOLUTION) + _NEAR_WEIGHT * np.log(near + _RESOLUTION)
    )
