"""A useful cut of rows that have no groups: few parts, none tiny, that stay put under resampling."""

from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Labels
from app.engine.choose_k.finding import CutScore, Refit, stability
from app.engine.choose_k.sample import Sample, fixed_random
from app.engine.choose_k.silhouette import PairSample
from app.engine.choose_k.sweep import upwards
from app.engine.context import Context
from app.engine.kmeans.nearest import nearest_centers
from app.engine.kmeans.searcher import Searcher, lowest
from app.engine.points import Points

MOST_SEGMENTS = 8  # A finer cut is hard to read.
LEAST_SHARE = 0.03  # of the rows, in a segment
ROWS = 4000
_RESAMPLES = 8
# Each further segment must add this much stability, or near ties would change k from file to file.
_PRICE_OF_A_SEGMENT = 0.1

# The test against shuffled columns. Stricter values miss weak structure; looser ones invent it.
_SHUFFLES = 5  # Each costs a clustering.
_SHUFFLE_BUDGET = 1e7  # work for each, since a rough error is enough
_SHUFFLED_SHARE = 0.98  # The real error must be below this share of the shuffles' mean,
_SHUFFLED_DEVIATIONS = 4  # and this many of their deviations below it.
_UNEVEN_STEPS = 3  # One column has groups if its widest step is this many times its narrowest.


@dataclass(frozen=True)
class Segments:
    k: int
    labels: Labels
    refits: list[Refit]
    stability: float
    explained: float  # the share of the variance
    smallest: float  # the share of the rows

    @property
    def score(self) -> CutScore:
        is_usable = self.smallest >= LEAST_SHARE
        return CutScore(self.k, self.stability, _merit(self)[1] if is_usable else None)


def rank_segments(sample: Sample, ks: range, context: Context) -> list[Segments]:
    """Cut the rows for each k, and order the cuts from the best down."""
    points = sample.points
    searcher = Searcher(points, fixed_random(), context)
    total = searcher.settle(points.data[:1].copy()).error
    draws = [np.arange(len(sample)), *map(sample.resampled, range(_RESAMPLES))]
    parts = [sample.part(places, context).points for places in draws]
    solved = context.map(
        lambda turn: upwards(Searcher(parts[turn], fixed_random(turn), context), ks, 1, context),
        range(len(draws)),
    )

    def judge(place: int) -> Segments:
        # Every resample's centres are a start for all rows too.
        best = lowest(*(searcher.settle(solutions[place].centers) for solutions in solved))
        labels = nearest_centers(points.data, searcher.refine(best.centers).centers, context)[0]
        refits = [
            (places, solutions[place].labels[: len(places)])
            for places, solutions in zip(draws[1:], solved[1:], strict=True)
        ]
        smallest, explained = best.weights.min() / best.weights.sum(), 1 - best.error / (total or 1)
        return Segments(ks[place], labels, refits, stability(labels, refits), explained, smallest)

    return sorted(context.map(judge, range(len(ks))), key=_merit, reverse=True)


def _merit(cut: Segments) -> tuple[float, float]:
    return min(cut.smallest, LEAST_SHARE), cut.stability - _PRICE_OF_A_SEGMENT * cut.k


def tightest(
    sample: Sample, cuts: list[Segments], least: float, context: Context
) -> Segments | None:
    """Pick the cut of the highest silhouette, if that is above `least`."""
    if not cuts:
        return None
    points = sample.points
    pairs = PairSample(
        points.data, points.weights, cuts[0].labels, len(sample), fixed_random(), context
    )
    scores = np.nan_to_num([pairs.judge(cut.labels, cut.k)[0] for cut in cuts])
    return cuts[int(scores.argmax())] if scores.max() > least else None


def beats_shuffled(sample: Sample, k: int, context: Context) -> bool:
    """Test whether k clusters fit better than they do once each column is shuffled on its own."""
    points, features, rng = sample.points, sample.features, fixed_random()
    if points.width == 1:
        steps = np.diff(np.unique(points.data))
        return len(steps) > 1 and bool(steps.max() > _UNEVEN_STEPS * steps.min())

    def error_of(rows: Points) -> float:
        searcher = Searcher(rows, rng, context)
        start = searcher.start(k, surplus=2)
        return searcher.breathing_search(start, patience=1, budget=_SHUFFLE_BUDGET).error

    errors = []
    for _ in context.steps(range(_SHUFFLES), "shuffling"):
        shuffled = np.hstack([rng.permutation(points.data[:, span]) for span in features])
        errors.append(error_of(Points.of(shuffled, context)))
    mean, deviation = np.mean(errors), np.std(errors)
    limit = min(_SHUFFLED_SHARE * mean, mean - _SHUFFLED_DEVIATIONS * deviation)
    return bool(error_of(Points.of(points.data, context)) < limit)
