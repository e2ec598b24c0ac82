"""Numbers that a kernel adds, multiplies and compares side by side.

A loop over a dozen targets is too short for LLVM's vectoriser, so the kernels spell vectors out.
LLVM maps them onto whatever registers the processor has.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from refine_py.core.learners.forest.compiler import step

LANES = 4  # floats in the narrowest register
CACHE_LINE = 8  # floats
WIDEST_STRIPE = 5 * LANES
COUNT_LANES = 16  # integers in a vector
WORDS = 8  # of 64 bits, in a mask of rows


def padded(width: int) -> int:
    """`width` rounded up to whole registers."""
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> Any:
    """A flat block of `rows` x `width` floats whose registers never straddle a cache line."""
    block = np.zeros(rows * width + CACHE_LINE)
    skip = -block.ctypes.data % 64 // 8
    return block[skip : skip + rows * width]


class Vector(types.Type):
    """A row of registers. As one LLVM vector, 12 or 20 floats would fall into scalars.

    They have 512 bits while they can. LLVM halves those for a processor whose own are narrower.
    """

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes, self.is_float = dtype, lanes, dtype == types.float64
        element = ir.DoubleType() if self.is_float else ir.IntType(dtype.bitwidth)
        most = 512 // dtype.bitwidth
        self.starts = range(0, lanes, most)
        self.kinds = [ir.VectorType(element, min(most, lanes - start)) for start in self.starts]
        self.llvm = ir.LiteralStructType(self.kinds)
        super().__init__(name=f"refine_py.Vector({dtype}, {lanes})")

    def registers(self, builder: Any, value: Any) -> list[Any]:
        """A vector's registers, or as many with a number in every lane."""
        if value.type == self.llvm:
            return [builder.extract_value(value, place) for place in range(len(self.kinds))]
        first = builder.insert_element(self.kinds[0](ir.Undefined), value, cgutils.int32_t(0))
        return [_lanes(builder, first, [0] * kind.count) for kind in self.kinds]

    def map(self, builder: Any, operation: Callable[..., Any], operands: Any) -> Any:
        registers = (self.registers(builder, operand) for operand in operands)
        return cgutils.pack_struct(builder, list(map(operation, *registers)))

    def addresses(self, builder: Any, pointer: Any, index: Any) -> list[Any]:
        first = builder.gep(pointer, [index])
        return [
            builder.bitcast(builder.gep(first, [cgutils.intp_t(start)]), kind.as_pointer())
            for start, kind in zip(self.starts, self.kinds, strict=True)
        ]


def _lanes(builder: Any, register: Any, chosen: Sequence[int]) -> Any:
    mask = ir.VectorType(cgutils.int32_t, len(chosen))(list(chosen))
    return builder.shuffle_vector(register, register, mask)


def _halved(builder: Any, register: Any) -> Any:
    """The sum of a register's two halves."""
    half = register.type.count // 2
    return builder.fadd(
        *(_lanes(builder, register, range(first, first + half)) for first in (0, half))
    )


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


@intrinsic(prefer_literal=True)
def zeros(_: Any, lanes: Any) -> Any:
    """A vector of floats. `lanes` is a constant."""
    vector = Vector(types.float64, lanes.literal_value)
    return vector(lanes), lambda *_: vector.llvm(None)


@intrinsic
def zero_counts(_: Any, pointer: Any) -> Any:
    """A vector of COUNT_LANES integers, of the type that `pointer` has."""
    vector = Vector(pointer.dtype, COUNT_LANES)
    return vector(pointer), lambda *_: vector.llvm(None)


@intrinsic
def no_rows(_: Any) -> Any:
    """A mask of WORDS words."""
    vector = Vector(types.int64, WORDS)
    return vector(), lambda *_: vector.llvm(None)


