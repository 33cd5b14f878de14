"""Parts of a source that keep what they have read, and a pass over all of them on this machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Protocol, cast

from app.engine.arrays import Matrix, Vector
from app.engine.context import Context
from app.engine.kmeans.partition import Partition
from app.engine.points import Points
from app.sources.files import Source, SourceTable
from app.tables.per_row import sample_weights
from app.tables.preparation.apply import Prepared, apply_plan
from app.tables.preparation.plan import Plan

_READING_FACTOR = 2  # A shard takes this many times its size while it is being read.


@dataclass(frozen=True)
class PointsPlan:
    """How rows become points."""

    plan: Plan
    weight_column: str | None

    def weights(self, prepared: Prepared) -> Vector | None:
        """Read the weights of the kept rows, if there is a column of them."""
        by_table_row = sample_weights(prepared.table, self.weight_column)
        return cast(Vector | None, prepared.select(by_table_row))

    def points(self, prepared: Prepared, context: Context) -> Points | None:
        """Make the points, or return None where every row was dropped."""
        if not len(prepared.matrix):
            return None
        spherical = self.plan.metric == "cosine"
        return Points.of(prepared.matrix, context, self.weights(prepared), spherical)


class Shard:
    """One part of a source.

    All that it keeps is a cache: a shard that is sent away or spilt reads its part again.
    """

    def __init__(self, part: Source, nbytes: int) -> None:
        self.part, self.nbytes = part, nbytes
        self.forget()

    def __reduce__(self) -> tuple[type, tuple[Source, int]]:
        return Shard, (self.part, self.nbytes)

    def __sizeof__(self) -> int:
        return self.nbytes

    def forget(self) -> None:
        self._table: SourceTable | None = None
        self._loaded: tuple[Prepared, Points | None] | None = None
        self._partition: Partition | None = None

    @property
    def table(self) -> SourceTable:
        if self._table is None:
            self._table = self.part.table()
        return self._table

    def under(self, plan: Plan, context: Context) -> Prepared:
        """Prepare the rows under a plan, without keeping the result."""
        return apply_plan(plan, self.table, context)

    def loaded(self, points_plan: PointsPlan, context: Context) -> tuple[Prepared, Points | None]:
        """Prepare the rows and their points once: a shard is only ever given one `PointsPlan`."""
        if self._loaded is None:
            prepared = self.under(points_plan.plan, context)
            self._loaded = prepared, points_plan.points(prepared, context)
        return self._loaded

    def partition(
        self, points_plan: PointsPlan, centers: Matrix, context: Context
    ) -> Partition | None:
        """Label the rows with their nearest centres.

        Labels never depend on the bounds that earlier centres left; only the time does.
        """
        points = self.loaded(points_plan, context)[1]
        if points is None:
            return None
        if self._partition is None:
            self._partition = Partition(points, centers, context)
        elif (self._partition.centers != centers).any():
            self._partition.move_to(centers)
        return self._partition


type ShardFunction[Value] = Callable[[Shard, Context], Value | None]
type Merge[Value] = Callable[[Value, Value], Value]


class Shards(Protocol):
    def map_reduce[Value](
        self, function: ShardFunction[Value], stage: str, merge: Merge[Value] = add
    ) -> Value:
        """Apply `function` to every shard, and merge in order within bundles, then across them."""


def merged[Value](results: Sequence[Value | None], merge: Merge[Value]) -> Value | None:
    """Merge in order the results that are not None."""
    present = [result for result in results if result is not None]
    return reduce(merge, present) if present else None


def reduce_bundle[Value](
    bundle: Sequence[Shard],
    function: ShardFunction[Value],
    merge: Merge[Value],
    keep: bool,
    context: Context,
) -> Value | None:
    """Merge `function` of each shard in turn. Without `keep`, each then frees its caches."""
    total = None
    for shard in bundle:
        context.check()
        total = merged([total, function(shard, context)], merge)
        if not keep:
            shard.forget()
    return total


class Streamed:
    """Shards on this machine.

    As many bundles as `room` holds stay in memory; the rest are read again in every pass.
    """

    def __init__(self, bundles: list[list[Shard]], keep: bool, room: int, context: Context) -> None:
        self._bundles, self._context = bundles, context
        thread_bytes = _READING_FACTOR * bundles[0][0].nbytes
        bundle_bytes = sum(shard.nbytes for shard in bundles[0])
        self._threads = max(min(context.threads, len(bundles), room // thread_bytes), 1)
        spare = max(room - self._threads * thread_bytes, 0)
        self._held = min(spare // bundle_bytes, len(bundles)) if keep else 0
        # The work on a shard reserves what it makes of the rows that were read.
        context.reserve(self._threads * bundles[0][0].nbytes + self._held * bundle_bytes)

    def map_reduce[Value](
        self, function: ShardFunction[Value], stage: str, merge: Merge[Value] = add
    ) -> Value:
        def run(at: int) -> Value | None:
            return reduce_bundle(self._bundles[at], function, merge, at < self._held, self._context)

        total: Any = None
        count = len(self._bundles)
        for first in self._context.steps(range(0, count, self._threads), stage):
            with self._context.stage(stage, 0, 0):  # a shard's own progress is not the pass's
                results = self._context.map(run, range(first, min(first + self._threads, count)))
            total = merged([total, *results], merge)
        return cast(Value, total)
