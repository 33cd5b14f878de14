"""A mixture of Gaussians with full covariances, and a step of EM (Dempster, Laird and Rubin 1977)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.engine.arrays import Cube, Data, Indices, Labels, Mask, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.gaussian import NEGLIGIBLE_LOG, Components, gaussian_labels, gaussian_sums
from app.engine.points import members_of
from app.engine.workers import row_ranges

_TINY = 1e-290  # stands in for zero where it would divide
_ROUNDING = 1e-10  # of a variance; adding it keeps rounding from making a covariance indefinite
_CUBES_AT_ONCE = 8  # arrays the size of the covariances, during a step
_SUMS_BUDGET = 1 << 22  # values held by the ranges' private sums


@dataclass(frozen=True)
class Smoothing:
    """What is added to each covariance, so that no component collapses onto a few rows."""

    floor: Vector  # a variance for each column
    rows: float = 0.0  # as many imagined rows, spread evenly as wide as the component's own

    def added(self, sizes: Vector, covariances: Cube) -> Cube:
        variances = np.maximum(np.diagonal(covariances, axis1=1, axis2=2), 0)
        even = variances.mean(axis=1) * self.rows / np.maximum(sizes, 1)
        extra = self.floor + even[:, None] + _ROUNDING * variances + _TINY
        return np.asarray(covariances + extra[:, None] * np.eye(len(self.floor)))


@dataclass(frozen=True)
class Moments:
    """The weight, mean and covariance of the rows in each component."""

    sizes: Vector
    means: Matrix
    covariances: Cube

    @classmethod
    def of_groups(cls, data: Data, weights: Vector, labels: Labels, context: Context) -> Self:
        """Describe each group that has any weight."""
        groups, found = [each for each in members_of(labels) if weights[each].any()], []
        context.reserve(2 * 8 * (data.size + len(groups) * data.shape[1] ** 2))
        for members in groups:
            context.check()
            rows, own = data[members], weights[members]
            mean = np.average(rows, axis=0, weights=own)
            gaps = (rows - mean) * np.sqrt(own / own.sum())[:, None]
            found.append((own.sum(), mean, gaps.T @ gaps))
        return cls(*map(np.array, zip(*found, strict=True)))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, some: Indices | Mask) -> Moments:
        return Moments(self.sizes[some], self.means[some], self.covariances[some])

    def __add__(self, other: Moments) -> Moments:
        """Pool each component's rows with those of its counterpart."""
        sizes, gaps = self.sizes + other.sizes, other.means - self.means
        share = (other.sizes / sizes)[:, None, None]
        between = share * (1 - share) * gaps[:, :, None] * gaps[:, None]
        within = (1 - share) * self.covariances + share * other.covariances
        return Moments(sizes, self.means + share[:, 0] * gaps, within + between)

    @property
    def spreads(self) -> Vector:
        """Each component's mean squared distance from its mean."""
        return np.asarray(np.maximum(np.trace(self.covariances, axis1=1, axis2=2), 0))

    @property
    def common_variance(self) -> float:
        return float(np.average(self.spreads, weights=self.sizes) / self.means.shape[1])

    def made_alike(self) -> Moments:
        round_one = self.common_variance * np.eye(self.means.shape[1])
        return Moments(self.sizes, self.means, np.broadcast_to(round_one, self.covariances.shape))

    def mixture(self, smoothing: Smoothing) -> Mixture:
        factors = np.linalg.cholesky(smoothing.added(self.sizes, self.covariances))
        # Columns may be in very different units, which would mislead the solver's pivoting.
        deviations = np.abs(factors).max(axis=2, keepdims=True)
        whiteners = np.tril(np.linalg.inv(factors / deviations)) / deviations.transpose(0, 2, 1)
        return Mixture(np.maximum(self.sizes / self.sizes.sum(), _TINY), self.means, whiteners)


@dataclass(frozen=True)
class Expectation:
    """One pass over the rows."""

    moments: Moments
    likelihood: float  # its log
    entropy: float  # of the memberships: how much the components overlap


@dataclass(frozen=True)
class Mixture:
    priors: Vector
    means: Matrix
    whiteners: Cube  # lower triangles, each of which takes its component to unit covariance

    @cached_property
    def _components(self) -> Components:
        log_scales = np.log(np.diagonal(self.whiteners, axis1=1, axis2=2) / np.sqrt(2 * np.pi))
        return Components(
            self.means, self.whiteners, np.log(self.priors) + log_scales.sum(axis=1), NEGLIGIBLE_LOG
        )

    @property
    def row_work(self) -> float:
        k, width = self.means.shape
        return float(k * (3 + width * (width + 8) / 8))

    def expect(
        self, data: Data, weights: Vector, context: Context, horizon: float = NEGLIGIBLE_LOG
    ) -> Expectation:
        """A nearer `horizon` saves time where like rows lie together, and drops the smallest shares."""
        components = self._components._replace(horizon=horizon)
        (k, width), n = self.means.shape, len(data)
        size = k * (width + 1) ** 2
        ranges = row_ranges(n, n * self.row_work, _SUMS_BUDGET // size)
        with context.scope():
            context.reserve(8 * size * (_CUBES_AT_ONCE + len(ranges)))
            parts = context.map(
                lambda rows: gaussian_sums(data, weights, components, context.signals, *rows),
                ranges,
                n * self.row_work,
            )
        context.check()
        sums, likelihood, entropy = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        sizes = np.maximum(sums[:, width, width], _TINY)
        steps, lower = sums[:, width, :width] / sizes[:, None], sums[:, :width, :width]
        products = (lower + np.tril(lower, -1).transpose(0, 2, 1)) / sizes[:, None, None]
        moments = Moments(sizes, self.means + steps, products - steps[:, :, None] * steps[:, None])
        return Expectation(moments, float(likelihood), float(entropy))

    def labels(self, data: Data, context: Context) -> Labels:
        return self._label(data, np.empty((0, 0)), context)

    def memberships(self, data: Data, context: Context) -> Matrix:
        shares = context.empty((len(data), len(self.means)))
        self._label(data, shares, context)
        return shares

    def _label(self, data: Data, shares: Matrix, context: Context) -> Labels:
        labels = np.zeros(len(data), np.int32)
        context.over_rows(
            lambda *rows: gaussian_labels(data, self._components, labels, shares, *rows),
            len(data),
            self.row_work,
        )
        return labels
