"""Fuzzy c-means (Bezdek 1981), possibilistic c-means (Krishnapuram and Keller 1993), and EM on
spherical Gaussians: one loop, with three rules for memberships."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.engine.arrays import Data, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.distance.columns import as_columns
from app.engine.kernels.distance.rows import to_unit_length
from app.engine.kernels.kmeans.soft import (
    FUZZY,
    KEPT_APART,
    POSSIBILISTIC,
    PROBABILISTIC,
    Softness,
    soft_labels,
    soft_sums,
)
from app.engine.kmeans.clustering import Centers, Clustering, FitSettings
from app.engine.kmeans.lloyd import Stopping, lloyd
from app.engine.kmeans.nearest import squared_distances
from app.engine.kmeans.partition import Partition, Spread
from app.engine.kmeans.starts.common import FitSetup
from app.engine.kmeans.summary import stages_of
from app.engine.points import Points

LEAST_FUZZINESS = 1.01  # nearer to 1, the power 1 / (fuzziness - 1) overflows
_TINY = 1e-290  # stands in for zero where it would divide
_STILL_APART = 0.5  # of their distance at the start
_NO_VALUES = np.empty(0)


@dataclass(frozen=True)
class _Sums:
    """One pass over the rows. All but the objective are by centre."""

    pull: Matrix  # towards the rows
    weight: Vector
    error: Vector
    objective: float

    @property
    def error_per_row(self) -> float:
        return float(self.error.sum() / self.weight.sum())


@dataclass(frozen=True)
class SoftCenters(Centers, ABC):
    """Centres to each of which a row belongs by degrees."""

    @abstractmethod
    def _softness(self) -> Softness:
        """Give the rule for memberships in the form that the kernels take."""

    def locate(self, data: Data, context: Context) -> tuple[Labels, Vector]:
        return self._label(data, np.empty((0, 0)), context)

    def memberships(self, data: Data, context: Context) -> Matrix:
        shares = context.empty((len(data), len(self.centers)))
        self._label(data, shares, context)
        return shares

    def _label(self, data: Data, shares: Matrix, context: Context) -> tuple[Labels, Vector]:
        soft, labels, squared = self._softness(), np.empty(len(data), np.int32), np.empty(len(data))
        context.over_rows(
            lambda *rows: soft_labels(data, soft, labels, squared, shares, *rows),
            len(data),
            _row_work(soft),
        )
        return labels, squared

    def sums(self, points: Points, context: Context) -> _Sums:
        soft = self._softness()
        parts = context.over_rows(
            lambda *rows: soft_sums(points.data, points.weights, soft, *rows),
            points.n,
            _row_work(soft),
        )
        sums = np.sum([part for part, _ in parts], axis=0)[:, : soft.k]
        objective = sum(objective for _, objective in parts)
        return _Sums(sums[:-2].T, np.maximum(sums[-2], _TINY), sums[-1], objective)

    def stepped(self, sums: _Sums, spherical: bool) -> tuple[Self, float]:
        """Take one step, and say how far it went, squared."""
        centers = np.ascontiguousarray(self.centers + sums.pull / sums.weight[:, None])
        if spherical and to_unit_length(centers) >= 0:
            centers = self.centers
        return replace(self, centers=centers), float(np.square(centers - self.centers).sum())


@dataclass(frozen=True)
class FuzzyCenters(SoftCenters):
    fuzziness: float

    def _softness(self) -> Softness:
        columns = as_columns(self.centers)
        return Softness(FUZZY, len(self.centers), columns, self.fuzziness, _NO_VALUES, _NO_VALUES)


@dataclass(frozen=True)
class PossibilisticCenters(SoftCenters):
    fuzziness: float
    scales: Vector  # the squared distance at which membership is a half
    kept_apart: bool = False  # only while fitting; memberships are the same either way

    def _softness(self) -> Softness:
        k, columns = len(self.centers), as_columns(self.centers)
        kind = KEPT_APART if self.kept_apart else POSSIBILISTIC
        return Softness(kind, k, columns, self.fuzziness, self.scales, _NO_VALUES)


@dataclass(frozen=True)
class SphericalGaussians(SoftCenters):
    variances: Vector
    priors: Vector

    def _softness(self) -> Softness:
        (k, width), columns = self.centers.shape, as_columns(self.centers)
        log_peaks = np.log(self.priors) - width / 2 * np.log(2 * np.pi * self.variances)
        return Softness(PROBABILISTIC, k, columns, 2.0, self.variances, log_peaks)

    def stepped(self, sums: _Sums, spherical: bool) -> tuple[Self, float]:
        moved, shift = super().stepped(sums, spherical)
        width, steps = self.centers.shape[1], sums.pull / sums.weight[:, None]
        variances = (sums.error / sums.weight - np.square(steps).sum(axis=1)) / width
        # A floor keeps a cluster from collapsing onto a single row.
        variances = np.maximum(variances, max(1e-6 * sums.error_per_row / width, _TINY))
        shift += width * np.square(np.sqrt(variances) - np.sqrt(self.variances)).sum()
        priors = np.maximum(sums.weight / sums.weight.sum(), _TINY)
        return replace(moved, variances=variances, priors=priors), shift


def _row_work(soft: Softness) -> float:
    return soft.k * (len(soft.columns) / 4 + (2 if soft.exponent == 2 else 40))


def _iterate[Soft: SoftCenters](
    points: Points, shape: Soft, stopping: Stopping, context: Context
) -> tuple[Soft, int, bool]:
    for iteration in range(1, stopping.max_iter + 1):
        context.check()
        sums = shape.sums(points, context)
        shape, shift = shape.stepped(sums, points.spherical)
        # These loops creep, so a step must be smaller than in Lloyd's to mean the same.
        if shift <= max(stopping.tol / 10, 1e-24) * sums.error_per_row:
            return shape, iteration, True
    return shape, stopping.max_iter, False


def _converge[Soft: SoftCenters](
    setup: FitSetup, shape: Soft, stopping: Stopping
) -> tuple[Soft, int, bool]:
    """Iterate on growing summaries first, so that few passes over all rows are needed."""
    if stopping.max_iter:
        for points in stages_of(setup.points, setup.k, setup.rng, setup.context):
            shape = _iterate(points, shape, stopping, setup.context)[0]
    return _iterate(setup.points, shape, stopping, setup.context)


def _run(setup: FitSetup, start: SoftCenters, stopping: Stopping) -> Clustering:
    points, context = setup.points, setup.context
    shape, n_iter, converged = _converge(setup, start, stopping)
    labels, squared = shape.locate(points.data, context)
    spread = Spread.of(labels, squared, points.weights, setup.k)
    objective = shape.sums(points, context).objective
    return Clustering(shape, labels, spread, n_iter, converged, objective)


def _filled(setup: FitSetup, centers: Matrix) -> Partition:
    """Give each centre rows of its own, since centres that coincide would never part."""
    partition = Partition(setup.points, centers, setup.context)
    lloyd(partition, Stopping(0), setup.context)
    return partition


def _fuzzy_start(setup: FitSetup, shape: Centers, settings: FitSettings) -> FuzzyCenters:
    return FuzzyCenters(_filled(setup, shape.centers).centers, settings.fuzziness)


def run_fuzzy(setup: FitSetup, shape: Centers, settings: FitSettings) -> Clustering:
    if not isinstance(shape, FuzzyCenters):
        shape = _fuzzy_start(setup, shape, settings)
    return _run(setup, shape, settings.stopping)


def run_possibilistic(setup: FitSetup, shape: Centers, settings: FitSettings) -> Clustering:
    """Nothing in the textbook method keeps centres apart. Where they meet, each keeps to its own rows."""
    if isinstance(shape, PossibilisticCenters):
        return _run(setup, shape, settings.stopping)
    hard = _filled(setup, shape.centers)
    fuzzy = _converge(setup, FuzzyCenters(hard.centers, settings.fuzziness), settings.stopping)[0]
    sums = fuzzy.sums(setup.points, setup.context)
    start = PossibilisticCenters(
        fuzzy.centers, fuzzy.fuzziness, np.maximum(sums.error / sums.weight, _TINY)
    )
    found = _run(setup, start, settings.stopping)
    before, after = (squared_distances(c, c, setup.context) for c in (hard.centers, found.centers))
    if (after >= _STILL_APART**2 * before).all():
        return found
    spread = hard.spread()
    scales = np.maximum(spread.error / spread.weight, _least_error(spread))
    return _run(
        setup, PossibilisticCenters(hard.centers, fuzzy.fuzziness, scales, True), settings.stopping
    )


def _least_error(spread: Spread) -> float:
    """A cluster of equal rows still needs a width."""
    return float(max(1e-3 * spread.error.sum() / spread.weight.sum(), _TINY))


def run_probabilistic(setup: FitSetup, shape: Centers, settings: FitSettings) -> Clustering:
    if not isinstance(shape, SphericalGaussians):
        partition = _filled(setup, shape.centers)
        spread = partition.spread()
        variances = (
            np.maximum(spread.error / spread.weight, _least_error(spread)) / setup.points.width
        )
        priors = spread.weight / spread.weight.sum()
        shape = SphericalGaussians(partition.centers, variances, priors)
    return _run(setup, shape, settings.stopping)