@intrinsic
def take_marks(_: Any, marks: Any, first: Any) -> Any:
    """A word with a bit for each of 64 bytes, set where that is -1. The bytes are left at zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = Vector(types.int8, 64)
        (address,), (kind,) = vector.addresses(builder, *args), vector.kinds
        found = builder.icmp_signed("<", builder.load(address, align=1, typ=kind), kind(None))
        builder.store(kind(None), address, align=1)
        return builder.bitcast(found, ir.IntType(64))

    return types.int64(marks, types.intp), emit


@intrinsic
def lanes_of(_: Any, vector: Any) -> Any:
    return types.intp(vector), lambda *_: cgutils.intp_t(vector.lanes)


@intrinsic
def load(_: Any, pointer: Any, index: Any, like: Any) -> Any:
    """The vector that starts at `pointer[index]`, as wide as `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = like.addresses(builder, *args[:2])
        places = zip(addresses, like.kinds, strict=True)
        return cgutils.pack_struct(
            builder, [builder.load(address, align=2, typ=kind) for address, kind in places]
        )

    return like(pointer, types.intp, like), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = vector.addresses(builder, *args[:2])
        for register, address in zip(vector.registers(builder, args[2]), addresses, strict=True):
            builder.store(register, address, align=2)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, vector), emit


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    product = builder.fmul(left, right, flags=["contract"])
    return builder.fadd(product, addend, flags=["contract"])


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`. Its last bit depends on the processor: use it only in scores."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return left.map(builder, functools.partial(_multiply_add, builder), args)

    return left(left, right, addend), emit


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """The sum of the lanes' products, rounded like `multiply_add`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = list(zip(*(left.registers(builder, vector) for vector in args), strict=True))
        total = builder.fmul(*pairs[0])
        for pair in pairs[1:]:
            if pair[0].type != total.type:
                total = _halved(builder, total)
            total = _multiply_add(builder, pair[0], pair[1], total)
        while total.type.count > 1:
            total = _halved(builder, total)
        return builder.extract_element(total, cgutils.int32_t(0))

    return types.float64(left, right), emit


@intrinsic
def where_above(_: Any, tested: Any, bound: Any, value: Any, otherwise: Any) -> Any:
    """`value` in the lanes where `tested > bound`. All but `tested` may be plain numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if tested.is_float else builder.icmp_signed

        def choose(left: Any, right: Any, *choices: Any) -> Any:
            return builder.select(compare(">", left, right), *choices)

        return tested.map(builder, choose, args)

    others = (
        operand if operand == tested else tested.dtype for operand in (bound, value, otherwise)
    )
    return tested(tested, *others), emit


def _define_operator(python_operator: Any, instruction: str) -> None:
    """`vector op vector` and `vector op number`."""

    @type_callable(python_operator)
    def typer(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            is_known = isinstance(left, Vector) and (
                right == left or isinstance(right, types.Number)
            )
            return left if is_known else None

        return result

    @lower_builtin(python_operator, Vector, Vector)
    @lower_builtin(python_operator, Vector, types.Number)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, right = signature.args
        if right != vector:
            args = args[0], context.cast(builder, args[1], right, vector.dtype)
        return vector.map(
            builder, getattr(builder, ("f" if vector.is_float else "") + instruction), args
        )


_define_operator(operator.add, "add")
_define_operator(operator.sub, "sub")
_define_operator(operator.mul, "mul")
_define_operator(operator.truediv, "div")
_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "lshr")


@step
def add_to(pointer: Any, index: int, vector: Any) -> None:
    store(pointer, index, load(pointer, index, vector) + vector)


def over_stripes(stripe_step: Any) -> Any:
    """A step that sums `stripe_step(arguments, first_lane, zero_vector)` across `width` targets.

    A stripe is as wide as the registers allow, so most questionnaires take a single pass.
    """

    @step
    def across(width: int, arguments: tuple[Any, ...]) -> float:
        lane, total = np.int64(0), 0.0
        while lane < width:
            lanes = 16 if width - lane > WIDEST_STRIPE else width - lane
            if lanes == 20:
                total += stripe_step(arguments, lane, zeros(20))
            elif lanes == 16:
                total += stripe_step(arguments, lane, zeros(16))
            elif lanes == 12:
                total += stripe_step(arguments, lane, zeros(12))
            elif lanes == 8:
                total += stripe_step(arguments, lane, zeros(8))
            else:
                total += stripe_step(arguments, lane, zeros(4))
            lane += lanes
        return total

    return across
