"""Choosing k and the weighting by leaving rows out, one at a time (Stone 1974)."""

from collections.abc import Sequence

import numpy as np

from app.engine.arrays import Indices, Matrix, Vector
from app.engine.context import Context
from app.engine.neighbors.voter import Candidate, Targets, Voter, Weighting

# The steps widen, since one more neighbour matters less as k grows.
GRID = (1, 2, 3, 4, 5, 7, 9, 12, 15, 20, 25, 30, 40, 50)
WEIGHTINGS: tuple[Weighting, ...] = ("uniform", "distance")
_HELD_OUT = (500, 6000)  # at least and at most; more rows steady the losses, and take longer
_WORK = 1.5e9  # between those limits, as many rows are held out as this pays for
# A lone dip is usually luck, so each k is judged together with those beside it.
_OWN_WEIGHT, _SIDE_WEIGHT = 0.6, 0.2
_USUAL_K = 5  # among equally good candidates, the nearest to this customary value wins


def grid(
    ks: Sequence[int] | None, weightings: Sequence[Weighting] | None, largest: int
) -> list[Candidate]:
    """Pair every k with every weighting. By default k goes up to half of `largest`."""
    if ks is None:
        ks = [k for k in GRID if k <= max(largest // 2, 1)]
    return [Candidate(k, weights) for weights in weightings or WEIGHTINGS for k in ks]


def row_losses(predictions: Matrix, truth: Targets, weights: Vector | None = None) -> Matrix:
    """Compute the squared error, or whether the class is wrong, as (rows, candidates).

    `weights` makes up for classes that were drawn at different rates.
    """
    if truth.n_classes == 0:
        return np.square(predictions - truth.values[:, None])
    wrong: Matrix = (predictions != truth.values[:, None]).astype(np.float64)
    if truth.balanced:
        classes = truth.values.astype(np.int64)
        wrong /= np.bincount(classes)[classes, None]
    elif weights is not None:
        wrong *= weights[:, None]
    return wrong


def is_clearly_worse(losses: Vector, others: Vector, standard_errors: float) -> bool:
    excess = (losses - others) / (max(losses.max(), others.max()) or 1.0)
    return bool(excess.mean() > standard_errors * excess.std() / np.sqrt(len(excess)))


def held_out_rows(voter: Voter, rng: np.random.Generator) -> Indices:
    """Draw as many rows to leave out as the work allows."""
    n, size = len(voter.targets.values), int(np.clip(_WORK / voter.index.query_work, *_HELD_OUT))
    return np.arange(n) if n <= size else rng.choice(n, size, replace=False)


def tune(
    voter: Voter,
    weightings: Sequence[Weighting] | None,
    rows: Indices,
    context: Context,
    weights: Vector | None = None,
) -> tuple[Candidate, Vector]:
    """Choose the k and weighting with the least smoothed loss on these rows, each left out.

    Its predictions for them are given too.
    """
    n = len(voter.targets.values)
    candidates = grid(None, weightings, n - voter.most_left_out)
    if n < 3:
        return candidates[0], voter.targets.values[rows]
    predictions = voter.predict_left_out(rows, candidates, context)
    losses = row_losses(predictions, voter.targets.of(rows), weights)
    curves = losses.mean(axis=0).reshape(len(weightings or WEIGHTINGS), -1)
    padded = np.pad(curves, ((0, 0), (1, 1)), "edge")
    smooth = _OWN_WEIGHT * curves + _SIDE_WEIGHT * (padded[:, :-2] + padded[:, 2:])
    best = np.flatnonzero(smooth.ravel() <= smooth.min() * (1 + 1e-9))
    place = min(best, key=lambda place: abs(candidates[place].k - _USUAL_K))
    return candidates[place], predictions[:, place]
