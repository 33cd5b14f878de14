"""Scores of predictions. None is negated: `rmse`, `mae` and `log_loss` are better when lower."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.engine.agreement import cross_table
from app.engine.arrays import Cube, Indices, Labels, Mask, Matrix, Vector

# Predictions as (rows, candidates), or probabilities as (rows, candidates, classes).
Outputs = Matrix | Cube

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # as in scikit-learn


@dataclass(frozen=True)
class Scoring:
    of: Callable[[Outputs, Vector], Vector]  # by candidate
    for_classes: bool
    sign: int = 1  # -1 where lower is better
    by_row: bool = False  # a mean over rows, so that it is defined for a fold of one
    of_probabilities: bool = False
    bounds: tuple[float, float] = (0.0, 1.0)
    # What the same predictions score if they are shuffled, where that can beat any constant.
    by_chance: Callable[..., Vector] | None = None


def _class_counts(predictions: Matrix, truth: Vector) -> tuple[Matrix, Matrix, Vector]:
    """Count the right and the predicted rows by candidate and class, and each class's rows."""
    classes, size = truth.astype(np.int64), int(max(predictions.max(), truth.max())) + 1
    right = [np.bincount(classes, column == truth, size) for column in predictions.T]
    predicted = [np.bincount(column.astype(np.int64), minlength=size) for column in predictions.T]
    return (
        np.array(right),
        np.array(predicted, np.float64),
        np.bincount(classes, minlength=size).astype(np.float64),
    )


def _accuracy(predictions: Matrix, truth: Vector) -> Vector:
    return np.asarray((predictions == truth[:, None]).mean(axis=0))


def _balanced_accuracy(predictions: Matrix, truth: Vector) -> Vector:
    """Average the recall of the classes that occur (Brodersen et al. 2010)."""
    right, _, actual = _class_counts(predictions, truth)
    return np.asarray((right[:, actual > 0] / actual[actual > 0]).mean(axis=1))


def _f1_macro(predictions: Matrix, truth: Vector) -> Vector:
    """Average the F-measure (van Rijsbergen 1979) of the classes that occur or are predicted."""
    return _mean_f1(*_class_counts(predictions, truth))


def _f1_by_chance(predictions: Matrix, truth: Vector) -> Vector:
    _, predicted, actual = _class_counts(predictions, truth)
    return _mean_f1(predicted * actual / len(truth), predicted, actual)


def _mean_f1(right: Matrix, predicted: Matrix, actual: Vector) -> Vector:
    either = predicted + actual
    return np.asarray((2 * right / np.maximum(either, 1)).sum(axis=1) / (either > 0).sum(axis=1))


def _log_loss(shares: Cube, truth: Vector) -> Vector:
    own = shares[np.arange(len(truth)), :, truth.astype(np.int64)]
    return np.asarray(-np.log(np.maximum(own, _LEAST_PROBABILITY)).mean(axis=0))


def _ranked(scores: Matrix, is_member: Mask) -> tuple[Mask, Indices, Indices]:
    """Sort each candidate's rows, the highest first. Mark the members, and where each tie starts and ends."""
    order = np.argsort(-scores.T, axis=1)
    ordered, places = np.take_along_axis(scores.T, order, 1), np.arange(len(scores))
    starts = np.where(np.diff(ordered, axis=1, prepend=np.inf) != 0, places, 0)
    ends = np.where(np.diff(ordered, axis=1, append=-np.inf) != 0, places, len(places))
    last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    return is_member[order], np.maximum.accumulate(starts, axis=1), last


def _roc_area(scores: Matrix, is_member: Mask) -> Vector:
    """Find how often a member outranks another row, a tie being half (Hanley and McNeil 1982)."""
    (members, starts, ends), n, size = _ranked(scores, is_member), len(scores), is_member.sum()
    ranks = (members * (n - (starts + ends) / 2)).sum(axis=1)
    return np.asarray((ranks - size * (size + 1) / 2) / (size * (n - size)))


