"""When a category is rare enough to make its row an outlier."""

import numpy as np

from app.engine.arrays import Indices, Vector

NO_EVIDENCE = -1e3  # far below any row's score
_ODD = 1.3  # above the rows that are just past the cut by chance
_LEAST_ROWS = 50
_ROWS_PER_ODDITY = 5_000  # A level may be odd if it occurs once, or once in so many rows.
_MOST_ODD_SHARE = 0.005  # Where more rows have such levels, that is just how the column is.
_MOST_NOVELTY = 0.05


def rarity_scores(counts: Indices) -> Vector:
    """Score each level, and last one that was never seen, so that 1 is the cut."""
    n = int(counts.sum())
    scores = np.full(len(counts) + 1, NO_EVIDENCE)
    if n < _LEAST_ROWS:
        return scores
    ordered = np.sort(counts)
    as_rare = np.cumsum(ordered)[np.searchsorted(ordered, counts, side="right") - 1]
    most = max(_MOST_ODD_SHARE * n, 1)
    is_odd = (counts <= max(n / _ROWS_PER_ODDITY, 1)) & (as_rare <= most)
    scores[:-1][is_odd] = _ODD + np.log(most / np.maximum(as_rare[is_odd], 1)) / 5
    # The levels that were seen once say how often to expect a new one (Good 1953).
    novelty = (np.count_nonzero(counts == 1) + 0.5) / n
    if novelty <= _MOST_NOVELTY:
        scores[-1] = _ODD + np.log(_MOST_NOVELTY / novelty) / 5
    return scores
