"""A small weighted stand-in for large data, on which the global search can afford to work."""

from collections.abc import Iterator

import numpy as np

from app.engine.context import Context
from app.engine.kernels.chance import draw_rows, new_state, thin_out
from app.engine.kernels.jit import Indices, Vector
from app.engine.kernels.seeding import scatter_centers
from app.engine.kmeans.partition import Partition
from app.engine.points import Points, rows_of


def summarize(
    points: Points, size: int, k: int, rng: np.random.Generator, context: Context
) -> Points:
    """About `size` weighted rows in float64, or all of them where that is not many more.

    Rows far from a rough clustering, or in its small clusters, are likelier to be kept and weigh
    less (sensitivity sampling), so a small far cluster is not lost.
    """
    if points.n <= 1.5 * size:
        exact = np.require(points.data, np.float64, "W")
        return Points(exact, points.weights, points.shadow, points.spherical)
    state = new_state(rng)
    drawn = draw_rows(points.weights, np.ones(points.n), size // 4, state)
    glimpse = subset(points, drawn, np.ones(len(drawn)), context)
    centers = scatter_centers(
        glimpse.data, glimpse.weights, glimpse.shadow, min(max(k, 16), 64), state
    )
    rough = Partition(points, centers, context)
    spread = rough.spread()
    error, occupied = spread.error.sum(), spread.weight > 0
    per_cluster = np.full(len(centers), 0.5 * size / spread.weight.sum())
    per_cluster[occupied] += 0.2 * size / (occupied.sum() * spread.weight[occupied])
    per_error = 0.3 * size / error if error > 0 else 0.0
    kept = thin_out(points.weights, rough.labels, spread.squared, per_error, per_cluster, state)
    return subset(points, *kept, context)


def subset(points: Points, rows: Indices, weights: Vector, context: Context) -> Points:
    return Points.of(rows_of(points.data, rows, context), context, weights, points.spherical)


def sample_of(points: Points, size: int, rng: np.random.Generator, context: Context) -> Points:
    """At most `size` of the rows that have weight, each as likely as any other, in their order."""
    rows = np.flatnonzero(points.weights)
    if len(rows) > size:
        rows = np.sort(rng.choice(rows, size, replace=False))
    return subset(points, rows, points.weights[rows], context)


def stages_of(
    points: Points, k: int, rng: np.random.Generator, context: Context
) -> Iterator[Points]:
    """Summaries of growing size, on which a slow loop can do most of its creeping."""
    size = max(8000, 200 * k)
    while size < points.n / 4:
        yield summarize(points, size, k, rng, context)
        size *= 12
