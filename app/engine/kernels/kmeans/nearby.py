"""Hartigan's rule among nearby clusters only, so that a sweep's cost hardly grows with k.

Scores propose the moves, on all threads. Nothing here needs to be a bound: a move that is missed
costs a little error, and Lloyd's loop afterwards sees every centre.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import Cube32, Data, Indices, LabelMatrix, Labels, Matrix, Vector, Vector32
from app.engine.kernels.distance.exact import squared_distance
from app.engine.kernels.distance.lower_bounds import (
    VACANT,
    Four,
    Shadow,
    blank_panels,
    fill_panel,
    margin,
    place,
    score_four,
    vacant_panels,
)
from app.engine.kernels.jit import as_index, helper, inline, kernel
from app.engine.kernels.kmeans.hartigan import follow, price_of
from app.engine.kernels.kmeans.totals import fetch_ahead
from app.engine.kernels.simd.bits import store_tags, tag
from app.engine.kernels.simd.ops import (
    Lanes,
    at_most,
    item,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
)
from app.engine.kernels.simd.types import LANES

_PANELS = 4
NEARBY = _PANELS * LANES  # clusters that a row may move to
# In many columns a centre moves nearly at right angles to a row, so little of its drift counts.
_DRIFT_SHARE = 0.2


class Clusters(NamedTuple):
    labels: Labels
    centers: Matrix
    masses: Vector  # as `price_of` means them
    members: Vector  # rows that have weight
    errors: Vector
    drift: Vector  # each centre's summed squared steps, since the last sweep began
    spherical: bool


class Sweep(NamedTuple):
    """The clusters as they were when a sweep began. Lengths are in shadow units."""

    centers: Shadow
    masses: Vector32
    drift: Vector32
    nearby: LabelMatrix  # (k, NEARBY)
    order: Indices  # the rows, cluster by cluster
    starts: Indices  # of each cluster in `order`, then the end


class Proposals(NamedTuple):
    """By row."""

    rival: Labels  # the cheapest other cluster
    lead: Vector32  # how much farther that is than the row's own. Below zero, the row should move
    squared: Vector32  # to its own centre


@kernel
def score_margin(width: int) -> float:
    """Give Python the `margin` of a score."""
    return margin(width)


@kernel
def as_panels(shadow: Shadow) -> Cube32:
    panels = vacant_panels(-(-len(shadow.rows) // LANES), shadow.rows.shape[1])
    for row in range(len(shadow.rows)):
        place(shadow.rows, row, panels, row)
    return panels


@inline
def _admit(lowest: Vector32, first: int, prices: Lanes) -> None:
    """Keep each lane's lowest few prices, in order."""
    for at in range(first, first + NEARBY, LANES):
        kept = load(lowest, at)
        store(lowest, at, minimum(kept, prices))
        prices = maximum(kept, prices)


@kernel
def list_nearby(
    sweep: Sweep, panels: Cube32, shares: Vector32, spreads: Vector32, start: int, stop: int
) -> None:
    """List the clusters that a typical row of each would join most cheaply, its own among them.

    Each lane keeps its own best, which is nearly the same as sorting them all.
    """
    lowest, mask = np.empty(4 * NEARBY, np.float32), LANES - 1
    while mask < len(shares) - 1:
        mask = 2 * mask + 1
    for first in range(start, stop, 4):
        js = first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)
        lowest.fill(np.inf)
        for panel in range(len(panels)):
            scores = score_four(sweep.centers, js[0], js[1], js[2], js[3], panels, panel)
            for q in range(4):
                typical = maximum(scores[q], splat(0)) + splat(item(spreads, js[q]))
                prices = typical * load(shares, panel * LANES)
                _admit(lowest, q * NEARBY, tag(prices, mask, panel * LANES))
        for q in range(4):
            j = js[q]
            for at in range(0, NEARBY, LANES):
                store_tags(sweep.nearby, j * NEARBY + at, load(lowest, q * NEARBY + at), mask, 0)
            sweep.nearby[j, _own_slot(sweep.nearby, j)] = j


@inline
def _own_slot(nearby: LabelMatrix, j: int) -> int:
    """Find where a cluster stands in its own list, or else the last place of its lane."""
    slot = j % LANES
    while slot < NEARBY - LANES and nearby[j, slot] != j:
        slot += LANES
    return slot


@inline
def _propose(
    i: int,
    weight: float,
    j: int,
    scores: Vector32,
    first: int,
    masses: Vector32,
    sweep: Sweep,
    spherical: bool,
    proposals: Proposals,
) -> None:
    own = _own_slot(sweep.nearby, j)
    squared = max(np.float64(scores[first + own]), 0.0)
    scores[first + own], cheapest = VACANT, splat(np.inf)
    for at in range(0, NEARBY, LANES):
        mass = load(masses, at)
        prices = load(scores, first + at) * mass / (mass + splat(weight))
        store(scores, 4 * NEARBY + at, prices)
        cheapest = minimum(cheapest, prices)
    bits, cheapest = 0, splat(least(cheapest))
    for at in range(0, NEARBY, LANES):
        bits |= at_most(load(scores, 4 * NEARBY + at), cheapest) << at
    slot = lowest_bit(bits) if bits else own
    unit = sweep.centers.scale**2
    other = max(np.float64(scores[first + slot]), 0.0)
    joining = price_of(other / unit, masses[slot], weight, spherical)
    leaving = -price_of(squared / unit, masses[own], -weight, spherical)
    lead = (np.sqrt(joining / weight) - np.sqrt(leaving / weight)) * sweep.centers.scale
    proposals.rival[i], proposals.squared[i] = sweep.nearby[j, slot], squared
    proposals.lead[i] = lead if masses[own] > weight * (1 + 1e-6) and np.isfinite(lead) else 0.0


