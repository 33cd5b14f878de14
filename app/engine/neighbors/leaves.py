"""The two ways to lay rows out in leaves: a k-d tree, and k-means cells."""

import math
from dataclasses import dataclass

import numpy as np

from app.engine.arrays import Cube32, Data, Indices, Labels, Matrix
from app.engine.context import Context
from app.engine.kernels.distance.exact import EUCLIDEAN, MANHATTAN, paired_distances
from app.engine.kernels.distance.lower_bounds import Shadow, blank_panels
from app.engine.kernels.jit import with_numpy
from app.engine.kernels.neighbors.kd_tree import fill_leaves, find_leaves, split_nodes
from app.engine.kernels.neighbors.search import Leaves
from app.engine.kernels.simd.types import LANES
from app.engine.kmeans.nearest import nearest_centers
from app.engine.kmeans.partition import Partition
from app.engine.kmeans.searcher import Searcher
from app.engine.points import Points, frame_of, rows_of, shadow_of, taken_rows

# Smaller leaves prune more rows, but there are more of them to test.
_ROWS_PER_CELL = 128
_PANELS_PER_LEAF = 5
_PARALLEL_LEVELS = 3  # these are split a level at a time, which leaves eight subtrees to share
_PARALLEL_ROWS = 10_000  # a smaller tree is not worth sharing among threads
# Cells need only be rough, since they decide how long a search takes and never what it finds.
_SAMPLE_PER_CELL = 12
_CELL_STEPS = 2
_RUN_VALUES = 1 << 12  # a run of panels this large stays in the level 1 cache


@dataclass(frozen=True)
class IndexedRows:
    rows: Indices  # the distinct rows, leaf by leaf
    data: Data  # in that order
    shadow: Shadow
    leaves: Leaves
    centers: Matrix | None  # of cells

    def homes(self) -> Labels:
        """List the leaf of each indexed row."""
        sizes = np.diff(self.leaves.rows)
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)

    def homes_of(self, queries: Data, shadow: Shadow, context: Context) -> Labels:
        """Find the leaf in which each query's search begins."""
        if self.centers is None:
            return find_leaves(shadow.rows, self.leaves.split_column, self.leaves.split_at)
        return nearest_centers(queries, self.centers, context)[0]


def index_by_tree(data: Data, distinct: Indices, metric: int, context: Context) -> IndexedRows:
    """Lay the distinct rows out in the leaves of a balanced k-d tree (Bentley 1975)."""
    n, width = len(distinct), data.shape[1]
    whole = shadow_of(data, *frame_of(data), context)
    panels = -(-n // LANES)
    depth = max(math.ceil(math.log2(panels / _PANELS_PER_LEAF)), 0)
    leaf_panels = (np.arange((1 << depth) + 1) * panels) >> depth
    leaf_rows = np.minimum(leaf_panels * LANES, n)
    keys = distinct.copy()
    columns = np.zeros(1 << depth, np.int32)
    cuts = np.zeros(1 << depth, np.float32)

    def split_from(level: int, levels: int) -> None:
        context.map(
            lambda node: split_nodes(whole.rows, keys, leaf_rows, columns, cuts, node, levels),
            range(1 << level, 2 << level),
        )

    top = min(depth, _PARALLEL_LEVELS) if n > _PARALLEL_ROWS else 0
    for level in range(top):
        split_from(level, 1)
    split_from(top, depth - top)
    keys &= 0xFFFFFFFF  # the low half of a key is its row
    shadow = whole._replace(rows=taken_rows(whole.rows, keys, context))
    boxes = np.zeros((2 << depth, 2, width), np.float32)
    filled = _panels(shadow, leaf_rows, leaf_panels, boxes, context)
    for level in reversed(range(depth)):
        left, right = boxes[2 << level : 4 << level : 2], boxes[(2 << level) + 1 : 4 << level : 2]
        boxes[1 << level : 2 << level, 0] = np.minimum(left[:, 0], right[:, 0])
        boxes[1 << level : 2 << level, 1] = np.maximum(left[:, 1], right[:, 1])
    leaves = Leaves(
        rows=leaf_rows,
        panels=leaf_panels,
        columns=filled,
        boxes=boxes,
        split_column=columns,
        split_at=cuts,
        centers=shadow,
        radii=np.empty(0, np.float32),
        run=_PANELS_PER_LEAF,
    )
    return IndexedRows(keys, taken_rows(data, keys, context), shadow, leaves, None)


def index_by_cells(data: Data, distinct: Indices, metric: int, context: Context) -> IndexedRows:
    """Lay the distinct rows out in k-means cells, each with its radius (Wang 2012)."""
    n = len(distinct)
    count = int(min(n / _ROWS_PER_CELL, 2 * math.sqrt(n))) + 1
    rng = np.random.default_rng(0)  # no result depends on the cells, so any seed serves
    drawn = rng.choice(distinct, min(n, _SAMPLE_PER_CELL * count), replace=False)
    sample = Points.of(rows_of(data, drawn, context), context)
    centers = Searcher(sample, rng, context).scattered(count, _CELL_STEPS).centers
    points = Points.of(data, context)
    labels = Partition(points, centers, context).labels[distinct]
    sizes = np.bincount(labels, minlength=len(centers))
    order = distinct[np.argsort(labels.astype(np.int16), kind="stable")]
    centers, sizes = centers[sizes > 0], sizes[sizes > 0]
    exact, packed, shadow = taken_rows(data, order, context), metric != MANHATTAN, points.shadow
    if packed:
        shadow = shadow._replace(rows=taken_rows(shadow.rows, order, context))
    else:
        shadow = shadow_of(exact, shadow.origin, shadow.scale, context, packed)
    del points
    leaf_rows, leaf_panels = (np.append(0, np.cumsum(size)) for size in (sizes, -(-sizes // LANES)))
    homes, gaps = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes), np.empty(n)
    measure = EUCLIDEAN if packed else MANHATTAN
    context.over_rows(
        lambda *rows: paired_distances(exact, centers, homes, measure, gaps, *rows),
        n,
        data.shape[1] / 2,
    )
    largest_radius = 2.0**120 / shadow.scale  # still finite in float32, once scaled
    radii = np.minimum(np.maximum.reduceat(gaps, leaf_rows[:-1]), largest_radius) * shadow.scale
    no_boxes = np.empty((0, 2, 0), np.float32)
    leaves = Leaves(
        rows=leaf_rows,
        panels=leaf_panels,
        columns=_panels(shadow, leaf_rows, leaf_panels, no_boxes, context),
        boxes=no_boxes,
        split_column=np.empty(0, np.int32),
        split_at=np.empty(0, np.float32),
        centers=shadow_of(centers, shadow.origin, shadow.scale, context, packed),
        radii=radii.astype(np.float32),
        run=max(_RUN_VALUES // shadow.rows.shape[1] // LANES, 1),
    )
    return IndexedRows(order, exact, shadow, leaves, centers)


def _panels(
    shadow: Shadow, leaf_rows: Indices, leaf_panels: Indices, boxes: Cube32, context: Context
) -> Cube32:
    panels = context.counted(with_numpy(blank_panels)(int(leaf_panels[-1]), shadow.rows.shape[1]))
    leaves = len(leaf_rows) - 1
    context.over_rows(
        lambda *some: fill_leaves(shadow.rows, leaf_rows, leaf_panels, panels, boxes, *some),
        leaves,
        2 * shadow.rows.size / leaves,
    )
    return np.asarray(panels)
