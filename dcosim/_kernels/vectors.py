"""Explicit SIMD for numba, and elementary functions in plain arithmetic, whose loops vectorise.

A vector is 16 floats, which LLVM maps to the CPU's registers. Left to itself, numba keeps a row's
running sums in memory. Nothing here checks bounds, and every array's last axis must be contiguous.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model
from numpy import float32, int32, uint64

from .jit import inline

#: Untyped, for callers do not pass the typing context that each definition begins with.
intrinsic: Any = extending.intrinsic
LANES = 16
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
LN2 = math.log(2)
_ROOT_HALF_BITS = int(float32(math.sqrt(0.5)).view(int32))


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="dcosim.vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Vector) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _Vector()


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    stride = builder.extract_value(view.strides, 0)
    start = cgutils.pointer_add(builder, view.data, builder.mul(row, stride))
    return builder.bitcast(builder.gep(start, [column]), _FLOATS.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, LANES), lanes))


def _broadcast(builder: Any, value: Any) -> Any:
    first_lane = builder.insert_element(ir.Constant(_FLOATS, None), value, _INT(0))
    return _shuffle(builder, first_lane, first_lane, [0] * LANES)


@intrinsic
def zeros(_typing: Any) -> Any:
    return _VECTOR(), lambda *_: ir.Constant(_FLOATS, [0.0] * LANES)


@intrinsic
def load(_typing: Any, array: Any, row: Any, column: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return _VECTOR(array, types.intp, types.intp), build


@intrinsic
def store(_typing: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, array, *arguments[:3]), align=4)

    return types.void(array, types.intp, types.intp, _VECTOR), build


@intrinsic
def prefetch(_typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Start bringing an item into the nearest cache. For an array of one axis, `column` is 0."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        at = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [at.type, _INT, _INT, _INT])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [at.type], kind)
        builder.call(hint, [at, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp, types.intp), build


@intrinsic
def add_scaled(_typing: Any, total: Any, scale: Any, vector: Any) -> Any:
    """Return total + scale * vector"""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        total, scale, vector = arguments
        product = builder.fmul(_broadcast(builder, scale), vector, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])

    return _VECTOR(_VECTOR, types.float32, _VECTOR), build


@intrinsic
def transpose_square(
    _typing: Any, source: Any, i: Any, j: Any, target: Any, k: Any, h: Any, add: Any
) -> Any:
    """Write (or add) the transpose of the 16 x 16 square at source[i, j] to target[k, h]."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        def addresses(kind: Any, array: Any, row: Any, column: Any) -> list[Any]:
            rows = [builder.add(row, row.type(lane)) for lane in range(LANES)]
            return [_address(context, builder, kind, array, each, column) for each in rows]

        rows = [builder.load(at, align=4) for at in addresses(source, *arguments[:3])]
        half = LANES // 2
        zipped = [lane + side for lane in range(LANES) for side in (0, LANES)]
        # Four perfect shuffles of sixteen rows are a transposition.
        for _ in range(4):
            rows = [
                _shuffle(builder, rows[row], rows[row + half], lanes)
                for row in range(half)
                for lanes in (zipped[:LANES], zipped[LANES:])
            ]
        targets = addresses(target, *arguments[3:6])
        with builder.if_else(arguments[6]) as (adding, writing):
            with adding:
                for row, at in zip(rows, targets, strict=True):
                    builder.store(builder.fadd(builder.load(at, align=4), row), at, align=4)
            with writing:
                for row, at in zip(rows, targets, strict=True):
                    builder.store(row, at, align=4)

    index = types.intp
    return types.void(source, index, index, target, index, index, types.boolean), build


@intrinsic
def bits_of(_typing: Any, value: Any) -> Any:
    return types.int32(types.float32), lambda _c, builder, _s, a: builder.bitcast(a[0], _INT)


@intrinsic
def float_of(_typing: Any, bits: Any) -> Any:
    single = ir.FloatType()
    return types.float32(types.int32), lambda _c, builder, _s, a: builder.bitcast(a[0], single)


@intrinsic
def lanes_reaching(_typing: Any, vector: Any, bar: Any) -> Any:
    """Return a bit for each lane that is at least `bar` and is not 0."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        reaching = builder.fcmp_ordered(">=", arguments[0], _broadcast(builder, arguments[1]))
        filled = builder.fcmp_ordered("!=", arguments[0], ir.Constant(_FLOATS, [0.0] * LANES))
        mask = builder.bitcast(builder.and_(reaching, filled), ir.IntType(LANES))
        return builder.zext(mask, ir.IntType(64))

    return types.int64(_VECTOR, types.float32), build


@intrinsic
def lanes_equal(_typing: Any, vector: Any, value: Any) -> Any:
    """Return a bit for each lane that holds the value."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        equal = builder.fcmp_ordered("==", arguments[0], _broadcast(builder, arguments[1]))
        return builder.zext(builder.bitcast(equal, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_VECTOR, types.float32), build


@intrinsic
def larger(_typing: Any, first: Any, second: Any) -> Any:
    """Return the larger value in each lane."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _VECTOR(_VECTOR, _VECTOR), build


@intrinsic
def lowest_bit(_typing: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _c, builder, _s, a: builder.cttz(a[0], cgutils.true_bit)


@inline
def log2(value: float32) -> float32:
    """Return the base-2 logarithm of a positive normal float, to single precision."""
    bits = bits_of(value)
    exponent = int32(int32(bits - _ROOT_HALF_BITS) >> 23)
    mantissa = float_of(int32(bits - (exponent << 23)))
    ratio = (mantissa - float32(1)) / (mantissa + float32(1))
    square = ratio * ratio
    series = float32(2 / 7 / LN2) + square * float32(2 / 9 / LN2)
    series = float32(2 / 5 / LN2) + square * series
    series = float32(2 / 3 / LN2) + square * series
    return float32(exponent) + ratio * (float32(2 / LN2) + square * series)


@inline
def exp2(value: float32) -> float32:
    """Return 2 to a power from -126 to 127, to single precision."""
    whole = np.floor(value + float32(0.5))
    rest = (value - whole) * float32(LN2)
    series = float32(1 / 120) + rest * float32(1 / 720)
    series = float32(1 / 24) + rest * series
    series = float32(1 / 6) + rest * series
    series = float32(1 / 2) + rest * series
    series = float32(1) + rest * (float32(1) + rest * series)
    return series * float_of(int32((int32(whole) + 127) << 23))


@inline
def uniform(key: uint64, item: int) -> float32:
    """Draw from [0, 1) by SplitMix64, from the key and the item's number alone."""
    state = key + uint64(item) * uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return float32(int32(state >> uint64(40))) * float32(2.0**-24)
