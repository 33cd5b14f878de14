"""The exact k nearest neighbours of queries, a packet at a time.

The rows lie in leaves. With few columns the leaves are those of a k-d tree, pruned by their boxes
(Friedman, Bentley and Finkel 1977). With many they are k-means cells, pruned by their radii (Wang
2012), which at worst is blocked brute force.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import Bytes, Cube32, Indices, Labels, Matrix32, Vector, Vector32
from app.engine.kernels.distance.exact import MANHATTAN
from app.engine.kernels.distance.lower_bounds import Four, Shadow, blank_panels, place, score_four
from app.engine.kernels.jit import as_index, helper, inline, kernel
from app.engine.kernels.neighbors.shortlist import (
    OPEN,
    Search,
    Shortlists,
    new_shortlists,
    sort_exactly,
    thin,
    thin_exactly,
)
from app.engine.kernels.signals import must_stop
from app.engine.kernels.simd.bits import append_lanes, append_values
from app.engine.kernels.simd.ops import (
    Lanes,
    at_most,
    item,
    load,
    lowest_bit,
    magnitude,
    maximum,
    multiply_add,
    prefetch,
    root,
    splat,
    store,
)
from app.engine.kernels.simd.types import LANES

# Longer shortlists are thinned less often, but their stale limits let more rows in.
_SPARE_ROOM = 96  # entries in a new shortlist, beyond twice k
_THINNING_SLACK = 8  # entries beyond one and a half times k, at which a list is thinned
_ROOM_GROWTH = 4  # after ties overflow a list; steep, since each overflow repeats a search
# Queries in a packet. Cells are often read whole, so as many share the reading as a mask has bits.
TREE_PACKET, CELL_PACKET = LANES, 4 * LANES
_STACK_SIZE = 64  # more than the depth of any tree


class Leaves(NamedTuple):
    rows: Indices  # where each leaf starts, then the end
    panels: Indices  # likewise
    columns: Cube32  # the panels themselves
    boxes: Cube32  # of a tree: (nodes, low and high, d). Empty for cells
    split_column: Labels
    split_at: Vector32
    centers: Shadow  # of cells
    radii: Vector32
    run: int  # how many panels stay in the level 1 cache while a packet's queries pass


class _Output(NamedTuple):
    rows: Labels
    distances: Vector
    used: int


@inline
def _add_gap(total: Lanes, gap: Lanes, manhattan: bool) -> Lanes:
    return total + magnitude(gap) if manhattan else multiply_add(gap, gap, total)


@inline
def _direct_four(
    rows: Matrix32, i0: int, i1: int, i2: int, i3: int, panels: Cube32, panel: int, manhattan: bool
) -> Four:
    stride = rows.shape[1]
    s0 = s1 = s2 = s3 = splat(0)
    for t in range(stride - 1):
        column = load(panels, (panel * stride + t) * LANES)
        s0 = _add_gap(s0, column - splat(item(rows, i0 * stride + t)), manhattan)
        s1 = _add_gap(s1, column - splat(item(rows, i1 * stride + t)), manhattan)
        s2 = _add_gap(s2, column - splat(item(rows, i2 * stride + t)), manhattan)
        s3 = _add_gap(s3, column - splat(item(rows, i3 * stride + t)), manhattan)
    return s0, s1, s2, s3


@inline
def _four(
    search: Search, shadow: Shadow, i0: int, i1: int, i2: int, i3: int, panels: Cube32, panel: int
) -> Four:
    if search.metric == MANHATTAN:
        return _direct_four(shadow.rows, i0, i1, i2, i3, panels, panel, True)
    if search.direct:
        return _direct_four(shadow.rows, i0, i1, i2, i3, panels, panel, False)
    return score_four(shadow, i0, i1, i2, i3, panels, panel)


@helper
def _make_room(search: Search, lists: Shortlists, lane: int, output: _Output) -> None:
    room = lists.rows.shape[1] - 2 * LANES
    thin(search, lists, lane)
    if lists.sizes[lane] > (room + search.k) // 2:
        thin_exactly(search, lists, lane, output.rows, output.distances, output.used)
    if lists.sizes[lane] > (room + search.k) // 2:  # so many ties that the packet must start again
        lists.sizes[lane], lists.limits[lane] = -1, -np.inf


@inline
def _offer(
    search: Search,
    lists: Shortlists,
    lane: int,
    bits: int,
    scores: Lanes,
    first: int,
    output: _Output,
) -> None:
    start = lane * lists.rows.shape[1]
    end = start + item(lists.sizes, lane)
    if bits and end >= start:
        append_lanes(lists.rows, end, bits, first)
        size = append_values(lists.scores, end, bits, scores) - start
        lists.sizes[np.uint64(lane)] = size
        if size > lists.rows.shape[1] - 2 * LANES:
            _make_room(search, lists, lane, output)


@inline
def _scan_panels(
    search: Search,
    leaves: Leaves,
    leaf: int,
    start: int,
    end: int,
    lanes: int,
    lists: Shortlists,
    output: _Output,
) -> None:
    query, limits, shadow = lists.query, lists.limits, search.shadow
    first_panel, first_row, stop = leaves.panels[leaf], leaves.rows[leaf], leaves.rows[leaf + 1]
    stride, fetched = leaves.columns.shape[1], 0
    while lanes:
        a = b = c = d = lowest_bit(lanes)
        lanes &= lanes - 1
        if lanes:
            b, lanes = lowest_bit(lanes), lanes & (lanes - 1)
        if lanes:
            c, lanes = lowest_bit(lanes), lanes & (lanes - 1)
        if lanes:
            d, lanes = lowest_bit(lanes), lanes & (lanes - 1)
        i0, i1, i2, i3 = item(query, a), item(query, b), item(query, c), item(query, d)
        for panel in range(start, end):
            first = first_row + (panel - first_panel) * LANES
            real = (1 << min(stop - first, LANES)) - 1
            for _ in range(stride // LANES):  # The next run is fetched a little at a time.
                prefetch(leaves.columns, (end * stride + fetched) * LANES)
                fetched += 1
            if a == b:
                s0 = s1 = s2 = s3 = _four(search, shadow, i0, i0, i0, i0, leaves.columns, panel)[0]
            else:
                s0, s1, s2, s3 = _four(search, shadow, i0, i1, i2, i3, leaves.columns, panel)
            b0, b1 = at_most(s0, splat(item(limits, a))), at_most(s1, splat(item(limits, b)))
            b2, b3 = at_most(s2, splat(item(limits, c))), at_most(s3, splat(item(limits, d)))
            if b0 | b1 | b2 | b3:
                # Spare places repeat query a. The products clear their bits without a branch.
                _offer(search, lists, a, b0 & real, s0, first, output)
                _offer(search, lists, b, b1 & real * (b != a), s1, first, output)
                _offer(search, lists, c, b2 & real * (c != a), s2, first, output)
                _offer(search, lists, d, b3 & real * (d != a), s3, first, output)


@helper
def _scan_leaf(
    search: Search, leaves: Leaves, leaf: int, wanting: int, lists: Shortlists, output: _Output
) -> None:
    """Offer the leaf's rows to each query with a bit in `wanting`."""
    limits, start, end = lists.limits, leaves.panels[leaf], leaves.panels[leaf + 1]
    while start < end:
        last = min(start + leaves.run, end)
        _scan_panels(search, leaves, leaf, start, last, wanting, lists, output)
        start = last
    while wanting:
        lane, wanting = lowest_bit(wanting), wanting & (wanting - 1)
        due = search.k
        if item(limits, lane) != OPEN:
            due += search.k // 2 + _THINNING_SLACK
        if item(lists.sizes, lane) >= due:
            thin(search, lists, lane)


