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
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
DOUBLE_LANES = 8
Lanes = Any  # exists only inside compiled code

_I32 = ir.IntType(32)
_INTEGERS = ir.VectorType(_I32, LANES)
_SET_BITS = b"".join(
    bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256)
)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, scalar: Any, element: Any, count: int) -> None:
        self.scalar = scalar
        self.llvm = ir.VectorType(element, count)
        self.suffix = f"v{count}f{scalar.bitwidth}"
        super().__init__(name=f"kindred_{self.suffix}")


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
_SINGLES = _VectorType(types.float32, ir.FloatType(), LANES)
_DOUBLES = _VectorType(types.float64, ir.DoubleType(), DOUBLE_LANES)


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(typer)
    return compiled


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    first = context.make_array(signature.args[0])(context, builder, values[0]).data
    element = context.get_data_type(signature.args[0].dtype)
    pointer = ir.VectorType(element, count).as_pointer() if count > 1 else element.as_pointer()
    return builder.bitcast(builder.gep(first, [values[1]]), pointer)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, value, _I32(0)), empty, [0] * count)


def _call(builder: Any, name: str, kind: _VectorType, values: Any) -> Any:
    prototype = ir.FunctionType(kind.llvm, [kind.llvm] * len(values))
    function = cgutils.get_or_insert_function(builder.module, prototype, f"{name}.{kind.suffix}")
    return builder.call(function, values)


@_intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, LANES), align=4)

    return _SINGLES(array, types.int64), build


@_intrinsic
def load_doubles(_: Any, array: Any, position: Any) -> Any:
    """Eight values of a float32 or float64 array, as float64."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, signature, values, DOUBLE_LANES), align=4)
        return loaded if array.dtype == types.float64 else builder.fpext(loaded, _DOUBLES.llvm)

    return _DOUBLES(array, types.int64), build


@_intrinsic
def item(_: Any, array: Any, position: Any) -> Any:
    """`array.flat[position]`, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, 1))

    return array.dtype(array, types.int64), build


@_intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(
            _address(context, builder, signature, values, 1), cgutils.voidptr_t
        )
        prototype = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # read, keep, data

    return types.void(array, types.int64), build


@_intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector.llvm.count)
        builder.store(values[2], address, align=4)

    return (types.void(array, types.int64, vector), build) if array.dtype == vector.scalar else None


@_intrinsic
def gather(_: Any, table: Any, indices: Any, position: Any, stride: Any, offset: Any) -> Any:
    """`table.flat[indices.flat[position : position + 16] * stride + offset]`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entries = context.make_array(table)(context, builder, values[0]).data
        first = context.make_array(indices)(context, builder, values[1]).data
        entries, first = builder.gep(entries, [values[4]]), builder.gep(first, [values[2]])
        result = ir.Constant(_SINGLES.llvm, ir.Undefined)
        for lane in map(_I32, range(LANES)):
            index = builder.sext(builder.load(builder.gep(first, [lane])), ir.IntType(64))
            entry = builder.gep(entries, [builder.mul(index, values[3])])
            result = builder.insert_element(result, builder.load(entry), lane)
        return result

    return _SINGLES(table, indices, types.int64, types.int64, types.int64), build


@_intrinsic
def with_lane(_: Any, vector: Any, lane: Any, value: Any) -> Any:
    return vector(
        vector, types.int64, vector.scalar
    ), lambda c, builder, s, v: builder.insert_element(v[0], v[2], v[1])


def _splat(kind: _VectorType) -> Callable[..., Any]:
    def splat(_: Any, value: Any) -> Any:
        return kind(kind.scalar), lambda c, builder, s, v: _broadcast(
            builder, v[0], kind.llvm.count
        )

    return _intrinsic(splat)


splat, splat_double = _splat(_SINGLES), _splat(_DOUBLES)


def _binary(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lanewise(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda c, builder, s, values: emit(builder, *values)

    return _intrinsic(lanewise)


def _define_operator(symbol: Any, emit: Callable[..., Any]) -> None:
    lanewise = _binary(emit)

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda
        return (lambda a, b: lanewise(a, b)) if isinstance(a, _VectorType) and a == b else None

    overload(symbol)(choose)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda c, builder, s, values: _call(builder, "llvm.fmuladd", a, values)


@_intrinsic
def root(_: Any, a: Any) -> Any:
    return a(a), lambda c, builder, s, values: _call(builder, "llvm.sqrt", a, values)


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in one fixed order."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rest = values[0]
        while (half := rest.type.count // 2) > 0:
            low, high = list(range(half)), list(range(half, 2 * half))
            rest = builder.fadd(
                _shuffle(builder, rest, rest, low), _shuffle(builder, rest, rest, high)
            )
        return builder.extract_element(rest, _I32(0))

    return vector.scalar(vector), build


@_intrinsic
def at_most(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a <= b."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *values), ir.IntType(a.llvm.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), build


@_intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda c, builder, s, v: builder.cttz(v[0], cgutils.true_bit)


@_intrinsic
def append_lanes(_: Any, array: Any, count: Any, bits: Any, first: Any) -> Any:
    """Append `first + lane` for each set bit to an int32 array, and return the new count.

    It has no branch to mispredict, and may scribble on the 16 places after `count`.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table = builder.module.globals.get("kindred_set_bits") or cgutils.global_constant(
            builder.module, "kindred_set_bits", cgutils.make_bytearray(_SET_BITS)
        )
        table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
        end = values[1]
        for half in (0, 8):
            byte = builder.and_(builder.lshr(values[2], end.type(half)), end.type(255))
            lanes = builder.load(builder.gep(table, [byte]), align=1)
            start = _broadcast(builder, builder.add(values[3], _I32(half)), 8)
            address = _address(context, builder, signature, [values[0], end], 8)
            builder.store(builder.add(builder.zext(lanes, start.type), start), address, align=4)
            end = builder.add(end, builder.ctpop(byte))
        return end

    return types.int64(array, types.int64, types.int64, types.int32), build


