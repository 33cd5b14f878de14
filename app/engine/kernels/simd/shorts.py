"""Products of int16 values, which lie in pairs in the lanes of a float32 vector."""

from functools import reduce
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

_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)


def _call(builder: Any, name: str, result: Any, values: list[Any]) -> Any:
    prototype = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


def _add_products(builder: Any, features: str, sums: Any, a: Any, b: Any) -> Any:
    """Multiply the two int16 in each lane of a and b, and add both products to the int32 sums.

    Every branch gives the same sums, but LLVM does not find these instructions by itself.
    """
    a, b = builder.bitcast(a, _SHORTS), builder.bitcast(b, _SHORTS)
    if "+avx512bw" in features:  # LLVM fuses this with the addition where there is VNNI.
        return builder.add(sums, _call(builder, "llvm.x86.avx512.pmaddw.d.512", INTEGERS, [a, b]))
    if "+avx2" in features:
        half = ir.VectorType(I32, LANES // 2)
        low, high = (
            _call(
                builder,
                "llvm.x86.avx2.pmadd.wd",
                half,
                [shuffle(builder, v, v, at) for v in (a, b)],
            )
            for at in (list(range(LANES)), list(range(LANES, 2 * LANES)))
        )
        return builder.add(sums, shuffle(builder, low, high, list(range(LANES))))
    wide = ir.VectorType(I32, 2 * LANES)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    even, odd = (
        shuffle(builder, products, products, list(range(at, 2 * LANES, 2))) for at in (0, 1)
    )
    return builder.add(sums, builder.add(even, odd))


@operation
def packed_dots(_: Any, rows: Any, starts: Any, panels: Any, first: Any, pairs: Any) -> Any:
    """Multiply the rows at the flat `starts` by the panel at `first`, over a multiple of four pairs."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        features, index = context.codegen().magic_tuple()[2], values[4].type
        flat = context.make_array(rows)(context, builder, values[0]).data
        begins = [builder.gep(flat, [at]) for at in cgutils.unpack_tuple(builder, values[1])]
        flat = context.make_array(panels)(context, builder, values[2]).data
        columns = builder.bitcast(builder.gep(flat, [values[3]]), SINGLES.llvm.as_pointer())
        # With 32 registers there is room for more sets of sums, which hide their latency.
        sets = 4 if "+avx512bw" in features else 1
        zero = ir.Constant(INTEGERS, None)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(sets)] for _ in begins]
        with cgutils.for_range_slice(builder, index(0), values[4], index(sets)) as (step, _):
            for turn in range(sets):
                t = builder.add(step, index(turn))
                column = builder.load(builder.gep(columns, [t]), align=4)
                for begin, own in zip(begins, sums, strict=True):
                    pair = broadcast(builder, builder.load(builder.gep(begin, [t])), LANES)
                    added = _add_products(builder, features, builder.load(own[turn]), pair, column)
                    builder.store(added, own[turn])
        totals = [reduce(builder.add, map(builder.load, own)) for own in sums]
        dots = [builder.sitofp(total, SINGLES.llvm) for total in totals]
        return context.make_tuple(builder, signature.return_type, dots)

    result = types.UniTuple(SINGLES, len(starts))
    return result(rows, starts, panels, types.int64, types.int64), build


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
