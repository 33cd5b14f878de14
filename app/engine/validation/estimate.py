"""The score to expect on new rows, free of the luck of having picked the best candidate.

Each block of rows is scored with the candidate that the other blocks pick (Tsamardinos et al. 2018).
Many neighbours are mutual, so a row's luck shows again in the predictions that it votes on. Hence a block's own
gains count a little against a candidate, and variances are doubled, which is the worst case.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import Indices, Labels, Vector
from app.engine.points import members_of
from app.engine.validation.scores import Outputs, Scoring
from app.engine.validation.splits import Folds

_BLOCKS = (5, 20)  # at least and at most: fewer folds are divided, and more are joined
_DRAWS = 61  # a prime, so that no period in the rows follows it
_ECHO = 0.25  # On coin flips of 100 to 1,000 rows, 0 leaves up to 0.016 of luck, and 0.6 overshoots as far.
_UNSEEN_ERRORS = 3  # So many may be expected where none was seen (Hanley and Lippman-Hand 1983).


class Margins(NamedTuple):
    """Half widths of 95% intervals."""

    of_score: float
    gain: float  # over the baseline, and above 0 where it is better
    of_gain: float


def blocks_of(folds: Folds, units: Labels) -> Labels:
    """Number the blocks of the rows that are held out. A unit stays in one."""
    is_held_out, (least, most) = folds.of_row >= 0, _BLOCKS
    blocks = folds.of_row[is_held_out] % most
    if folds.count < least:
        blocks = blocks * least + np.unique(units[is_held_out], return_inverse=True)[1] % least
    return (np.cumsum(np.bincount(blocks) > 0) - 1).astype(np.int32)[blocks]


def fair_picks(
    scoring: Scoring, outputs: Outputs, truth: Vector, blocks: Labels, order: Indices
) -> Indices:
    """Pick a candidate for each row. Of equally good ones, the first in `order` wins.

    The other blocks are resampled several times, so that near ties share the rows.
    """
    gains = [
        len(rows) * scoring.of(outputs[rows], truth[rows])[order] for rows in members_of(blocks)
    ]
    by_block = scoring.sign * np.nan_to_num(gains)
    draws = np.random.default_rng(0).exponential(size=(_DRAWS, len(by_block)))
    totals = (draws @ by_block)[:, None, :] - (draws + _ECHO)[:, :, None] * by_block
    return np.asarray(order[totals.argmax(axis=2)][np.arange(len(blocks)) % _DRAWS, blocks])


def margins(
    scoring: Scoring, pair: Outputs, truth: Vector, blocks: Labels, pooled: bool
) -> Margins:
    """Measure how the score varies among the blocks, or if it is `pooled`, as each is left out (Tukey 1958).

    `pair` has a candidate's outputs, and the baseline's.
    """

    def figures(outputs: Outputs, actual: Vector) -> tuple[float, float]:
        score, baseline = scoring.of(outputs, actual)
        if scoring.by_chance:
            baseline = max(baseline, scoring.by_chance(outputs, actual)[0])
        return score, scoring.sign * (score - baseline)

    count, unbounded = int(blocks.max()) + 1, Margins(np.inf, 0.0, np.inf)
    if count < 2:
        return unbounded
    if not pooled:
        each = np.array([figures(pair[rows], truth[rows]) for rows in members_of(blocks)])
    if pooled or not np.isfinite(each).all():  # Such pseudo-values vary as the blocks' own would.
        without = np.array([figures(pair[blocks != b], truth[blocks != b]) for b in range(count)])
        whole = np.array(figures(pair, truth))
        each = whole + (count - 1) * (without.mean(axis=0) - without)
    if not np.isfinite(each).all():
        return unbounded
    halves = _student(count - 1) * np.sqrt(2 / (count - 1)) * each.std(axis=0)
    if scoring.bounds == (0, 1):
        sizes = np.sort(np.unique(truth, return_counts=True)[1])[::-1]
        sizes = sizes[: max((sizes >= count).sum(), 2)]  # A stray class is in few blocks.
        one_error = 1 / len(truth) if scoring.by_row else (1 / sizes).mean() / len(sizes)
        halves = np.maximum(halves, _UNSEEN_ERRORS * one_error)
    return Margins(halves[0], each[:, 1].mean(), halves[1])


def _student(freedom: int) -> float:
    """Approximate the 97.5th percentile of Student's t, to within 7% and never below."""
    return 1.96 + 2.38 / freedom + 2.8 / freedom**2 + 5.6 / freedom**3
