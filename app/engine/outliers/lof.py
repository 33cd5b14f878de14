"""The local outlier factor (Breunig et al. 2000), exact under ties and duplicates."""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.arrays import Data, Indices, LabelMatrix, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.neighbors.lof import list_distances, neighborhood_means, neighborhoods
from app.engine.neighbors.index import NeighborIndex, Neighbors

_NONE = np.empty(0)
_MOST_DISTANCES = 1 << 25  # past this many, narrow rows are measured again rather than remembered
_REMEASURED_WIDTH = 16  # with more columns, measuring again costs too much time


@dataclass(frozen=True)
class Densities:
    """By location, a column for each k."""

    ks: Indices
    k_distance: Matrix
    density: Matrix  # local reachability density
    knows_own_rows: bool = True  # A query that equals a training row gets that row's score.


def fit_lof(index: NeighborIndex, ks: Indices, context: Context) -> tuple[Densities, Vector]:
    """Compute the densities, and each location's largest factor over the ks."""
    k_distance, density, factors = (context.empty((len(index), len(ks))) for _ in range(3))
    remeasure = (
        len(index) * ks[-1] > _MOST_DISTANCES and index.locations.shape[1] <= _REMEASURED_WIDTH
    )

    def measure(block: Neighbors) -> tuple[Neighbors, LabelMatrix]:
        k_distance[block.queries], sizes = neighborhoods(block.starts, block.distances, ks)
        if len(block.locations) > 2 * len(block.queries) * (ks[-1] + 1):  # Ties lengthen the lists.
            context.counted(block.locations)
            context.counted(block.distances)
        if remeasure:
            block = replace(block, distances=_NONE)
        return block, sizes

    def find_density(kept: tuple[Neighbors, LabelMatrix]) -> None:
        block, sizes = kept
        distances = block.distances
        if remeasure:
            distances = list_distances(
                index.locations, block.queries, block.starts, block.locations, index.metric
            )
        density[block.queries] = 1 / neighborhood_means(
            block.starts,
            block.locations,
            distances,
            sizes,
            index.counts,
            k_distance,
            np.ones(len(sizes)),
        )

    def find_factor(kept: tuple[Neighbors, LabelMatrix]) -> None:
        block, sizes = kept
        factors[block.queries] = neighborhood_means(
            block.starts, block.locations, _NONE, sizes, index.counts, density, np.ones(len(sizes))
        )

    bytes_per_entry = 5 if remeasure else 13
    list_bytes = len(index) * (int(ks[-1]) + 8) * bytes_per_entry
    context.reserve(list_bytes + factors.nbytes)
    with context.stage("searching", 0.1, 0.85):
        blocks = index.search(None, int(ks[-1]) + 1, context, measure)
    for step in (find_density, find_factor):
        context.map(step, blocks, 2.0 * len(index) * ks.sum())
    return Densities(ks, k_distance, density), (factors / density).max(axis=1)


def score_lof(index: NeighborIndex, fitted: Densities, queries: Data, context: Context) -> Vector:
    """Compute the factors of new rows, which change nothing of what was fitted."""
    scores = np.empty(len(queries))

    def score(block: Neighbors) -> None:
        _, sizes = neighborhoods(block.starts, block.distances, fitted.ks)
        lists = block.starts, block.locations
        own = (block.distances[block.starts[:-1]] == 0) * float(fitted.knows_own_rows)
        reach = neighborhood_means(
            *lists, block.distances, sizes, index.counts, fitted.k_distance, own
        )
        around = neighborhood_means(*lists, _NONE, sizes, index.counts, fitted.density, own)
        scores[block.queries] = (around * reach).max(axis=1)

    index.search(queries, int(fitted.ks[-1]) + 1, context, score)
    return scores


def k_distances(
    index: NeighborIndex, queries: Data | None, ks: Indices, context: Context
) -> Vector:
    """Measure each query's distance to its k-th other location, for the last k."""
    scores = np.empty(len(index if queries is None else queries))

    def measure(block: Neighbors) -> None:
        scores[block.queries] = neighborhoods(block.starts, block.distances, ks)[0][:, -1]

    index.search(queries, int(ks[-1]) + 1, context, measure)
    return scores
