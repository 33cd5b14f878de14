"""An index of distinct rows that returns what float64 brute force would, ties included."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.engine.arrays import Data, Indices, LabelMatrix, Labels, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.distance.exact import MANHATTAN, METRICS
from app.engine.kernels.distance.lower_bounds import PACKED_FROM
from app.engine.kernels.neighbors.listing import nearest_rows
from app.engine.kernels.neighbors.search import CELL_PACKET, TREE_PACKET, find_neighbors
from app.engine.kernels.neighbors.shortlist import Search, either_precision
from app.engine.neighbors.leaves import IndexedRows, index_by_cells, index_by_tree
from app.engine.points import distinct_rows, shadow_of
from app.errors import Unusable

TREE_WIDTH = 12  # with more columns a box bounds too loosely to prune
_ROW_BYTES = 48  # besides the copies of its values, which are counted as they are made
_ENTRY_BYTES = 40  # of a neighbour in a block, and of what its user makes of it
# Queries are searched in blocks.
_BLOCK_ENTRIES = 1 << 17  # neighbours in a block's lists, which bounds its memory
_BLOCK_WORK = 3e7  # at most, so that progress and the time limit are checked often
_LEAST_BLOCK_WORK = 3e5  # a smaller block is not worth handing to a thread
_FEWEST_BLOCKS = 8  # where the work allows, so that threads share it evenly
# Ties lengthen the lists. A search that passes both limits is refused, before memory runs out.
_MOST_ENTRIES_PER_K = 40
_MOST_ENTRIES = 400_000_000
_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Neighbors:
    """Ragged lists for a block of queries, each from the nearest on."""

    queries: Indices
    starts: Indices  # of each query's list, then the end
    locations: Labels
    distances: Vector


class NeighborIndex:
    """A *location* is a distinct row. They are numbered in the index's own order."""

    def __init__(self, data: Data, metric: str, context: Context) -> None:
        self.metric = METRICS[metric]
        context.reserve(len(data) * _ROW_BYTES)
        copy_of, firsts = distinct_rows(data, context)
        build = index_by_tree if data.shape[1] <= TREE_WIDTH else index_by_cells
        self._indexed: IndexedRows = build(data, firsts, self.metric, context)
        self.locations: Data = self._indexed.data
        self.first_row: Indices = self._indexed.rows
        self.leaf_starts: Indices = self._indexed.leaves.rows  # Near locations lie in one leaf.
        self._rows = either_precision(self.locations)
        self._longest = float(self._indexed.shadow.rows[:, -1].max())
        renumbered = np.empty(len(firsts), np.int32)
        renumbered[copy_of[self.first_row]] = np.arange(len(firsts), dtype=np.int32)
        self.location_of: Labels = renumbered[copy_of]  # by row
        self.counts: Vector = np.bincount(self.location_of).astype(np.float64)

    def __len__(self) -> int:
        return len(self.locations)

    @property
    def query_work(self) -> float:
        """A cautious guess at one query's cost, apart from that of its list."""
        n, width = self.locations.shape
        scanned = min(n, 40 * 1.9**width) if width <= TREE_WIDTH else n
        return float(500 + scanned * (width + 4) / (30 if width < PACKED_FROM else 60))

    @property
    def least_query_work(self) -> float:
        """What a query costs however well the data prunes."""
        n, width = self.locations.shape
        return 200 if width <= TREE_WIDTH else 200 + math.sqrt(n) * width / 20

    def search[Value](
        self, queries: Data | None, k: int, context: Context, use: Callable[[Neighbors], Value]
    ) -> list[Value]:
        """Find each query's k nearest locations, and return `use` of each block of them.

        With no queries, the locations themselves are the queries. Only a few blocks exist at a
        time, so memory is whatever `use` keeps.
        """
        indexed, k = self._indexed, min(k, len(self))
        if queries is None:
            exact, shadow, homes = self.locations, indexed.shadow, indexed.homes()
            order = np.arange(len(self))
        else:
            dtype = np.promote_types(queries.dtype, self.locations.dtype)
            exact = np.ascontiguousarray(queries, dtype)
            if exact is not queries:
                context.counted(exact)
            packed = self.metric != MANHATTAN
            shadow = shadow_of(exact, indexed.shadow.origin, indexed.shadow.scale, context, packed)
            homes = indexed.homes_of(exact, shadow, context)
            order = np.argsort(homes, kind="stable")
        direct = self.metric == MANHATTAN or exact.shape[1] <= TREE_WIDTH
        search = Search(
            self._rows, either_precision(exact), self._longest, shadow, self.metric, direct, k
        )
        work = self.query_work + 40 * k
        even_share = max(len(order) / _FEWEST_BLOCKS, _LEAST_BLOCK_WORK / work)
        size = min(_BLOCK_ENTRIES // k, _BLOCK_WORK / work, even_share)
        # A few queries are better shared among threads than kept in one large packet.
        is_wide = indexed.centers is not None and len(order) >= 2 * CELL_PACKET
        packet = CELL_PACKET if is_wide else TREE_PACKET
        size = packet * math.ceil(max(size, 1) / packet)

        def block(start: int) -> Value:
            some = order[start : start + size]
            context.reserve(len(some) * k * _ENTRY_BYTES)
            most = len(some) * max(_MOST_ENTRIES_PER_K * k, _MOST_ENTRIES // len(order))
            found = find_neighbors(search, indexed.leaves, some, homes, most, context.signals)
            if found[0][-1] < 0:
                context.check()
                raise Unusable(
                    "too_many_ties",
                    "Rows have thousands of different neighbours at exactly the same distance, as "
                    "when most columns are categories. Add a numeric column, or use fewer categories.",
                )
            return use(Neighbors(some, *found))

        return context.map(block, range(0, len(order), size), len(order) * work, reports=True)

    @cached_property
    def _rows_by_location(self) -> tuple[Indices, Indices]:
        starts = np.append(0, np.cumsum(self.counts)).astype(np.int64)
        return starts, np.argsort(self.location_of, kind="stable")

    def nearest_rows(
        self, queries: Data, k: int, context: Context, own_rows: Indices | None = None
    ) -> tuple[LabelMatrix, Matrix]:
        """Find each query's k nearest rows and their distances. Of equally near rows, the earlier win.

        `own_rows` says which row each query is, to be left out. There must be k others.
        """
        rows, distances = (
            context.empty((len(queries), k), np.int32),
            context.empty((len(queries), k)),
        )
        by_location, own = self._rows_by_location, _NO_ROWS if own_rows is None else own_rows

        def collect(block: Neighbors) -> None:
            lists = block.queries, block.starts, block.locations, block.distances
            nearest_rows(*lists, *by_location, own, rows, distances)

        if k:
            self.search(queries, k + (own_rows is not None), context, collect)
        return rows, distances
