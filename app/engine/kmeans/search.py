"""`init=auto`: the search for the global optimum. Its effort is counted in work, never in time.

Every effort is built on breathing k-means (Fritzke 2020). Solutions are crossed by pooling their
clusters and merging in pairs (Fränti 2000).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from app.engine.arrays import Matrix
from app.engine.context import Context
from app.engine.kernels.kmeans.descent import Solution, step_work
from app.engine.kmeans.line import optimum_on_line
from app.engine.kmeans.local_search import Breathing, search_locally
from app.engine.kmeans.nearest import nearest_centers
from app.engine.kmeans.partition import group_means
from app.engine.kmeans.population import LEAST_GAIN, ChildMaker, Population
from app.engine.kmeans.searcher import Searcher, lowest
from app.engine.kmeans.summary import summarize
from app.engine.points import Points

# Budgets are in work. Each trades time against the last fractions of a percent of the error.
_LEAST_BUDGET = 1.5e8
_MOST_BUDGET = 1.5e9  # for every effort but `best`
_BUDGET_STEPS = 60  # between those, a search may cost as much as this many steps on all rows,
_BUDGET_SUMMARIES = 4  # or on this many times the summary's rows, if that is fewer
_FAST_DIVISOR = 6  # `fast` gets this much less
_FOUNDER_DIVISOR = 8  # and so does each founder of a population
_BEST_BUDGET, _BEST_MULTIPLIER = 1e10, 8  # `best` gets this work or this many budgets, if more
_NEGLIGIBLE_WORK = 3e5  # nobody notices it, so small data gets fresh starts until it is spent

_HEAVY_STEP = 1e7  # past this, merging down from 2k or 3k centres would take seconds
_HEAVY_SURPLUS = 1.25  # so a start then has only this many times k
_FEW_CENTERS = 4  # so few have few arrangements, and a failed breath gets no second try
_SAME_OPTIMUM = 1e-5  # runs whose errors agree to this share have nothing to gain from a cross

# For `best`. Larger counts find rarer optima, and take longer.
_POPULATION = 24
_PATIENCE = 8  # generations without a gain
_CONFIRMATIONS = 3  # fresh populations in a row that must find nothing better
_MUTATION_DEPTH = 4  # the most centres that a mutation moves
_FINE_TOL = 1e-6  # members differ by little, so each must be near its optimum to be ranked

_STEP_WORK_PER_ROW = 4e4  # times `rows_per_center`, the most that a step on a summary should cost
_MOST_SHRINKAGE = 10  # even so, a summary keeps one in this many of its rows for each centre

# From these sizes on, the search among nearby clusters is several times as fast, and within about 1%.
_LOCAL_K, _LOCAL_WIDTH, _LOCAL_PRODUCTS = 200, 48, 1e9

# Rotating costs a product of all rows with all, which pays only for few rows of many columns.
_ROTATED_WIDTH = 256
_ROTATED_COLUMNS_PER_ROW = 3
_ROTATED_DIVISOR = 4  # steps are cheaper there, so this much less work buys as many
_ROTATED_PRECISION = 1e-6  # an error below this share of the rows' squares may be rounding


def _is_heavy(population: Population, k: int) -> bool:
    return step_work(population.summary.n, population.summary.width, k) > _HEAVY_STEP


def _fast(population: Population, k: int, budget: float) -> Solution:
    surplus = _HEAVY_SURPLUS if _is_heavy(population, k) else 2

    def run(searcher: Searcher) -> Solution:
        start = searcher.start(k, surplus)
        return searcher.breathing_search(start, patience=1, budget=budget / _FAST_DIVISOR)

    return population.make([run])[0]


def _standard(population: Population, k: int, budget: float) -> Solution:
    """Search from two unlike starts, then cross the results.

    The count is fixed, so threads change nothing.
    """
    patience = 2 if k > _FEW_CENTERS else 1

    def run(surplus: float, searcher: Searcher) -> Solution:
        start = searcher.start(k, surplus)
        return searcher.breathing_search(start, patience, budget, floor=_NEGLIGIBLE_WORK)

    heavy = _is_heavy(population, k)
    # Starts merged down from unlike counts of centres tend to reach unlike optima.
    surpluses = (_HEAVY_SURPLUS if heavy else 3, 1.5)
    runs = population.make([partial(run, surplus) for surplus in surpluses])
    if heavy or abs(runs[0].error - runs[1].error) <= _SAME_OPTIMUM * runs[0].error:
        return lowest(*runs)
    crossed = population.make([lambda searcher: searcher.merged(k, *runs, hartigan=True)])
    return lowest(*runs, *crossed)


def _best(population: Population, k: int, budget: float) -> Solution:
    """Run a genetic search whose crossover is a merge and whose mutation is a breath."""
    rng = population.rng

    def founder(surplus: float, searcher: Searcher) -> Solution:
        start = searcher.start(k, surplus)
        found = searcher.breathing_search(start, patience=1, budget=budget / _FOUNDER_DIVISOR)
        return searcher.refine(found.centers, tol=_FINE_TOL)

    def child(parents: list[Solution], depth: int, searcher: Searcher) -> Solution:
        crossed = searcher.merged(k, *parents, hartigan=True)
        mutated = searcher.breath(crossed, depth, by_merging=depth % 2 == 0, hartigan=True)
        return searcher.refine(lowest(crossed, mutated).centers, tol=_FINE_TOL)

    def breed(members: list[Solution]) -> list[ChildMaker]:
        pairs = rng.integers(len(members), size=(_POPULATION, 2))
        depths = rng.integers(1, min(k, _MUTATION_DEPTH) + 1, size=_POPULATION).tolist()
        return [
            partial(child, [members[a], members[b]], depth)
            for (a, b), depth in zip(pairs, depths, strict=True)
        ]

    # The founders start from k, 2k and 3k centres in turn, so that they differ.
    founders = [partial(founder, 1 + i % 3) for i in range(_POPULATION)]
    best, confirmed = _standard(population, k, budget), 0
    total = max(_BEST_BUDGET, _BEST_MULTIPLIER * budget)
    while confirmed < _CONFIRMATIONS and population.work < total:
        found = population.evolve(founders, breed, _PATIENCE, total)
        confirmed = 0 if found.error < best.error * (1 - LEAST_GAIN) else confirmed + 1
        best = lowest(best, found)
    return best


class Effort(NamedTuple):
    """A search, and the size of its summary. A larger one is truer to the data, and slower."""

    search: Callable[[Population, int, float], Solution]
    rows_per_center: int
    least_rows: int
    breathing: Breathing  # of the search among nearby clusters


EFFORTS = {
    "fast": Effort(_fast, 100, 4_000, Breathing(1.3, 1.1, 0.03, 10)),
    "standard": Effort(_standard, 250, 16_000, Breathing(2, 1.2, 0.001, 10)),
    "best": Effort(_best, 500, 40_000, Breathing(3, 1.15, -np.inf, 60)),
}


def summary_for(
    points: Points, k: int, effort: str, rng: np.random.Generator, context: Context
) -> Points:
    """Summarise the points in as many rows as this effort wants and can afford."""
    _, per_center, least, _ = EFFORTS[effort]
    wanted = max(per_center * k, least)
    affordable = int(per_center * _STEP_WORK_PER_ROW * 1000 / step_work(1000, points.width, k))
    size = max(min(wanted, affordable), per_center * k // _MOST_SHRINKAGE)
    return summarize(points, size, k, rng, context)


def search(
    points: Points, k: int, effort: str, rng: np.random.Generator, context: Context
) -> Matrix:
    """Find centres from which Lloyd's loop on all rows has little left to do."""
    if k == 1:
        return points.data[[points.weights.argmax()]].astype(np.float64)
    local = None
    if k >= _LOCAL_K and points.width >= _LOCAL_WIDTH and points.data.size * k >= _LOCAL_PRODUCTS:
        with context.stage("searching", 0, 0.3 if effort == "best" else 1), context.scope():
            local = search_locally(points, k, EFFORTS[effort].breathing, rng, context)
    if local is not None and effort != "best":
        return local
    found = _search_summary(points, k, effort, rng, context)
    if local is None:
        return found
    errors = [points.weights @ nearest_centers(points.data, c, context)[1] for c in (local, found)]
    return local if errors[0] <= errors[1] else found


