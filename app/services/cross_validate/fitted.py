"""How far a model that is already fitted can be trusted, for its report."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.engine.arrays import Indices, Vector
from app.engine.context import Context
from app.engine.learned.choice import is_worth_learning
from app.engine.learned.fit import LEAST_ROWS
from app.engine.neighbors.tuning import grid, held_out_rows
from app.engine.neighbors.voter import PlainPredictor, Voter
from app.engine.validation.scores import Outputs
from app.engine.validation.splits import Folds
from app.models.knn import KnnModel
from app.models.learned_rule import importance_of
from app.schemas.cross_validate import Trial
from app.services.answer import HeldOut
from app.services.cross_validate.folds import Splits
from app.services.cross_validate.predicting import PredictingEstimator, Predictions
from app.services.cross_validate.validation import Scores, for_each_fold, validate

_BATCHES, _BATCH_ROWS = 10, 5  # at most and about at least
_MOST_RELEARNED_ROWS = 6_000


class _FittedEstimator(PredictingEstimator):
    """A model on some of its own rows. Their batches are its folds."""

    def __init__(self, model: KnnModel, rows: Indices, seed: int, context: Context) -> None:
        super().__init__(model.target, None, seed, context)
        self._model, self.candidates = model, [model.candidate]
        batches = np.array_split(rows, min(_BATCHES, len(rows) // _BATCH_ROWS + 1))
        folds = Folds(np.repeat(np.arange(len(batches)), list(map(len, batches))), len(batches))
        self.splits = Splits(
            rows, rows[:0], [folds], True, np.arange(len(rows), dtype=np.int32), []
        )

    @property
    def _preferences(self) -> Indices:
        return np.array([self.candidates.index(self._model.candidate)])

    def _score(self, folds: Folds, actual: Vector, outputs: Outputs) -> Scores:
        pooled = self._scoring.of(outputs, actual)
        if not self._classes:
            pooled[-1] = 0.0  # the r2 of the mean, without its rounding error
        return Scores(self._by_fold(folds, actual, outputs), pooled)

    def pick(self, trials: Sequence[Trial]) -> int:
        return int(self._preferences[0])


class _LeftOut(_FittedEstimator):
    """The plain vote and the usual grid beside it, with each row left out in turn."""

    def __init__(self, model: KnnModel, voter: Voter, seed: int, context: Context) -> None:
        rng = np.random.default_rng(seed)
        super().__init__(model, rng.permutation(held_out_rows(voter, rng)), seed, context)
        others = len(model.rows) - voter.most_left_out
        self._voter, self.candidates = voter, sorted({*grid(None, None, others), model.candidate})

    def _predict_round(self, folds: Folds) -> tuple[Vector, Predictions]:
        rows = self.splits.rows
        actual, found = (
            self._model.target.values[rows],
            self._blank(len(rows), len(self.candidates)),
        )
        found.values[:, :-1] = self._voter.predict_left_out(rows, self.candidates, self._context)
        found.values[:, -1] = self._guess(actual)
        return actual, found


class _Relearned(_FittedEstimator):
    """A rule has seen its rows, so each batch is predicted by one that is learned without it."""

    def __init__(self, model: KnnModel, seed: int, context: Context) -> None:
        self._examples = model.examples()
        self._units = self._examples.sample(seed, context).units
        super().__init__(model, self._units[:_MOST_RELEARNED_ROWS], seed, context)

    def _predict_round(self, folds: Folds) -> tuple[Vector, Predictions]:
        whole, rows, context = self._examples, self.splits.rows, self._context
        found = self._blank(len(rows), 1)

        def run(_: Indices, batch: Indices) -> None:
            others = whole.of_rows(np.delete(self._units, batch), context)
            found.put(batch, self._predict(others, whole.data[rows[batch]], self.candidates))

        for_each_fold(folds, run, whole.data.size, context)
        return whole.targets.values[rows], found


def validate_model(model: KnnModel, seed: int, context: Context) -> HeldOut | None:
    """Cross-validate a fitted model, unless it has too few rows."""
    predictor = model.predictor(context)
    estimator: _FittedEstimator | None = None
    if not isinstance(predictor, PlainPredictor):
        estimator = _Relearned(model, seed, context) if model.n_rows >= 4 * LEAST_ROWS else None
    elif model.n_rows - predictor.voter.most_left_out >= max(model.k, 2):
        estimator = _LeftOut(model, predictor.voter, seed, context)
    if estimator is None:
        return None
    return with_importance(validate(estimator, estimator.splits), model, seed, context)


def with_importance(held_out: HeldOut, model: KnnModel, seed: int, context: Context) -> HeldOut:
    """Add the columns that matter. A plain vote does not know them, so they are learned beside it."""
    if not held_out.validation.beats_baseline:
        return held_out  # Any ranking would be one of noise.
    importance = model.importance
    may_learn = model.plan.metric != "manhattan"
    if importance is None and may_learn and is_worth_learning(model.n_rows, model.target.n_classes):
        rule = model.examples().learned_predictor(seed, context).rule
        importance = importance_of(rule, model.plan)
    return replace(held_out, importance=importance)
