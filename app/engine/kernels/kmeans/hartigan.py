"""Hartigan's rule: move a row whenever that lowers the error once both means have followed it.

It escapes many of Lloyd's fixed points, above all where clusters have few rows or many columns
(Hartigan 1975; Telgarsky and Vattani 2010).
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import Bytes, Data, Data64, Indices, LabelMatrix, Matrix, Vector, Vector32
from app.engine.kernels.distance.exact import squared_distance
from app.engine.kernels.distance.lower_bounds import Shadow, score_four
from app.engine.kernels.jit import as_index, helper, inline, kernel
from app.engine.kernels.kmeans.assign import Bounds
from app.engine.kernels.kmeans.center_layout import MEMBERS, WEIGHT, CenterLayout
from app.engine.kernels.kmeans.totals import means, normalize
from app.engine.kernels.signals import must_stop
from app.engine.kernels.simd.ops import Lanes, at_most, item, load, lowest_bit, splat
from app.engine.kernels.simd.types import LANES

_BLOCK = 64  # rows scored together; more fill the kernel better, but their savings grow stale


@inline
def price_of(squared: float, mass: float, weight: float, spherical: bool) -> float:
    """Compute the error that a row adds by joining a cluster, or by leaving it.

    A row leaves with a negative weight. `mass` is the cluster's weight, or on the sphere the length
    of its rows' sum.
    """
    if not spherical:
        return weight * squared * mass / (mass + weight)
    length = np.sqrt(max((mass + weight) ** 2 - mass * weight * squared, 0.0))
    return float(2 * weight * squared * mass / (mass + weight + length))


@helper
def follow(
    data: Data, i: int, weight: float, centers: Matrix, masses: Vector, j: int, spherical: bool
) -> None:
    """Move centre j as row i joins it, or with a negative weight leaves it."""
    share = weight / (masses[j] + weight)
    masses[j] += weight
    row, center = data[i], centers[j]
    for t in range(len(row)):
        center[t] += share * (row[t] - center[t])
    if spherical:
        masses[j] *= normalize(centers, j, centers)


class _Sweep(NamedTuple):
    centers: Matrix
    masses: Vector
    members: Vector
    shares: Vector32  # by slot: 1 / mass
    lightest: Vector  # by group
    rows: Indices  # of the block
    saving: Vector  # by row of the block: the most that leaving saves per weight, in shadow units
    queue: Indices
    candidates: LabelMatrix  # (rows of the block, panels): a bit for each centre worth pricing


@inline
def _mark_panel(sweep: _Sweep, weights: Vector, at: int, panel: int, scores: Lanes) -> None:
    weight = splat(item(weights, item(sweep.rows, at)))
    slack = splat(1) + weight * load(sweep.shares, panel * LANES)
    sweep.candidates[at, panel] = at_most(scores, splat(item(sweep.saving, at)) * slack)


@inline
def _may_join(
    bounds: Bounds, sweep: _Sweep, group: int, i: int, weight: float, saving: float
) -> bool:
    nearest, lightest = np.float64(max(bounds.lower[group, i], 0)) ** 2, item(sweep.lightest, group)
    return bool(nearest * lightest <= saving * (lightest + weight))


@helper
def _find_movable(
    data: Data64,
    weights: Vector,
    scale: float,
    bounds: Bounds,
    sweep: _Sweep,
    start: int,
    spherical: bool,
) -> tuple[int, int]:
    """Collect a block of the rows from `start` on whose bounds allow a move.

    Return how many there are, and where the block ends.
    """
    count, i = 0, start
    while i < len(data) and count < _BLOCK:
        own, weight = as_index(item(bounds.labels, i)), item(weights, i)
        mass = item(sweep.masses, own)
        if 0 < weight * (1 + 1e-9) < mass and item(sweep.members, own) > 1:
            saving = np.float64(item(bounds.upper, i)) ** 2 * mass / (mass - weight)
            for group in range(len(sweep.lightest)):
                if _may_join(bounds, sweep, group, i, weight, saving):
                    squared = squared_distance(data, i, sweep.centers, own)
                    saved = -price_of(squared, mass, -weight, spherical)
                    sweep.rows[count], sweep.saving[count] = i, saved / weight * scale * scale
                    count += 1
                    break
        i += 1
    return count, i


@helper
def _mark_candidates(
    weights: Vector, shadow: Shadow, layout: CenterLayout, bounds: Bounds, sweep: _Sweep, size: int
) -> None:
    """Mark the moves of the block's rows that the layout's scores show to be worth pricing."""
    rows, queue = sweep.rows, sweep.queue
    for group in range(len(sweep.lightest)):
        count = 0
        for at in range(size):  # without a branch, which would often be mispredicted
            queue[count], i = at, item(rows, at)
            count += _may_join(bounds, sweep, group, i, item(weights, i), item(sweep.saving, at))
        for panel in range(group * layout.span, (group + 1) * layout.span):
            for q in range(0, count, 4):
                a, b = queue[q], queue[min(q + 1, count - 1)]
                c, d = queue[min(q + 2, count - 1)], queue[min(q + 3, count - 1)]
                scores = score_four(
                    shadow, rows[a], rows[b], rows[c], rows[d], layout.panels, panel
                )
                _mark_panel(sweep, weights, a, panel, scores[0])
                _mark_panel(sweep, weights, b, panel, scores[1])
                _mark_panel(sweep, weights, c, panel, scores[2])
                _mark_panel(sweep, weights, d, panel, scores[3])


@inline
def _move_if_it_pays(
    data: Data64,
    i: int,
    weight: float,
    own: int,
    layout: CenterLayout,
    sweep: _Sweep,
    row: int,
    spherical: bool,
) -> None:
    centers, masses, members = sweep.centers, sweep.masses, sweep.members
    best, least = own, -1.0
    free = members[own] > 1 and masses[own] > weight * (1 + 1e-9)
    for panel in range(sweep.candidates.shape[1]):
        bits = as_index(sweep.candidates[row, panel]) * free  # cleared without a branch
        sweep.candidates[row, panel] = 0
        while bits:
            j = as_index(item(layout.center_at, panel * LANES + lowest_bit(bits)))
            bits &= bits - 1
            if j < 0 or j == own:
                continue
            if least < 0:
                squared = squared_distance(data, i, centers, own)
                least = -price_of(squared, masses[own], -weight, spherical) * (1 - 1e-10)
            price = price_of(squared_distance(data, i, centers, j), masses[j], weight, spherical)
            if price < least:
                best, least = j, price
    if best != own:
        follow(data, i, -weight, centers, masses, own, spherical)
        follow(data, i, weight, centers, masses, best, spherical)
        members[own] -= 1
        members[best] += 1


@kernel
def hartigan_sweep(
    data: Data64,
    weights: Vector,
    shadow: Shadow,
    layout: CenterLayout,
    bounds: Bounds,
    totals: Matrix,
    spherical: bool,
    signals: Bytes,
) -> Matrix:
    """Apply the rule to every row once, and return the centres that result."""
    centers, masses = means(layout.centers, totals, False, False), totals[:, WEIGHT].copy()
    shares = np.ones(len(layout.center_at), np.float32)
    lightest = np.full(len(bounds.lower), np.inf)
    for j in range(len(centers)):
        if spherical:
            masses[j] *= normalize(centers, j, layout.centers)
        shares[layout.slot_of[j]] = 1 / masses[j] if masses[j] > 0 else 1e30
        lightest[layout.group_of[j]] = min(lightest[layout.group_of[j]], masses[j])
    sweep = _Sweep(
        centers=centers,
        masses=masses,
        members=totals[:, MEMBERS].copy(),
        shares=shares,
        lightest=lightest,
        rows=np.empty(_BLOCK, np.int64),
        saving=np.empty(_BLOCK),
        queue=np.empty(_BLOCK, np.int64),
        candidates=np.zeros((_BLOCK, len(layout.panels)), np.int32),
    )
    start = 0
    while start < len(data) and not must_stop(signals):
        size, start = _find_movable(data, weights, shadow.scale, bounds, sweep, start, spherical)
        _mark_candidates(weights, shadow, layout, bounds, sweep, size)
        for at in range(size):
            i = sweep.rows[at]
            own = as_index(bounds.labels[i])
            _move_if_it_pays(data, i, weights[i], own, layout, sweep, at, spherical)
    return centers
