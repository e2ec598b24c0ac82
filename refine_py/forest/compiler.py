"""How the kernels are compiled, and the machine operations that Numba does not offer.

Numba's cache does not see edits here: after one, delete this folder's `__pycache__`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 4

# Inside a kernel: an array after `bare`.
Pointer = Any

# Kernels allocate nothing, so reference counting, which costs more than a small node, is off.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point from Python, cached on disk wherever a cache can be written."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Any:
    """A part of a kernel, inlined into it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def padded(width: int) -> int:
    """`width` rounded up to whole vectors."""
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> Any:
    """A flat block of `rows` x `width` floats whose vectors never straddle a cache line."""
    block = np.zeros(rows * width + 8)
    skip = -block.ctypes.data % 64 // 8
    return block[skip : skip + rows * width]


# A loop over a dozen targets is too short for LLVM's vectoriser, so the kernels spell vectors out.
# LLVM maps these onto whatever the processor has, and rounds each lane as it would a scalar.
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="refine_py.vector")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(builder: Any, args: Any) -> Any:
    return builder.bitcast(builder.gep(args[0], [args[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """The vector at `pointer[index : index + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, args), align=8, typ=_VECTOR)

    return _vector(pointer, types.intp), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(builder, args), align=8)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, _vector), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(LANES):
            vector = builder.insert_element(vector, args[0], cgutils.int32_t(lane))
        return vector

    return _vector(types.float64), emit


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], cgutils.int32_t(i)) for i in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_vector), emit


@intrinsic
def where_above(_: Any, tested: Any, bound: Any, value: Any) -> Any:
    """`value` in the lanes where `tested > bound`, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(">", args[0], args[1])
        return builder.select(above, args[2], ir.Constant(_VECTOR, [0.0] * LANES))

    return _vector(_vector, _vector, _vector), emit


def _define_operator(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return _vector(_vector, _vector), emit

    @overload(python_operator, jit_options={"forceinline": True, "_nrt": False})
    def for_vectors(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply(left, right)) if left == right == _vector else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def bare(_: Any, record: Any) -> Any:
    """A named tuple with each contiguous array as a flat pointer: no shape, no negative index."""
    fields = [
        types.CPointer(field.dtype) if isinstance(field, types.Array) else field for field in record
    ]
    result = types.NamedTuple(fields, record.instance_class)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            context.make_array(field)(context, builder, value).data
            if isinstance(field, types.Array)
            else value
            for field, value in zip(record, cgutils.unpack_tuple(builder, args[0]), strict=True)
        ]
        return context.make_tuple(builder, result, values)

    return result(record), emit


@intrinsic
def starting_at(_: Any, pointer: Any, index: Any) -> Any:
    """`pointer[index:]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.intp), emit
