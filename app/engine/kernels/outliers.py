"""The measures behind the combined outlier score, for sixteen rows at a time.

Each row has a lane of its own, so its measures never depend on the others.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import Data, Indices, Labels, MaskMatrix, Matrix, Matrix32, Vector, Vector32
from app.engine.kernels.distance.rough import (
    AT_ONCE,
    closeness,
    distance_of,
    half_squares,
    own_half_squares,
    products,
    read_turns,
)
from app.engine.kernels.jit import helper, inline, kernel
from app.engine.kernels.simd.ops import (
    Lanes,
    item,
    load,
    magnitude,
    maximum,
    minimum,
    multiply_add,
    root,
    splat,
    store,
)
from app.engine.kernels.simd.types import LANES

FAR, NEAR, AROUND, CELL = range(4)  # the columns of the measures
_LARGEST = 1e12  # in units; squares stay finite in float32
_KNEE = 5.0  # units, beyond which a value grows only as its fourth root
_SWEEPS = 8


class Frame(NamedTuple):
    """The numbers come first among the columns, and the levels of categories after them."""

    columns: Indices
    centers: Vector
    units: Vector
    whitener: Matrix32  # of the numbers; both of these may be empty
    slopes: Matrix32  # a row for each number: times all numbers, that gives its residual
    offsets: Vector32  # the residuals' medians
    limits: Matrix32  # by number, the inverses of how far it may lie out, and its residual


class References(NamedTuple):
    """Rows in groups of one size, of `MOST_TURNS` at most."""

    points: Matrix32
    n_groups: int
    gaps: Vector32  # each one's own distance from the groups, or nothing


@inline
def _compressed(value: Lanes) -> Lanes:
    eighth = root(root(root(multiply_add(value * value, splat(_KNEE**-2), splat(1.0)))))
    return value / (eighth * eighth * eighth)


@helper
def _read(
    data: Data, first: int, count: int, frame: Frame, scaled: Matrix32, points: Matrix32
) -> None:
    for lane in range(LANES):
        start = (first + min(lane, count - 1)) * data.shape[1]
        for t in range(len(frame.columns)):
            value = (
                np.float64(item(data, start + frame.columns[t])) - frame.centers[t]
            ) / frame.units[t]
            scaled[t, lane] = min(max(value, -_LARGEST), _LARGEST)
    for t in range(0, points.size, LANES):
        store(points, t, _compressed(load(scaled, t)))


@helper
def _multiply(matrix: Matrix32, columns: Matrix32, results: Matrix32) -> None:
    for start in range(0, len(matrix), AT_ONCE):
        some = products(columns, matrix, start, 1, len(matrix) - start)
        for place in range(AT_ONCE):
            store(results, min(start + place, len(matrix) - 1) * LANES, some[place])


@helper
def _distances(
    columns: Matrix32, references: References, halves: Vector32, found: Labels, sums: Matrix32
) -> None:
    """Average the distance to each group's second nearest row, and that row's own `gaps`.

    The second, because the first may be the row itself.
    """
    points = references.points
    size, own = len(points) // references.n_groups, own_half_squares(columns, points.shape[1])
    store(sums, 0, splat(0.0))
    store(sums, LANES, splat(0.0))
    for start in range(0, len(points), size):
        best = second = splat(-np.inf)
        for turn in range(0, size, AT_ONCE):
            some = products(columns, points, start + turn, 1, size - turn)
            for place in range(AT_ONCE):
                if turn + place < size:
                    half = item(halves, start + turn + place)
                    close = closeness(some[place], own, half, turn + place)
                    best, second = maximum(best, close), maximum(second, minimum(best, close))
        share = 1 / references.n_groups
        store(sums, 0, multiply_add(distance_of(second), splat(share), load(sums, 0)))
        read_turns(second, found)
        for lane in range(LANES if len(references.gaps) else 0):
            sums[1, lane] += share * references.gaps[start + found[lane]]


@helper
def _worst_cells(scaled: Matrix32, frame: Frame, ratios: Matrix32) -> None:
    """Fill `ratios` with how far each number lies out, by itself or given the others, over its limit."""
    size = frame.limits.shape[1]
    _multiply(frame.slopes, scaled, ratios)
    for t in range(size):
        ratio = magnitude(load(scaled, t * LANES)) * splat(frame.limits[0, t])
        if len(frame.slopes):
            residual = magnitude(load(ratios, t * LANES) - splat(frame.offsets[t]))
            ratio = maximum(ratio, residual * splat(frame.limits[1, t]))
        store(ratios, t * LANES, ratio)


@kernel
def place_rows(data: Data, frame: Frame) -> tuple[Matrix32, Matrix32]:
    """Give the rows in the frame's units, and compressed."""
    width = len(frame.columns)
    scaled, points = np.empty((width, LANES), np.float32), np.empty((width, LANES), np.float32)
    all_scaled, placed = (
        np.empty((len(data), width), np.float32),
        np.empty((len(data), width), np.float32),
    )
    for first in range(0, len(data), LANES):
        count = min(LANES, len(data) - first)
        _read(data, first, count, frame, scaled, points)
        for lane in range(count):
            for t in range(width):
                all_scaled[first + lane, t], placed[first + lane, t] = (
                    scaled[t, lane],
                    points[t, lane],
                )
    return all_scaled, placed