@inline
def _within_reach_of_box(search: Search, boxes: Cube32, node: int, lists: Shortlists) -> int:
    width, total = boxes.shape[2], splat(0)
    for t in range(width):
        column = load(lists.columns, t * LANES)
        below = splat(item(boxes, 2 * node * width + t)) - column
        above = column - splat(item(boxes, (2 * node + 1) * width + t))
        gap = maximum(maximum(below, above), splat(0))
        total = _add_gap(total, gap, search.metric == MANHATTAN)
    bits: int = at_most(total, load(lists.limits, 0))
    return bits


@helper
def _search_tree(
    search: Search,
    leaves: Leaves,
    lists: Shortlists,
    done: Indices,
    stack: Indices,
    output: _Output,
) -> None:
    count, depth = len(leaves.rows) - 1, 1
    stack[0] = 1
    while depth:
        depth -= 1
        node = item(stack, depth)
        wanting = _within_reach_of_box(search, leaves.boxes, node, lists)
        if node >= count:
            leaf = node - count
            if wanting & ~done[leaf]:
                _scan_leaf(search, leaves, leaf, wanting & ~done[leaf], lists, output)
        elif wanting:
            column = item(leaves.split_column, node)
            value = item(lists.columns, column * LANES + lowest_bit(wanting))
            nearer = 2 * node + (value >= item(leaves.split_at, node))  # without a branch
            stack[depth], stack[depth + 1] = nearer ^ 1, nearer
            depth += 2


