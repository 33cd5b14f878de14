"""Float32 distances from sixteen queries, one in each lane, for estimates that need not be exact.

A *closeness* is minus half the squared distance, with the row's turn in its lowest bits.
"""

import numpy as np

from app.engine.arrays import Labels, Matrix32, Vector32
from app.engine.kernels.compiling.target import TARGET
from app.engine.kernels.jit import inline, kernel
from app.engine.kernels.simd.bits import store_tags, tag, untag
from app.engine.kernels.simd.ops import Lanes, item, load, minimum, multiply_add, root, splat
from app.engine.kernels.simd.types import LANES

MOST_TURNS = 256
AT_ONCE = 8  # rows, which keep two multipliers busy
_FEW_REGISTERS = "+avx512f" not in TARGET.features  # Then eight sums would spill into memory.
_TAG_MASK = MOST_TURNS * LANES - 1


@kernel
def half_squares(rows: Matrix32) -> Vector32:
    halves = np.zeros(len(rows), np.float32)
    for row in range(len(rows)):
        for t in range(rows.shape[1]):
            halves[row] += rows[row, t] * rows[row, t] / 2
    return halves


@inline
def own_half_squares(columns: Matrix32, width: int) -> Lanes:
    halves = splat(0.0)
    for t in range(0, width * LANES, LANES):
        halves = multiply_add(load(columns, t), load(columns, t) * splat(0.5), halves)
    return halves


@inline
def _four_products(
    columns: Matrix32, rows: Matrix32, r0: int, r1: int, r2: int, r3: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    s0 = s1 = s2 = s3 = splat(0.0)
    for t in range(rows.shape[1]):
        column = load(columns, t * LANES)
        s0 = multiply_add(column, splat(item(rows, r0 + t)), s0)
        s1 = multiply_add(column, splat(item(rows, r1 + t)), s1)
        s2 = multiply_add(column, splat(item(rows, r2 + t)), s2)
        s3 = multiply_add(column, splat(item(rows, r3 + t)), s3)
    return s0, s1, s2, s3


@inline
def products(
    columns: Matrix32, rows: Matrix32, first: int, stride: int, count: int
) -> tuple[Lanes, ...]:
    """Multiply the queries by `AT_ONCE` rows, `stride` apart. Past `count`, the last one repeats."""
    width, last = rows.shape[1], count - 1
    r0, step = first * width, stride * width
    r1, r2, r3 = r0 + min(1, last) * step, r0 + min(2, last) * step, r0 + min(3, last) * step
    r4, r5 = r0 + min(4, last) * step, r0 + min(5, last) * step
    r6, r7 = r0 + min(6, last) * step, r0 + min(7, last) * step
    if _FEW_REGISTERS:
        s0, s1, s2, s3 = _four_products(columns, rows, r0, r1, r2, r3)
        s4, s5, s6, s7 = _four_products(columns, rows, r4, r5, r6, r7)
        return s0, s1, s2, s3, s4, s5, s6, s7
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
    for t in range(width):
        column = load(columns, t * LANES)
        s0 = multiply_add(column, splat(item(rows, r0 + t)), s0)
        s1 = multiply_add(column, splat(item(rows, r1 + t)), s1)
        s2 = multiply_add(column, splat(item(rows, r2 + t)), s2)
        s3 = multiply_add(column, splat(item(rows, r3 + t)), s3)
        s4 = multiply_add(column, splat(item(rows, r4 + t)), s4)
        s5 = multiply_add(column, splat(item(rows, r5 + t)), s5)
        s6 = multiply_add(column, splat(item(rows, r6 + t)), s6)
        s7 = multiply_add(column, splat(item(rows, r7 + t)), s7)
    return s0, s1, s2, s3, s4, s5, s6, s7


@inline
def closeness(product: Lanes, own_half: Lanes, half: float, turn: int) -> Lanes:
    # Arithmetic on the denormal that tagging makes of a zero would be slow.
    value = minimum(product - (own_half + splat(half)), splat(-1e-20))
    return tag(value, np.int32(_TAG_MASK), np.int32(turn * LANES))


@inline
def distance_of(closenesses: Lanes) -> Lanes:
    return root(untag(closenesses, np.int32(_TAG_MASK)) * splat(-2.0))


@inline
def read_turns(closenesses: Lanes, turns: Labels) -> None:
    store_tags(turns, 0, closenesses, np.int32(_TAG_MASK), np.int32(0))
    for lane in range(LANES):
        turns[lane] //= LANES
