"""Operations on the bits of vectors: compacting, tagging, pairing and int16 products."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from app.engine.kernels.simd.types import (
    DOUBLE_LANES,
    DOUBLES,
    I32,
    INTEGERS,
    LANES,
    SINGLES,
    address_of,
    broadcast,
    call_llvm,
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


def _pair_products(context: Any, builder: Any, a: Any, b: Any) -> Any:
    if "+avx2" not in context.codegen().magic_tuple()[2]:
        wide = ir.VectorType(I32, 2 * LANES)
        products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
        orders = (list(range(first, 2 * LANES, 2)) for first in (0, 1))
        return builder.add(*(shuffle(builder, products, products, order) for order in orders))
    # The same sums, but LLVM does not find this instruction when one side is a broadcast.
    shorts = ir.VectorType(ir.IntType(16), LANES)
    prototype = ir.FunctionType(ir.VectorType(I32, LANES // 2), [shorts, shorts])
    madd = cgutils.get_or_insert_function(builder.module, prototype, "llvm.x86.avx2.pmadd.wd")
    low, high = (
        builder.call(madd, [shuffle(builder, v, v, list(range(at, at + LANES))) for v in (a, b)])
        for at in (0, LANES)
    )
    return shuffle(builder, low, high, list(range(LANES)))


@operation
def add_pair_products(_: Any, a: Any, b: Any, sums: Any) -> Any:
    """Multiply the two int16 in each lane of a and b, and add both products to the int32 sums."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shorts = [builder.bitcast(v, ir.VectorType(ir.IntType(16), 2 * LANES)) for v in values[:2]]
        products = _pair_products(context, builder, *shorts)
        result = builder.add(builder.bitcast(values[2], INTEGERS), products)
        return builder.bitcast(result, SINGLES.llvm)

    return SINGLES(SINGLES, SINGLES, SINGLES), build


@operation
def from_integers(_: Any, sums: Any) -> Any:
    """Convert lanes that hold the bits of int32 to float32."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(builder.bitcast(values[0], INTEGERS), SINGLES.llvm)

    return SINGLES(SINGLES), build


@operation
def store_pairs(_: Any, array: Any, position: Any, vector: Any) -> Any:
    """Round eight float64 to int16 and write them over four float32."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rounded = call_llvm(builder, "llvm.rint", DOUBLES, values[2:])
        whole = builder.fptosi(rounded, ir.VectorType(I32, DOUBLE_LANES))
        shorts = builder.trunc(whole, ir.VectorType(ir.IntType(16), DOUBLE_LANES))
        address = address_of(context, builder, signature, values, 4)
        builder.store(builder.bitcast(shorts, address.type.pointee), address, align=4)

    return types.void(array, types.int64, DOUBLES), build
