"""All shards as Lloyd's loop sees them, and the weighted summary that the search sees."""

import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np

from app.engine.arrays import Data, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.random import new_state
from app.engine.kmeans.partition import Partition
from app.engine.kmeans.summary import Sieve, rough_clustering
from app.engine.points import Points
from app.sources.shards import PointsPlan, Shard, Shards

SUMMARY_CELLS = 1 << 21  # The search passes over the summary many times, on one machine.
_LEAST_ROW_CELLS = 8  # A narrow row still costs its weight, label and bounds.
_ROWS_PER_CLUSTER = 30  # However wide the rows are, each cluster needs some in the summary.
_WORTH_SIFTING = 1.5  # Data within this many times the summary's size is kept whole.
_ROUGH_SIZE = 16_000  # The sieve needs only rough centres, which few rows give.


@dataclass(frozen=True)
class _Step:
    totals: Matrix
    checksums: list[int]  # of each shard's labels

    def __add__(self, later: _Step) -> _Step:
        return _Step(self.totals + later.totals, self.checksums + later.checksums)


def _step(points_plan: PointsPlan, centers: Matrix, shard: Shard, context: Context) -> _Step | None:
    """Count a shard's totals afresh, so that one which has lost its cache gives the same bits."""
    partition = shard.partition(points_plan, centers, context)
    if partition is None:
        return None
    labels = partition.labels
    counted = labels if points_plan.weight_column is None else labels[partition.points.weights > 0]
    return _Step(partition.recount().copy(), [zlib.crc32(counted.data)])


def _farthest(
    points_plan: PointsPlan, centers: Matrix, shard: Shard, context: Context
) -> tuple[Vector, Matrix] | None:
    partition = shard.partition(points_plan, centers, context)
    return None if partition is None else partition.farthest()


def _farther(first: tuple[Vector, Matrix], later: tuple[Vector, Matrix]) -> tuple[Vector, Matrix]:
    wins = later[0] > first[0]
    return np.where(wins, later[0], first[0]), np.where(wins[:, None], later[1], first[1])


class ShardedPartition:
    """Centres go out to the shards, and sums come back."""

    def __init__(
        self, shards: Shards, points_plan: PointsPlan, centers: Matrix, context: Context
    ) -> None:
        self._shards, self._points_plan, self._context = shards, points_plan, context
        self.spherical = points_plan.plan.metric == "cosine"
        self._checksums: list[int] = []
        self._passes = 0
        self.move_to(centers)

    def move_to(self, centers: Matrix) -> int:
        self._passes += 1
        with self._context.stage("iterating", 0, 0):  # the loop reports its own progress
            step = self._shards.map_reduce(
                partial(_step, self._points_plan, centers), f"pass {self._passes}"
            )
        moved = step.checksums != self._checksums
        self.centers, self.totals, self._checksums = centers, step.totals, step.checksums
        return int(moved)

    def recount(self) -> Matrix:
        return self.totals

    def farthest(self) -> tuple[Vector, Matrix]:
        with self._context.stage("iterating", 0, 0):
            function = partial(_farthest, self._points_plan, self.centers)
            return self._shards.map_reduce(function, "refilling", _farther)


def _sift(
    points_plan: PointsPlan, sieve: Sieve | None, seed: int, shard: Shard, context: Context
) -> list[tuple[Data, Vector]] | None:
    points = shard.loaded(points_plan, context)[1]
    if points is None:
        return None
    if sieve is None:
        return [(points.data, points.weights)]
    rough = Partition(points, sieve.centers, context)
    rng = np.random.default_rng([seed, shard.part.start])
    rows, weights = sieve.sift(points, rough.labels, rough.squared_distances(), new_state(rng))
    return [(points.data[rows], weights)]


def summarize_shards(
    shards: Shards,
    points_plan: PointsPlan,
    sample: Points,
    n_rows: int,
    k: int,
    seed: int,
    context: Context,
) -> Points:
    """Draw weighted rows from every shard, or take them all where that is not many more.

    The sieve is made on `sample`, whose weights add up to those of all rows. A far cluster that the
    sample missed is far from its rough centres too, and so is kept.
    """
    size = max(SUMMARY_CELLS // max(sample.width, _LEAST_ROW_CELLS), _ROWS_PER_CLUSTER * k)
    sieve = None
    if n_rows > _WORTH_SIFTING * size:
        state = new_state(np.random.default_rng(seed))
        rough = rough_clustering(sample, _ROUGH_SIZE, k, state, context)
        sieve = Sieve.of(rough.centers, rough.spread(), size)
    sifted = shards.map_reduce(partial(_sift, points_plan, sieve, seed), "summarising")
    rows, weights = zip(*sifted, strict=True)
    return Points.of(np.concatenate(rows), context, np.concatenate(weights), sample.spherical)