@_intrinsic
def tag(_: Any, vector: Any, mask: Any, first: Any) -> Any:
    """Overwrite the bits under `mask` with `first + lane`, so that a minimum carries its place."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        keep = _broadcast(builder, builder.not_(values[1]), LANES)
        lanes = ir.Constant(_INTEGERS, list(range(LANES)))
        places = builder.or_(_broadcast(builder, values[2], LANES), lanes)
        kept = builder.and_(builder.bitcast(values[0], _INTEGERS), keep)
        return builder.bitcast(builder.or_(kept, places), _SINGLES.llvm)

    return _SINGLES(_SINGLES, types.int32, types.int32), build


@_intrinsic
def store_tags(_: Any, array: Any, position: Any, vector: Any, mask: Any, base: Any) -> Any:
    """Write what `tag` put into each lane, plus `base`, to an int32 array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        bits = builder.bitcast(values[2], _INTEGERS)
        tags = builder.and_(bits, _broadcast(builder, values[3], LANES))
        tags = builder.add(tags, _broadcast(builder, values[4], LANES))
        builder.store(tags, _address(context, builder, signature, values, LANES), align=4)

    return types.void(array, types.int64, _SINGLES, types.int32, types.int32), build


def _pairing(stride: int) -> Callable[..., Any]:
    """Line up lanes `stride` apart: a's pairs in the lanes without that bit, b's in the others."""
    own = [lane + LANES * bool(lane & stride) for lane in range(LANES)]

    def pair(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            orders = (own, [lane ^ stride for lane in own])
            halves = [_shuffle(builder, values[0], values[1], order) for order in orders]
            return context.make_tuple(builder, signature.return_type, halves)

        return types.UniTuple(_SINGLES, 2)(a, b), build

    return _intrinsic(pair)


pair_1, pair_2, pair_4, pair_8 = map(_pairing, (1, 2, 4, 8))


def _pair_products(context: Any, builder: Any, a: Any, b: Any) -> Any:
    if "+avx2" not in context.codegen().magic_tuple()[2]:
        wide = ir.VectorType(_I32, 2 * LANES)
        products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
        orders = (list(range(first, 2 * LANES, 2)) for first in (0, 1))
        return builder.add(*(_shuffle(builder, products, products, order) for order in orders))
    # The same sums, but LLVM does not find this instruction when one side is a broadcast.
    shorts = ir.VectorType(ir.IntType(16), LANES)
    prototype = ir.FunctionType(ir.VectorType(_I32, LANES // 2), [shorts, shorts])
    madd = cgutils.get_or_insert_function(builder.module, prototype, "llvm.x86.avx2.pmadd.wd")
    low, high = (
        builder.call(madd, [_shuffle(builder, v, v, list(range(at, at + LANES))) for v in (a, b)])
        for at in (0, LANES)
    )
    return _shuffle(builder, low, high, list(range(LANES)))


@_intrinsic
def add_pair_products(_: Any, a: Any, b: Any, sums: Any) -> Any:
    """Each lane of a and b holds two int16; their products are added to the int32 in `sums`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shorts = [builder.bitcast(v, ir.VectorType(ir.IntType(16), 2 * LANES)) for v in values[:2]]
        products = _pair_products(context, builder, *shorts)
        result = builder.add(builder.bitcast(values[2], _INTEGERS), products)
        return builder.bitcast(result, _SINGLES.llvm)

    return _SINGLES(_SINGLES, _SINGLES, _SINGLES), build


@_intrinsic
def from_integers(_: Any, sums: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(builder.bitcast(values[0], _INTEGERS), _SINGLES.llvm)

    return _SINGLES(_SINGLES), build


@_intrinsic
def store_pairs(_: Any, array: Any, position: Any, vector: Any) -> Any:
    """Round eight float64 to int16 and write them over four float32."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        whole = builder.fptosi(
            _call(builder, "llvm.rint", _DOUBLES, values[2:]), ir.VectorType(_I32, DOUBLE_LANES)
        )
        shorts = builder.trunc(whole, ir.VectorType(ir.IntType(16), DOUBLE_LANES))
        address = _address(context, builder, signature, values, 4)
        builder.store(builder.bitcast(shorts, address.type.pointee), address, align=4)

    return types.void(array, types.int64, _DOUBLES), build
