"""Every outlier method, as what it has learnt from the rows of an index."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from app.engine.arrays import Data, Indices, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.neighbors.lof import isolation
from app.engine.neighbors.index import NeighborIndex
from app.engine.outliers.cut import cut_distances, cut_factors, cut_sums
from app.engine.outliers.lof import Densities, fit_lof, k_distances, score_lof
from app.errors import Unusable
from app.wording import counted

SAMPLES = 50  # part of the model file's format
_SAMPLE_SIZE = 16  # so small that a clump of outliers is seldom in a sample
_LOF_KS = (20, 50, 100, 200)  # a clump hides from every k below its size
_LEAST_DEVIATION = 1e-9  # logs that vary less differ by rounding, which z-scores would magnify


class Detector(ABC):
    auto_ks: ClassVar[tuple[int, ...]]

    @property
    @abstractmethod
    def ks(self) -> Indices:
        """The values of k that it was fitted with, in rising order."""

    @classmethod
    def choose_ks(cls, k: int | None, locations: int) -> Indices:
        """Check a given k, or pick several well below the distinct rows, near which LOF is blind."""
        if locations <= (k or 2):
            advice = "At least 3 are needed."
            if k and locations > 1:
                advice = f"Use `k` of at most {locations - 1}."
            wanted = counted(k or 2, "neighbour")
            raise Unusable(
                "too_few_rows",
                f"With only {counted(locations, 'distinct row')}, no row has {wanted}. {advice}",
            )
        if k is not None:
            return np.array([k])
        # The cap is a tenth of the distinct rows, or on small data a third of them up to 10.
        largest = max(locations // 10, min(locations // 3, 10), 2)
        return np.unique(np.minimum(cls.auto_ks, largest))

    @classmethod
    @abstractmethod
    def fit(
        cls, index: NeighborIndex, ks: Indices, rng: np.random.Generator, context: Context
    ) -> tuple[Self, Vector]:
        """Learn from the index, and score each of its locations."""

    @staticmethod
    @abstractmethod
    def cut(scores: Vector, /) -> float:
        """Find the score from which a row is flagged."""

    @abstractmethod
    def score(self, index: NeighborIndex, queries: Data, context: Context) -> Vector:
        """Score new rows, which change nothing of what was learnt."""

    @abstractmethod
    def reordered(self, locations: Labels) -> Self:
        """Adapt to an index that has the same locations in this order."""


@dataclass(frozen=True)
class Lof(Detector):
    """The local outlier factor (Breunig, Kriegel, Ng and Sander 2000), at its largest over the ks."""

    densities: Densities
    auto_ks = _LOF_KS
    cut = staticmethod(cut_factors)

    @property
    def ks(self) -> Indices:
        return self.densities.ks

    @classmethod
    def fit(
        cls, index: NeighborIndex, ks: Indices, rng: np.random.Generator, context: Context
    ) -> tuple[Self, Vector]:
        densities, factors = fit_lof(index, ks, context)
        return cls(densities), factors

    def score(self, index: NeighborIndex, queries: Data, context: Context) -> Vector:
        return score_lof(index, self.densities, queries, context)

    def reordered(self, locations: Labels) -> Self:
        old = self.densities
        new = replace(old, k_distance=old.k_distance[locations], density=old.density[locations])
        return replace(self, densities=new)


@dataclass(frozen=True)
class KDistance(Detector):
    """The distance to the k-th neighbour (Ramaswamy, Rastogi and Shim 2000)."""

    _ks: Indices
    auto_ks = (20,)  # larger finds larger clumps, but takes small clusters for outliers
    cut = staticmethod(cut_distances)

    @property
    def ks(self) -> Indices:
        return self._ks

    @classmethod
    def fit(
        cls, index: NeighborIndex, ks: Indices, rng: np.random.Generator, context: Context
    ) -> tuple[Self, Vector]:
        return cls(ks), k_distances(index, None, ks, context)

    def score(self, index: NeighborIndex, queries: Data, context: Context) -> Vector:
        return k_distances(index, queries, self.ks, context)

    def reordered(self, locations: Labels) -> Self:
        return self


@dataclass(frozen=True)
class Ensemble(Detector):
    """LOF, which sees rows that are strange locally, plus the distance to small samples (Sugiyama
    and Borgwardt 2013), which sees whole strange clumps. Both count as z-scores of their logs."""

    lof: Lof
    samples: Matrix  # `SAMPLES` of them, one after the other
    means: Vector  # of the two logs
    deviations: Vector
    auto_ks = _LOF_KS
    cut = staticmethod(cut_sums)

    @property
    def ks(self) -> Indices:
        return self.lof.ks

    @classmethod
    def fit(
        cls, index: NeighborIndex, ks: Indices, rng: np.random.Generator, context: Context
    ) -> tuple[Self, Vector]:
        lof, factors = Lof.fit(index, ks, rng, context)
        samples = _draw_samples(index, rng)
        logs = _logs(factors, index, samples, index.locations, context)
        means = np.average(logs, 1, index.counts)
        deviations = np.sqrt(np.average(np.square(logs - means[:, None]), 1, index.counts))
        deviations = np.where(deviations > _LEAST_DEVIATION, deviations, 1.0)
        fitted = cls(lof, samples, means, deviations)
        return fitted, fitted._z_sum(logs)

    def score(self, index: NeighborIndex, queries: Data, context: Context) -> Vector:
        factors = self.lof.score(index, queries, context)
        return self._z_sum(_logs(factors, index, self.samples, queries, context))

    def reordered(self, locations: Labels) -> Self:
        return replace(self, lof=self.lof.reordered(locations))

    def _z_sum(self, logs: Matrix) -> Vector:
        return np.asarray(((logs - self.means[:, None]) / self.deviations[:, None]).sum(axis=0))


def _draw_samples(index: NeighborIndex, rng: np.random.Generator) -> Matrix:
    size = min(_SAMPLE_SIZE, len(index) // 2)
    drawn = index.location_of[rng.integers(len(index.location_of), size=SAMPLES * size)]
    if len(index) < SAMPLES * size:  # heavy duplicates would be in every sample
        drawn = np.concatenate([rng.choice(len(index), size, False) for _ in range(SAMPLES)])
    return index.locations[drawn].astype(np.float64)


def _logs(
    factors: Vector, index: NeighborIndex, samples: Matrix, rows: Data, context: Context
) -> Matrix:
    """Stack the logs of the factors on those of the rows' mean distances to the samples."""
    distances, size = np.empty(len(rows)), len(samples) // SAMPLES
    context.over_rows(
        lambda *some: isolation(rows, samples, size, index.metric, distances, *some),
        len(rows),
        len(samples) * (rows.shape[1] / 4 + 4),
    )
    return np.array([np.log(factors), np.log(np.maximum(distances, 1e-160))])


DETECTORS: dict[str, type[Detector]] = {"lof": Lof, "knn": KDistance, "ensemble": Ensemble}
