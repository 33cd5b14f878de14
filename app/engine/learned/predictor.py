"""Predicting by a learned rule: the trend, corrected by kriging among the exact nearest neighbours."""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.arrays import Cube, Data, Indices, LabelMatrix, Matrix, Matrix32, Vector
from app.engine.context import Context
from app.engine.kernels.neighbors.kriging import kriging_weights, weighted_residuals
from app.engine.learned.blend import KRIGING_ALONE, blended, class_evidence, value_evidence
from app.engine.learned.knots import Knots
from app.engine.learned.metric import Metric
from app.engine.learned.trend import Trend, softmax
from app.engine.neighbors.index import NeighborIndex, Neighbors
from app.engine.neighbors.voter import Candidate, Targets, ballots_of
from app.engine.points import canonical_keys, taken_rows

NEIGHBORS = 32  # distinct ones; 24 and 64 predicted about as well
_BLOCK_CELLS = 1 << 17  # rows times columns or classes, that are worked on at a time
_BLOCK_CELL_BYTES = 128
_ROW_BYTES = 40
_NOTHING = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Rule:
    """All that is learned. With the training rows, it makes the predictions."""

    knots: Knots
    trend: Trend | None  # None with many classes
    metric: Metric
    mean: Vector  # the mean value, or each class's share
    blend: Vector
    importance: Vector  # each column's share of what the rule explains
    limits: Vector  # to which the targets are held
    n_rows: int  # when it was learned

    def covers(self, data: Data, values: Vector) -> bool:
        """Tell whether rows with these values as targets lie within what was learned."""
        is_held = len(self.mean) == 1 and (np.clip(values, *self.limits) != values).any()
        return not (is_held or self.knots.are_exceeded(data))


def learned_candidate(n_rows: int) -> Candidate:
    return Candidate(min(NEIGHBORS, n_rows), "distance", "learned")


