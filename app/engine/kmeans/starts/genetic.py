"""A genetic algorithm: tournaments, crossover by pairwise merging (Fränti 2000), random swaps."""

from functools import partial

from app.engine.kernels.breathing import Solution
from app.engine.kernels.jit import Matrix
from app.engine.kmeans.moves import Walker
from app.engine.kmeans.population import Nursery, Recipe, lifetime_work
from app.engine.kmeans.starts.common import Task

_POPULATION = 16
_MUTATION = 0.3


def genetic(task: Task) -> Matrix:
    nursery, rng = Nursery(task.summary(), task.rng, task.context), task.rng

    def child(parents: list[Solution], mutates: bool, walker: Walker) -> Solution:
        crossed = walker.merged(task.k, *parents)
        return walker.refine(walker.swapped(crossed, 1) if mutates else crossed.centers)

    def breed(population: list[Solution]) -> list[Recipe]:
        winners = rng.integers(len(population), size=(_POPULATION, 2, 2)).min(axis=2)
        return [
            partial(child, [population[a], population[b]], rng.random() < _MUTATION)
            for a, b in winners
        ]

    founders = [lambda walker: walker.start(task.k, 1)] * _POPULATION
    return nursery.evolve(founders, breed, 6, lifetime_work(nursery.summary, task.k)).centers
