"""The moves that the searches are made of, after Fritzke's breathing k-means (arXiv 2006.15666).

A breath adds centres where the error is high, lets them settle, takes away those that are missed
least, and settles again.
"""

import math

import numpy as np

from app.engine.context import Context
from app.engine.kernels.breathing import Problem, Solution, descend, drop, shrink, split
from app.engine.kernels.chance import new_state
from app.engine.kernels.jit import Matrix
from app.engine.kernels.seeding import scatter_centers
from app.engine.points import Points

_GLANCE = 3  # steps for centres that are about to be thinned out
_MOST_STEPS = 200
_WORTHWHILE = 1e-4  # a breath that gains a smaller share of the error has failed
_CALL_WORK = 15_000


def step_work(n: int, width: int, k: int) -> float:
    """What one assignment step costs on average, pruned as it is in a descent."""
    return n * (4 + -(-k // 16) * (2 + width / 10)) + k * (width + 20) * 4


class Walker:
    """One line of search on a summary, with its own random numbers and its own count of work."""

    def __init__(self, summary: Points, rng: np.random.Generator, context: Context) -> None:
        self.problem = Problem(
            summary.data, summary.weights, summary.shadow, summary.spherical, context.stop
        )
        self.work = 0.0
        self._state = new_state(rng)
        self._context = context

    def settle(
        self,
        centers: Matrix,
        steps: int = _MOST_STEPS,
        tol: float = 5e-3,
        hartigan: bool = False,
        goal: float = math.inf,
    ) -> Solution:
        solution = descend(self.problem, centers, steps, tol, hartigan, goal)
        self._context.check()
        n, width = self.problem.data.shape
        self.work += _CALL_WORK + (solution.steps + 3) * step_work(n, width, len(centers))
        return solution

    def polish(self, solution: Solution, tol: float = 1e-4) -> Solution:
        return self.settle(solution.centers, tol=tol, hartigan=True)

    def start(self, k: int, surplus: float) -> Solution:
        """Scatter more centres than are wanted, then merge down to k."""
        data, weights, shadow, _, _ = self.problem
        centers = scatter_centers(
            data, weights, shadow, min(int(k * surplus), len(data)), self._state
        )
        if len(centers) > k:
            return self.merged(k, self.settle(centers, _GLANCE))
        return self.settle(np.resize(centers, (k, data.shape[1])))

    def merged(self, k: int, *solutions: Solution, hartigan: bool = False) -> Solution:
        """Pool the solutions' clusters and merge them down to k."""
        centers = np.concatenate([solution.centers for solution in solutions])
        weights = np.concatenate([solution.weights for solution in solutions])
        return self.settle(shrink(self.problem, centers, weights, k), hartigan=hartigan)

    def grown(self, solution: Solution, count: int, steps: int = _GLANCE) -> Solution:
        return self.settle(split(self.problem, solution, count, self._state), steps)

    def breath(self, solution: Solution, depth: int, by_merging: bool, hartigan: bool) -> Solution:
        """Dropping suits evenly spread rows and merging clumped ones, so searches use both."""
        k, wider = len(solution.centers), self.grown(solution, depth)
        if by_merging:
            centers = shrink(self.problem, wider.centers, wider.weights, k)
        else:
            centers = drop(self.problem, wider.centers, k)
        return self.settle(centers, hartigan=hartigan, goal=solution.error)

    def breathe(self, best: Solution, patience: int, budget: float) -> Solution:
        """Breathe ever less deeply as breaths fail, until the shallowest has or the work is spent."""
        k = len(best.centers)
        depth, failures, by_merging = min(max(5, k // 4), k), 0, False
        # With few rows to a cluster Lloyd's steps stick at once, and Hartigan's are cheap.
        hartigan = len(self.problem.data) < 40 * k
        while depth > 0 and self.work < budget and best.error > 0:
            trial = self.breath(best, depth, by_merging, hartigan)
            if trial.error > best.error * (1 - _WORTHWHILE):
                failures += 1
                by_merging = not by_merging
                if failures % patience == 0:
                    depth = depth * 3 // 5
            best = lowest(best, trial)
        return best


def lowest(*solutions: Solution) -> Solution:
    return min(solutions, key=lambda solution: solution.error)
