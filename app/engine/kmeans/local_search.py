"""The search for many centres: it works on all rows, but only among nearby clusters.

A breath adds clusters of one row each, lets them grow by Hartigan's rule, and merges the surplus
away. In many columns such seeds grow where Lloyd's steps would leave them alone.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import Indices, LabelMatrix, Labels, Mask, Matrix
from app.engine.context import Context
from app.engine.kernels.distance.lower_bounds import CLIP
from app.engine.kernels.kmeans.center_layout import ERROR, EXTRA_COLUMNS, MEMBERS, WEIGHT
from app.engine.kernels.kmeans.nearby import (
    NEARBY,
    Clusters,
    Proposals,
    Sweep,
    as_panels,
    list_nearby,
    merge_nearby,
    move_rows,
    propose_moves,
    score_margin,
)
from app.engine.kernels.kmeans.totals import add_rows, means
from app.engine.kernels.simd.types import LANES
from app.engine.kmeans.partition import Partition
from app.engine.kmeans.searcher import Searcher
from app.engine.kmeans.summary import sample_of
from app.engine.points import Points, distinct_rows, shadow_of, taken_rows

# The first seeds are sown in rough clusters, whose rows must be able to see them all.
_SEEDS_PER_ROUGH = 24
_ROWS_PER_ROUGH, _ROUGH_STEPS = 24, 3
_SWEEPS = 3  # after each growth and each merge
_LARGEST_MERGE = 1.6  # Merging by a larger factor at once would go by stale clusters.
_STALE = 0.1  # After this share of the rows has moved, other clusters may be near.
_SETTLED = 0.001  # When a sweep moves less than this share, Lloyd's loop takes over.
_MOST_SWEEPS = 40
_FEW_COPIES = 0.005  # So small a share of copies does less harm than copying the rest costs.
_STRAY = 3  # A row with this many times the mean error may belong to a cluster that was missed.
_COARSEST = 0.25  # the scores' rounding, as a share of the error, past which they mislead
_MOVES_AT_ONCE = 1 << 24  # values, between checks of the time limit


class Breathing(NamedTuple):
    """How deep and how long a search breathes. A breath grows to `surplus` times k clusters."""

    first_surplus: float
    surplus: float
    least_gain: float  # It ends when a breath lowers the error by a smaller share,
    most_breaths: int  # or after so many.


def search_locally(
    points: Points, k: int, breathing: Breathing, rng: np.random.Generator, context: Context
) -> Matrix | None:
    """Find k centres, or none if there are too few distinct rows or the scores confuse them."""
    points, seeds = _without_copies(points, context), int(k * breathing.first_surplus)
    rough = max(seeds // _SEEDS_PER_ROUGH, NEARBY)
    sample = sample_of(points, _ROWS_PER_ROUGH * rough, rng, context)
    search = _LocalSearch(
        points, Searcher(sample, rng, context).scattered(rough, _ROUGH_STEPS).centers, context
    )
    if search.sow(seeds, rng) < k:
        return None
    search.sweep(at_once=True)
    before = np.inf
    for turn in context.steps(range(breathing.most_breaths), "searching"):
        if turn:
            search.sow(int(k * breathing.surplus) - k, rng)
        search.settle(_SWEEPS)
        if search.is_coarse():
            return None
        while search.k > k:
            if not search.merge(max(k, int(search.k / _LARGEST_MERGE))):
                return None
            search.settle(_SWEEPS)
        if search.error > before * (1 - breathing.least_gain):
            break
        before = search.error
    search.settle(_MOST_SWEEPS)
    return search.clusters.centers


def _without_copies(points: Points, context: Context) -> Points:
    """Make equal rows one row of their whole weight, since each would hold the others in place."""
    number_of, firsts = distinct_rows(points.data, context)
    if len(firsts) > (1 - _FEW_COPIES) * points.n:
        return points
    weights = np.bincount(number_of, points.weights).astype(np.float64)
    return Points.of(taken_rows(points.data, firsts, context), context, weights, points.spherical)


class _LocalSearch:
    """Every row's cluster, with the means and errors kept true as rows move."""

    clusters: Clusters

    def __init__(self, points: Points, centers: Matrix, context: Context) -> None:
        self._points, self._context = points, context
        context.reserve(points.n * 10 * 8)  # what is kept by row, and what sorting it takes
        partition = Partition(points, centers, context)
        squared = np.minimum(partition.squared_distances(), (CLIP / points.shadow.scale) ** 2)
        self._proposals = Proposals(
            np.zeros(points.n, np.int32),
            np.zeros(points.n, np.float32),
            (squared * points.shadow.scale**2).astype(np.float32),
        )
        self._nearby: LabelMatrix | None = None
        self._moves_since_listing = 0
        self._take_means(partition.labels.copy(), centers, partition.totals)

    @property
    def k(self) -> int:
        return len(self.clusters.centers)

    @property
    def error(self) -> float:
        return float(self.clusters.errors.sum())

    def is_coarse(self) -> bool:
        shadow, clusters = self._points.shadow, self.clusters
        squares = clusters.masses * np.square(clusters.centers - shadow.origin).sum(axis=1)
        rounding = score_margin(self._points.width) * squares[clusters.members > 1].sum()
        return not rounding < _COARSEST * self.error

    def sow(self, count: int, rng: np.random.Generator) -> int:
        """Make up to `count` rows clusters of their own, and return how many.

        Stray rows get up to half of the seeds, since a small cluster's error would earn it none.
        Clusters get the rest in proportion to their errors, and far rows are the likelier ones.
        """
        points, old, k = self._points, self.clusters, self.k
        costs = points.weights * self._proposals.squared
        is_stray = costs > _STRAY * costs.mean()
        is_stray &= rng.random(points.n) * is_stray.sum() < count / 2
        luck = np.where(is_stray, np.inf, costs / rng.exponential(size=points.n))
        order = np.argsort(-luck, kind="stable")
        order = order[_by_cluster(old.labels[order])]
        own = old.labels[order]
        rank = np.arange(1, points.n + 1) - _starts(own, k)[own]
        claims = np.where(is_stray[order], np.inf, old.errors[own] / rank)
        claims[rank >= old.members[own]] = 0  # Each cluster keeps a row.
        chosen = np.argsort(-claims, kind="stable")[:count]
        rows = order[chosen[claims[chosen] > 0]]
        self._context.reserve(4 * 8 * len(rows) * points.width)
        empty = np.zeros(len(rows))
        self.clusters = Clusters(
            old.labels,
            np.concatenate([old.centers, points.data[rows]]),
            np.append(old.masses, empty),
            np.append(old.members, empty),
            np.append(old.errors, empty),
            np.append(old.drift, empty),
            points.spherical,
        )
        self._proposals.rival[rows] = np.arange(k, self.k)
        self._move(rows)
        self._keep(self.clusters.members > 0, np.arange(self.k, dtype=np.int32))
        self._proposals.lead.fill(-1)
        return self.k - k

    def merge(self, k: int) -> bool:
        """Merge clusters on the way down to k, and say whether any were."""
        into = merge_nearby(self.clusters, self._begin_sweep().nearby, self.k - k)
        self._keep(into == np.arange(self.k), into)
        return self.k < len(into)

    def settle(self, sweeps: int) -> None:
        for _ in range(sweeps):
            if self.sweep() <= _SETTLED * self._points.n:
                break

    def sweep(self, at_once: bool = False) -> int:
        """Move the rows that gain by it, and count them.

        `at_once` moves them unchecked, on all threads. Repeated, that would swing back and forth.
        """
        points, proposals, sweep = self._points, self._proposals, self._begin_sweep()
        self.clusters.drift.fill(0)
        work = (points.n / self.k + NEARBY / 2) * (points.width + 100)
        scoring = points.shadow, points.weights, sweep, points.spherical, proposals
        self._context.over_rows(lambda *some: propose_moves(*scoring, *some), self.k, work)
        rows = sweep.order[((proposals.lead < 0) & (points.weights > 0))[sweep.order]]
        if at_once:
            self.clusters.labels[rows] = proposals.rival[rows]
            self._recount(work)
            return len(rows)
        return self._move(rows)

    def _move(self, rows: Indices) -> int:
        points, moved = self._points, 0
        for some in np.array_split(rows, len(rows) * points.width // _MOVES_AT_ONCE + 1):
            self._context.check()
            moved += move_rows(
                points.data, points.weights, some, self._proposals.rival, self.clusters
            )
        self._moves_since_listing += moved
        return moved

    def _begin_sweep(self) -> Sweep:
        points, clusters, shadow = self._points, self.clusters, self._points.shadow
        is_stale = self._moves_since_listing > _STALE * points.n
        sweep = Sweep(
            shadow_of(clusters.centers, shadow.origin, shadow.scale, self._context),
            clusters.masses.astype(np.float32),
            np.minimum(np.sqrt(clusters.drift) * shadow.scale, CLIP).astype(np.float32),
            np.empty((self.k, NEARBY), np.int32) if self._nearby is None else self._nearby,
            _by_cluster(clusters.labels),
            _starts(clusters.labels, self.k),
        )
        if self._nearby is None or is_stale:
            self._list_nearby(sweep)
        return sweep

    def _list_nearby(self, sweep: Sweep) -> None:
        points, clusters, panels = self._points, self.clusters, as_panels(sweep.centers)
        masses = clusters.masses + 1e-9 * points.weights.mean()  # On a sphere one may be zero.
        shares = np.ones(len(panels) * LANES, np.float32)
        shares[: self.k] = masses / (masses + points.weights.mean())
        radii = np.sqrt(clusters.errors.clip(0) / masses) * points.shadow.scale
        spreads = np.square(np.minimum(radii, CLIP), dtype=np.float32)
        self._context.over_rows(
            lambda *some: list_nearby(sweep, panels, shares, spreads, *some),
            self.k,
            self.k * points.width / 60,
        )
        self._nearby, self._moves_since_listing = sweep.nearby, 0

    def _recount(self, work: float) -> None:
        points, (labels, centers, *_) = self._points, self.clusters
        order, starts = _by_cluster(labels), _starts(labels, self.k)
        totals = np.zeros((self.k, points.width + EXTRA_COLUMNS))

        def count(start: int, stop: int) -> None:
            rows = order[starts[start] : starts[stop]]
            add_rows(points.data, rows, points.weights[rows], centers, labels[rows], totals)

        self._context.over_rows(count, self.k, work)
        self._take_means(labels, centers, totals)

    def _take_means(self, labels: Labels, near: Matrix, totals: Matrix) -> None:
        """Start afresh from totals that were counted around `near`."""
        spherical, masses = self._points.spherical, totals[:, WEIGHT].copy()
        centers = means(near, totals, spherical, False)
        drift = np.square(centers - near).sum(axis=1)
        errors = totals[:, ERROR] - masses * drift
        if spherical:
            lengths = np.linalg.norm(means(near, totals, False, False), axis=1)
            errors, masses = 2 * masses * (1 - lengths), masses * lengths
        members = totals[:, MEMBERS].copy()
        self.clusters = Clusters(labels, centers, masses, members, errors, drift, spherical)
        self._keep(members > 0, np.arange(self.k, dtype=np.int32))

    def _keep(self, is_kept: Mask, into: Labels) -> None:
        """Drop the other clusters, whose rows go where `into` says."""
        old, numbers = self.clusters, (np.cumsum(is_kept, dtype=np.int32) - 1).clip(0)[into]
        self.clusters = Clusters(
            numbers[old.labels],
            old.centers[is_kept],
            old.masses[is_kept],
            old.members[is_kept],
            old.errors[is_kept],
            old.drift[is_kept],
            old.spherical,
        )
        self._nearby = None
        self._proposals.rival[:] = numbers[self._proposals.rival]


def _by_cluster(labels: Labels) -> Indices:
    return np.argsort(
        labels.astype(np.uint16), kind="stable"
    )  # So narrow a type sorts in one pass.


def _starts(labels: Labels, k: int) -> Indices:
    return np.append(0, np.cumsum(np.bincount(labels, minlength=k)))
