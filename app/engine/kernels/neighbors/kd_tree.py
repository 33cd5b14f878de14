"""Building a balanced k-d tree (Bentley 1975) over shadow rows.

Node 1 is the root, and node i has children 2i and 2i + 1. Every leaf is at the same depth, and all
but the last hold a whole number of panels.
"""

import numpy as np

from app.engine.arrays import Cube32, Indices, Labels, Matrix32, Vector32
from app.engine.kernels.distance.lower_bounds import fill_panel
from app.engine.kernels.jit import as_index, helper, kernel
from app.engine.kernels.simd.ops import item
from app.engine.kernels.simd.types import LANES

_SAMPLE = 24  # rows from which a node's widest column is judged; a poor choice costs only speed


@helper
def _select(keys: Indices, start: int, stop: int, rank: int) -> None:
    """Partition distinct keys so that the one at `rank` is in its sorted place."""
    while stop - start > 1:
        size = stop - start
        a, b, c = keys[start + size // 4], keys[start + size // 2], keys[start + 3 * size // 4]
        pivot = max(min(a, b), min(max(a, b), c), min(keys[start], keys[stop - 1]) + 1)
        low = np.uint64(start)
        for at in range(start, stop):  # Lomuto's scheme, without a branch
            key = item(keys, at)
            keys[np.uint64(at)] = keys[low]
            keys[low] = key
            low += np.uint64(key < pivot)
        if as_index(low) == rank:
            return
        start, stop = (start, as_index(low)) if rank < as_index(low) else (as_index(low), stop)


@helper
def _widest_column(rows: Matrix32, keys: Indices, start: int, stop: int) -> int:
    widest, most = 0, -1.0
    for t in range(rows.shape[1] - 1):
        origin = rows[keys[start] & 0xFFFFFFFF, t]
        count = first = second = 0.0
        for at in range(start, stop, (stop - start) // _SAMPLE + 1):
            row = item(keys, at) & 0xFFFFFFFF
            value = np.float64(item(rows, row * rows.shape[1] + t) - origin)
            count, first, second = count + 1, first + value, second + value * value
        if second - first * first / count > most:
            widest, most = t, second - first * first / count
    return widest


@kernel
def split_nodes(
    rows: Matrix32,
    keys: Indices,
    leaf_rows: Indices,
    columns: Labels,
    cuts: Vector32,
    root: int,
    levels: int,
) -> None:
    """Split `root` and the nodes below it, `levels` deep. The low half of a key is its row."""
    leaves = len(leaf_rows) - 1
    for level in range(levels):
        for node in range(root << level, (root + 1) << level):
            first, last = node, node + 1
            while first < leaves:
                first, last = 2 * first, 2 * last
            start, stop = leaf_rows[first - leaves], leaf_rows[last - leaves]
            middle = leaf_rows[(first + last) // 2 - leaves]
            column = columns[node] = _widest_column(rows, keys, start, stop)
            for at in range(start, stop):
                row = item(keys, at) & 0xFFFFFFFF
                bits = np.int64(np.float32(item(rows, row * rows.shape[1] + column)).view(np.int32))
                sortable = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # sorts as the float does
                keys[np.uint64(at)] = (sortable << 32) | row
            _select(keys, start, stop, middle)
            cuts[node] = rows[keys[middle:stop].min() & 0xFFFFFFFF, column]


@kernel
def fill_leaves(
    rows: Matrix32,
    leaf_rows: Indices,
    leaf_panels: Indices,
    panels: Cube32,
    boxes: Cube32,
    start: int,
    stop: int,
) -> None:
    """Lay the rows of these leaves into panels and, if there are boxes, bound each leaf."""
    leaves, starts = len(leaf_rows) - 1, np.empty(LANES, np.int64)
    for leaf in range(start, stop):
        first, last = leaf_rows[leaf], leaf_rows[leaf + 1]
        for row in range(first, last, LANES):
            for lane in range(LANES):  # Spare lanes repeat the last row, and are never offered.
                starts[lane] = min(row + lane, last - 1) * rows.shape[1]
            fill_panel(rows, starts, panels, leaf_panels[leaf] + (row - first) // LANES)
        for t in range(boxes.shape[2]):
            low = high = rows[first, t]
            for row in range(first, last):
                value = item(rows, row * rows.shape[1] + t)
                low, high = min(low, value), max(high, value)
            boxes[leaves + leaf, 0, t], boxes[leaves + leaf, 1, t] = low, high


@kernel
def find_leaves(rows: Matrix32, columns: Labels, cuts: Vector32) -> Labels:
    """Find the leaf in which each row would lie."""
    found = np.empty(len(rows), np.int32)
    for i in range(len(rows)):
        node = 1
        while node < len(cuts):
            value = item(rows, i * rows.shape[1] + item(columns, node))
            node = 2 * node + (value >= item(cuts, node))  # a branch would often be mispredicted
        found[i] = node - len(cuts)
    return found
