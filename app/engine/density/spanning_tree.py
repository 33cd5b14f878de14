"""The exact lightest spanning tree under mutual reachability (Campello, Moulavi and Sander 2013).

Most of its edges are in the rows' lists of neighbours. Only where a list cannot prove that is the
rest of the data searched.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.engine.arrays import LabelMatrix, Matrix, Vector
from app.engine.context import Context
from app.engine.kernels.density.boruvka import (
    NO_PARTNER,
    Boxes,
    Forest,
    join_components,
    mark_boxes,
    offer_listed,
    search_doubtful,
)
from app.engine.neighbors.index import NeighborIndex, Neighbors

TINY = 1e-160  # The distance of distinct rows may underflow.
_ROW_BYTES = 150
_WORTH_A_ROUND = 8  # With one component in so many sure of its edge, the others wait for them.


@dataclass(frozen=True)
class SpanningTree:
    """Over the locations of an index. Edges run from the lightest up."""

    ends: LabelMatrix
    reach: Vector
    core: Vector  # by location
    neighbors: LabelMatrix  # by location, the nearest others first
    lengths: Matrix

    @cached_property
    def log_lengths(self) -> Matrix:
        return np.log(np.maximum(self.lengths, TINY))

    @property
    def ranks(self) -> tuple[int, int]:
        """Those of a near neighbour and of the last."""
        return -(-self.lengths.shape[1] // 4), self.lengths.shape[1]

    @cached_property
    def growth(self) -> Vector:
        """By location, the log of how many times farther the one is than the other."""
        near, far = (np.maximum(self.lengths[:, rank - 1], TINY) for rank in self.ranks)
        return np.log(far) - np.log(near)


def spanning_tree(
    index: NeighborIndex, core_rank: int, listed: int, context: Context
) -> SpanningTree:
    """Span two or more locations. A core distance is that to the `core_rank`-th nearest other."""
    n = len(index)
    context.reserve(_ROW_BYTES * n)
    with context.stage("neighbours", 0, 0.6):
        neighbors, lengths = _lists(index, min(listed, n - 1), context)
    core = lengths[:, min(core_rank, n - 1) - 1].copy()
    forest = Forest(
        core=core,
        component=np.arange(n, dtype=np.int32),
        partner=np.full(n, NO_PARTNER, np.int32),
        reach=np.empty(n),
        length=np.zeros(n),
        floor=lengths[:, -1].copy(),
        limit=np.empty(n),
    )
    boxes, ends, weights = (
        _boxes(index, core, context),
        np.empty((n - 1, 2), np.int32),
        np.empty((n - 1, 2)),
    )
    n_edges = 0
    while n_edges < n - 1:
        waiting, left = offer_listed(forest, neighbors, lengths), n - n_edges
        if _WORTH_A_ROUND * (left - np.count_nonzero(waiting)) < left:
            # The others will find the edges of the component that would cost most to search.
            skipped = int(waiting.argmax())
            _search(index, forest, boxes, skipped, context)
            waiting = (np.arange(n) == skipped).astype(np.int32)
        context.check()
        n_edges = join_components(forest, waiting, ends, weights, n_edges)
    order = np.argsort(weights[:, 0] + 1j * weights[:, 1], kind="stable")
    return SpanningTree(ends[order], weights[order, 0], core, neighbors, lengths)


def _search(
    index: NeighborIndex, forest: Forest, boxes: Boxes, skipped: int, context: Context
) -> None:
    mark_boxes(boxes, forest.component)
    context.over_rows(
        lambda *rows: search_doubtful(
            index.locations, forest, boxes, skipped, context.signals, *rows
        ),
        len(index),
        index.query_work / 4,
    )


def _lists(index: NeighborIndex, count: int, context: Context) -> tuple[LabelMatrix, Matrix]:
    neighbors, lengths = (
        context.empty((len(index), count), np.int32),
        context.empty((len(index), count)),
    )

    def keep(found: Neighbors) -> None:
        places = found.starts[:-1, None] + np.arange(1, count + 1)  # The first is at distance 0.
        neighbors[found.queries] = found.locations[places]
        lengths[found.queries] = found.distances[places]

    index.search(None, count + 1, context, keep)
    return neighbors, lengths


def _boxes(index: NeighborIndex, core: Vector, context: Context) -> Boxes:
    """Bound the index's leaves, and runs of them, in float64."""
    rows, starts = index.locations, np.unique(index.leaf_starts)
    used = len(starts) - 1
    leaves = 1 << (used - 1).bit_length()
    columns = context.empty(rows.shape[::-1])
    columns[:] = rows.T

    def bounds(values: Matrix, pick: np.ufunc, vacant: float) -> Matrix:
        nodes = np.full((2 * leaves, len(values)), vacant)
        nodes[leaves : leaves + used] = pick.reduceat(values, starts[:-1], axis=1).T
        for level in reversed(range(leaves.bit_length() - 1)):
            children = nodes[2 << level : 4 << level]
            nodes[1 << level : 2 << level] = pick(children[::2], children[1::2])
        return nodes

    return Boxes(
        starts=np.pad(starts, (0, leaves - used), "edge"),
        low=bounds(columns, np.minimum, np.inf),
        high=bounds(columns, np.maximum, -np.inf),
        least_core=bounds(core[None], np.minimum, np.inf).ravel(),
        component=np.empty(2 * leaves, np.int32),
        columns=columns,
    )
