"""Cheap lower bounds on squared distances, sixteen at a time.

A *shadow* is the data centred, scaled by a power of two and rounded. A *panel* is sixteen shadow
rows stored column-wise. A *score* is |x|^2 + |c|^2 - 2 x.c less the worst that rounding can do, so
it never exceeds the true squared distance. Scores only rule candidates out; `exact` decides.

A narrow shadow row is its float32 coordinates, then its squared norm. A wide one is packed as
int16, which multiplies twice as fast: the row stretched to length `_LENGTH` and rounded, then the
size of one step, then the squared norm.
"""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import Cube32, Data, Indices, Matrix32, Vector
from app.engine.kernels.jit import helper, inline, kernel
from app.engine.kernels.simd.bits import turn_square
from app.engine.kernels.simd.ops import (
    Lanes,
    item,
    load,
    load_doubles,
    maximum,
    minimum,
    multiply_add,
    root,
    splat,
    splat_double,
    total,
    with_lane,
)
from app.engine.kernels.simd.shorts import packed_dots, store_pairs
from app.engine.kernels.simd.types import DOUBLE_LANES, LANES

PACKED_FROM = 48  # columns; narrower rows gain too little from int16 to pay for looser bounds
VACANT = 2.0**120  # the score of a panel's unused lanes
# Coordinates are clipped to this, which can only shorten a distance and keeps squares finite.
CLIP = 2.0**48
_UNDERFLOW = 2.0**-100  # taken off every norm, to cover products too small for float32
_LENGTH = 32000.0  # every coordinate fits int16, and by Cauchy-Schwarz every dot product int32

Four = tuple[Lanes, Lanes, Lanes, Lanes]


class Shadow(NamedTuple):
    rows: Matrix32  # (n, shadow_width(d))
    origin: Vector  # (d,)
    scale: float


