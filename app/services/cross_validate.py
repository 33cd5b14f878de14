"""POST /cross-validate for nearest neighbours. Every fold learns its own preparation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Indices, Matrix, Vector
from app.engine.neighbors.tuning import grid
from app.engine.neighbors.voter import Candidate
from app.engine.validation.scores import SCORINGS, Scoring
from app.engine.validation.splits import Folds
from app.errors import Unusable
from app.limits import check_result
from app.schemas.cross_validate import SPLITTERS, CrossValidateOptions
from app.services.call import Answer, Call
from app.services.confusion import confusion
from app.services.cross_validate_kmeans import cross_validate_kmeans
from app.services.fitting import about_rows, recipe_of, register, row_ids
from app.services.folding import (
    Design,
    check_largest_k,
    design_folds,
    summarize_trials,
    trials_sheet,
)
from app.services.neighbor_models import (
    fit_voter,
    neighbor_model,
    prepare_training,
    useful_attributes,
)
from app.services.targets import Target, target_of
from app.tables.apply import Prepared
from app.tables.prepare import Preparer

_MOST_FOLD_SCORES = 10_000  # under leave-one-out, more folds than this give one pooled score
_FOLD_WORK = 3e5


@dataclass(frozen=True)
class _Folder:
    """Trains on some rows of a table and predicts others."""

    preparer: Preparer
    whole: Prepared  # used as it is only where preparation learns nothing
    target: Target
    options: CrossValidateOptions
    context: Context

    def predict(
        self, training: Indices, held_out: Indices, candidates: Sequence[Candidate]
    ) -> Matrix:
        """A column for each candidate, then one for the baseline."""
        prepared = (
            self.preparer.prepare(self.whole.rows(training)) if self.preparer.learns else self.whole
        )
        if self.options.reduce:
            useful = useful_attributes(
                prepared, training, self.target, self.options.seed, self.context
            )
            prepared = replace(
                prepared, matrix=prepared.matrix.take(np.concatenate(list(useful.values())), axis=1)
            )
        voter = fit_voter(prepared, training, self.target, self.context)
        known = voter.targets.values
        guess = (
            np.bincount(known.astype(np.int64)).argmax() if self.target.classes else known.mean()
        )
        predictions = voter.predict(prepared.matrix[held_out], candidates, self.context)
        return np.column_stack([predictions, np.full(len(held_out), guess)])

    def predict_round(
        self, design: Design, folds: Folds, candidates: Sequence[Candidate]
    ) -> Matrix:
        """For every row, from the fold that holds it out; NaN if none does."""
        rows, context = design.rows, self.context
        if design.one_out and not self.preparer.learns and not self.options.reduce:
            voter = fit_voter(self.whole, rows, self.target, context)  # one index serves all folds
            predictions = voter.predict_left_out(np.arange(len(rows)), candidates, context)
            return np.column_stack(
                [
                    predictions,
                    _left_out_baseline(folds, voter.targets.values, bool(self.target.classes)),
                ]
            )
        context.expect(folds.count * (_FOLD_WORK + 5 * self.whole.matrix.size))
        result = np.full((len(rows), len(candidates) + 1), np.nan)

        def run(fold: int) -> None:
            training, held_out = folds.split(fold)
            result[held_out] = self.predict(rows[training], rows[held_out], candidates)

        # Small folds share the threads out among themselves; a large one uses them all, alone.
        if 20_000 < self.whole.matrix.size < 2e6:
            context.map(run, range(folds.count), reports=True)
        else:
            for fold in context.steps(range(folds.count), "folds"):
                context.check()
                run(fold)
        return result


def _left_out_baseline(folds: Folds, values: Vector, classes: bool) -> Vector:
    if classes:
        sizes = np.bincount(values.astype(np.int64))
        leaders = np.sort(np.argsort(-sizes, kind="stable")[:8])
        left = [sizes[leader] - np.bincount(folds.of_row, values == leader) for leader in leaders]
        guesses = leaders[np.argmax(left, axis=0)]
    else:
        guesses = (values.sum() - np.bincount(folds.of_row, values)) / (len(values) - folds.sizes)
    return np.asarray(guesses[folds.of_row], np.float64)


def cross_validate(call: Call, options: CrossValidateOptions) -> Answer:
    if options.model == "kmeans":
        return cross_validate_kmeans(call, options)
    table, context = call.table(options, options.dataset), call.context
    target, recipe = target_of(table, options), recipe_of(options, table, "target", *SPLITTERS)
    name = options.scoring or ("accuracy" if target.classes else "r2")
    scoring = SCORINGS[name]
    if scoring.for_classes != bool(target.classes):
        raise Unusable(
            "invalid_option",
            f"`scoring={name}` does not suit {target.task}. Set `task` if that is not the task.",
        )
    preparer = Preparer(table, recipe, context)
    whole, places, _ = prepare_training(preparer, recipe, target, False, options.seed, context)
    truth = whole.select(target.values)
    design = design_folds(
        options, whole, places, _strata(truth[places], bool(target.classes)), context
    )
    candidates = _candidates(options, design)
    context.reserve(check_result(len(design.rows), len(candidates), "k"))
    folder, actual = _Folder(preparer, whole, target, options, context), truth[design.rows]
    rounds = (folder.predict_round(design, folds, candidates) for folds in design.rounds)
    first = next(rounds)
    scores = np.concatenate(
        [
            _fold_scores(scoring, design, folds, next(rounds) if repeat else first, actual)
            for repeat, folds in enumerate(design.rounds)
        ]
    )
    *results, baseline = summarize_trials(
        [candidate._asdict() for candidate in candidates] + [{}], scores
    )
    winner = int(
        np.argmax([np.nan_to_num(scoring.sign * result["mean"], nan=-np.inf) for result in results])
    )
    test = None
    if len(design.test_rows):
        predictions = folder.predict(design.rows, design.test_rows, [candidates[winner]])
        test = {
            "n_rows": len(predictions),
            "score": scoring.of(predictions, truth[design.test_rows])[0],
        }
    final, dropped = whole, list[str]()
    if options.reduce:
        final, places, dropped = prepare_training(
            preparer, recipe, target, True, options.seed, context
        )
    voter, ids = fit_voter(final, places, target, context), row_ids(table, final.plan, options)
    body = register(
        call, options, neighbor_model(final, places, voter, target, candidates[winner], ids)
    ) | {
        "model": "knn",
        "task": target.task,
        "scoring": name,
        "n_folds": sum(folds.count for folds in design.rounds),
        "best": results[winner],
        "baseline": baseline["mean"],
        "test": test,
        "confusion": confusion(target.classes, actual, first[:, winner]),
        "results": results,
        "preparation": final.plan.describe(),
        **({"dropped_columns": dropped} if options.reduce else {}),
    }
    pairs = np.column_stack([actual, first[:, winner]])[design.rounds[0].of_row >= 0]
    return Answer(
        body | about_rows(final, None, design.notices), trials_sheet(results), held_out=pairs
    )


def _strata(values: Vector, classes: bool) -> Any:
    """Classes, or for a quantity its tenths, so that every fold sees its whole range."""
    return (
        values if classes else np.searchsorted(np.quantile(values, np.arange(1, 10) / 10), values)
    ).astype(np.int32)


def _candidates(options: CrossValidateOptions, design: Design) -> list[Candidate]:
    largest = min(folds.fewest_training_rows for folds in design.rounds)
    ks = None if isinstance(options.k, str) else sorted(set(options.k))
    check_largest_k(ks[-1] if ks else 0, largest, "rows")
    return grid(
        ks,
        None if isinstance(options.weights, str) else list(dict.fromkeys(options.weights)),
        largest,
    )


def _fold_scores(
    scoring: Scoring, design: Design, folds: Folds, predictions: Matrix, truth: Vector
) -> Matrix:
    """(folds, candidates); or one pooled row where folds are too small to score."""
    if not design.one_out or (scoring.by_row and folds.count <= _MOST_FOLD_SCORES):
        order = np.argsort(folds.of_row, kind="stable")[(folds.of_row < 0).sum() :]
        scores = np.array(
            [
                scoring.of(predictions[rows], truth[rows])
                for rows in np.split(order, np.cumsum(folds.sizes)[:-1])
            ]
        )
        if not np.isnan(scores).any():
            return scores
    return scoring.of(predictions[folds.of_row >= 0], truth[folds.of_row >= 0])[None]
