"""Learning a rule: the trend, then the distance, then the blend on rows that neither has seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from app.engine.arrays import Data, Indices, Mask, Matrix, Matrix32, Vector
from app.engine.context import Context
from app.engine.learned.blend import KRIGING_ALONE, blended, fit_class_blend, fit_value_blend
from app.engine.learned.knots import Knots, each_curve, knots_of
from app.engine.learned.metric import Effort, Metric, MetricLearner
from app.engine.learned.predictor import LearnedPredictor, Rule
from app.engine.learned.sample import Sample
from app.engine.learned.trend import fit_trend, softmax
from app.engine.neighbors.voter import Targets
from app.engine.points import taken_rows

LEAST_ROWS = 6  # Even with copies among them, one can be held out.
# By the most rows that each is for. Many rows can support a finer distance, and make a search in idle
# columns dear. They also leave the held-out ones nothing to add.
_EFFORTS = {
    6_000: Effort((13, 13, 13), 112, 15, (1_024, 2_048), 0.997),
    50_000: Effort((24, 30, 0), 256, 25, (2_048, 2_048), 0.997),
    math.inf: Effort((60, 40, 0), 384, 25, (2_048, 3_072), 0.97),
}
_TREND_SHARE = 0.7  # of the first distance, that goes by the columns' effects in the trend
_LEAST_VARIANCE = 0.05  # so that a rare level does not start out far from all others
# A model holds the trend of every row for every class, so there is none past these limits.
_TREND_CLASSES, _TREND_CELLS = (32, 1_000), 20_000_000
_CODE_SIZE = 32
_LEAST_EXPLAINED = 0.01  # so that the distance ranks the columns where nothing else does


@dataclass(frozen=True)
class Columns:
    """What is known of the prepared columns."""

    kinds: Indices  # The levels of a category share a number. All are less than the columns' count.
    has_one_unit: bool
    ranks: Indices  # by name

    @classmethod
    def of(cls, ranks: Indices, categories: Sequence[slice], has_one_unit: bool) -> Columns:
        kinds = np.arange(len(ranks))
        for span in categories:
            kinds[span] = span.start
        return cls(kinds, has_one_unit, ranks)

    def only(self, columns: Indices) -> Columns:
        kinds, ranks = (
            np.unique(each[columns], return_inverse=True)[1] for each in (self.kinds, self.ranks)
        )
        return Columns(kinds, self.has_one_unit, ranks)

    @property
    def kinds_by_name(self) -> Indices:
        """`kinds`, each numbered by the rank of its first column."""
        _, firsts, places = np.unique(self.kinds, return_index=True, return_inverse=True)
        return self.ranks[firsts][places]

    @property
    def is_level(self) -> Mask:
        return np.asarray(np.bincount(self.kinds)[self.kinds] > 1)


class _Judged(NamedTuple):
    """What the held-out rows show."""

    blend: Vector
    predictions: Vector
    by_trend: float  # the squared error that it takes away
    by_neighbors: float  # and that they then do


def learn(
    data: Data,
    targets: Targets,
    columns: Columns,
    sample: Sample,
    context: Context,
) -> tuple[LearnedPredictor, Vector]:
    """Learn from the sample. The predictions for its held-out rows are given too."""
    rng = np.random.default_rng(sample.seed)
    rows, n_classes = taken_rows(data, sample.rows, context), targets.n_classes
    knots, scale = knots_of(rows, columns.has_one_unit, context)
    scale[columns.is_level] = knots.shares[columns.is_level]
    # Learning amplifies rounding, so it takes the columns by name, in whatever order they came.
    order = np.argsort(columns.ranks)
    positions, scale = _positions_by_name(knots, rows, order, context), scale[order]
    trend, effects, left_out = None, None, np.empty((len(rows), 0))
    if n_classes <= np.clip(_TREND_CELLS / len(data), *_TREND_CLASSES):
        with context.scope():
            ordered, kinds = knots.only(order), columns.kinds_by_name[order]
            fitted = fit_trend(positions, ordered, scale, kinds, sample, context)
        trend = replace(fitted.trend, columns=order[fitted.trend.columns])
        effects, left_out = fitted.effects, fitted.left_out
    outcomes, expected = _centered(sample, left_out, rng)
    effort = next(effort for most, effort in _EFFORTS.items() if len(sample.units) <= most)
    pool_cells = min(len(rows), effort.pools[1]) * (data.shape[1] + outcomes.shape[1])
    context.reserve(24 * (pool_cells + outcomes.size) + 200 * scale.size + 1500 * data.shape[1])
    start = _first_heights(positions, scale, effects)
    learner = MetricLearner(
        positions,
        start,
        columns.is_level[order],
        outcomes,
        expected,
        effort,
        rng,
        context,
    )
    learner.learn(0, sample.n_learning)
    learner.narrow()
    learner.learn(1, sample.n_learning)

    def rule_of(metric: Metric) -> Rule:
        importance = np.zeros(data.shape[1])
        importance[order[metric.columns]] = metric.variances(positions)
        return Rule(
            knots,
            trend,
            replace(metric, columns=order[metric.columns]),
            sample.mean,
            KRIGING_ALONE,
            _as_shares(importance),
            sample.limits,
            len(data),
        )

    def finish() -> LearnedPredictor:
        learner.learn(2, len(rows))
        return LearnedPredictor(rule_of(learner.metric), data, targets, context)

    trial = rule_of(learner.metric)
    if n_classes and trend is not None:
        left_out = softmax(np.log(left_out + 1e-300) - np.log(sample.rates))
    if not effort.steps[2] and len(sample.units) == len(data):  # One index serves both.
        final = finish()
        judged = _judge(final, sample.rows, rows, left_out, sample, context)
    else:

        def judge() -> _Judged:
            units = taken_rows(data, sample.units, context), targets.of(sample.units)
            predictor = LearnedPredictor(trial, *units, context)
            return _judge(predictor, sample.places, rows, left_out, sample, context)

        final, judged = context.both(finish, judge)
    importance = judged.by_neighbors * final.rule.importance
    if effects is not None:
        importance[order] += judged.by_trend * _as_shares(effects * effects)
    final.rule = replace(final.rule, blend=judged.blend, importance=_as_shares(importance))
    return final, judged.predictions


def _positions_by_name(knots: Knots, rows: Data, order: Indices, context: Context) -> Matrix32:
    positions = context.counted(knots.positions(rows))
    is_in_order = (np.diff(order) > 0).all()
    return positions if is_in_order else context.counted(positions.take(order, axis=1))


def _as_shares(amounts: Vector) -> Vector:
    return np.asarray(amounts / amounts.sum() if amounts.any() else amounts + 1 / len(amounts))


def _first_heights(positions: Matrix32, scale: Matrix, effects: Vector | None) -> Matrix:
    """Weigh the columns partly alike, and partly by their effects in the trend."""
    every = np.arange(len(scale))
    variances = each_curve(positions[:1000], every, scale).var(axis=0)
    squares = np.full(len(scale), 1 / (float(variances.sum()) or 1.0))
    if effects is not None and effects.any():
        by_effect = (
            effects
            / effects.sum()
            / np.maximum(variances, _LEAST_VARIANCE * variances.max() + 1e-9)
        )
        squares += _TREND_SHARE * (by_effect - squares)
    return np.asarray(scale * np.sqrt(squares)[:, None])


def _centered(sample: Sample, trend: Matrix, rng: np.random.Generator) -> tuple[Matrix32, Matrix32]:
    """Give the outcomes and the trend as the learner takes them. Random signs stand for many classes."""
    n_classes = sample.targets.n_classes
    signs = np.array([-1.0, 1.0], np.float64)
    codes = rng.choice(signs, (n_classes, _CODE_SIZE)) if n_classes > _CODE_SIZE else None
    outcomes = sample.outcomes(codes)
    if codes is not None and trend.size:
        trend = trend @ codes
    mean = outcomes.mean(axis=0)
    unit = float((outcomes - mean).std()) or 1.0
    both = np.array([outcomes - mean, trend - mean if trend.size else 0 * outcomes]) / unit
    first, second = np.clip(both, -1e6, 1e6).astype(np.float32, order="C")
    return first, second


def _judge(
    predictor: LearnedPredictor,
    places: Indices,
    rows: Data,
    trend: Matrix,
    sample: Sample,
    context: Context,
) -> _Judged:
    """Fit the blend to the held-out rows, and predict them. `places` are the sample's in the predictor."""
    some = sample.held_out
    terms = predictor.left_out_evidence(rows[some], places[some], trend[some], context)
    context.reserve(4 * terms.nbytes)
    actual, mean, weights = sample.targets.of(some), predictor.rule.mean, sample.weights[some]
    if actual.n_classes:
        classes = actual.values.astype(np.int64)
        # The only row of its class cannot be predicted, and would teach that neighbours mislead.
        has_peers = np.bincount(predictor.targets.values.astype(np.int64))[classes] > 1
        blend = fit_class_blend(terms, classes, has_peers * weights / weights.mean())
        outcomes, final = (
            actual.values[:, None] == np.arange(len(mean)),
            softmax(blended(terms, blend)),
        )
    else:
        blend = fit_value_blend(terms, actual.values - mean)
        outcomes, final = actual.values[:, None], mean + blended(terms, blend)
    unit = np.abs(outcomes - mean).max() or 1.0
    whole, after_trend, left = (
        float(weights @ np.square((outcomes - guess) / unit).sum(axis=1))
        for guess in (mean, trend[some] if trend.size else mean, final)
    )
    after_trend = min(after_trend, whole)
    parts = whole - after_trend, max(after_trend - left, _LEAST_EXPLAINED * whole)
    return _Judged(blend, predictor.decide(terms, blend)[0], *parts)
