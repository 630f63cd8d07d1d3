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


def _layout(width: int) -> Any:
    """Runs of one cache line. LLVM takes minutes over a single long vector of an odd length."""
    lanes = min(width, _CACHE_LINE // 4)
    return ir.ArrayType(ir.VectorType(_FLOAT, lanes), width // lanes)


def _runs(builder: Any, row: Any) -> list[Any]:
    return [builder.extract_value(row, at) for at in range(row.type.count)]


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, _layout(row.width))


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = _layout(signature.args[0].dtype.count // 4).as_pointer()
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
    """One of the first 16 numbers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(builder.extract_value(args[0], 0), args[1])

    return types.float32(row, types.int32), build


@intrinsic
def zero(_: Any, rows: Any) -> Any:
    """A row of zeros as wide as those of `rows`."""
    width = rows.dtype.count // 4
    return Row(width)(rows), lambda *_: _layout(width)(None)


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(*(_runs(builder, row) for row in args), strict=True)
        products = [builder.fmul(*pair, flags=_FLAGS) for pair in pairs]
        while len(products) > 1:
            products = [*products[2:], builder.fadd(*products[:2], flags=_FLAGS)]
        kind = ir.FunctionType(_FLOAT, [_FLOAT, products[0].type])
        name = f"llvm.vector.reduce.fadd.v{products[0].type.count}f32"
        call = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(call, [_FLOAT(-0.0), products[0]], fastmath=_FLAGS)

    return types.float32(left, right), build


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def infer(_: Any) -> Any:
        return lambda left, right: right if isinstance(right, Row) else None

    @lower_builtin(operation, Row, Row)
    @lower_builtin(operation, types.Float, Row)
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (left_type, row), right = signature.args, _runs(builder, args[1])
        if left_type == row:
            left = _runs(builder, args[0])
        else:
            run, scalar = right[0].type, context.cast(builder, args[0], left_type, types.float32)
            one = builder.insert_element(run(ir.Undefined), scalar, _INT(0))
            everywhere = builder.shuffle_vector(one, one, ir.VectorType(_INT, run.count)(None))
            left = [everywhere] * len(right)
        combine = getattr(builder, instruction)
        results = [combine(*pair, flags=_FLAGS) for pair in zip(left, right, strict=True)]
        return cgutils.pack_array(builder, results)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