class LearnedPredictor:
    def __init__(self, rule: Rule, data: Data, targets: Targets, context: Context) -> None:
        targets = replace(targets, values=np.clip(targets.values, *rule.limits))
        self.rule, self.targets = rule, targets
        context.reserve(_ROW_BYTES * len(data))
        points, trend = self._placed(data, context)
        # In an order by value, ties between neighbours fall the same way however the rows came.
        self._order = np.argsort(canonical_keys(points, context), kind="stable")
        self.index = NeighborIndex(taken_rows(points, self._order, context), "euclidean", context)
        self._location_of = np.empty(len(data), np.int32)
        self._location_of[self._order] = self.index.location_of
        self._ballots = ballots_of(self.index, targets.of(self._order))
        self._expected = context.empty((len(self.index), trend.shape[1]))
        for output, own in enumerate(trend.T):
            expected = rule.mean[output] + rule.metric.trust * (own - rule.mean[output])
            self._expected[:, output] = np.bincount(self._location_of, expected)
        self._ends = float(targets.values.min()), float(targets.values.max())

    @property
    def candidate(self) -> Candidate:
        return learned_candidate(len(self._location_of))

    @property
    def query_work(self) -> float:
        width, outputs = self.index.locations.shape[1], len(self.rule.mean)
        return float(self.index.query_work + NEIGHBORS**2 * (width + 20) / 4 + 100 * outputs)

    def _placed(self, data: Data, context: Context) -> tuple[Matrix32, Matrix]:
        """Give each row's point, and its trend, which has no columns where there is none."""
        rule, size = self.rule, _BLOCK_CELLS // max(data.shape[1], len(self.rule.mean)) + 1
        points = context.empty((len(data), rule.metric.width), np.float32)
        trend = context.empty((len(data), 0 if rule.trend is None else len(rule.mean)))

        def place(start: int) -> None:
            rows = slice(start, start + size)
            context.reserve(32 * (data[rows].size + trend[rows].size))
            positions = rule.knots.positions(data[rows])
            points[rows] = rule.metric.embed(positions)
            if rule.trend is not None:
                trend[rows] = rule.trend.at(positions)

        context.map(place, range(0, len(data), size), 10 * data.size)
        return points, trend

    def _weights(
        self, points: Matrix32, block: Neighbors, some: slice, leaves_own: bool = False
    ) -> tuple[LabelMatrix, Matrix]:
        """Give some queries' locations, and the weight of a row at each."""
        near = block.locations[
            block.starts[:-1][some, None] + np.arange(min(NEIGHBORS, len(self.index)))
        ]
        counts = self.index.counts[near].astype(np.float32)
        counts[:, 0] -= leaves_own
        locations, queries = self.index.locations, points[block.queries[some]]
        weights = kriging_weights(locations, queries, near, counts, self.rule.metric.covariance)
        return near, np.divide(weights, np.maximum(counts, 1), dtype=np.float64)

    def _evidence(
        self,
        near: LabelMatrix,
        weights: Matrix,
        trend: Matrix,
        own: tuple[Matrix, Matrix] | None = None,
    ) -> Cube:
        """`own` is the outcomes of queries that are rows at their nearest location, and what is expected of them."""
        mean, trust, counts = self.rule.mean, self.rule.metric.trust, self.index.counts[near]
        if not trend.shape[1]:
            trend = np.tile(mean, (len(near), 1))
            kriged = mean * (1 - (weights * counts).sum(axis=1, keepdims=True))
        else:
            kriged = np.ascontiguousarray(mean + trust * (trend - mean))
        weighted_residuals(near, weights, self._ballots, self._expected, kriged)
        if own is not None:
            kriged -= weights[:, :1] * (own[0] - own[1])
            counts[:, 0] -= 1
        if not self.targets.n_classes:
            return value_evidence(trend, kriged, mean)
        alike, votes = 1 / counts.sum(axis=1, keepdims=True), np.zeros(kriged.shape)
        weighted_residuals(
            near, alike.repeat(near.shape[1], axis=1), self._ballots, _NOTHING, votes
        )
        if own is not None:
            votes = np.maximum(votes - alike * own[0], 0)
        return class_evidence(trend, kriged, votes, mean)

    def left_out_evidence(self, data: Data, rows: Indices, trend: Matrix, context: Context) -> Cube:
        """Give the blend's terms for training rows, each left out. `trend` must have left it out too."""
        points, fitted = self._placed(data, context)
        mean, values = self.rule.mean, self.targets.values[rows, None]
        outcomes = (values == np.arange(len(mean))) * 1.0 if self.targets.n_classes else values
        expected = np.broadcast_to(mean, outcomes.shape)
        if fitted.shape[1]:
            expected = mean + self.rule.metric.trust * (fitted - mean)
        terms = context.empty((len(KRIGING_ALONE), len(rows), len(mean)))

        def weigh(block: Neighbors) -> None:
            some = block.queries
            context.reserve(_BLOCK_CELL_BYTES * len(some) * len(mean))
            near, weights = self._weights(points, block, slice(None), leaves_own=True)
            terms[:, some] = self._evidence(
                near, weights, trend[some], (outcomes[some], expected[some])
            )

        self.index.search(points, NEIGHBORS, context, weigh)
        return terms

    def decide(self, terms: Cube, blend: Vector) -> tuple[Vector, Matrix | None]:
        """Give the predictions, and for classes the probabilities."""
        scores = blended(terms, blend)
        if not self.targets.n_classes:
            return np.clip(self.rule.mean + scores[:, 0], *self._ends), None
        sizes = self._ballots.class_sizes
        if self.targets.balanced:
            scores -= np.log(np.maximum(sizes, 1))
        scores[:, sizes == 0] = -np.inf
        return scores.argmax(axis=1).astype(np.float64), softmax(scores)

    def predict(self, queries: Data, context: Context, shares: Matrix | None = None) -> Vector:
        """Predict each query's target. `shares` is filled with the probabilities."""
        points, trend = self._placed(queries, context)
        predictions, size = np.empty(len(queries)), _BLOCK_CELLS // len(self.rule.mean) + 1

        def weigh(block: Neighbors) -> None:
            context.reserve(_BLOCK_CELL_BYTES * min(len(block.queries), size) * len(self.rule.mean))
            for start in range(0, len(block.queries), size):
                some = slice(start, start + size)
                rows = block.queries[some]
                terms = self._evidence(*self._weights(points, block, some), trend[rows])
                predictions[rows], probabilities = self.decide(terms, self.rule.blend)
                if shares is not None:
                    shares[rows] = probabilities

        self.index.search(points, NEIGHBORS, context, weigh)
        return predictions

    def neighbors(self, queries: Data, context: Context) -> tuple[Indices, Matrix, Matrix]:
        """Find each query's k nearest training rows, with their distances and their weights."""
        points = self._placed(queries, context)[0]
        places, distances = self.index.nearest_rows(points, self.candidate.k, context)
        weights = context.empty(distances.shape)

        def weigh(block: Neighbors) -> None:
            near, own = self._weights(points, block, slice(None))
            context.reserve(near.size * self.candidate.k)
            is_there = self.index.location_of[places[block.queries], None] == near[:, None, :]
            weights[block.queries] = np.einsum("qrl,ql->qr", is_there, own)

        self.index.search(points, NEIGHBORS, context, weigh)
        return self._order[places], distances, weights
