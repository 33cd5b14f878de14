"""Nearest neighbours under cross-validation. Every fold learns its own preparation and rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.engine.arrays import Indices, Labels, Vector
from app.engine.context import Context
from app.engine.learned.choice import Predictor
from app.engine.learned.predictor import learned_candidate
from app.engine.neighbors.tuning import grid
from app.engine.neighbors.voter import Candidate, PlainPredictor
from app.engine.validation.scores import Outputs
from app.engine.validation.splits import Folds
from app.limits import check_result
from app.schemas.cross_validate import SPLITTERS, CrossValidateOptions, Trial
from app.services.classify.rare_classes import missed_classes
from app.services.classify.training import TrainingSet, methods_of, target_of
from app.services.cross_validate.folds import check_largest_k, split_rows
from app.services.cross_validate.predicting import PredictingEstimator, Predictions
from app.services.cross_validate.validation import Refit, Scores, for_each_fold
from app.services.fitting import recipe_of
from app.tables.preparation.preparer import Preparer
from app.tables.row_ids import row_ids
from app.tables.table import Table

_MOST_FOLD_SCORES = 10_000  # under leave-one-out, more folds than this give one pooled score
_FOLD_WORK, _LEARNING_WORK = 3e5, 5e6  # the least that a fold costs, in rough nanoseconds
_LEAST_SHARED = 20_000  # cells; a smaller fold is mostly Python, which threads cannot share
_MOST_LEADERS = 8  # leaving one row out can only hand the lead to another large class
_MOST_LEARNED_FOLDS = 100  # in a round, under `auto`; each learns anew


class KnnEstimator(PredictingEstimator):
    def __init__(self, table: Table, options: CrossValidateOptions, context: Context) -> None:
        target = target_of(table, options)
        self._recipe = recipe_of(options, table, "target", *SPLITTERS)
        super().__init__(target, options.scoring, options.seed, context)
        self._options, self._preparer = options, Preparer(table, self._recipe, context)
        self._whole = TrainingSet.of(self._preparer, target)
        prepared, places = self._whole.prepared, self._whole.places
        self._truth: Vector = prepared.select(target.values)
        strata = _strata(self._truth[places], target.classes)
        self.splits = split_rows(options, prepared, places, strata, context)
        largest = min(folds.fewest_training_rows for folds in self.splits.rounds)
        self._methods = methods_of(options, largest, target.n_classes)
        if self.splits.rounds[0].count > _MOST_LEARNED_FOLDS:
            self._methods = self._methods[:1]
        ks = None if options.k == "auto" else sorted(set(options.k))
        if ks:
            check_largest_k(ks[-1], largest, "rows")
        weightings = None if options.weights == "auto" else list(dict.fromkeys(options.weights))
        candidates = [*grid(ks, weightings, largest), learned_candidate(len(places))]
        self.candidates = [each for each in candidates if each.method in self._methods]
        # The predictions of the first round and of a later one, and a copy while they are scored.
        size = check_result(len(self.splits.rows), len(self.candidates), "k")
        context.reserve(3 * size + 80 * len(self.splits.rows))

    def _predict_round(self, folds: Folds) -> tuple[Vector, Predictions]:
        rows, context, cells = self.splits.rows, self._context, self._whole.prepared.matrix.size
        actual, found = self._truth[rows], self._blank(len(rows), len(self.candidates))
        learns = "learned" in self._methods or self._options.reduce
        if self.splits.one_out and not self._preparer.learns and not learns:
            voter = replace(self._whole, places=rows).examples(context).voter(context)
            every = np.arange(len(rows))  # One index serves all folds.
            found.values[:, :-1] = voter.predict_left_out(
                every, self.candidates, context, found.shares
            )
            found.values[:, -1] = _left_out_baseline(folds, actual, self._classes)
            return actual, found
        context.expect(folds.count * ((_LEARNING_WORK if learns else _FOLD_WORK) + 5 * cells))

        def run(training: Indices, held_out: Indices) -> None:
            found.put(
                held_out, self._predict_split(rows[training], rows[held_out], self.candidates)
            )

        for_each_fold(folds, run, cells, context, _LEAST_SHARED // 10 if learns else _LEAST_SHARED)
        return actual, found

    def _predict_split(
        self, training: Indices, held_out: Indices, candidates: Sequence[Candidate]
    ) -> Predictions:
        prepared, context = self._whole.prepared, self._context
        if self._preparer.learns:
            prepared = self._preparer.prepare(prepared.rows(training))
        fold = TrainingSet(prepared, training, self._whole.target)
        examples, queries = fold.examples(context), prepared.matrix[held_out]
        if self._options.reduce:
            useful = fold.useful_attributes(self._methods[-1], self._seed, context)
            columns = np.concatenate(list(useful.values()))
            examples, queries = examples.of_columns(columns, context), queries.take(columns, axis=1)
        return self._predict(examples, queries, candidates)

    def _score(self, folds: Folds, actual: Vector, outputs: Outputs) -> Scores:
        """Score each fold, or all rows at once where folds are too small to score."""
        if not self.splits.one_out or (self._scoring.by_row and folds.count <= _MOST_FOLD_SCORES):
            by_fold = self._by_fold(folds, actual, outputs)
            if not np.isnan(by_fold).any():
                return Scores(by_fold)
        held_out = folds.of_row >= 0
        return Scores(self._scoring.of(outputs[held_out], actual[held_out])[None])

    def pick(self, trials: Sequence[Trial]) -> int:
        gains = [self._scoring.sign * trials[place]["mean"] for place in self._preferences]
        return int(self._preferences[np.nan_to_num(gains, nan=-np.inf).argmax()])

    def score_split(self, training: Indices, held_out: Indices, winner: int) -> float:
        found = self._predict_split(training, held_out, [self.candidates[winner]])
        return float(self._scoring.of(found.outputs, self._truth[held_out])[0])

    def refit(self, winner: int) -> Refit:
        final, options, context = self._whole, self._options, self._context
        if options.reduce:
            final = final.reduced(self._recipe, self._methods[-1], options.seed, context)
        examples, chosen = final.examples(context), self.candidates[winner]
        predictor: Predictor
        if chosen.method == "plain":
            predictor = PlainPredictor(examples.voter(context), chosen)
        else:
            predictor = examples.learned_predictor(options.seed, context)
        ids = row_ids(final.prepared.table, final.prepared.plan, options.id_column)
        model = final.model(examples, predictor, ids)
        warnings = final.warnings(chosen.method) + missed_classes(
            final.target, *self._pairs(winner)
        )
        return Refit(model, warnings, final.dropped, model.importance)


def _strata(values: Vector, classes: list[Any] | None) -> Labels:
    """Stratify by class, or a quantity by its tenths, so that every fold sees its whole range."""
    if classes:
        return values.astype(np.int32)
    return np.searchsorted(np.quantile(values, np.arange(1, 10) / 10), values).astype(np.int32)


def _left_out_baseline(folds: Folds, values: Vector, classes: list[Any] | None) -> Vector:
    if classes:
        sizes = np.bincount(values.astype(np.int64))
        leaders = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEADERS])
        left = [sizes[leader] - np.bincount(folds.of_row, values == leader) for leader in leaders]
        return np.asarray(leaders[np.argmax(left, axis=0)][folds.of_row], np.float64)
    means = (values.sum() - np.bincount(folds.of_row, values)) / (len(values) - folds.sizes)
    return np.asarray(means[folds.of_row], np.float64)