@helper
def _search_cells(
    search: Search,
    leaves: Leaves,
    lists: Shortlists,
    done: Indices,
    gaps: Vector32,
    output: _Output,
) -> None:
    """Scan every cell that may hold a neighbour.

    The cells whose very centres are within reach come first, which brings the limits down.
    """
    manhattan, count = search.metric == MANHATTAN, len(leaves.radii)
    packet = len(lists.query)
    for c in range(0, count, 4):
        c1, c2, c3 = min(c + 1, count - 1), min(c + 2, count - 1), min(c + 3, count - 1)
        for panel in range(len(lists.columns)):
            four = _four(search, leaves.centers, c, c1, c2, c3, lists.columns, panel)
            for q in range(4):
                gap = four[q] if manhattan else root(maximum(four[q], splat(0)))
                store(gaps, (c + q) * packet + panel * LANES, gap)
    share = splat(1 + (len(search.shadow.origin) + 16) * 2.0**-22)
    for nearest_only in (True, False):
        for cell in range(count):
            wanting, radius = 0, splat(0.0 if nearest_only else item(leaves.radii, cell))
            for lane in range(0, packet, LANES):
                limits = load(lists.limits, lane)
                reach = (
                    limits if manhattan else root(limits)
                )  # NaN, and so no bit, for an idle lane
                wanting |= (
                    at_most(load(gaps, cell * packet + lane), (reach + radius) * share) << lane
                )
            wanting &= ~done[cell]
            if wanting:
                _scan_leaf(search, leaves, cell, wanting, lists, output)
                done[cell] |= wanting


@helper
def _search_packet(
    search: Search,
    leaves: Leaves,
    order: Indices,
    homes: Labels,
    lists: Shortlists,
    done: Indices,
    stack: Indices,
    gaps: Vector32,
    output: _Output,
) -> bool:
    """Fill the shortlists of a packet of queries. False if one of them ran out of room."""
    for lane in range(len(lists.query)):
        lists.query[lane] = order[min(lane, len(order) - 1)]
        lists.sizes[lane], lists.limits[lane] = 0, OPEN if lane < len(order) else -np.inf
        place(search.shadow.rows, lists.query[lane], lists.columns, lane)
    for lane in range(len(order)):
        done[homes[order[lane]]] |= 1 << lane
    for lane in range(len(order)):
        home = as_index(homes[order[lane]])
        if lowest_bit(done[home]) == lane:
            _scan_leaf(search, leaves, home, as_index(done[home]), lists, output)
    if len(leaves.boxes):
        _search_tree(search, leaves, lists, done, stack, output)
    else:
        _search_cells(search, leaves, lists, done, gaps, output)
        for cell in range(len(done)):
            done[cell] = 0
    fits = True
    for lane in range(len(order)):
        done[homes[order[lane]]] = 0
        fits &= lists.sizes[lane] >= 0
    return fits


@kernel
def find_neighbors(
    search: Search, leaves: Leaves, order: Indices, homes: Labels, most: int, signals: Bytes
) -> tuple[Indices, Labels, Vector]:
    """Find the neighbours of the queries in `order`, as list starts, rows and distances.

    `homes` is a leaf near each query. Past `most` entries it stops, and the last start is -1.
    """
    most_queries = min(TREE_PACKET if len(leaves.boxes) else CELL_PACKET, len(order))
    columns = blank_panels(-(-most_queries // LANES), search.shadow.rows.shape[1])
    k, count = search.k, len(columns) * LANES
    lists = new_shortlists(2 * k + _SPARE_ROOM, columns)
    done, stack = np.zeros(len(leaves.rows) - 1, np.int64), np.empty(_STACK_SIZE, np.int64)
    gaps = np.empty((len(leaves.radii) + 4) * count, np.float32)
    starts = np.full(len(order) + 1, -1)
    size = len(order) * k + lists.rows.size
    rows, distances, used, first = np.empty(size, np.int32), np.empty(size), 0, 0
    while first < len(order) and used <= most and not must_stop(signals):
        if used + lists.rows.size > len(rows):
            size = 2 * len(rows) + lists.rows.size
            old_rows, old_distances = rows, distances
            rows, distances = np.empty(size, np.int32), np.empty(size)
            for at in range(used):
                rows[at], distances[at] = old_rows[at], old_distances[at]
        packet, output = order[first : first + count], _Output(rows, distances, used)
        if not _search_packet(search, leaves, packet, homes, lists, done, stack, gaps, output):
            lists = new_shortlists(_ROOM_GROWTH * lists.rows.shape[1], columns)
            continue
        for lane in range(len(packet)):
            if lists.sizes[lane] > k + 2 + k // 8:  # a few spare rows are cheaper to measure
                thin(search, lists, lane)
            starts[first + lane] = used
            used += sort_exactly(search, lists, lane, rows, distances, used)
        first += count
    if first >= len(order):
        starts[-1] = used
    return starts, rows[:used], distances[:used]
