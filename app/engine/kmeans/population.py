"""The loop that population searches share: breed, then keep the best that differ."""

from collections.abc import Callable, Sequence

import numpy as np

from app.engine.context import Context
from app.engine.kernels.breathing import Solution, step_work
from app.engine.kmeans.moves import Walker
from app.engine.points import Points

Recipe = Callable[[Walker], Solution]  # makes one child; all chance but the walker's is spent


def lifetime_work(summary: Points, k: int) -> float:
    """What the `genetic` and `immune` starts may spend."""
    return max(1.2e9, 2000 * step_work(summary.n, summary.width, k))


class Nursery:
    """Makes children on all threads, and counts the work."""

    def __init__(self, summary: Points, rng: np.random.Generator, context: Context) -> None:
        self.summary, self.rng, self.context = summary, rng, context
        self.work = 0.0

    def make(self, recipes: Sequence[Recipe]) -> list[Solution]:
        walkers = [Walker(self.summary, self.rng, self.context) for _ in recipes]
        children = self.context.map(lambda i: recipes[i](walkers[i]), range(len(recipes)))
        self.context.check()  # a walk that was cut short must not pass for a result
        self.work += sum(walker.work for walker in walkers)
        return children

    def evolve(
        self,
        founders: Sequence[Recipe],
        breed: Callable[[list[Solution]], Sequence[Recipe]],
        patience: int,
        budget: float,
        alike: float = 1e-9,
    ) -> Solution:
        """The best solution once `patience` generations have failed to better it.

        `breed` sees the population from best to worst.
        """
        population, stalled = _survivors(self.make(founders), len(founders), alike), 0
        while stalled < patience and self.work < budget and population[0].error > 0:
            self.context.report(self.work / budget)
            record = population[0].error
            children = self.make(breed(population))
            population = _survivors(population + children, len(founders), alike)
            stalled = 0 if population[0].error < record * (1 - 1e-7) else stalled + 1
        return population[0]


def _survivors(solutions: list[Solution], size: int, alike: float) -> list[Solution]:
    """Of solutions whose errors are within the share `alike`, only the better one lives."""
    kept: list[Solution] = []
    for solution in sorted(solutions, key=lambda solution: solution.error):
        if not kept or solution.error > kept[-1].error * (1 + alike):
            kept.append(solution)
    return kept[:size]
