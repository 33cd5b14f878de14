"""Each query's shortlist: every row that its low-precision score cannot yet rule out.

Rows are appended without a branch, and the list is thinned when it grows. That is much cheaper than
a heap. Only what is left at the end gets a float64 distance.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import (
    Cube32,
    Data,
    Data32,
    Data64,
    Indices,
    LabelMatrix,
    Labels,
    Matrix32,
    Vector,
    Vector32,
)
from app.engine.kernels.distance.exact import COSINE, MANHATTAN, TIED, distance
from app.engine.kernels.distance.lower_bounds import CLIP, VACANT, Shadow, margin
from app.engine.kernels.jit import as_index, helper, inline, kernel
from app.engine.kernels.simd.bits import append_values
from app.engine.kernels.simd.ops import (
    at_most,
    count_bits,
    item,
    least,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
)
from app.engine.kernels.simd.types import LANES

OPEN = VACANT / 2  # the limit of a query that has too few rows yet: above every real score
_UNIT = 2.0**-24  # the most that one float32 rounding changes a value, as a share of it
# Any score with k rows under it is safe, so the search for a tight one may give up.
_ATTEMPTS = 24
_INTERPOLATIONS = 4  # these stall on skewed scores, so later guesses cut off a fixed share
_FIXED_SHARE = 0.25


class Rows(NamedTuple):
    """In the precision that they came in; the other array has no rows."""

    double: Data64
    single: Data32


def either_precision(rows: Data) -> Rows:
    """Wrap float32 or float64 rows in one type, so that the search is compiled only once."""
    double, single = (
        (rows if rows.dtype == dtype else np.empty((0, rows.shape[1]), dtype)).view()
        for dtype in (np.float64, np.float32)
    )
    double.flags.writeable = single.flags.writeable = False
    return Rows(double, single)


class Search(NamedTuple):
    """The indexed rows, the queries, and what is asked."""

    data: Rows
    queries: Rows
    longest: float  # the largest squared norm in the shadow of `data`
    shadow: Shadow  # of the queries
    metric: int
    direct: bool  # scores are sums over coordinate differences, not dot products
    k: int


class Shortlists(NamedTuple):
    """For a packet of queries, a row of each array per query."""

    query: Indices
    scores: Matrix32
    rows: LabelMatrix
    sizes: Indices  # -1 after an overflow
    limits: Vector32  # no row with a higher score can be a neighbour
    columns: Cube32  # the queries as panels
    exact: Vector  # room for one query's distances
    buckets: Labels


@kernel
def new_shortlists(room: int, columns: Cube32) -> Shortlists:
    count = len(columns) * LANES
    return Shortlists(
        np.zeros(count, np.int64),
        np.empty((count, room + 2 * LANES), np.float32),
        np.empty((count, room + 2 * LANES), np.int32),
        np.zeros(count, np.int64),
        np.zeros(count, np.float32),
        columns,
        np.empty(room + 2 * LANES),
        np.empty(2 * room + 4 * LANES + 2, np.int32),
    )


@inline
def _direct_error(search: Search, query: int) -> tuple[float, float]:
    """Bound how far a direct score, as a distance, is from the truth: a constant and a share."""
    width = len(search.shadow.origin)
    norm = max(np.float64(search.shadow.rows[query, -1]), 0.0)
    length = np.sqrt(norm * width if search.metric == MANHATTAN else norm)
    return 2.2 * _UNIT * length + 2.0**-50, (width + 8) * _UNIT


@inline
def _most_distance(search: Search, query: int, score: float) -> float:
    """Bound a score's true distance from above, in shadow units, and as Euclidean under cosine."""
    norm = max(np.float64(search.shadow.rows[query, -1]), 0.0)
    reach = max(score, 0.0) if search.metric == MANHATTAN else np.sqrt(max(score, 0.0))
    if max(reach, np.sqrt(norm)) > CLIP / 4:
        return np.inf
    if search.direct:
        constant, share = _direct_error(search, query)
        return float((reach + constant) * (1 + share))
    share, least = margin(len(search.shadow.origin)), reach * reach + 2.0**-96
    # The factors 3 and 1 are rounded up, since the stored norms are slightly low.
    nearby = (least + 3.01 * share * norm) / (1 - 2 * share)  # |c|^2 <= 2|x|^2 + 2 distance^2
    return float(np.sqrt(min(nearby, least + 1.01 * share * (norm + search.longest))))


@inline
def _limit(search: Search, query: int, reach: float) -> float:
    """Find the highest score that a row within this distance, or tied with it, can have."""
    constant, share = _direct_error(search, query) if search.direct else (0.0, 0.0)
    reach = (reach + constant) * (1 + share + 4 * _UNIT)
    return min(reach if search.metric == MANHATTAN else reach * reach, OPEN)


