"""The one cross-validation: run the folds, score the candidates, pick one and test it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Indices, Matrix, Vector
from app.engine.context import Context
from app.engine.neighbors.voter import Method
from app.engine.validation.estimate import Margins
from app.engine.validation.splits import Folds
from app.errors import WarningNote
from app.models.base import Model
from app.schemas.cross_validate import Confusion, Estimate, FinalTest, Trial, Validation
from app.services.answer import HeldOut
from app.services.cross_validate.folds import Splits

# From this size of matrix up, one fold can use all threads, in less memory than several side by side.
_LARGE = 2_000_000


@dataclass(frozen=True)
class Scores:
    """Of one round of folds: (folds, candidates), with the baseline as a last candidate."""

    by_fold: Matrix
    pooled: Vector | None = None  # of all rows at once, where that and not the mean is to count
    strengths: Matrix | None = None  # a clustering's prediction strength
    estimate: tuple[float, Margins] | None = None


@dataclass(frozen=True)
class Refit:
    """The winner, fitted to all rows."""

    model: Model
    warnings: list[WarningNote]
    dropped: list[str] | None = None  # the columns that `reduce` took out
    importance: Mapping[str, float] | None = None


class Estimator(ABC):
    """A family of models, as cross-validation sees it."""

    task: str
    scoring: str
    candidates: Sequence[tuple[int, str | None, Method | None]]  # k, and any weighting and method
    bounds = (-np.inf, np.inf)  # of a score

    @abstractmethod
    def score_round(self, folds: Folds) -> Scores:
        """Score every candidate on every fold."""

    @abstractmethod
    def pick(self, trials: Sequence[Trial]) -> int:
        """Find the place of the best candidate."""

    def score_split(self, training: Indices, held_out: Indices, winner: int) -> float:
        """Train one candidate on some rows and score it on others, where rows can be set aside."""
        raise NotImplementedError

    def review(self, winner: int) -> tuple[Confusion | None, Matrix | None]:
        """Give the winner's confusion matrix, and its actual and predicted values, if it has any."""
        return None, None


def validate(estimator: Estimator, splits: Splits) -> HeldOut:
    rounds = [estimator.score_round(folds) for folds in splits.rounds]
    by_fold, pooled = np.concatenate([scores.by_fold for scores in rounds]), rounds[0].pooled
    means = [float(column.mean()) for column in by_fold.T] if pooled is None else pooled.tolist()
    trials = [
        _trial(*candidate, means[place], by_fold[:, place])
        for place, candidate in enumerate(estimator.candidates)
    ]
    if strengths := [scores.strengths for scores in rounds if scores.strengths is not None]:
        for trial, strength in zip(trials, np.concatenate(strengths).mean(axis=0), strict=True):
            trial["prediction_strength"] = float(strength)
    winner, test = estimator.pick(trials), None
    if len(splits.test_rows):
        score = estimator.score_split(splits.rows, splits.test_rows, winner)
        test = FinalTest(n_rows=len(splits.test_rows), score=score)
    confusion, pairs = estimator.review(winner)
    estimate, beats_baseline = _estimate(rounds, estimator.bounds)
    validation = Validation(
        task=estimator.task,
        scoring=estimator.scoring,
        best=trials[winner],
        baseline=means[-1],
        estimate=estimate,
        beats_baseline=beats_baseline,
        test=test,
        confusion=confusion,
        results=trials,
    )
    return HeldOut(validation, pairs)


def _estimate(
    rounds: list[Scores], bounds: tuple[float, float]
) -> tuple[Estimate | None, bool | None]:
    """Average the rounds. They share their rows, so more of them do not narrow the interval."""
    figures = [(scores.estimate[0], *scores.estimate[1]) for scores in rounds if scores.estimate]
    if not figures:
        return None, None
    mean, margin, gain, gain_margin = np.mean(figures, axis=0).tolist()
    low, high = np.clip([mean - margin, mean + margin], *bounds).tolist()
    return Estimate(mean=mean, low=low, high=high), gain > gain_margin


def _trial(
    k: int, weights: str | None, method: Method | None, mean: float, by_fold: Vector
) -> Trial:
    std, scores = float(by_fold.std()) if len(by_fold) > 1 else None, by_fold.tolist()
    if weights is None or method is None:
        return Trial(k=k, mean=mean, std=std, scores=scores)
    return Trial(k=k, weights=weights, mean=mean, std=std, scores=scores, method=method)


def for_each_fold[Value](
    folds: Folds,
    run: Callable[[Indices, Indices], Value],
    cells: int,
    context: Context,
    least_shared: int = 0,
) -> list[Value]:
    """Call `run` with each fold's training and held-out places. `cells` is the matrix's size,
    which must pass `least_shared` for folds to run side by side."""
    if least_shared < cells < _LARGE:
        return context.map(lambda fold: run(*folds.split(fold)), range(folds.count), reports=True)
    outcomes = []
    for fold in context.steps(range(folds.count), "folds"):
        outcomes.append(run(*folds.split(fold)))
    return outcomes
