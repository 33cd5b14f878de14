"""Hartigan's rule: move a row whenever that lowers the error once both means have followed it.

It escapes many of Lloyd's fixed points, above all where clusters have few rows or many columns.
"""

from typing import NamedTuple

import numpy as np

from app.engine.kernels.assign import Bounds
from app.engine.kernels.board import MEMBERS, WEIGHT, Board
from app.engine.kernels.exact import squared_distance
from app.engine.kernels.jit import (
    Data64,
    Indices,
    LabelMatrix,
    Matrix,
    Vector,
    Vector32,
    as_index,
    helper,
    inline,
    kernel,
)
from app.engine.kernels.lanes import Lanes, at_most, item, load, lowest_bit, splat
from app.engine.kernels.screen import Shadow, score_four
from app.engine.kernels.totals import means, normalize
from app.engine.kernels.vectors import LANES

_BLOCK = 64


@inline
def _price(squared: float, mass: float, weight: float, spherical: bool) -> float:
    """The error that a row adds by joining a cluster; with a negative weight, by leaving it.

    `mass` is the cluster's weight, or on the sphere the length of its rows' sum.
    """
    if not spherical:
        return weight * squared * mass / (mass + weight)
    length = np.sqrt(max((mass + weight) ** 2 - mass * weight * squared, 0.0))
    return float(2 * weight * squared * mass / (mass + weight + length))


@helper
def _follow(
    data: Data64, i: int, weight: float, centers: Matrix, masses: Vector, j: int, spherical: bool
) -> None:
    share = weight / (masses[j] + weight)
    masses[j] += weight
    for t in range(data.shape[1]):
        centers[j, t] += share * (data[i, t] - centers[j, t])
    if spherical:
        masses[j] *= normalize(centers, j, centers)


class _Sweep(NamedTuple):
    centers: Matrix
    masses: Vector
    members: Vector
    shares: Vector32  # by slot: 1 / mass
    lightest: Vector  # by group
    reach: Vector  # by row of the block: the most that leaving can save per weight, in shadow units
    queue: Indices
    worth: LabelMatrix  # (rows of the block, panels): a bit for each centre worth pricing


@inline
def _note(sweep: _Sweep, weights: Vector, i: int, start: int, panel: int, scores: Lanes) -> None:
    slack = splat(1) + splat(item(weights, i)) * load(sweep.shares, panel * LANES)
    sweep.worth[i - start, panel] = at_most(scores, splat(sweep.reach[i - start]) * slack)


@helper
def _screen(
    weights: Vector,
    shadow: Shadow,
    board: Board,
    bounds: Bounds,
    sweep: _Sweep,
    start: int,
    stop: int,
) -> None:
    """The board's bounds and scores say which moves of these rows are worth pricing."""
    masses, reach, queue = sweep.masses, sweep.reach, sweep.queue
    for i in range(start, stop):
        mass = masses[bounds.labels[i]]
        free = 0 < weights[i] * (1 + 1e-9) < mass and sweep.members[bounds.labels[i]] > 1
        reach[i - start] = (
            np.float64(bounds.upper[i]) ** 2 * mass / (mass - weights[i]) if free else -1
        )
    for group in range(len(sweep.lightest)):
        count, lightest = 0, sweep.lightest[group]
        for i in range(start, stop):
            queue[count], nearest = i, np.float64(max(bounds.lower[group, i], 0)) ** 2
            count += 0 < reach[i - start] * (lightest + weights[i]) >= nearest * lightest
        for panel in range(group * board.span, (group + 1) * board.span):
            for q in range(0, count, 4):
                a, b = queue[q], queue[min(q + 1, count - 1)]
                c, d = queue[min(q + 2, count - 1)], queue[min(q + 3, count - 1)]
                scores = score_four(shadow, a, b, c, d, board.panels, panel)
                _note(sweep, weights, a, start, panel, scores[0])
                _note(sweep, weights, b, start, panel, scores[1])
                _note(sweep, weights, c, start, panel, scores[2])
                _note(sweep, weights, d, start, panel, scores[3])


@helper
def _move_if_it_pays(
    data: Data64,
    i: int,
    weight: float,
    own: int,
    board: Board,
    sweep: _Sweep,
    row: int,
    spherical: bool,
) -> None:
    centers, masses, members = sweep.centers, sweep.masses, sweep.members
    best, least = own, -1.0
    free = members[own] > 1 and masses[own] > weight * (1 + 1e-9)
    for panel in range(sweep.worth.shape[1]):
        bits, sweep.worth[row, panel] = as_index(sweep.worth[row, panel]) * free, 0
        while bits:
            j = as_index(item(board.center_at, panel * LANES + lowest_bit(bits)))
            bits &= bits - 1
            if j < 0 or j == own:
                continue
            if least < 0:
                squared = squared_distance(data, i, centers, own)
                least = -_price(squared, masses[own], -weight, spherical) * (1 - 1e-10)
            price = _price(squared_distance(data, i, centers, j), masses[j], weight, spherical)
            if price < least:
                best, least = j, price
    if best != own:
        _follow(data, i, -weight, centers, masses, own, spherical)
        _follow(data, i, weight, centers, masses, best, spherical)
        members[own] -= 1
        members[best] += 1


@kernel
def hartigan_sweep(
    data: Data64,
    weights: Vector,
    shadow: Shadow,
    board: Board,
    bounds: Bounds,
    totals: Matrix,
    spherical: bool,
) -> Matrix:
    """The centres after one pass."""
    centers, masses = means(board.centers, totals, False, False), totals[:, WEIGHT].copy()
    shares, lightest = np.ones(len(board.center_at), np.float32), np.full(len(bounds.lower), np.inf)
    for j in range(len(centers)):
        if spherical:
            masses[j] *= normalize(centers, j, board.centers)
        shares[board.slot_of[j]] = 1 / masses[j] if masses[j] > 0 else 1e30
        lightest[board.group_of[j]] = min(lightest[board.group_of[j]], masses[j])
    queue, worth = np.empty(_BLOCK, np.int64), np.zeros((_BLOCK, len(board.panels)), np.int32)
    members, reach = totals[:, MEMBERS].copy(), np.empty(_BLOCK)
    sweep = _Sweep(centers, masses, members, shares, lightest, reach, queue, worth)
    for start in range(0, len(data), _BLOCK):
        stop = min(start + _BLOCK, len(data))
        _screen(weights, shadow, board, bounds, sweep, start, stop)
        for i in range(start, stop):
            own = as_index(bounds.labels[i])
            _move_if_it_pays(data, i, weights[i], own, board, sweep, i - start, spherical)
    return centers
