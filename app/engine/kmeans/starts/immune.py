"""Clonal selection (de Castro and Von Zuben 2002): the better a solution, the more clones it gets
and the less they mutate. Near copies are suppressed, and newcomers keep arriving."""

from functools import partial

from app.engine.kernels.breathing import Solution
from app.engine.kernels.jit import Matrix
from app.engine.kmeans.moves import Walker
from app.engine.kmeans.population import Nursery, Recipe, lifetime_work
from app.engine.kmeans.starts.common import Task

_POPULATION = 6
_CLONES = 16  # of the best; the r-th best gets 1/r of that
_ALIKE = 1e-4


def immune(task: Task) -> Matrix:
    nursery = Nursery(task.summary(), task.rng, task.context)

    def newcomer(walker: Walker) -> Solution:
        return walker.refine(walker.start(task.k, 2).centers)

    def clone(parent: Solution, swaps: int, walker: Walker) -> Solution:
        return walker.refine(walker.swapped(parent, swaps), parent.error)

    def breed(population: list[Solution]) -> list[Recipe]:
        clones = [
            partial(clone, parent, min(rank, task.k))
            for rank, parent in enumerate(population, 1)
            for _ in range(_CLONES // rank)
        ]
        return [*clones, newcomer, newcomer]

    budget = lifetime_work(nursery.summary, task.k)
    return nursery.evolve([newcomer] * _POPULATION, breed, 8, budget, _ALIKE).centers
