"""k-means with limits on each cluster's size (Bradley, Bennett and Demiriz 2000).

Each step finds the cheapest assignment within the limits, exactly. Prices carried from step to step
leave only the rows near a border to be decided.
"""

import math
from functools import partial

import numpy as np

from app.engine.arrays import Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.distance.columns import as_columns
from app.engine.kernels.distance.exact import own_distances
from app.engine.kernels.kmeans.transport import balance, cheapest
from app.engine.kmeans.clustering import Centers, Clustering, FitSettings
from app.engine.kmeans.lloyd import Stopping
from app.engine.kmeans.nearest import squared_distances
from app.engine.kmeans.partition import Spread, group_means
from app.engine.kmeans.searcher import Searcher
from app.engine.kmeans.starts.common import FitSetup
from app.engine.kmeans.summary import sample_of, summarize
from app.engine.points import Points, rows_of
from app.limits import check_result

# Further starts are tried briefly on a sample. More of them, or of its rows, trade time for error.
_STARTS = 12
_MANY_CENTERS = 50  # past this a trial is costly, and there is one further start
_TRIAL = Stopping(max_iter=40, tol=1e-3)
_SAMPLE_ROWS_PER_CENTER = 150
_SAMPLE_GROWTH = 7  # faster growth means fewer samples, but poorer prices for each

# The solver sees only the rows nearest a border. Too few cost a retry, and too many cost time.
_ROWS_PER_MISPLACED, _ROWS_PER_CLUSTER = 8, 20
_RETRY_GROWTH = 4


def assign_within(
    points: Points, centers: Matrix, prices: Vector, sizes: tuple[int, int], context: Context
) -> Labels:
    """Label the rows at the least cost that keeps every cluster within `sizes`.

    This updates `prices`, of which the last is the solver's own and stays 0.
    """
    n, k = points.n, len(centers)
    columns = as_columns(centers)
    labels, margins, count = np.empty(n, np.int32), np.empty(n), 0
    while True:
        context.over_rows(
            lambda *rows: cheapest(
                points.data, points.weights, columns, prices, labels, margins, *rows
            ),
            n,
            k * (points.width / 4 + 2),
        )
        held = np.bincount(labels, minlength=k)
        wanted = held.clip(*sizes)
        wanted[prices[:k] < 0] = sizes[0]
        wanted[prices[:k] > 0] = sizes[1]
        misplaced = int(np.abs(held - wanted).sum())
        count = max(_RETRY_GROWTH * count, _ROWS_PER_MISPLACED * misplaced + _ROWS_PER_CLUSTER * k)
        check_result(min(count, n), k, "max_size")
        if count < n:
            safe_margin = float(np.partition(margins, count)[count])
            rows = np.flatnonzero(margins < safe_margin)
        else:
            safe_margin, rows = math.inf, np.arange(n)
        rows = rows[np.argsort(margins[rows], kind="stable")]
        costs = squared_distances(rows_of(points.data, rows, context), centers, context)
        costs *= points.weights[rows, None]
        moved, trial = labels[rows], prices.copy()
        with context.scope():
            context.reserve(12 * k * k)  # for its graph
            fits = balance(costs, moved, margins[rows], held, trial, *sizes, context.signals)
        context.check()
        if fits:
            change = float(np.ptp((trial - prices)[:k]))
            prices[:] = trial - trial[k]
            if change <= safe_margin:  # so no other row would rather move
                labels[rows] = moved
                return labels


def _iterate(
    points: Points,
    centers: Matrix,
    prices: Vector,
    sizes: tuple[int, int],
    stopping: Stopping,
    context: Context,
) -> Clustering:
    labels, iteration, settled = assign_within(points, centers, prices, sizes, context), 0, False
    squared = np.empty(points.n)
    while True:
        context.over_rows(
            partial(own_distances, points.data, centers, labels, squared), points.n, points.width
        )
        error = float(squared @ points.weights)
        settled = settled or (iteration > 0 and error <= (stopping.max_inertia or 0))
        if settled or iteration == stopping.max_iter:
            spread = Spread.of(labels, squared, points.weights, len(centers))
            return Clustering(Centers(centers), labels, spread, iteration, settled, error)
        means, weights = group_means(points, labels, len(centers), centers)
        shift, centers, iteration = float(np.square(means - centers).sum()), means, iteration + 1
        labels, before = assign_within(points, centers, prices, sizes, context), labels
        settled = bool(shift < stopping.tol * error / weights.sum() or (labels == before).all())


def run_limited(
    setup: FitSetup, centers: Matrix, settings: FitSettings, sizes: tuple[int, int]
) -> Clustering:
    """Run k-means within the size limits, on growing samples and then on all rows."""
    points, k, rng, context = setup.points, setup.k, setup.rng, setup.context

    def scaled(sample: Points) -> tuple[int, int]:
        share = sample.n / points.n
        fewest = min(max(round(sizes[0] * share), 1), sample.n // k)
        most = max(round(sizes[1] * share), -(-sample.n // k))
        return fewest, most

    def try_start(start: Matrix) -> Clustering:
        return _iterate(sample, start, np.zeros(k + 1), scaled(sample), _TRIAL, context)

    prices, size = np.zeros(k + 1), _SAMPLE_ROWS_PER_CENTER * k
    sample = sample_of(points, size, rng, context) if size < points.n else points
    if isinstance(settings.start, str) and settings.start == "auto" and settings.stopping.max_iter:
        # The best clustering without limits need not lead to the best with them.
        exact = summarize(sample, sample.n, k, rng, context)
        starts = [centers]
        for _ in range(_STARTS if k <= _MANY_CENTERS else 1):
            starts.append(Searcher(exact, rng, context).start(k, surplus=1).centers)
        runs = context.map(try_start, starts)
        centers = min(runs, key=lambda run: run.objective).centers
    while size < points.n / 2:  # each sample finds the prices for the next
        sample = sample_of(points, size, rng, context)
        run = _iterate(sample, centers, prices, scaled(sample), settings.stopping, context)
        centers = run.centers
        size *= _SAMPLE_GROWTH
    return _iterate(points, centers, prices, sizes, settings.stopping, context)
