"""How the kernels are compiled, and the pointer and bit operations that Numba does not offer."""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import caching, cgutils, compiler, lowering, registry, serialize, typed_passes
from numba.core.compiler_machinery import register_pass
from numba.extending import intrinsic

# Inside a kernel: an array after `bare`.
Pointer = Any


class _Lower(lowering.Lower):
    """LLVM is asked to leave loops of unknown length rolled.

    Most have few turns. Unrolled, they run slower and take twice as long to compile.
    """

    def post_lower(self) -> None:
        super().post_lower()
        hint = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        loop = ir.MDValue(self.module, [], name=str(len(self.module.metadata)))
        loop.operands = loop, hint
        for block in self.function.blocks:
            if isinstance(block.terminator, ir.Branch | ir.ConditionalBranch):
                block.terminator.set_metadata("llvm.loop", loop)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "refine_py_lowering", _Lower


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        usual = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        usual.passes = [
            (_Lowering if own is typed_passes.NativeLowering else own, text)
            for own, text in usual.passes
        ]
        usual.finalize()
        return [usual]


# Kernels allocate nothing, so reference counting, which costs more than a small node, is off.
_OPTIONS = {
    "nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True,
    "pipeline_class": _Pipeline,
}  # fmt: skip


def _edition() -> int:
    """Of the sources and the processor, so that computers that share a folder share no file."""
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    processor = registry.cpu_target.target_context.codegen().magic_tuple()
    return zlib.crc32(sources + repr((numba.__version__, processor)).encode())


_EDITION = _edition()


class _Checksummed(caching.CompileResultCacheImpl):
    """Numba would run damaged machine code. zlib notices the damage."""

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(compiled)), 1)

    def rebuild(self, context: Any, payload: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(payload)))


@functools.cache
def _announce_compiling() -> None:
    """To someone at a terminal, a prompt or a notebook. A script's log stays as it was."""
    # A progress bar stands in for sys.stderr, and may deny being a terminal.
    if (sys.__stderr__ and sys.__stderr__.isatty()) or hasattr(sys, "ps1"):
        notice = "Compiling the forest for this machine. This takes some seconds, once."
        print(notice, file=sys.stderr)


class _Cache(caching.FunctionCache):
    """A cache that cannot be read or written costs a compilation, and nothing else."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own method first imports its whole library, which only compiling needs.
            found = self._load_overload(signature, context)
            # Two processes that save at once may each list the other's file as their own.
            found = found if found and found.signature.args == tuple(signature) else None
        except Exception:
            # A damaged pickle can raise anything. An empty index lets the new kernel be kept.
            with contextlib.suppress(OSError):
                self.flush()
            found = None
        if found is None:
            _announce_compiling()
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point from Python, cached on disk wherever a cache can be written."""
    # Numba watches only the entry point's own file, but it names the cache after the function.
    function.__qualname__ += f"_{_EDITION:08x}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return dispatcher


def step(function: Callable[..., Any]) -> Any:
    """A part of a kernel, inlined into it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def pasted_step(function: Callable[..., Any]) -> Any:
    """A step with one caller that calls long steps.

    Pasted into its caller as source, it spares LLVM from optimising those steps once more.
    """
    return numba.njit(inline="always", **_OPTIONS)(function)


@step
def at_most(rank: int, cut: int) -> bool:
    """Compared without sign, the answer is the processor's carry, which a count can add at once."""
    return bool(np.uint32(rank) < np.uint32(cut + 1))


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
