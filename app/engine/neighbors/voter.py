"""Nearest-neighbour classification and regression (Cover and Hart 1967)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from app.engine.arrays import Cube, Data, Indices, LabelMatrix, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.neighbors.vote import Ballots, LeftOut, vote
from app.engine.neighbors.index import NeighborIndex, Neighbors
from app.engine.points import distinct_rows

Weighting = Literal["uniform", "distance"]
Method = Literal["plain", "learned"]

_NEW_ROWS = LeftOut(np.empty(0), np.empty(0, np.int32), np.empty(0))


class Candidate(NamedTuple):
    k: int
    weights: Weighting
    method: Method = "plain"


@dataclass(frozen=True)
class Targets:
    values: Vector  # by row: a number, or a class counted from 0
    n_classes: int  # 0 for regression
    balanced: bool = False

    def of(self, rows: Indices | slice) -> Targets:
        return Targets(self.values[rows], self.n_classes, self.balanced)


def mostly_distinct(locations: int, rows: int) -> bool:
    """Test whether most rows are distinct.

    Then an exact repeat is a copy, and testing on it would flatter; otherwise it is coincidence.
    """
    return locations > rows / 2


def ballots_of(index: NeighborIndex, targets: Targets) -> Ballots:
    """Add up the targets of the rows at each location."""
    n, where, counts = len(index), index.location_of, index.counts
    if targets.n_classes == 0:
        sums = np.bincount(where, targets.values, n).astype(np.float64)
        one_class = np.zeros(n, np.int32)
        return Ballots(counts, np.arange(n + 1), one_class, sums, np.ones(1), np.empty(0))
    classes = targets.values.astype(np.int32)
    sizes = np.bincount(classes, minlength=targets.n_classes).astype(np.float64)
    weights = 1 / np.maximum(sizes, 1) if targets.balanced else np.ones(len(sizes))
    if n == len(where):  # no row repeats, so each location has one class
        return Ballots(counts, np.arange(n + 1), classes[index.first_row], counts, weights, sizes)
    pairs, amounts = np.unique(where.astype(np.int64) * len(sizes) + classes, return_counts=True)
    starts = np.searchsorted(pairs, np.arange(n + 1) * len(sizes))
    pair_classes = (pairs % len(sizes)).astype(np.int32)
    return Ballots(counts, starts, pair_classes, amounts.astype(np.float64), weights, sizes)


class Voter:
    def __init__(self, index: NeighborIndex, targets: Targets) -> None:
        self.index, self.targets = index, targets
        self._ballots = ballots_of(index, targets)

    def predict(
        self,
        queries: Data,
        candidates: Sequence[Candidate],
        context: Context,
        shares: Cube | None = None,
    ) -> Matrix:
        """Predict each query's target under each candidate, as (queries, candidates).

        `shares` is zeros, to be filled with probabilities as (queries, candidates, classes).
        """
        if len(queries) <= len(self.index) or self.copies_leave_together:
            return self._vote(queries, candidates, _NEW_ROWS, context, shares)
        # Where the rows repeat, so do the queries.
        copy_of, firsts = distinct_rows(queries, context)
        some = None if shares is None else context.counted(shares[firsts])
        predictions = self._vote(
            context.counted(queries[firsts]), candidates, _NEW_ROWS, context, some
        )
        if some is not None:
            some.take(copy_of, 0, shares, "clip")
        return predictions[copy_of]

    def predict_left_out(
        self,
        rows: Indices,
        candidates: Sequence[Candidate],
        context: Context,
        shares: Cube | None = None,
    ) -> Matrix:
        """Predict each of these training rows as if it, and any copies, were not in the model."""
        index, values = self.index, self.targets.values[rows]
        where = index.location_of[rows]
        absent = index.counts[where] if self.copies_leave_together else np.ones(len(rows))
        if self.targets.n_classes:
            left_out = LeftOut(absent, values.astype(np.int32), np.ones(len(rows)))
        else:
            left_out = LeftOut(absent, np.zeros(len(rows), np.int32), values)
        return self._vote(
            context.counted(index.locations[where]), candidates, left_out, context, shares
        )

    @property
    def copies_leave_together(self) -> bool:
        return len(self.index) > 1 and mostly_distinct(len(self.index), len(self.targets.values))

    @property
    def most_left_out(self) -> int:
        return int(self.index.counts.max()) if self.copies_leave_together else 1

    def _vote(
        self,
        queries: Data,
        candidates: Sequence[Candidate],
        left_out: LeftOut,
        context: Context,
        shares: Cube | None,
    ) -> Matrix:
        ks = np.array([candidate.k for candidate in candidates])
        by_distance = np.array([candidate.weights == "distance" for candidate in candidates])
        predictions = np.empty((len(queries), len(candidates)))
        probabilities = np.empty((0, 0, 0)) if shares is None else shares

        def count(block: Neighbors) -> None:
            lists = block.queries, block.starts, block.locations, block.distances
            vote(*lists, self._ballots, left_out, ks, by_distance, predictions, probabilities)

        k = max(candidate.k for candidate in candidates)
        if left_out is not _NEW_ROWS:
            k += 1  # the nearest location is the query's own
        self.index.search(queries, k, context, count)
        return predictions


@dataclass(frozen=True)
class PlainPredictor:
    """A voter with one k and weighting."""

    voter: Voter
    candidate: Candidate

    @property
    def index(self) -> NeighborIndex:
        return self.voter.index

    @property
    def query_work(self) -> float:
        return self.index.query_work

    def predict(self, queries: Data, context: Context, shares: Matrix | None = None) -> Vector:
        by_candidate = None if shares is None else shares.reshape(len(shares), 1, shares.shape[1])
        return self.voter.predict(queries, [self.candidate], context, by_candidate)[:, 0]

    def neighbors(self, queries: Data, context: Context) -> tuple[LabelMatrix, Matrix, None]:
        return *self.index.nearest_rows(queries, self.candidate.k, context), None
