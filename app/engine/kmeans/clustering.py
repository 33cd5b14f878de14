"""What a clustering is asked to do, and what it gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from app.engine.kernels.jit import Labels, Matrix
from app.engine.kmeans.lloyd import Stopping
from app.engine.kmeans.partition import Spread
from app.engine.kmeans.starts.common import Tuning

Shape = dict[str, Any]  # a fitted algorithm as named arrays: `centers`, and whatever else it needs


@dataclass(frozen=True)
class Method:
    start: str | Matrix = "auto"  # a name, or the centres themselves
    tuning: Tuning = field(default_factory=Tuning)
    runs: int = 1
    stopping: Stopping = field(default_factory=Stopping)
    algorithm: str = "kmeans"
    fuzziness: float = 2.0
    sample_size: int | None = None
    sizes: tuple[int, int] | None = None  # the fewest and most rows that a cluster may have


@dataclass(frozen=True)
class Clustering:
    shape: Shape
    labels: Labels
    spread: Spread
    n_iter: int
    converged: bool
    objective: float  # what the algorithm minimises

    @property
    def centers(self) -> Matrix:
        centers: Matrix = self.shape["centers"]
        return centers

    @property
    def inertia(self) -> float:
        return float(self.spread.error.sum())

    def by_size(self) -> Labels:
        """A number for each centre: from the largest cluster down, equals by their first row."""
        order = np.lexsort((self.spread.first_row, -self.spread.sizes))
        return order.argsort().astype(np.int32)