@kernel
def measure_rows(
    data: Data, frame: Frame, far: References, near: References
) -> tuple[Matrix, Labels]:
    """Give each row's four measures, and the number that lies farthest out. `near` may be empty."""
    width = len(frame.columns)
    measures, culprits = np.zeros((len(data), 4)), np.zeros(len(data), np.int32)
    scaled, points = np.empty((width, LANES), np.float32), np.empty((width, LANES), np.float32)
    spare, sums = np.empty((width, LANES), np.float32), np.empty((2, LANES), np.float32)
    far_halves, near_halves, found = (
        half_squares(far.points),
        half_squares(near.points),
        np.empty(LANES, np.int32),
    )
    for first in range(0, len(data), LANES):
        count = min(LANES, len(data) - first)
        _read(data, first, count, frame, scaled, points)
        _distances(points, far, far_halves, found, sums)
        for lane in range(count):
            measures[first + lane, FAR] = sums[0, lane]
        if not len(near.points):
            continue
        _multiply(frame.whitener, points, spare)
        for t in range(0, len(frame.whitener) * LANES, LANES):
            store(points, t, load(spare, t))
        _distances(points, near, near_halves, found, sums)
        _worst_cells(scaled, frame, spare)
        for lane in range(count):
            worst, culprit = np.float32(0), 0
            for t in range(frame.limits.shape[1]):
                if spare[t, lane] > worst:
                    worst, culprit = spare[t, lane], t
            own = measures[first + lane]
            own[NEAR], own[AROUND], own[CELL] = sums[0, lane], sums[1, lane], worst
            culprits[first + lane] = culprit
    return measures, culprits


@kernel
def fill_expected(rows: Matrix, unknown: MaskMatrix, frame: Frame) -> None:
    """Put in each unknown number's place what the row's other numbers lead one to expect."""
    size = frame.limits.shape[1]
    scaled = np.empty(size)
    for row in range(len(rows)):
        for t in range(size):
            value = (rows[row, frame.columns[t]] - frame.centers[t]) / frame.units[t]
            scaled[t] = (
                0.0 if unknown[row, frame.columns[t]] else min(max(value, -_LARGEST), _LARGEST)
            )
        for _ in range(_SWEEPS if len(frame.slopes) else 0):
            for a in range(size):
                if unknown[row, frame.columns[a]]:
                    residual = -np.float64(frame.offsets[a])
                    for b in range(size):
                        residual += frame.slopes[a, b] * scaled[b]
                    scaled[a] = min(max(scaled[a] - residual, -_LARGEST), _LARGEST)
        for t in range(size):
            if unknown[row, frame.columns[t]]:
                rows[row, frame.columns[t]] = frame.centers[t] + frame.units[t] * scaled[t]
