"""Dropping the attributes that matter least, for as long as the left-out score holds.

This is backward elimination (Kohavi and John 1997). The learned importance says what to drop next, and
the method that will predict is the judge.
"""

from collections.abc import Sequence

import numpy as np

from app.engine.arrays import Indices, Vector
from app.engine.context import Context
from app.engine.learned.choice import Examples
from app.engine.learned.fit import LEAST_ROWS
from app.engine.neighbors.tuning import is_clearly_worse, row_losses
from app.engine.neighbors.voter import Candidate, Method

_ROWS = 4_500  # Every trial learns anew, so trials use a sample.
_ONE_BY_ONE = 8  # attributes; with more, a third are dropped at a time
_CLEARLY = 2.0  # standard errors; the best trial is also the luckiest
_K = 7  # one middling k for all plain trials, since tuning each would multiply their cost


def reduce_attributes(
    examples: Examples, attributes: Sequence[Indices], judge: Method, seed: int, context: Context
) -> list[int]:
    """Choose the attributes to keep, each of which is given as its columns.

    The smallest set wins that is not clearly worse than the best on the same rows (Breiman et al. 1984).
    """
    kept = list(range(len(attributes)))
    if len(examples.data) < LEAST_ROWS or len(kept) == 1:
        return kept
    if len(examples.data) > _ROWS:
        examples = examples.of_rows(examples.sample(seed, context).rows[:_ROWS], context)
    sample, path = examples.sample(seed, context), []
    while kept:
        with context.scope():
            some = examples.of_columns(np.concatenate([attributes[a] for a in kept]), context)
            fitted = some.learned(sample, context)
            if judge == "plain":
                losses = _plain_losses(some, context)
            else:
                truth, weights = some.targets.of(fitted.rows), sample.weights[sample.held_out]
                losses = row_losses(fitted.predictions[:, None], truth, weights)[:, 0]
        path.append((kept, losses))
        starts = np.cumsum([0] + [len(attributes[a]) for a in kept[:-1]])
        order = np.argsort(
            -np.add.reduceat(fitted.predictor.rule.importance, starts), kind="stable"
        )
        size = len(kept) - 1 if len(kept) <= _ONE_BY_ONE else max(len(kept) * 2 // 3, _ONE_BY_ONE)
        kept = sorted(kept[place] for place in order[:size])
    best = min((losses for _, losses in path), key=np.mean)
    return next(
        kept for kept, losses in reversed(path) if not is_clearly_worse(losses, best, _CLEARLY)
    )


def _plain_losses(examples: Examples, context: Context) -> Vector:
    voter, n = examples.voter(context), len(examples.data)
    candidate = Candidate(max(min(_K, (n - voter.most_left_out) // 2), 1), "uniform")
    predictions = voter.predict_left_out(np.arange(n), [candidate], context)
    return row_losses(predictions, examples.targets)[:, 0]
