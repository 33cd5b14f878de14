"""Hartigan's rule: move a row whenever that lowers the error once both means have followed it.

It escapes many of Lloyd's fixed points, above all where clusters have few rows or many columns.
"""

import numpy as np

from app.engine.kernels.assign import Bounds
from app.engine.kernels.board import MEMBERS, WEIGHT, Board
from app.engine.kernels.exact import squared_distance
from app.engine.kernels.jit import Data64, Matrix, Vector, as_index, helper, inline, kernel
from app.engine.kernels.lanes import at_most, item, load, lowest_bit, splat
from app.engine.kernels.screen import Shadow, score_one
from app.engine.kernels.totals import means, normalize
from app.engine.kernels.vectors import LANES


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
    """The centres after one pass. The board's bounds and scores say which moves are worth pricing."""
    centers, masses = means(board.centers, totals, False, False), totals[:, WEIGHT].copy()
    members = totals[:, MEMBERS].copy()
    shares, lightest = np.ones(len(board.center_at), np.float32), np.full(len(bounds.lower), np.inf)
    for j in range(len(centers)):
        if spherical:
            masses[j] *= normalize(centers, j, board.centers)
        shares[board.slot_of[j]] = 1 / masses[j] if masses[j] > 0 else 1e30
        lightest[board.group_of[j]] = min(lightest[board.group_of[j]], masses[j])
    for i in range(len(data)):
        own, weight = as_index(bounds.labels[i]), weights[i]
        if members[own] < 2 or weight <= 0 or masses[own] <= weight * (1 + 1e-9):
            continue
        reach = np.float64(bounds.upper[i]) ** 2 * masses[own] / (masses[own] - weight)
        best, least = own, -1.0
        for group in range(len(lightest)):
            nearest = np.float64(max(bounds.lower[group, i], 0)) ** 2
            if nearest * lightest[group] > reach * (lightest[group] + weight):
                continue
            if least < 0:
                squared = squared_distance(data, i, centers, own)
                least = -_price(squared, masses[own], -weight, spherical) * (1 - 1e-10)
                reach = least / weight * shadow.scale * shadow.scale
            for panel in range(group * board.span, (group + 1) * board.span):
                limits = splat(reach) * (splat(1) + splat(weight) * load(shares, panel * LANES))
                bits = at_most(score_one(shadow, i, board.panels, panel), limits)
                while bits:
                    j = as_index(item(board.center_at, panel * LANES + lowest_bit(bits)))
                    bits &= bits - 1
                    if j >= 0 and j != own:
                        price = _price(
                            squared_distance(data, i, centers, j), masses[j], weight, spherical
                        )
                        if price < least:
                            best, least = j, price
        if best != own:
            _follow(data, i, -weight, centers, masses, own, spherical)
            _follow(data, i, weight, centers, masses, best, spherical)
            members[own] -= 1
            members[best] += 1
    return centers
