"""Short vectors for Numba: 16 float32 or 8 float64 values that stay in registers.

They are LLVM's portable vectors, so the same code becomes AVX2, AVX-512 or NEON. Loads and stores
take a flat position in a C-ordered array and check nothing.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload

from app.engine.kernels.simd.types import (
    DOUBLE_LANES,
    DOUBLES,
    I32,
    LANES,
    SINGLES,
    VectorType,
    address_of,
    broadcast,
    call_llvm,
    operation,
    shuffle,
)

Lanes = Any  # exists only inside compiled code


@operation
def load(_: Any, array: Any, position: Any) -> Any:
    """Load sixteen float32, or the bits of sixteen int32."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(address_of(context, builder, signature, values, LANES), align=4)
        return builder.bitcast(loaded, SINGLES.llvm)

    return SINGLES(array, types.int64), build


@operation
def load_doubles(_: Any, array: Any, position: Any) -> Any:
    """Load eight values of a float32 or float64 array, as float64."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, signature, values, DOUBLE_LANES)
        loaded = builder.load(address, align=4)
        return loaded if array.dtype == types.float64 else builder.fpext(loaded, DOUBLES.llvm)

    return DOUBLES(array, types.int64), build


@operation
def item(_: Any, array: Any, position: Any) -> Any:
    """Read `array.flat[position]`, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address_of(context, builder, signature, values, 1))

    return array.dtype(array, types.int64), build


@operation
def prefetch(_: Any, array: Any, position: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        element = address_of(context, builder, signature, values, 1)
        address = builder.bitcast(element, cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, I32(0), I32(3), I32(1)])  # read, keep, data

    return types.void(array, types.int64), build


@operation
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = address_of(context, builder, signature, values, vector.llvm.count)
        builder.store(values[2], address, align=4)

    if array.dtype != vector.scalar:
        return None  # Numba reports this as a typing error
    return types.void(array, types.int64, vector), build


@operation
def gather(_: Any, table: Any, indices: Any, position: Any, stride: Any, offset: Any) -> Any:
    """Load `table.flat[indices.flat[position : position + 16] * stride + offset]`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entries = context.make_array(table)(context, builder, values[0]).data
        first = context.make_array(indices)(context, builder, values[1]).data
        entries, first = builder.gep(entries, [values[4]]), builder.gep(first, [values[2]])
        result = ir.Constant(SINGLES.llvm, ir.Undefined)
        for lane in map(I32, range(LANES)):
            index = builder.sext(builder.load(builder.gep(first, [lane])), ir.IntType(64))
            entry = builder.gep(entries, [builder.mul(index, values[3])])
            result = builder.insert_element(result, builder.load(entry), lane)
        return result

    return SINGLES(table, indices, types.int64, types.int64, types.int64), build


@operation
def with_lane(_: Any, vector: Any, lane: Any, value: Any) -> Any:
    """Copy the vector, with `value` in one lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.insert_element(values[0], values[2], values[1])

    return vector(vector, types.int64, vector.scalar), build


def _splat(kind: VectorType) -> Callable[..., Any]:
    def splat(_: Any, value: Any) -> Any:
        return kind(kind.scalar), lambda c, builder, s, v: broadcast(builder, v[0], kind.llvm.count)

    return operation(splat)


splat, splat_double = _splat(SINGLES), _splat(DOUBLES)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _binary(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lanewise(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda c, builder, s, values: emit(builder, *values)

    return operation(lanewise)


def _define_operator(symbol: Any, emit: Callable[..., Any]) -> None:
    lanewise = _binary(emit)

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda
        return (lambda a, b: lanewise(a, b)) if isinstance(a, VectorType) and a == b else None

    overload(symbol)(choose)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
minimum = _binary(_lesser)
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@operation
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda c, builder, s, values: call_llvm(builder, "llvm.fmuladd", a, values)


@operation
def root(_: Any, a: Any) -> Any:
    return a(a), lambda c, builder, s, values: call_llvm(builder, "llvm.sqrt", a, values)


def _reduction(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation that reduces over the lanes, in one fixed order."""

    def reduce(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            rest = values[0]
            while (half := rest.type.count // 2) > 0:
                low = shuffle(builder, rest, rest, list(range(half)))
                high = shuffle(builder, rest, rest, list(range(half, 2 * half)))
                rest = emit(builder, low, high)
            return builder.extract_element(rest, I32(0))

        return vector.scalar(vector), build

    return operation(reduce)


total, least = _reduction(ir.IRBuilder.fadd), _reduction(_lesser)


@operation
def at_most(_: Any, a: Any, b: Any) -> Any:
    """Set a bit for each lane in which a <= b."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *values), ir.IntType(a.llvm.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), build


@operation
def lowest_bit(_: Any, bits: Any) -> Any:
    """Find the place of the lowest set bit, of which there must be one."""
    return types.int64(types.int64), lambda c, builder, s, v: builder.cttz(v[0], cgutils.true_bit)


@operation
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda c, builder, s, values: builder.ctpop(values[0])


@operation
def magnitude(_: Any, a: Any) -> Any:
    return a(a), lambda c, builder, s, values: call_llvm(builder, "llvm.fabs", a, values)
