"""What the cross-validation of every predictor shares: from held-out predictions to scores."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.engine.agreement import cross_table
from app.engine.arrays import Cube, Data, Indices, Matrix, Vector
from app.engine.context import Context
from app.engine.learned.choice import Examples
from app.engine.neighbors.voter import Candidate
from app.engine.validation.estimate import blocks_of, fair_picks, margins
from app.engine.validation.scores import Outputs, scoring_for
from app.engine.validation.splits import Folds
from app.errors import Unusable
from app.limits import check_result
from app.schemas.cross_validate import Confusion
from app.services.classify.rare_classes import class_sizes
from app.services.cross_validate.folds import Splits
from app.services.cross_validate.validation import Estimator, Scores
from app.tables.target import Target

_MOST_CONFUSED = 500  # classes, whose matrix is then a quarter of a million counts
_RANKING_BYTES = 64  # of a prediction, while those for one class are sorted


@dataclass(frozen=True)
class Predictions:
    """A column for each candidate, and a last one for the baseline."""

    values: Matrix
    shares: Cube | None  # where the scoring needs them

    @property
    def outputs(self) -> Outputs:
        return self.values if self.shares is None else self.shares

    def put(self, rows: Indices, some: Self) -> None:
        self.values[rows] = some.values
        if self.shares is not None:
            self.shares[rows] = some.shares


class PredictingEstimator(Estimator):
    """An estimator that predicts a target, and is scored on those predictions."""

    candidates: Sequence[Candidate]  # Any learned one is the last.
    splits: Splits

    def __init__(self, target: Target, scoring: str | None, seed: int, context: Context) -> None:
        self.task, self._classes, self._seed, self._context = (
            target.task,
            target.classes,
            seed,
            context,
        )
        usual = "balanced_accuracy" if target.balanced else "accuracy" if target.classes else "r2"
        self._sizes = class_sizes(
            target.values if target.classes else np.empty(0), target.n_classes
        )
        self.scoring = scoring or usual
        self._scoring = scoring_for(self.scoring, self._sizes)
        self.bounds = self._scoring.bounds
        if self._scoring.for_classes != bool(target.classes):
            raise Unusable(
                "invalid_option",
                f"`scoring={self.scoring}` does not suit {self.task}. Set `task` if that is not the task.",
            )
        self._first_round: tuple[Vector, Matrix] | None = None

    @abstractmethod
    def _predict_round(self, folds: Folds) -> tuple[Vector, Predictions]:
        """Give every row's actual value, and its predictions from the fold that holds it out."""

    @abstractmethod
    def _score(self, folds: Folds, actual: Vector, outputs: Outputs) -> Scores: ...

    @property
    def _preferences(self) -> Indices:
        """The candidates that may be picked. Of equally good ones the earlier wins, so a learned one leads."""
        return np.argsort(
            [candidate.method == "plain" for candidate in self.candidates], kind="stable"
        )

    def _blank(self, n_rows: int, n_candidates: int) -> Predictions:
        shape, shares = (n_rows, n_candidates + 1), None
        if self._scoring.of_probabilities:
            check_result(n_rows, n_candidates * len(self._sizes), "scoring")
            shares = self._context.empty((*shape, len(self._sizes)))
            shares[:, :-1], shares[:, -1] = 0, self._sizes / self._sizes.sum()
        return Predictions(np.full(shape, np.nan), shares)

    def _guess(self, known: Vector) -> float:
        return float(
            np.bincount(known.astype(np.int64)).argmax() if self._classes else known.mean()
        )

    def _predict(
        self, examples: Examples, queries: Data, candidates: Sequence[Candidate]
    ) -> Predictions:
        """Train on the examples, and predict the queries."""
        context, found = self._context, self._blank(len(queries), len(candidates))
        if plain := [candidate for candidate in candidates if candidate.method == "plain"]:
            with context.scope():
                votes = examples.voter(context).predict(queries, plain, context, found.shares)
            found.values[:, : len(plain)] = votes
        if len(plain) < len(candidates):
            predictor = examples.learned_predictor(self._seed, context)
            shares = None if found.shares is None else found.shares[:, -2]
            found.values[:, -2] = predictor.predict(queries, context, shares)
        found.values[:, -1] = self._guess(examples.targets.values)
        return found

    def score_round(self, folds: Folds) -> Scores:
        actual, predictions = self._predict_round(folds)
        outputs, is_held_out = predictions.outputs, folds.of_row >= 0
        rows = slice(None) if is_held_out.all() else is_held_out
        if self._first_round is None:
            self._first_round = actual[rows], predictions.values[rows]
        with self._context.scope():
            if predictions.shares is not None:
                self._context.reserve(outputs.nbytes + _RANKING_BYTES * predictions.values.size)
            blocks, picks = blocks_of(folds, self.splits.units), np.zeros(len(actual), np.int64)
            picks[rows] = fair_picks(
                self._scoring, outputs[rows], actual[rows], blocks, self._preferences
            )
            pair = np.stack([outputs[np.arange(len(picks)), picks], outputs[:, -1]], axis=1)
            fair = self._score(folds, actual, pair)
            if (
                predictions.shares is None
            ):  # Leaving rows out makes it worse than the best constant.
                pair[:, 1] = self._guess(actual[rows])
            mean = fair.by_fold[:, 0].mean() if fair.pooled is None else fair.pooled[0]
            pooled = self.splits.one_out or len(fair.by_fold) == 1
            estimate = float(mean), margins(self._scoring, pair[rows], actual[rows], blocks, pooled)
            return replace(self._score(folds, actual, outputs), estimate=estimate)

    def _by_fold(self, folds: Folds, actual: Vector, outputs: Outputs) -> Matrix:
        order = np.argsort(folds.of_row, kind="stable")[(folds.of_row < 0).sum() :]
        members = np.split(order, np.cumsum(folds.sizes)[:-1])
        return np.array([self._scoring.of(outputs[rows], actual[rows]) for rows in members])

    def _pairs(self, winner: int) -> tuple[Vector, Vector]:
        """Give the actual and the predicted values of the first round."""
        assert self._first_round is not None
        return self._first_round[0], self._first_round[1][:, winner]

    def review(self, winner: int) -> tuple[Confusion | None, Matrix]:
        actual, predicted = self._pairs(winner)
        pairs, classes = np.column_stack([actual, predicted]), self._classes
        if not classes or len(classes) > _MOST_CONFUSED:
            return None, pairs
        shape = len(classes), len(classes)
        counts = cross_table(actual.astype(np.int32), predicted.astype(np.int32), shape)
        with np.errstate(invalid="ignore"):
            precision, recall = ((counts.diagonal() / counts.sum(axis)).tolist() for axis in (0, 1))
        return Confusion(
            classes=classes, counts=counts.tolist(), precision=precision, recall=recall
        ), pairs