def _search_summary(
    points: Points, k: int, effort: str, rng: np.random.Generator, context: Context
) -> Matrix:
    with context.stage("summarising", 0, 0.3):
        summary = summary_for(points, k, effort, rng, context)
    if points.width == 1 and not points.spherical:
        centers = optimum_on_line(summary.data[:, 0], summary.weights, k)
        if centers is not None:
            return centers
    share = min(1, _BUDGET_SUMMARIES * summary.n / points.n)
    budget = max(_LEAST_BUDGET, _BUDGET_STEPS * step_work(points.n, points.width, k) * share)
    if effort != "best":
        budget = min(budget, _MOST_BUDGET)
    run = EFFORTS[effort].search
    with context.stage("searching", 0.3, 1):
        very_wide = summary.width > max(_ROTATED_COLUMNS_PER_ROW * summary.n, _ROTATED_WIDTH)
        narrow = _rotated(summary, context) if very_wide else None
        if narrow is not None:
            found = run(Population(narrow, rng, context), k, budget / _ROTATED_DIVISOR)
            squares = (narrow.weights @ np.square(narrow.data)).sum()
            if found.weights.all() and found.error > _ROTATED_PRECISION * squares:
                return group_means(summary, found.labels[: summary.n], k)[0]
        return run(Population(summary, rng, context), k, budget).centers


def _rotated(points: Points, context: Context) -> Points | None:
    """Rotate the rows into as many columns as there are rows, keeping distances to about 9 digits.

    Return None where their products would overflow or underflow.
    """
    rows = points.data if points.spherical else points.data - points.shadow.origin
    products = rows @ rows.T
    products[np.diag_indices(points.n)] += 1e-12 * products.trace()  # so that Cholesky succeeds
    if not 1e-200 < products.trace() < 1e280:
        return None
    return Points.of(np.linalg.cholesky(products), context, points.weights, points.spherical)
