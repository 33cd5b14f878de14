"""Operations on the bits of vectors: compacting, tagging, pairing and turning."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from app.engine.kernels.simd.types import (
    I32,
    INTEGERS,
    LANES,
    SINGLES,
    address_of,
    broadcast,
    operation,
    shuffle,
)

# For each byte, the places of its set bits, padded to eight.
_SET_BITS = b"".join(
    bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256)
)


def _append(
    context: Any, builder: Any, signature: Any, values: Any, pick: Callable[..., Any]
) -> Any:
    """Store `pick(half, set lanes)` for each half of the bits, each after the last one's end."""
    table = builder.module.globals.get("kindred_set_bits")
    if table is None:
        contents = cgutils.make_bytearray(_SET_BITS)
        table = cgutils.global_constant(builder.module, "kindred_set_bits", contents)
    table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    end = values[1]
    for half in (0, 8):
        byte = builder.and_(builder.lshr(values[2], end.type(half)), end.type(255))
        places = builder.load(builder.gep(table, [byte]), align=1)
        picked = pick(half, builder.zext(places, ir.VectorType(I32, 8)))
        builder.store(picked, address_of(context, builder, signature, [values[0], end], 8), align=4)
        end = builder.add(end, builder.ctpop(byte))
    return end


@operation
def append_lanes(_: Any, array: Any, count: Any, bits: Any, first: Any) -> Any:
    """Append `first + lane` for each set bit to an int32 array, and return the new count.

    It has no branch to mispredict, and may scribble on the 16 places after `count`.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pick(half: int, lanes: Any) -> Any:
            return builder.add(lanes, broadcast(builder, builder.add(values[3], I32(half)), 8))

        return _append(context, builder, signature, values, pick)

    return types.int64(array, types.int64, types.int64, types.int32), build


@operation
def append_values(_: Any, array: Any, count: Any, bits: Any, vector: Any) -> Any:
    """Append those lanes of `vector` whose bits are set, as `append_lanes` does their places."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pick(half: int, lanes: Any) -> Any:
            element = context.get_data_type(array.dtype)
            whole = builder.bitcast(values[3], ir.VectorType(element, LANES))
            eight = picked = shuffle(builder, whole, whole, list(range(half, half + 8)))
            for lane in map(I32, range(8)):
                value = builder.extract_element(eight, builder.extract_element(lanes, lane))
                picked = builder.insert_element(picked, value, lane)
            return picked

        return _append(context, builder, signature, values, pick)

    return types.int64(array, types.int64, types.int64, SINGLES), build


@operation
def tag(_: Any, vector: Any, mask: Any, first: Any) -> Any:
    """Overwrite the bits under `mask` with `first + lane`, so that a minimum carries its place."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        keep = broadcast(builder, builder.not_(values[1]), LANES)
        lanes = ir.Constant(INTEGERS, list(range(LANES)))
        places = builder.or_(broadcast(builder, values[2], LANES), lanes)
        kept = builder.and_(builder.bitcast(values[0], INTEGERS), keep)
        return builder.bitcast(builder.or_(kept, places), SINGLES.llvm)

    return SINGLES(SINGLES, types.int32, types.int32), build


@operation
def untag(_: Any, vector: Any, mask: Any) -> Any:
    """Clear the bits under `mask`, which differ by lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        keep = broadcast(builder, builder.not_(values[1]), LANES)
        return builder.bitcast(
            builder.and_(builder.bitcast(values[0], INTEGERS), keep), SINGLES.llvm
        )

    return SINGLES(SINGLES, types.int32), build


@operation
def store_tags(_: Any, array: Any, position: Any, vector: Any, mask: Any, base: Any) -> Any:
    """Write what `tag` put into each lane, plus `base`, to an int32 array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        bits = builder.bitcast(values[2], INTEGERS)
        tags = builder.and_(bits, broadcast(builder, values[3], LANES))
        tags = builder.add(tags, broadcast(builder, values[4], LANES))
        builder.store(tags, address_of(context, builder, signature, values, LANES), align=4)

    return types.void(array, types.int64, SINGLES, types.int32, types.int32), build


def _pairing(stride: int) -> Callable[..., Any]:
    """Line up lanes `stride` apart: a's pairs in the lanes without that bit, b's in the others."""
    own = [lane + LANES if lane & stride else lane for lane in range(LANES)]

    def pair(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            orders = (own, [lane ^ stride for lane in own])
            halves = [shuffle(builder, values[0], values[1], order) for order in orders]
            return context.make_tuple(builder, signature.return_type, halves)

        return types.UniTuple(SINGLES, 2)(a, b), build

    return operation(pair)


pair_1, pair_2, pair_4, pair_8 = map(_pairing, (1, 2, 4, 8))


@operation
def turn_square(_: Any, target: Any, position: Any, source: Any, starts: Any, offset: Any) -> Any:
    """Read sixteen float32 from each `starts[lane] + offset`, and store them transposed."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def vector_at(argument: int, place: Any) -> Any:
            first = context.make_array(signature.args[argument])(context, builder, values[argument])
            return builder.bitcast(builder.gep(first.data, [place]), SINGLES.llvm.as_pointer())

        places = context.make_array(starts)(context, builder, values[3]).data
        begins = [builder.load(builder.gep(places, [I32(lane)])) for lane in range(LANES)]
        square = [builder.load(vector_at(2, builder.add(at, values[4])), align=4) for at in begins]
        for stride in (1, 2, 4, 8):  # Each round swaps the blocks off the diagonal.
            low = [lane + LANES - stride if lane & stride else lane for lane in range(LANES)]
            high = [place + stride for place in low]
            for a in (row for row in range(LANES) if not row & stride):
                both = square[a], square[a + stride]
                square[a], square[a + stride] = (shuffle(builder, *both, x) for x in (low, high))
        for row, vector in enumerate(square):
            place = builder.add(values[1], values[1].type(row * LANES))
            builder.store(vector, vector_at(0, place), align=4)

    return types.void(target, types.int64, source, starts, types.int64), build
