"""Lets compiled code treat a whole row of float32 as one value, held in SIMD registers.

    user = load(users, 7)                         # users = as_rows(a float32 matrix)
    store(users, 7, user + dot(user, item) * item)

Rows add, subtract and multiply elementwise, and a scalar on the left scales a row. A row's width
is part of its type, so there is no loop over the rank, and a kernel is compiled once for each
width. The width must be a power of two below 16, or a multiple of 16.

Each operation is a Numba intrinsic: a function that runs at compile time, on the types of its
arguments. It returns a signature and a `build` function, which emits the LLVM instructions.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from recsys_spark.kernels.array_types import Floats, RowArray

type _Args = Sequence[Value]
type _Intrinsic = tuple[Signature, Callable[..., Value | None]]

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
# LLVM may fuse a multiplication with an addition, and may reorder sums.
_FLAGS = ("contract", "reassoc")
_CACHE_LINE = 64


def as_rows(matrix: Floats) -> RowArray:
    """View an (n, width) matrix as n records, whose size tells Numba the width."""
    flags = matrix.flags
    assert matrix.dtype == np.float32 and flags.c_contiguous
    return (matrix if flags.writeable else matrix.copy()).view(_record(matrix.shape[1])).ravel()


@cache
def _record(width: int) -> np.dtype[np.void]:
    """Numba finds a record's type in compiled code, where a byte string's would take Python."""
    return np.dtype([("numbers", np.float32, (width,))])


class Row(types.Type):
    """Numba's type for `width` float32 numbers in registers."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Row({width})")


def _width(rows: types.Array) -> int:
    return rows.dtype.size // 4  # type: ignore[attr-defined]  # The dtype is a record.


def _layout(width: int) -> ir.ArrayType:
    """A row as LLVM vectors of 16 numbers. One long vector can take minutes to compile."""
    lanes = min(width, _CACHE_LINE // 4)
    return ir.ArrayType(ir.VectorType(_FLOAT, lanes), width // lanes)


def _vectors(builder: IRBuilder, row: Value) -> list[Value]:
    return [builder.extract_value(row, at) for at in range(row.type.count)]


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: object, row: Row) -> None:
        super().__init__(manager, row, _layout(row.width))


def _element(context: BaseContext, builder: IRBuilder, call: Signature, args: _Args) -> Value:
    """A pointer to args[0][args[1]]."""
    array = context.make_array(call.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _address(context: BaseContext, builder: IRBuilder, call: Signature, args: _Args) -> Value:
    """A pointer to args[0][args[1]] as a row."""
    pointer = _layout(_width(call.args[0])).as_pointer()
    return builder.bitcast(_element(context, builder, call, args), pointer)


@intrinsic
def load(_: object, rows: types.Array, index: types.Integer) -> _Intrinsic:
    """rows[index] of a `RowArray`, with no check of the bounds."""

    def build(context: BaseContext, builder: IRBuilder, call: Signature, args: _Args) -> Value:
        return builder.load(_address(context, builder, call, args), align=4)

    return Row(_width(rows))(rows, types.int64), build


@intrinsic
def store(_: object, rows: types.Array, index: types.Integer, row: Row) -> _Intrinsic:
    """rows[index] = row, with no check of the bounds."""

    def build(context: BaseContext, builder: IRBuilder, call: Signature, args: _Args) -> None:
        builder.store(args[2], _address(context, builder, call, args), align=4)

    return types.void(rows, types.int64, row), build


@intrinsic
def prefetch(_: object, rows: types.Array, index: types.Integer) -> _Intrinsic:
    """Start loading rows[index] into the cache or, from an array of numbers, 256 bytes."""

    def build(context: BaseContext, builder: IRBuilder, call: Signature, args: _Args) -> None:
        start = builder.bitcast(_element(context, builder, call, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, getattr(rows.dtype, "size", 4 * _CACHE_LINE), _CACHE_LINE):
            # The three numbers mean: for reading, into all levels of the cache, as data.
            builder.call(function, [builder.gep(start, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])

    return types.void(rows, types.int64), build


@intrinsic
def lane(_: object, row: Row, index: types.Integer) -> _Intrinsic:
    """row[index], for an index below 16."""

    def build(context: BaseContext, builder: IRBuilder, call: Signature, args: _Args) -> Value:
        return builder.extract_element(builder.extract_value(args[0], 0), args[1])

    return types.float32(row, types.int32), build


@intrinsic
def zero(_: object, rows: types.Array) -> _Intrinsic:
    """A row of zeros as wide as those of `rows`."""
    width = _width(rows)
    return Row(width)(rows), lambda *_: _layout(width)(None)


@intrinsic
def dot(_: object, left: Row, right: Row) -> _Intrinsic:
    """The float32 dot product of two rows."""

    def build(context: BaseContext, builder: IRBuilder, call: Signature, args: _Args) -> Value:
        pairs = zip(_vectors(builder, args[0]), _vectors(builder, args[1]), strict=True)
        products = [builder.fmul(*pair, flags=_FLAGS) for pair in pairs]
        while len(products) > 1:  # Added as a tree, so that the additions can overlap.
            products = [*products[2:], builder.fadd(*products[:2], flags=_FLAGS)]
        kind = ir.FunctionType(_FLOAT, [_FLOAT, products[0].type])
        name = f"llvm.vector.reduce.fadd.v{products[0].type.count}f32"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [_FLOAT(-0.0), products[0]], fastmath=_FLAGS)

    return types.float32(left, right), build


def _define_operator(operation: Callable[..., object], instruction: str) -> None:
    """Compile `row op row` and `scalar op row` to an elementwise LLVM instruction."""

    @type_callable(operation)
    def infer(_: object) -> Callable[[types.Type, types.Type], Row | None]:
        return lambda left, right: right if isinstance(right, Row) else None

    @lower_builtin(operation, Row, Row)
    @lower_builtin(operation, types.Float, Row)
    def build(context: BaseContext, builder: IRBuilder, call: Signature, args: _Args) -> Value:
        left_type, right_type = call.args
        right = _vectors(builder, args[1])
        if left_type == right_type:
            left = _vectors(builder, args[0])
        else:
            # Put the scalar in the first lane, and copy that lane to all others.
            vector = right[0].type
            scalar = context.cast(builder, args[0], left_type, types.float32)
            first = builder.insert_element(vector(ir.Undefined), scalar, _INT(0))
            repeated = builder.shuffle_vector(first, first, ir.VectorType(_INT, vector.count)(None))
            left = [repeated] * len(right)
        combine = getattr(builder, instruction)
        results = [combine(*pair, flags=_FLAGS) for pair in zip(left, right, strict=True)]
        return cgutils.pack_array(builder, results)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
