"""Choosing k: the groups that stay the same under resampling, or else a useful cut, or else one."""

from dataclasses import replace

import numpy as np

from app.engine.choose_k.automatic import follows
from app.engine.choose_k.finding import MOST_ALTERNATIVES, Alternative, Finding
from app.engine.choose_k.groups import FEWEST_ROWS, MANY, MOST_GROUPS, Groups
from app.engine.choose_k.resampling import stable_groups
from app.engine.choose_k.sample import Sample
from app.engine.choose_k.segments import (
    LEAST_SHARE,
    MOST_SEGMENTS,
    ROWS,
    Segments,
    beats_shuffled,
    rank_segments,
    tightest,
)
from app.engine.context import Context
from app.engine.points import count_distinct

ENOUGH_ROWS = 80  # With fewer, seeing no valley proves little.
_ARBITRARY = 0.4  # A cut that is less stable than this is of no use.
# Groups of a few rows each show no shape, but can be so tight that chance is ruled out.
_SMALL_SAMPLE, _ROWS_PER_TIGHT_GROUP, _BEYOND_CHANCE = 150, 3, 0.82
_TIGHT = 0.6  # the silhouette that too few rows to shuffle need; lower finds clusters in noise


def choose(sample: Sample, k_min: int, k_max: int | None, context: Context) -> Finding:
    """Find the structure of the rows, and the nearest k in this range."""
    most = min(max(k_max or 0, MOST_GROUPS), 2 * MOST_GROUPS)
    with context.stage("finding groups", 0, 0.6):
        found, measured, pieces = stable_groups(sample, most, context)
        if measured is not None and len(sample) < _SMALL_SAMPLE:
            found = _tight_groups(sample, found, context)
    if found is None:
        with context.stage("finding segments", 0.6, 1):
            found = _without_groups(sample, measured, range(k_min, (k_max or most) + 1), context)
        if (
            pieces is not None
            and pieces.k == found.k
            and follows(pieces.labels[: len(found.labels)], found)
        ):
            found = pieces  # The steadiest cut runs along real gaps.
    return found.within(k_min, k_max)


def _tight_groups(sample: Sample, found: Finding | None, context: Context) -> Finding | None:
    top = min(
        count_distinct(sample.points, MANY, context), MANY, len(sample) // _ROWS_PER_TIGHT_GROUP
    )
    ks = range(2 if found is None else found.k + 1, top + 1)
    if not ks or sample.is_discrete.any():
        return found
    cuts = [
        cut
        for cut in rank_segments(sample, ks, context)
        if np.bincount(cut.labels).min() >= _ROWS_PER_TIGHT_GROUP
    ]
    best = tightest(sample, cuts, _BEYOND_CHANCE, context)
    if best is None:
        return found
    coarser = (
        [] if found is None else [Alternative(found.k, "The rows' shapes alone give this count.")]
    )
    return Finding("gaps", sample, best.labels, best.refits, alternatives=coarser)


def _without_groups(
    sample: Sample, measured: Groups | None, allowed: range, context: Context
) -> Finding:
    sample = sample.first(ROWS, context)
    whole = Finding("none", sample, np.zeros(len(sample), np.int32), [])
    top = min(
        count_distinct(sample.points, MOST_SEGMENTS, context),
        MOST_SEGMENTS,
        max(len(sample) - 1, 2),
    )
    is_simple = measured is not None and measured.featureless and len(sample) >= ENOUGH_ROWS
    # In a matrix, columns that go together are only a tilted bell.
    if top < 2 or (is_simple and not sample.is_table and not sample.is_discrete.any()):
        return replace(whole, clear=measured is None or measured.is_plain)
    ks = range(max(allowed.start, 2), min(allowed.stop, top + 1)) or range(2, top + 1)
    cuts = rank_segments(sample, ks, context)
    if len(sample) < FEWEST_ROWS:
        best = tightest(sample, cuts, _TIGHT, context)
        return replace(
            whole if best is None else _as_finding(sample, best, cuts), nature="few rows", cuts=[]
        )
    is_doubtful = measured is None or measured.featureless or cuts[0].stability < _ARBITRARY
    is_one_measure = measured is not None and sample.points.width == 1  # Shuffling changes nothing.
    if is_doubtful and (is_one_measure or not beats_shuffled(sample, cuts[0].k, context)):
        return replace(
            whole,
            clear=is_simple and measured is not None and measured.is_plain,
            alternatives=_runners_up(cuts[:1]),
        )
    return _as_finding(sample, cuts[0], cuts)


def _as_finding(sample: Sample, best: Segments, cuts: list[Segments]) -> Finding:
    others = [cut for cut in cuts if cut is not best and cut.smallest >= LEAST_SHARE]
    others.sort(key=lambda cut: -cut.stability)
    found = Finding("segments", sample, best.labels, best.refits, alternatives=_runners_up(others))
    return replace(found, cuts=[cut.score for cut in sorted(cuts, key=lambda cut: cut.k)])


def _runners_up(cuts: list[Segments]) -> list[Alternative]:
    return [
        Alternative(
            cut.k,
            f"A k-means cut with a stability of {cut.stability:.2f}, which explains "
            f"{cut.explained:.0%} of the variance.",
        )
        for cut in cuts[:MOST_ALTERNATIVES]
    ]
