"""A small weighted stand-in for large data, on which the global search can afford to work."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Indices, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.kmeans.seeding import scatter_centers
from app.engine.kernels.random import draw_rows, new_state, thin_out
from app.engine.kmeans.partition import Partition, Spread
from app.engine.points import Points, canonical_keys, rows_of

# The shares of a summary that are drawn in each way. They add up to 1.
_BY_WEIGHT = 0.5  # keeps any one row from standing in for too many
_BY_CLUSTER = 0.2  # equally from each rough cluster, so that small ones are kept
_BY_ERROR = 0.3  # keeps far rows, which no rough centre may have found

# The rough clustering only guides the sampling, and each centre costs a distance to every row.
_FEWEST_ROUGH_CENTERS, _MOST_ROUGH_CENTERS = 16, 64
_ROUGH_DIVISOR = 4  # its centres come from a sample this much smaller than the summary
_WORTH_SUMMARIZING = 1.5  # times the summary's size; with fewer rows it would save too little

# A first stage has enough rows to place every centre. Faster growth means fewer, but poorer, ones.
_STAGE_ROWS, _STAGE_ROWS_PER_CENTER = 8000, 200
_STAGE_GROWTH = 12
_STAGE_DIVISOR = 4  # a stage pays only if it is this much smaller than the data

_WORTH_COMBING, _TEETH_PER_ROW, _COMB_DEVIATIONS = 5, 0.618, 4


@dataclass(frozen=True)
class Sieve:
    """Sensitivity sampling (Bachem, Lucic and Krause 2017).

    Rows far from a rough clustering, or in its small clusters, are likelier to be kept and weigh
    less, so a small far cluster is not lost.
    """

    centers: Matrix
    per_error: float
    per_cluster: Vector

    @classmethod
    def of(cls, centers: Matrix, spread: Spread, size: int) -> Sieve:
        """Make a sieve that keeps about `size` of the rows that `spread` describes."""
        error, occupied = spread.error.sum(), spread.weight > 0
        per_cluster = np.full(len(centers), _BY_WEIGHT * size / spread.weight.sum())
        per_cluster[occupied] += _BY_CLUSTER * size / (occupied.sum() * spread.weight[occupied])
        return cls(centers, _BY_ERROR * size / max(float(error), 1e-290), per_cluster)

    def sift(
        self, points: Points, labels: Labels, squared: Vector, state: Indices
    ) -> tuple[Indices, Vector]:
        """Draw the rows to keep, and the weights with which they stand in for the others."""
        return thin_out(points.weights, labels, squared, self.per_error, self.per_cluster, state)


def rough_clustering(
    points: Points, size: int, k: int, state: Indices, context: Context
) -> Partition:
    """Partition all rows among a few centres, to guide the drawing of a summary of `size` rows."""
    drawn = draw_rows(points.weights, np.ones(points.n), size // _ROUGH_DIVISOR, state)
    sample = subset(points, drawn, np.ones(len(drawn)), context)
    count = min(max(k, _FEWEST_ROUGH_CENTERS), _MOST_ROUGH_CENTERS)
    centers = scatter_centers(
        sample.data, sample.weights, sample.shadow, count, state, context.signals
    )
    return Partition(points, centers, context)


def summarize(
    points: Points, size: int, k: int, rng: np.random.Generator, context: Context
) -> Points:
    """Draw about `size` weighted rows in float64, or take all where that is not many more."""
    if points.n <= _WORTH_SUMMARIZING * size:
        exact = points.data
        if exact.dtype != np.float64 or not exact.flags.writeable:
            exact = rows_of(exact, np.arange(points.n), context)
        return Points(exact, points.weights, points.shadow, points.spherical)
    state = new_state(rng)
    rough = rough_clustering(points, size, k, state, context)
    spread = rough.spread()
    kept = Sieve.of(rough.centers, spread, size).sift(points, rough.labels, spread.squared, state)
    return subset(points, *kept, context)


def subset(points: Points, rows: Indices, weights: Vector, context: Context) -> Points:
    return Points.of(rows_of(points.data, rows, context), context, weights, points.spherical)


def sample_of(points: Points, size: int, rng: np.random.Generator, context: Context) -> Points:
    """Draw at most `size` of the rows that have weight, each as likely as any other, in order."""
    rows = np.flatnonzero(points.weights)
    if len(rows) > size:
        rows = np.sort(rng.choice(rows, size, replace=False))
    return subset(points, rows, points.weights[rows], context)


def even_rows(points: Points, size: int, context: Context) -> Indices:
    """Choose at most `size` of the rows that have weight, by their values and not by their order."""
    return even_among(canonical_keys(points.data, context), np.flatnonzero(points.weights), size)


def even_among(keys: Vector, rows: Indices, size: int) -> Indices:
    keys = keys if len(rows) == len(keys) else keys[rows]
    if len(rows) > _WORTH_COMBING * size and (extent := np.ptp(keys)) > 0:
        # Sorting is slow, so a fine comb thins the rows first. Where many are equal, it takes too
        # many or too few, and is not used.
        teeth = (keys - keys.min()) / extent * (_TEETH_PER_ROW * len(rows)) + 0.5
        combed = np.flatnonzero(teeth - np.floor(teeth) < 2 * size / len(rows))
        if abs(len(combed) - 2 * size) < _COMB_DEVIATIONS * (2 * size) ** 0.5:
            rows, keys = rows[combed], keys[combed]
    rows = rows[keys.argsort()]
    if len(rows) <= size:
        return rows
    return rows[((np.arange(size) + 0.5) * len(rows) / size).astype(np.int64)]


def even_sample(points: Points, size: int, context: Context) -> Points:
    rows = even_rows(points, size, context)
    return subset(points, rows, points.weights[rows], context)


def stages_of(
    points: Points, k: int, rng: np.random.Generator, context: Context
) -> Iterator[Points]:
    """Yield summaries of growing size, on which a slow loop can take most of its steps."""
    size = max(_STAGE_ROWS, _STAGE_ROWS_PER_CENTER * k)
    while size < points.n / _STAGE_DIVISOR:
        yield summarize(points, size, k, rng, context)
        size *= _STAGE_GROWTH
