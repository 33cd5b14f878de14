"""Learning the distance: a rising curve for each column, and a mixing of those that matter most.

Adam (Kingma and Ba 2015) lowers the squared error of kriging each row from its neighbours, as MLKR
(Weinberger and Tesauro 2007) does for a kernel's mean. Everything decays to where it began, the
more so the fewer rows there are. The rates were set on 38 tables, and matter little within a factor of 2.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.engine.arrays import Indices, Labels, Mask, Matrix, Matrix32, Vector
from app.engine.context import Context
from app.engine.kernels.neighbors.curves import along_curves, gradient_by_height, mix
from app.engine.kernels.neighbors.kriging import Covariance
from app.engine.kernels.neighbors.kriging_gradient import kriging_gradients, rough_neighbors
from app.engine.kernels.simd.types import LANES
from app.engine.learned.knots import each_curve

LEAST_NOISE = 1e-4  # keeps kriging well conditioned in float32
_MOST_MIXED = 24
_OWN_AXES, _SHARED_AXES = 12, 8  # for the levels of all categories
_FIRST_SPREAD, _FIRST_NOISE, _FIRST_TRUST = 1.4, 0.35, 0.6
_MOST_TRUST = 1.2
_RATES = {"weights": 0.15, "bends": 0.14, "mixing": 0.045, "surface": 0.14, "trust": 0.08}
_DECAYS = {"weights": 0.04, "bends": 0.07, "mixing": 0.18}  # for each step, on `_USUAL_ROWS`
_USUAL_ROWS = 1_000
_MOMENTUM, _MEMORY = 0.35, 0.9
_DAMPING = (
    0.45  # of the mean squared gradient, without which idle columns wander as fast as any moves
)
_VARIANCE_ROWS = 1_000


@dataclass(frozen=True, eq=False)
class Metric:
    columns: Indices
    heights: Matrix32
    axes: Indices  # by column; those that matter most come first, and minor levels share a few
    mixing: Matrix32  # of the first few axes
    covariance: Covariance
    trust: float  # the share of the trend that is taken off the targets before kriging

    @cached_property
    def width(self) -> int:
        return int(self.axes.max()) + 1

    def embed(self, positions: Matrix32) -> Matrix32:
        """Take rows to the space in which the distance is Euclidean."""
        points = along_curves(positions, self.columns, self.heights, self.axes)
        mix(points, self.mixing)
        return points

    def variances(self, positions: Matrix32) -> Vector:
        """Estimate what each of `columns` adds to the squared distance between rows."""
        values = each_curve(positions[:_VARIANCE_ROWS], self.columns, self.heights)
        stretches = np.ones(len(self.columns))
        stretches[: len(self.mixing)] = np.square(self.mixing).sum(axis=1)
        return np.asarray(values.var(axis=0, dtype=np.float64) * stretches[self.axes])


@dataclass(frozen=True)
class Effort:
    """Learning has three stretches: before mixing, with it, and with the held-out rows too."""

    steps: tuple[int, int, int]
    batch: int
    neighbors: int  # one of which is the row itself
    pools: tuple[int, int]  # rows among which neighbours are sought, before and with mixing
    kept_share: (
        float  # The columns that make up the rest of the distance are dropped before mixing.
    )


class _Parameter:
    def __init__(self, name: str, shape: tuple[int, ...], n_rows: int) -> None:
        self.value, self._momentum, self._square = np.zeros((3, *shape))
        self._rate, self._steps = _RATES[name], 0
        scarcity = min((_USUAL_ROWS / n_rows) ** 0.5, 2 * _USUAL_ROWS / n_rows)
        self._decay = min(_DECAYS.get(name, 0.0) * scarcity, 0.9)

    def descend(self, gradient: Matrix, square: Matrix | float, pace: float) -> None:
        self._steps += 1
        self._momentum += (1 - _MOMENTUM) * (gradient - self._momentum)
        self._square += (1 - _MEMORY) * (square - self._square)
        unbiased = (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        self.value -= (
            self._rate * pace * unbiased * self._momentum / (np.sqrt(self._square) + 1e-12)
        )
        self.value *= 1 - self._decay * pace

    def keep(self, places: Indices) -> None:
        self.value, self._momentum, self._square = (
            each[places] for each in (self.value, self._momentum, self._square)
        )


class MetricLearner:
    """`outcomes` and `trend` are centred, and of a size near 1. `start` has a variance of 1 in all."""

    def __init__(
        self,
        positions: Matrix32,
        start: Matrix,
        is_level: Mask,
        outcomes: Matrix32,
        trend: Matrix32,
        effort: Effort,
        rng: np.random.Generator,
        context: Context,
    ) -> None:
        self._positions, self._outcomes, self._trend = positions, outcomes, trend
        self._effort, self._taken, self._rng, self._context = effort, 0, rng, context
        self._columns, self._rises = np.arange(len(start)), np.diff(start, axis=1) * _FIRST_SPREAD
        self._weights = _Parameter("weights", (len(start), 1), len(positions))
        self._bends = _Parameter("bends", self._rises.shape, len(positions))
        self._mixing = _Parameter("mixing", (0, 0), len(positions))
        self._surface = _Parameter(
            "surface", (3,), len(positions)
        )  # its scale, noise and smoothness
        self._trust = _Parameter("trust", (1,), len(positions))
        self._may_bend = (self._rises > 0).sum(axis=1, keepdims=True) > 1
        self._is_level, self._axes = is_level, self._columns
        self._arrange(1.0)

    @property
    def metric(self) -> Metric:
        scale, noise, smoothness = self._surface.value.tolist()
        rises = self._rises * np.exp(self._bends.value + self._weights.value + scale)
        heights = np.zeros((len(rises), rises.shape[1] + 1), np.float32)
        np.cumsum(rises, axis=1, out=heights[:, 1:])
        heights -= heights[:, -1:] / 2
        return Metric(
            self._columns,
            heights,
            self._axes,
            (np.eye(len(self._mixing.value)) + self._mixing.value).astype(np.float32),
            Covariance(
                _FIRST_NOISE * math.exp(noise) + LEAST_NOISE, 1 / (1 + math.exp(-2 * smoothness))
            ),
            _FIRST_TRUST + float(self._trust.value[0]),
        )

    def _arrange(self, kept_share: float) -> None:
        """Sort the columns by their part in the distance, and drop those past that share of it.

        Minor levels of categories are dealt out among a few axes with random signs, which keeps
        their distances on average (Weinberger et al. 2009).
        """
        variances = self.metric.variances(self._positions)
        order = np.argsort(-variances, kind="stable")
        totals = np.cumsum(variances[order])
        kept = order[: np.searchsorted(totals, kept_share * totals[-1]) + 1]
        self._columns, self._may_bend = self._columns[kept], self._may_bend[kept]
        self._weights.keep(kept)
        self._bends.keep(kept)
        is_level = self._is_level[self._columns]
        ranks = np.cumsum(is_level) - 1 - _OWN_AXES
        is_minor = is_level & (ranks >= 0)
        self._axes = np.where(
            is_minor, (~is_minor).sum() + ranks % _SHARED_AXES, np.cumsum(~is_minor) - 1
        )
        signs = np.where(is_minor, self._rng.choice([-1.0, 1.0], len(kept)), 1.0)
        self._rises = np.abs(self._rises[kept]) * signs[:, None]

    def narrow(self) -> None:
        """Drop the columns that hardly count, and begin to mix the foremost."""
        self._arrange(self._effort.kept_share)
        size = min(int(self._axes.max()) + 1, _MOST_MIXED)
        self._mixing = _Parameter("mixing", (size, size), len(self._positions))

    def learn(self, stretch: int, n_rows: int) -> None:
        """Take steps on the first rows. Neighbours come from a pool, until all of it has been asked."""
        batches: list[Labels] = []
        for _ in range(self._effort.steps[stretch]):
            self._context.check()
            if not batches:
                rows = self._rng.permutation(n_rows)[: self._effort.pools[stretch > 0]]
                pool = self._positions[rows], self._outcomes[rows], self._trend[rows]
                size = min(self._effort.batch, -(-len(rows) // LANES) * LANES)
                queries = np.arange(-(-len(rows) // size) * size, dtype=np.int32) % len(rows)
                batches = list(queries.reshape(-1, size))
            self._step(*pool, batches.pop())

    def _step(
        self, positions: Matrix32, outcomes: Matrix32, trend: Matrix32, queries: Labels
    ) -> None:
        metric = self.metric
        mixed = slice(len(metric.mixing))
        points = along_curves(positions, metric.columns, metric.heights, metric.axes)
        unmixed = points[:, mixed].copy()
        points[:, mixed] = unmixed @ metric.mixing
        near = rough_neighbors(points, queries, min(self._effort.neighbors, len(points)))
        by_point, by_residual, by_noise, by_smoothness = kriging_gradients(
            points, outcomes - np.float32(metric.trust) * trend, queries, near, metric.covariance
        )
        by_mixing = (unmixed.T @ by_point[:, mixed]).astype(np.float64)
        by_point[:, mixed] = by_point[:, mixed] @ metric.mixing.T
        by_height = gradient_by_height(
            positions, metric.columns, metric.axes, by_point, metric.heights.shape[1]
        )
        by_bend = np.cumsum(by_height[:, :0:-1], axis=1, dtype=np.float64)[:, ::-1]
        by_bend *= metric.heights[:, 1:] - metric.heights[:, :-1]
        by_weight = by_bend.sum(axis=1, keepdims=True)
        by_surface = np.array([by_weight.sum(), by_noise * metric.covariance.noise, by_smoothness])
        by_trust = np.array([-np.vdot(by_residual, trend)], np.float64)
        pace = min(2 * (1 - self._taken / sum(self._effort.steps)), 1.0)
        self._taken += 1
        for parameter, gradient in (
            (self._weights, by_weight),
            (self._bends, by_bend * self._may_bend),
        ):
            square = gradient * gradient
            parameter.descend(gradient, square + _DAMPING * square.sum() / square.size, pace)
        if by_mixing.size:
            self._mixing.descend(
                by_mixing, float(np.vdot(by_mixing, by_mixing)) / by_mixing.size, pace
            )
        self._surface.descend(by_surface, by_surface * by_surface, pace)
        self._trust.descend(by_trust, by_trust * by_trust, pace)
        self._trust.value[0] = min(
            max(self._trust.value[0], -_FIRST_TRUST), _MOST_TRUST - _FIRST_TRUST
        )