@kernel
def shadow_width(width: int) -> int:
    """Count the float32 values in the shadow of a row of `width` columns."""
    return width + 1 if width < PACKED_FROM else -(-width // DOUBLE_LANES) * DOUBLE_LANES // 2 + 2


@inline
def _slack(width: int) -> float:
    """Bound how far float32 rounding moves a score, as a share of |x|^2 + |c|^2."""
    return 2.0 * ((width if width < PACKED_FROM else 0) + 8) * 2.0**-24


@inline
def _packing_error(width: int) -> float:
    """Bound how far rounding to int16 moves a dot product, in squared steps."""
    return float(_LENGTH * np.sqrt(width) + width)


@inline
def ceiling(scores: Lanes, norms: Lanes, other_norms: Lanes, width: int) -> Lanes:
    """Bound the true squared distances from above, given the stored norms of both sides."""
    # A score was lowered by the worst error and may have erred as far again. The factors here and
    # in `margin` are rounded up from that.
    both = norms + other_norms
    result = multiply_add(splat(2.5 * _slack(width)), both, scores + splat(4 * _UNDERFLOW))
    if width >= PACKED_FROM:
        lengths = root(maximum(norms, splat(0))) * root(maximum(other_norms, splat(0)))
        result = multiply_add(splat(4.1 * _packing_error(width) / _LENGTH**2), lengths, result)
    clipped = maximum(both - splat(CLIP * CLIP / 2), splat(0))
    return multiply_add(clipped, splat(VACANT), result)  # overflows to infinity on purpose


@inline
def margin(width: int) -> float:
    """Bound how far a true squared distance exceeds its score, as a share of |x|^2 + |c|^2."""
    packing = 2.05 * _packing_error(width) / _LENGTH**2 if width >= PACKED_FROM else 0.0
    return 2.5 * _slack(width) + packing


@inline
def _coordinate(data: Data, i: int, t: int, shadow: Shadow) -> float:
    value: float = (item(data, i * data.shape[1] + t) - item(shadow.origin, t)) * shadow.scale
    return min(max(value, -CLIP), CLIP)


@inline
def _coordinates(data: Data, i: int, t: int, shadow: Shadow) -> Lanes:
    gaps = load_doubles(data, i * data.shape[1] + t) - load_doubles(shadow.origin, t)
    values = gaps * splat_double(shadow.scale)
    return minimum(maximum(values, splat_double(-CLIP)), splat_double(CLIP))


@helper
def _pack(data: Data, i: int, shadow: Shadow, rows: Matrix32, row: int) -> float:
    width, stride = data.shape[1], rows.shape[1]
    whole = width - width % DOUBLE_LANES
    sums = splat_double(0.0)
    for t in range(0, whole, DOUBLE_LANES):
        values = _coordinates(data, i, t, shadow)
        sums = sums + values * values
    norm: float = total(sums)
    for t in range(whole, width):
        norm += _coordinate(data, i, t, shadow) ** 2
    step = np.float32(max(np.sqrt(norm) / _LENGTH, 2.0**-63))
    stretch = 1.0 / np.float64(step)
    for t in range(0, whole, DOUBLE_LANES):
        stretched = _coordinates(data, i, t, shadow) * splat_double(stretch)
        store_pairs(rows, row * stride + t // 2, stretched)
    if whole < width:
        last = splat_double(0.0)
        for t in range(whole, width):
            last = with_lane(last, t - whole, _coordinate(data, i, t, shadow) * stretch)
        store_pairs(rows, row * stride + whole // 2, last)
    rows[row, stride - 2] = step
    return norm


@inline
def cast_row(data: Data, i: int, shadow: Shadow, rows: Matrix32, row: int) -> None:
    """Write the shadow of data[i] into rows[row]."""
    width, norm = data.shape[1], 0.0
    if rows.shape[1] <= width:
        norm = _pack(data, i, shadow, rows, row)
    else:
        for t in range(width):
            value = _coordinate(data, i, t, shadow)
            rows[np.uint64(row), np.uint64(t)] = value
            norm += value * value
    rows[np.uint64(row), rows.shape[1] - 1] = norm * (1.0 - _slack(width)) - _UNDERFLOW


@kernel
def cast_shadow(data: Data, shadow: Shadow, start: int, stop: int) -> None:
    for i in range(start, stop):
        cast_row(data, i, shadow, shadow.rows, i)


@kernel
def blank_panels(count: int, stride: int) -> Cube32:
    """Allocate zeroed panels, as (count, stride, 16), for shadow rows of `stride` values."""
    size = count * stride * LANES
    buffer = np.zeros(size + LANES, np.float32)
    skip = (-np.int64(buffer.ctypes.data) % 64) // 4  # a load that spans two cache lines is slow
    return buffer[skip : skip + size].reshape((count, stride, LANES))


@kernel
def vacant_panels(count: int, stride: int) -> Cube32:
    """Allocate panels whose lanes score too high for any row until something is placed in them."""
    panels = blank_panels(count, stride)
    for lane in range(LANES):
        panels[:, stride - 1, lane].fill(VACANT)
    return panels


@inline
def place(rows: Matrix32, row: int, panels: Cube32, slot: int) -> None:
    """Copy a shadow row into a lane of the panels."""
    panel, lane = np.uint64(slot // LANES), np.uint64(slot % LANES)
    for t in range(rows.shape[1]):
        panels[panel, np.uint64(t), lane] = item(rows, row * rows.shape[1] + t)


@helper
def fill_panel(rows: Matrix32, starts: Indices, panels: Cube32, panel: int) -> None:
    """Copy the sixteen shadow rows at these flat positions into a panel."""
    stride = rows.shape[1]
    if stride < LANES:
        for lane in range(LANES):
            for t in range(stride):
                panels[panel, np.uint64(t), lane] = item(rows, starts[lane] + t)
        return
    for t in range(0, stride, LANES):
        at = min(t, stride - LANES)
        turn_square(panels, (panel * stride + at) * LANES, rows, starts, at)


@inline
def _score(dots: Lanes, rows: Matrix32, i: int, norms: Lanes) -> Lanes:
    own = splat(item(rows, (i + 1) * rows.shape[1] - 1))
    return multiply_add(splat(-2), dots, norms + own)


@inline
def _unpacked(sums: Lanes, rows: Matrix32, i: int, steps: Lanes, error: Lanes) -> Lanes:
    return (sums + error) * steps * splat(item(rows, (i + 1) * rows.shape[1] - 2))


@inline
def score_four(
    shadow: Shadow, i0: int, i1: int, i2: int, i3: int, panels: Cube32, panel: int
) -> Four:
    """Score four shadow rows against one panel.

    Four give enough independent sums to keep the multipliers busy.
    """
    rows, width = shadow.rows, len(shadow.origin)
    stride = rows.shape[1]
    first = panel * stride * LANES
    s0 = s1 = s2 = s3 = splat(0)
    if width < PACKED_FROM:
        for t in range(width):
            column = load(panels, first + t * LANES)
            s0 = multiply_add(splat(item(rows, i0 * stride + t)), column, s0)
            s1 = multiply_add(splat(item(rows, i1 * stride + t)), column, s1)
            s2 = multiply_add(splat(item(rows, i2 * stride + t)), column, s2)
            s3 = multiply_add(splat(item(rows, i3 * stride + t)), column, s3)
    else:
        starts = i0 * stride, i1 * stride, i2 * stride, i3 * stride
        s0, s1, s2, s3 = packed_dots(rows, starts, panels, first, stride - 2)
        steps, error = load(panels, first + (stride - 2) * LANES), splat(_packing_error(width))
        s0, s1 = _unpacked(s0, rows, i0, steps, error), _unpacked(s1, rows, i1, steps, error)
        s2, s3 = _unpacked(s2, rows, i2, steps, error), _unpacked(s3, rows, i3, steps, error)
    norms = load(panels, first + (stride - 1) * LANES)
    return (
        _score(s0, rows, i0, norms),
        _score(s1, rows, i1, norms),
        _score(s2, rows, i2, norms),
        _score(s3, rows, i3, norms),
    )
