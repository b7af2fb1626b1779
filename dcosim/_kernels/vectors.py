"""Explicit SIMD for numba: a vector of 16 floats, which LLVM maps to the CPU's registers.

Left to itself, numba keeps a row's running sums in memory. These keep them in registers.
Nothing here checks bounds, and the last axis of every array must be contiguous.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

#: Untyped, for callers do not pass the typing context that each definition begins with.
intrinsic: Any = extending.intrinsic
LANES = 16
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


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
def lowest_bit(_typing: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _c, builder, _s, a: builder.cttz(a[0], cgutils.true_bit)