@inline
def _at_least_k(lists: Shortlists, lane: int, k: int) -> float:
    """Find a score that k rows, and not many more, stay under."""
    scores, size = lists.scores, lists.sizes[lane]
    first = lane * scores.shape[1]
    store(scores, first + size, splat(item(scores, first)))
    lows = highs = load(scores, first)
    for at in range(first + LANES, first + size, LANES):
        lows, highs = minimum(lows, load(scores, at)), maximum(highs, load(scores, at))
    low, high, below, above = np.float32(least(lows)), np.float32(-least(splat(0) - highs)), 0, size
    store(scores, first + size, splat(np.inf))
    for attempt in range(_ATTEMPTS):
        if above <= k + 1 + k // 12:
            break
        if attempt < _INTERPOLATIONS:  # aim at the middle of the counts that would do
            share = (k + 1 + k // 24 - below) / (above - below)
        else:
            share = _FIXED_SHARE
        guess, count = np.float32(low + (high - low) * share), 0
        for at in range(first, first + size, LANES):
            count += count_bits(at_most(load(scores, at), splat(guess)))
        if count >= k:
            high, above = guess, count
        else:
            low, below = guess, count
    return float(np.float64(high))


@inline
def _keep_within_limit(lists: Shortlists, lane: int) -> None:
    scores, rows, size = lists.scores, lists.rows, lists.sizes[lane]
    first = end = lane * scores.shape[1]
    store(scores, first + size, splat(np.inf))
    for at in range(first, first + size, LANES):
        values, indices = load(scores, at), load(rows, at)
        bits = at_most(values, splat(lists.limits[lane]))
        append_values(rows, end, bits, indices)
        end = append_values(scores, end, bits, values)
    lists.sizes[lane] = end - first


@helper
def thin(search: Search, lists: Shortlists, lane: int) -> None:
    """Lower a query's limit to what its k best scores allow, and drop the rows above it."""
    query = lists.query[lane]
    reach = _most_distance(search, query, _at_least_k(lists, lane, search.k))
    lists.limits[lane] = min(lists.limits[lane], _limit(search, query, reach))
    _keep_within_limit(lists, lane)


@inline
def _measure(queries: Data, data: Data, metric: int, lists: Shortlists, lane: int) -> None:
    first, query = lane * lists.rows.shape[1], lists.query[lane]
    for q in range(lists.sizes[lane]):
        prefetch(data, item(lists.rows, first + q) * data.shape[1])
    for q in range(lists.sizes[lane]):
        row = as_index(item(lists.rows, first + q))
        lists.exact[np.uint64(q)] = distance(queries, query, data, row, metric)


@helper
def sort_exactly(
    search: Search, lists: Shortlists, lane: int, rows: Labels, distances: Vector, at: int
) -> int:
    """Write the query's neighbours from `at` on, nearest first with all ties, and count them."""
    size, exact, buckets = lists.sizes[lane], lists.exact, lists.buckets
    first, queries, data = lane * lists.rows.shape[1], search.queries, search.data
    if len(queries.single):  # only where the data is too
        _measure(queries.single, data.single, search.metric, lists, lane)
    elif len(data.single):
        _measure(queries.double, data.single, search.metric, lists, lane)
    else:
        _measure(queries.double, data.double, search.metric, lists, lane)
    low, high = np.inf, 0.0
    for q in range(size):
        value = item(exact, q)
        low, high = min(low, value if value > 0 else np.inf), max(high, value)
    # Dealing into buckets leaves the insertion sort almost nothing to do.
    count = 2 * size
    stretch = 0.0
    if high * high > low * low * (1 + TIED) > 1e-290:
        stretch = (count - 1) / (high * high - low * low)
    floor = min(low, high) ** 2
    for b in range(count + 1):
        buckets[np.uint64(b)] = 0
    for q in range(size):
        buckets[np.uint64(max(item(exact, q) ** 2 - floor, 0.0) * stretch) + np.uint64(1)] += 1
    running = at
    for b in range(count + 1):
        running += item(buckets, b)
        buckets[np.uint64(b)] = running - at
    for q in range(size):
        bucket = np.uint64(max(item(exact, q) ** 2 - floor, 0.0) * stretch)
        place = np.uint64(at + buckets[bucket])
        buckets[bucket] += 1
        rows[place], distances[place] = item(lists.rows, first + q), item(exact, q)
    for q in range(at + 1, at + size):
        row, value, hole = item(rows, q), item(distances, q), q
        while hole > at and item(distances, hole - 1) > value:
            moved_row, moved_distance = item(rows, hole - 1), item(distances, hole - 1)
            rows[np.uint64(hole)], distances[np.uint64(hole)] = moved_row, moved_distance
            hole -= 1
        rows[np.uint64(hole)], distances[np.uint64(hole)] = row, value
    kept = min(search.k, size)
    last = distances[at + kept - 1] * (1 + TIED)
    while kept < size and distances[at + kept] <= last:
        kept += 1
    return int(kept)


@helper
def thin_exactly(
    search: Search, lists: Shortlists, lane: int, rows: Labels, distances: Vector, at: int
) -> None:
    """Thin a list by float64 distances, for when scores are too coarse to tell the rows apart.

    It uses the output from `at` as room.
    """
    size = lists.sizes[lane] = sort_exactly(search, lists, lane, rows, distances, at)
    last = distances[at + search.k - 1]
    reach = (np.sqrt(2 * last) if search.metric == COSINE else last) * search.shadow.scale
    lists.limits[lane] = min(lists.limits[lane], _limit(search, lists.query[lane], reach))
    for q in range(size):
        apart = distances[at + q]
        apart = (np.sqrt(2 * apart) if search.metric == COSINE else apart) * search.shadow.scale
        score = min(apart if search.metric == MANHATTAN else apart * apart, OPEN)
        lists.rows[lane, q], lists.scores[lane, q] = rows[at + q], score  # a perfect score