@inline
def _store_four(scores: Vector32, panel: int, four: Four) -> None:
    for q in range(4):
        store(scores, q * NEARBY + panel * LANES, four[q])


@kernel
def propose_moves(
    shadow: Shadow,
    weights: Vector,
    sweep: Sweep,
    spherical: bool,
    proposals: Proposals,
    start: int,
    stop: int,
) -> None:
    """Renew the proposals of those rows of these clusters whose lead may be gone."""
    stride = shadow.rows.shape[1]
    panels, starts = blank_panels(_PANELS, stride), np.empty(LANES, np.int64)
    scores, masses = np.empty(5 * NEARBY, np.float32), np.empty(NEARBY, np.float32)
    queue = np.empty(sweep.starts[stop] - sweep.starts[start] + 8, np.int64)
    for j in range(start, stop):
        count = 0
        for at in range(sweep.starts[j], sweep.starts[j + 1]):
            i = queue[count] = item(sweep.order, at)
            drift = item(sweep.drift, j) + item(sweep.drift, item(proposals.rival, i))
            proposals.lead[i] -= _DRIFT_SHARE * drift
            count += (proposals.lead[i] < 0) & (item(weights, i) > 0)
        if count == 0:
            continue
        for slot in range(NEARBY):
            other = sweep.nearby[j, slot]
            starts[slot % LANES], masses[slot] = other * stride, sweep.masses[other]
            if slot % LANES == LANES - 1:
                fill_panel(sweep.centers.rows, starts, panels, slot // LANES)
        for spare in range(count, count + 8):
            queue[spare] = queue[count - 1]
        for at in range(0, count, 4):
            a, b, c, d = queue[at], queue[at + 1], queue[at + 2], queue[at + 3]
            for panel in range(_PANELS):
                for t in range(0, stride, LANES):
                    prefetch(shadow.rows, queue[at + 4 + panel] * stride + t)
                _store_four(scores, panel, score_four(shadow, a, b, c, d, panels, panel))
            for q in range(min(4, count - at)):
                i = queue[at + q]
                _propose(i, weights[i], j, scores, q * NEARBY, masses, sweep, spherical, proposals)


@helper
def _shift(data: Data, i: int, weight: float, squared: float, clusters: Clusters, j: int) -> None:
    mass = clusters.masses[j]
    clusters.errors[j] += price_of(squared, mass, weight, clusters.spherical)
    clusters.drift[j] += squared * (weight / (mass + weight)) ** 2
    clusters.members[j] += 1 if weight > 0 else -1
    follow(data, i, weight, clusters.centers, clusters.masses, j, clusters.spherical)


@kernel
def move_rows(data: Data, weights: Vector, rows: Indices, rival: Labels, clusters: Clusters) -> int:
    """Move each of the rows to its rival if that still lowers the error, and count those moved."""
    labels, centers, masses, members, _, _, spherical = clusters
    moved = 0
    for at in range(len(rows)):
        fetch_ahead(data, rows, at)
        i = rows[at]
        own, other, weight = as_index(labels[i]), as_index(rival[i]), weights[i]
        if own == other or members[own] < 2 or masses[own] <= weight * (1 + 1e-9):
            continue
        near, far = (
            squared_distance(data, i, centers, own),
            squared_distance(data, i, centers, other),
        )
        saved = -price_of(near, masses[own], -weight, spherical)
        if price_of(far, masses[other], weight, spherical) < saved * (1 - 1e-10):
            _shift(data, i, -weight, near, clusters, own)
            _shift(data, i, weight, far, clusters, other)
            labels[i], rival[i] = other, own
            moved += 1
    return moved


@helper
def _find_partners(
    clusters: Clusters, nearby: LabelMatrix, into: Labels, partner: Indices, cost: Vector
) -> None:
    centers, masses = clusters.centers, clusters.masses
    for a in range(len(centers)):
        cost[a] = np.inf
        for slot in range(2 * LANES if into[a] == a else 0):  # Its own lane's first is itself.
            b = as_index(nearby[a, slot])
            while into[b] != b:
                b = into[b]
            squared = squared_distance(centers, a, centers, b)
            price = price_of(squared, masses[a], masses[b], clusters.spherical)
            if a != b and price < cost[a]:
                partner[a], cost[a] = b, price


@kernel
def merge_nearby(clusters: Clusters, nearby: LabelMatrix, count: int) -> Labels:
    """Merge up to `count` pairs, the cheapest first (Ward 1963), and tell where each cluster went."""
    _, centers, masses, members, errors, drift, spherical = clusters
    k, before = len(centers), count + 1
    partner, cost, into = np.zeros(k, np.int64), np.empty(k), np.empty(k, np.int32)
    for a in range(k):
        into[a] = a
    while 0 < count < before:
        before, is_taken = count, np.zeros(k, np.bool_)
        _find_partners(clusters, nearby, into, partner, cost)
        for _ in range(count):  # Dearer pairs wait, as a cluster just merged may offer better.
            a = 0
            for other in range(k):
                a = other if cost[other] < cost[a] else a
            b, price, cost[a] = partner[a], cost[a], np.inf
            if price < np.inf and not (is_taken[a] or is_taken[b]):
                is_taken[a] = is_taken[b] = True
                follow(centers, b, masses[b], centers, masses, a, spherical)
                members[a] += members[b]
                errors[a] += errors[b] + price
                into[b], drift[a], cost[b], count = a, np.inf, np.inf, count - 1
    for a in range(k):
        while into[into[a]] != into[a]:
            into[a] = into[into[a]]
    return into
