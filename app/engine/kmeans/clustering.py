"""What a clustering is asked to do, and what it gives."""

from dataclasses import dataclass, field

import numpy as np

from app.engine.arrays import Data, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kmeans.lloyd import Stopping
from app.engine.kmeans.nearest import nearest_centers
from app.engine.kmeans.partition import Spread, distances_to_own, group_means
from app.engine.kmeans.starts.common import StartSettings
from app.engine.points import Points

_DISTINCT_PLACES, _ORDERING_COLUMNS = 999_983, 200


@dataclass(frozen=True)
class Centers:
    """A fitted algorithm. Those that need more than centres to place a row extend it."""

    centers: Matrix

    def locate(self, data: Data, context: Context) -> tuple[Labels, Vector]:
        """Find each row's cluster, and its squared distance to it."""
        return nearest_centers(data, self.centers, context)


@dataclass(frozen=True)
class FitSettings:
    start: str | Matrix = "auto"  # a name, or the centres themselves
    start_settings: StartSettings = field(default_factory=StartSettings)
    runs: int = 1
    stopping: Stopping = field(default_factory=Stopping)
    algorithm: str = "kmeans"
    fuzziness: float = 2.0
    sample_size: int | None = None
    sizes: tuple[int, int] | None = None  # the fewest and most rows that a cluster may have


@dataclass(frozen=True)
class Clustering[Shape: Centers = Centers]:
    shape: Shape
    labels: Labels
    spread: Spread
    n_iter: int
    converged: bool
    objective: float  # what the algorithm minimises

    @staticmethod
    def of_labels(points: Points, labels: Labels, near: Matrix, context: Context) -> Clustering:
        """Describe labelled rows by their means. A cluster with no rows keeps its place in `near`."""
        centers = group_means(points, labels, len(near), near)[0]
        squared = distances_to_own(points.data, centers, labels, context)
        spread = Spread.of(labels, squared, points.weights, len(centers))
        return Clustering(Centers(centers), labels, spread, 0, True, float(spread.error.sum()))

    @property
    def centers(self) -> Matrix:
        return self.shape.centers

    @property
    def inertia(self) -> float:
        return float(self.spread.error.sum())

    def by_size(self) -> Labels:
        """Number the centres from the largest cluster down, and equals by their coordinates."""
        order = np.argsort(-self.spread.sizes, kind="stable")
        if (np.diff(self.spread.sizes[order]) == 0).any():
            # Sums in another order of the rows round differently, which must not decide.
            gaps = self.centers - self.centers.min(axis=0)
            coarse = np.round(gaps / (gaps.max() or 1.0) * _DISTINCT_PLACES)
            order = np.lexsort(
                (self.spread.first_row, *coarse.T[:_ORDERING_COLUMNS][::-1], -self.spread.sizes)
            )
        return order.argsort().astype(np.int32)
