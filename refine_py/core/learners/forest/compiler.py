"""How the kernels are compiled, and the pointer and bit operations that Numba does not offer."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Inside a kernel: an array after `bare`.
Pointer = Any

# Kernels allocate nothing, so reference counting, which costs more than a small node, is off.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point from Python, cached on disk wherever a cache can be written."""
    # Numba watches only the entry point's own file, but it names the cache after the function.
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Any:
    """A part of a kernel, inlined into it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def pasted_step(function: Callable[..., Any]) -> Any:
    """A step with one caller that calls long steps.

    Pasted into its caller as source, it spares LLVM from optimising those steps once more.
    """
    return numba.njit(inline="always", **_OPTIONS)(function)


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


@intrinsic
def either(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, with no branch for the processor to guess wrong."""
    kind = types.unliteral(chosen)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(types.boolean, kind, kind), emit


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Start fetching `pointer[index]` into the cache. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        arguments = [address, *map(cgutils.int32_t, (0, 3, 1))]  # to read, and keep, as data
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, arguments)
        return context.get_dummy_value()

    return types.none(pointer, types.intp), emit
