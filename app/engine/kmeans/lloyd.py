"""Lloyd's algorithm (Lloyd 1982): assign, recompute, repeat."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from app.engine.arrays import Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.kmeans.center_layout import ERROR, MEMBERS, WEIGHT
from app.engine.kernels.kmeans.totals import means
from app.errors import Unusable
from app.wording import counted

_HALFWAY = 20  # the end is unknown, so progress is reported as half done at this iteration


@dataclass(frozen=True)
class Stopping:
    max_iter: int = 300
    tol: float = 1e-4  # on the centres' squared shift, as a share of the current error per row
    max_inertia: float | None = None
    least_gain: float = 0  # of a step of Lloyd's, as a share of the error


class Partitioned(Protocol):
    """Rows that are kept labelled with their nearest centre, here or on other machines."""

    @property
    def spherical(self) -> bool: ...

    @property
    def centers(self) -> Matrix: ...

    @property
    def totals(self) -> Matrix: ...

    def move_to(self, centers: Matrix) -> int:
        """Relabel the rows for these centres. Returns 0 only if none changed cluster."""

    def recount(self) -> Matrix:
        """Count the totals afresh, with no rounding left over from earlier steps."""

    def farthest(self) -> tuple[Vector, Matrix]:
        """Find each cluster's squared radius, and the row that lies there."""


def lloyd(partition: Partitioned, stopping: Stopping, context: Context) -> tuple[int, bool]:
    """Move the partition's centres until a rule stops them: (iterations, whether it converged).

    However it stops, no cluster is empty and every row has the label of its nearest centre.
    """
    spherical = partition.spherical
    _fill_empty_clusters(partition)
    for iteration in range(1, stopping.max_iter + 1):
        context.report(iteration / (iteration + _HALFWAY))
        centers = means(partition.centers, partition.totals, spherical, True)
        shift = float(np.square(centers - partition.centers).sum())
        before = partition.totals[:, ERROR].sum()
        moved = partition.move_to(centers)
        if moved == 0:
            # Shed the rounding that the running sums have gathered.
            moved = partition.move_to(means(centers, partition.recount(), spherical, False))
        refilled = _fill_empty_clusters(partition)
        error, weight = partition.totals[:, ERROR].sum(), partition.totals[:, WEIGHT].sum()
        is_slow = abs(before - error) < stopping.least_gain * error
        if not refilled and (moved == 0 or is_slow or shift < stopping.tol * error / weight):
            return iteration, True
        if stopping.max_inertia is not None and error <= stopping.max_inertia:
            return iteration, True
    return stopping.max_iter, False


def _fill_empty_clusters(partition: Partitioned) -> bool:
    """Move idle centres onto far rows. Each round lowers the error, so this ends."""
    refilled = False
    while not partition.totals[:, MEMBERS].all():
        empty = np.flatnonzero(partition.totals[:, MEMBERS] == 0)
        radii, rows = partition.farthest()
        donors = np.argsort(-radii, kind="stable")[: min(len(empty), np.count_nonzero(radii))]
        if len(donors) == 0:
            raise too_few_rows(len(radii), len(radii) - len(empty))
        centers = partition.centers.copy()
        centers[empty[: len(donors)]] = rows[donors]
        partition.move_to(centers)
        refilled = True
    return refilled


def too_few_rows(k: int, distinct: int, where: str = "") -> Unusable:
    """Build the error for a k above the count of distinct rows."""
    return Unusable(
        "too_few_rows",
        f"{k:,} clusters cannot be made of only {counted(distinct, 'distinct row')}{where}. "
        f"Use `k` of at most {distinct}.",
    )
