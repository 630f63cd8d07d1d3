"""A whole row of float32 as one value in a kernel.

A row's width is part of its type, so LLVM keeps it in as many vector registers as the processor
needs (four with AVX-512 at rank 64) and there is no loop over the rank. Rows add, subtract and
multiply elementwise, and a scalar times a row scales it.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLAGS = ("contract", "reassoc")
_CACHE_LINE = 64


def as_rows(matrix: np.ndarray) -> np.ndarray:
    """View a contiguous float32 (n, width) matrix as n rows, for `load` and `store`."""
    assert matrix.dtype == np.float32 and matrix.flags.c_contiguous
    return np.require(matrix, requirements="W").view(f"S{4 * matrix.shape[1]}").reshape(-1)


class Row(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Row({width})")


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.VectorType(_FLOAT, row.width))


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = ir.VectorType(_FLOAT, signature.args[0].dtype.count // 4).as_pointer()
    return builder.bitcast(_element(context, builder, signature, args), pointer)


@intrinsic
def load(_: Any, rows: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return Row(rows.dtype.count // 4)(rows, types.int64), build


@intrinsic
def store(_: Any, rows: Any, index: Any, row: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(rows, types.int64, row), build


@intrinsic
def prefetch(_: Any, rows: Any, index: Any) -> Any:
    """Start fetching a row, or a run of plain numbers, so that it is there when its turn comes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(_element(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, getattr(rows.dtype, "count", 4 * _CACHE_LINE), _CACHE_LINE):
            builder.call(call, [builder.gep(start, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])

    return types.void(rows, types.int64), build


@intrinsic
def lane(_: Any, row: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float32(row, types.int32), build


@intrinsic
def zero(_: Any, rows: Any) -> Any:
    """A row of zeros as wide as those of `rows`."""
    width = rows.dtype.count // 4
    return Row(width)(rows), lambda *_: ir.VectorType(_FLOAT, width)([0.0] * width)


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, args[0].type])
        name = f"llvm.vector.reduce.fadd.v{left.width}f32"
        call = cgutils.get_or_insert_function(builder.module, kind, name)
        product = builder.fmul(*args, flags=_FLAGS)
        return builder.call(call, [_FLOAT(-0.0), product], fastmath=_FLAGS)

    return types.float32(left, right), build


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def infer(_: Any) -> Any:
        return lambda left, right: right if isinstance(right, Row) else None

    @lower_builtin(operation, Row, Row)
    @lower_builtin(operation, types.Float, Row)
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (left, right), (left_type, row) = args, signature.args
        if left_type != row:
            scalar = context.cast(builder, left, left_type, types.float32)
            left = builder.insert_element(right.type(ir.Undefined), scalar, _INT(0))
            left = builder.shuffle_vector(left, left, ir.VectorType(_INT, row.width)(None))
        return getattr(builder, instruction)(left, right, flags=_FLAGS)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
