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
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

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


class Vector(types.Type):
    """Floats that are added and multiplied side by side.

    A loop over a dozen targets is too short for LLVM's vectoriser, so the kernels spell vectors
    out. LLVM maps them onto the processor's registers, and rounds each lane as it would a scalar.
    """

    def __init__(self, lanes: int) -> None:
        self.lanes, self.llvm = lanes, ir.VectorType(ir.DoubleType(), lanes)
        super().__init__(name=f"refine_py.Vector({lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _address(builder: Any, args: Any, vector: Vector) -> Any:
    return builder.bitcast(builder.gep(args[0], [args[1]]), vector.llvm.as_pointer())


def _in_every_lane(builder: Any, value: Any, vector: Vector) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(vector.llvm(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, vector.lanes)(None))


@intrinsic(prefer_literal=True)
def zeros(_: Any, lanes: Any) -> Any:
    """A vector of zeros. `lanes` is a constant."""
    vector = Vector(lanes.literal_value)
    return vector(lanes), lambda *_: vector.llvm(None)


@intrinsic
def load(_: Any, pointer: Any, index: Any, like: Any) -> Any:
    """The vector that starts at `pointer[index]`, as wide as `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, args, like), align=8, typ=like.llvm)

    return like(pointer, types.intp, like), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(builder, args, vector), align=8)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, vector), emit


@intrinsic
def add_to(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """`pointer[index : index + lanes] += vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(builder, args, vector)
        before = builder.load(address, align=8, typ=vector.llvm)
        builder.store(builder.fadd(before, args[2]), address, align=8)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, vector), emit


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of a vector of LANES lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], cgutils.int32_t(i)) for i in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(Vector(LANES)), emit


@intrinsic
def where_above(_: Any, tested: Any, bound: Any, value: Any) -> Any:
    """`value` in the lanes where `tested > bound`, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(">", args[0], _in_every_lane(builder, args[1], tested))
        return builder.select(above, args[2], tested.llvm(None))

    return tested(tested, types.float64, tested), emit


def _define_operator(python_operator: Any, instruction: str) -> None:
    """`vector op vector` and `vector op number`."""

    @type_callable(python_operator)
    def typer(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            return left if isinstance(left, Vector) and right in (left, types.float64) else None

        return result

    @lower_builtin(python_operator, Vector, Vector)
    @lower_builtin(python_operator, Vector, types.float64)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        right = _in_every_lane(builder, args[1], signature.return_type)
        return getattr(builder, instruction)(args[0], right)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def over_stripes(stripe_step: Any) -> Any:
    """A step that runs `stripe_step(arguments, first_lane, zero_vector)` across `width` targets.

    A stripe is as wide as the registers allow, so most questionnaires take a single pass.
    """

    @step
    def across(width: int, arguments: tuple[Any, ...]) -> None:
        lane = 0
        while width - lane == 16 or width - lane > 20:
            stripe_step(arguments, lane, zeros(16))
            lane += 16
        if width - lane == 20:
            stripe_step(arguments, lane, zeros(20))
        elif width - lane == 12:
            stripe_step(arguments, lane, zeros(12))
        elif width - lane == 8:
            stripe_step(arguments, lane, zeros(8))
        elif width - lane == 4:
            stripe_step(arguments, lane, zeros(4))

    return across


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
