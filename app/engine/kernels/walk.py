"""One line of search, after Fritzke's breathing k-means (arXiv 2006.15666).

A breath adds centres where the error is high, lets them settle, takes away those that are missed
least, and settles again.
"""

import numpy as np

from app.engine.kernels.breathing import Problem, Solution, descend, drop, shrink, split
from app.engine.kernels.exact import copy_row
from app.engine.kernels.jit import Indices, kernel
from app.engine.kernels.seeding import scatter_centers

GLANCE = 3  # steps for centres that are about to be thinned out
MOST_STEPS = 200
ROUGH = 5e-3  # the tolerance of a descent that may yet be thrown away
_WORTHWHILE = 1e-4  # a breath that gains a smaller share of the error has failed


@kernel
def fresh_start(problem: Problem, k: int, surplus: float, state: Indices) -> Solution:
    """Scatter more centres than are wanted, then merge down to k."""
    data = problem.data
    count = min(int(k * surplus), len(data))
    centers = scatter_centers(data, problem.weights, problem.shadow, count, state)
    if len(centers) > k:
        wider = descend(problem, centers, GLANCE, ROUGH, False, np.inf)
        centers = shrink(problem, wider.centers, wider.weights, k)
    repeated = np.empty((k, data.shape[1]))  # in case there are fewer distinct rows than k
    for j in range(k):
        copy_row(centers, j % len(centers), repeated, j)
    return descend(problem, repeated, MOST_STEPS, ROUGH, False, np.inf)


@kernel
def breath(
    problem: Problem, best: Solution, depth: int, by_merging: bool, hartigan: bool, state: Indices
) -> Solution:
    """Dropping suits evenly spread rows and merging clumped ones, so searches use both."""
    k = len(best.centers)
    wider = descend(problem, split(problem, best, depth, state), GLANCE, ROUGH, False, np.inf)
    if by_merging:
        centers = shrink(problem, wider.centers, wider.weights, k)
    else:
        centers = drop(problem, wider.centers, k)
    return descend(problem, centers, MOST_STEPS, ROUGH, hartigan, best.error)


@kernel
def walk(
    problem: Problem, best: Solution, patience: int, budget: float, floor: float, state: Indices
) -> Solution:
    """Breathe ever less deeply as breaths fail, until the shallowest has or `budget` is spent.

    If that took less work than `floor`, the rest goes on fresh starts.
    """
    k, work, stop = len(best.centers), problem.work, problem.stop
    depth, failures, by_merging = min(max(5, k // 4), k), 0, False
    # With few rows to a cluster Lloyd's steps stick at once, and Hartigan's are cheap.
    hartigan = len(problem.data) < 40 * k
    while depth > 0 and work[0] < budget and best.error > 0 and not stop[0]:
        trial = breath(problem, best, depth, by_merging, hartigan, state)
        if trial.error > best.error * (1 - _WORTHWHILE):
            failures += 1
            by_merging = not by_merging
            if failures % patience == 0:
                depth = depth * 3 // 5
        if trial.error < best.error:
            best = trial
    best = trial = descend(problem, best.centers, MOST_STEPS, ROUGH / 5, True, np.inf)
    while work[0] < floor and not stop[0]:
        trial = fresh_start(problem, k, 1.0, state)
        trial = descend(problem, trial.centers, MOST_STEPS, ROUGH / 50, True, np.inf)
        if trial.error < best.error:
            best = trial
    return best
