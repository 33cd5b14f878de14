"""How well a KNN model does on its own rows, each left out in turn, for the report of /classify."""

from typing import Any

import numpy as np

from app.engine.context import Context
from app.engine.kernels.jit import Matrix
from app.engine.neighbors.tuning import grid, held_out_rows
from app.engine.neighbors.voter import Candidate, Voter
from app.engine.validation.scores import SCORINGS
from app.services.confusion import confusion

_BATCHES = 10


def left_out_figures(
    voter: Voter, classes: list[Any] | None, chosen: Candidate, seed: int, context: Context
) -> tuple[dict[str, Any] | None, Matrix | None]:
    """In the form that /cross-validate gives, and the actual and predicted value of each row."""
    others = len(voter.targets.values) - voter.most_left_out
    if others < max(chosen.k, 2):
        return None, None
    candidates = sorted({*grid(None, None, others), chosen})
    rng = np.random.default_rng(seed)
    rows = rng.permutation(held_out_rows(voter, rng))
    actual, name = voter.targets.values[rows], "accuracy" if classes else "r2"
    predictions, score = voter.predict_left_out(rows, candidates, context), SCORINGS[name].of
    batches = np.array_split(np.arange(len(rows)), min(_BATCHES, len(rows) // 5 + 1))
    spreads = np.std([score(predictions[batch], actual[batch]) for batch in batches], axis=0)
    results = [
        {**candidate._asdict(), "mean": mean, "std": spread}
        for candidate, mean, spread in zip(
            candidates, score(predictions, actual), spreads, strict=True
        )
    ]
    predicted = predictions[:, candidates.index(chosen)]
    figures = {
        "task": "classification" if classes else "regression",
        "scoring": name,
        "results": results,
        "best": results[candidates.index(chosen)],
        "baseline": np.bincount(actual.astype(np.int64)).max() / len(rows) if classes else 0.0,
        "confusion": confusion(classes, actual, predicted),
    }
    return figures, np.column_stack([actual, predicted])