def _precision_area(scores: Matrix, is_member: Mask) -> Vector:
    members, _, ends = _ranked(scores, is_member)
    precisions = np.take_along_axis(members.cumsum(axis=1), ends, 1) / (ends + 1)
    return np.asarray((members * precisions).sum(axis=1) / is_member.sum())


def _precision_area_by_chance(scores: Matrix, is_member: Mask) -> Vector:
    """Find the mean over all rankings, which for few rows is well above the members' share (Bestgen 2015)."""
    n, size = len(scores), is_member.sum()
    harmonic = (1 / np.arange(1, n + 1)).sum()
    return np.full(scores.shape[1], (size - 1 + (n - size) * harmonic / n) / (n - 1))


def _against_the_rest(
    area: Callable[[Matrix, Mask], Vector], shares: Cube, truth: Vector, sought: int = 1
) -> Vector:
    """Average over the classes that occur. Of two classes, only the one that is `sought` counts."""
    present = np.unique(truth).astype(np.int64).tolist()
    if len(present) < 2:
        return np.full(shares.shape[1], np.nan)
    classes = [sought] if shares.shape[2] == 2 else present
    return np.asarray(np.mean([area(shares[:, :, c], truth == c) for c in classes], axis=0))


def _mean_square(predictions: Matrix, truth: Vector) -> Vector:
    return np.asarray(np.square(predictions - truth[:, None]).mean(axis=0))


def _r2(predictions: Matrix, truth: Vector) -> Vector:
    variance = truth.var() if np.ptp(truth) > 0 else np.nan
    return 1 - _mean_square(predictions, truth) / variance


def _rmse(predictions: Matrix, truth: Vector) -> Vector:
    return np.sqrt(_mean_square(predictions, truth))


def _mae(predictions: Matrix, truth: Vector) -> Vector:
    return np.asarray(np.abs(predictions - truth[:, None]).mean(axis=0))


SCORINGS = {
    "accuracy": Scoring(_accuracy, for_classes=True, by_row=True),
    "balanced_accuracy": Scoring(_balanced_accuracy, for_classes=True),
    "f1_macro": Scoring(_f1_macro, for_classes=True, by_chance=_f1_by_chance),
    "roc_auc": Scoring(
        partial(_against_the_rest, _roc_area), for_classes=True, of_probabilities=True
    ),
    "average_precision": Scoring(
        partial(_against_the_rest, _precision_area),
        for_classes=True,
        of_probabilities=True,
        by_chance=partial(_against_the_rest, _precision_area_by_chance),
    ),
    "log_loss": Scoring(
        _log_loss, for_classes=True, sign=-1, by_row=True, of_probabilities=True, bounds=(0, np.inf)
    ),
    "r2": Scoring(_r2, for_classes=False, bounds=(-np.inf, 1)),
    "rmse": Scoring(_rmse, for_classes=False, sign=-1, bounds=(0, np.inf)),
    "mae": Scoring(_mae, for_classes=False, sign=-1, by_row=True, bounds=(0, np.inf)),
}


def scoring_for(name: str, class_sizes: Indices) -> Scoring:
    """Of two classes, the rarer is the one to be found."""
    scoring = SCORINGS[name]
    if isinstance(scoring.of, partial) and len(class_sizes) == 2:
        sought = int(class_sizes[1] <= class_sizes[0])
        by_chance = scoring.by_chance and partial(scoring.by_chance, sought=sought)
        return replace(scoring, of=partial(scoring.of, sought=sought), by_chance=by_chance)
    return scoring


def prediction_strength(own: Labels, predicted: Labels, k: int) -> float:
    """Compute the prediction strength (Tibshirani and Walther 2005).

    That is, in the held-out rows' own worst cluster, the share of pairs that the training centres
    also keep together.
    """
    counts = cross_table(own, predicted, (k, k)).astype(np.float64)
    sizes = counts.sum(axis=1)
    together = (counts * (counts - 1)).sum(axis=1)[sizes > 1] / (sizes * (sizes - 1))[sizes > 1]
    return float(together.min()) if len(together) else np.nan
