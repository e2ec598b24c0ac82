"""A reader of R's serialisation format that keeps data and passes over code.

Libraries stop at byte-compiled functions, which every fitted forest and many workspaces hold.
Nothing here evaluates anything, and no length in the file is believed before its bytes arrive.
"""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import struct
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from refine_py.base.arrays import NA_INTEGER
from refine_py.errors import ModelFileError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MOST_BYTES = 32 << 30
MOST_DEPTH = 200
# A small file cannot unpack to a huge one, or to endless small objects.
BYTES_ALLOWED, BYTES_PER_BYTE = 256 << 20, 200
OBJECTS_ALLOWED, OBJECTS_PER_BYTE = 1_000_000, 0.2
# A text is read this much faster than any other object.
TEXTS_PER_OBJECT = 20
PIECE = 1 << 22

SYMBOL, PAIRLIST, ENVIRONMENT, CALL, CHARACTERS, LOGICAL, LIST = 1, 2, 4, 6, 9, 10, 19
STRINGS, EXPRESSIONS, BYTECODE, POINTER, WEAK_REFERENCE, S4 = 16, 20, 21, 22, 23, 25
ALTREP, SHARED_CALL, SHARED_CALL_AGAIN, REFERENCE = 238, 244, 243, 255
CHAINS = {PAIRLIST, 3, 5, CALL, 17}  # also closures, promises and dots
CALLS_WITH_ATTRIBUTES = {239, 240}
PRIMITIVES = {7, 8}
NAMED_ENVIRONMENTS = {247, 248, 249}
SINGLETONS = {241, 242, 250, 251, 252, 253, 254}  # NULL and R's own environments and markers
NUMBERS = {10: ">i4", 13: ">i4", 14: ">f8", 15: ">c16", 24: "u1"}
HAS_ATTRIBUTES, HAS_TAG = 1 << 9, 1 << 10
LATIN1, UTF8 = 1 << 14, 1 << 15

_TWO_INTEGERS = struct.Struct(">ii")
_OPENERS = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}


# A named list, as reticulate or this reader hands it over. Only R knows what it holds.
RList = dict[str, Any]


@dataclass
class RValue:
    """A vector: an array, or a list of texts or of other values. Code and NULL are None."""

    content: Any
    attributes: dict[str, Any] = field(default_factory=dict)
    logical: bool = False


def read_r_file(path: Path, encoding: str | None = None) -> Any:
    """The list that `saveRDS` wrote, or else None; or, from `save`, a dict of objects by name.

    `encoding` is for text that names none. With it, bytes that do not fit become lone surrogates.
    """
    with path.open("rb") as file:
        start = file.read(5)
    opener: Any = next(
        (opener for magic, opener in _OPENERS.items() if start.startswith(magic)), open
    )
    try:
        with opener(path, "rb") as stream, io.BufferedReader(stream) as buffered:
            return _read(buffered, path.stat().st_size, True, encoding)
    except (
        EOFError,
        OSError,
        LookupError,
        struct.error,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
    ) as error:
        raise ModelFileError(f"it is cut short or damaged ({error})") from error


def read_r_bytes(content: bytes) -> Any:
    """The object that `serialize` wrote."""
    return _read(io.BytesIO(content), len(content), lists_only=False)


def _read(stream: IO[bytes], size: int, lists_only: bool, encoding: str | None = None) -> Any:
    form = stream.readline(8).strip()
    if is_workspace := form.startswith(b"RD"):
        form = stream.readline(8).strip()
    reader = (_AsciiReader if form == b"A" else _Reader)(stream, size)
    if encoding:
        reader.encoding, reader.errors = encoding, "surrogateescape"
    if form not in (b"X", b"A") or (version := reader.integer()) not in (2, 3):
        raise ModelFileError("it was not written by R's saveRDS or save")
    _writer, _oldest_reader = reader.integer(), reader.integer()
    if version == 3:
        native = reader.characters(reader.integer()).decode("ascii", "replace")
        if re.fullmatch(r"CP\d+|ISO-?8859-\d+", native):
            reader.encoding = native
    flags = reader.integer()
    if lists_only and not is_workspace and flags & 0xFF != LIST:
        return None
    value = reader.value(True, 0, flags)
    # Reading to the end makes the decompressor verify its checksum.
    if stream.read(1):
        raise ModelFileError("it has bytes after its end")
    return _as_attributes(value) if is_workspace else value


class _Reader:
    def __init__(self, stream: IO[bytes], file_size: int) -> None:
        self.stream = stream
        self.bytes_left = min(MOST_BYTES, BYTES_ALLOWED + BYTES_PER_BYTE * file_size)
        self.objects_left = OBJECTS_ALLOWED + OBJECTS_PER_BYTE * file_size
        self.references: list[str | None] = []
        # Of texts that do not name their own.
        self.encoding, self.errors = "utf-8", "replace"

    def spend(self, size: int) -> None:
        self.bytes_left -= size
        if size < 0 or self.bytes_left < 0:
            raise ModelFileError(
                "it is damaged, or unpacks to far more than a fit or a table would"
            )

    def take(self, size: int, keep: bool = True) -> bytearray:
        self.spend(size)
        content = bytearray()
        while size:
            piece = self.stream.read(min(size, PIECE))
            if not piece:
                raise ModelFileError("it is cut short")
            size -= len(piece)
            if keep:
                content += piece
        return content

    def count(self, objects: float) -> None:
        self.objects_left -= objects
        if self.objects_left < 0:
            raise ModelFileError(
                "it holds far more objects than a fit or a table would; in R, write that alone "
                "with saveRDS"
            )

    def integer(self) -> int:
        self.count(0.5)
        word = self.stream.read(4)
        if len(word) < 4:
            raise ModelFileError("it is cut short")
        return int(struct.unpack(">i", word)[0])

    def characters(self, size: int) -> bytes:
        return bytes(self.take(size))

    def numbers(self, dtype: np.dtype[Any], length: int, keep: bool) -> Any:
        return np.frombuffer(self.take(length * dtype.itemsize, keep), dtype)

    def text(self, flags: int, size: int) -> str | None:
        # By its mark for Latin-1, R means Windows' extension of it.
        marked = "cp1252" if flags & LATIN1 else "utf-8" if flags & UTF8 else None
        how = (marked, "replace") if marked else (self.encoding, self.errors)
        return None if size == -1 else self.characters(size).decode(*how)

    def texts(self, length: int) -> list[str | None]:
        """A table has millions, and most of them repeat."""
        self.count(length / TEXTS_PER_OBJECT)
        found = []
        for _ in range(length):
            flags, size = _TWO_INTEGERS.unpack(self.stream.read(8))
            if flags & (0xFF | HAS_ATTRIBUTES) != CHARACTERS:
                raise ModelFileError("it is damaged: a text is malformed")
            text = self.text(flags, size)
            found.append(text and sys.intern(text))
        return found

    def length(self) -> int:
        length = self.integer()
        if length == -1:
            length = (self.integer() << 32) + (self.integer() & 0xFFFFFFFF)
        if length < 0:
            raise ModelFileError("it is damaged: a length is negative")
        return length

    def value(self, keep: bool, depth: int, flags: int | None = None) -> Any:
        """The next object. Without `keep`, its numbers are passed over."""
        _check_depth(depth)
        flags = self.integer() if flags is None else flags
        kind, depth = flags & 0xFF, depth + 1
        if kind in SINGLETONS:
            return None
        if kind == REFERENCE:
            index = flags >> 8 or self.integer()
            if not 0 < index <= len(self.references):
                raise ModelFileError("it is damaged: a reference points nowhere")
            return self.references[index - 1]
        if kind == SYMBOL:
            name = self.value(True, depth)
            self.references.append(name if isinstance(name, str) else None)
            return self.references[-1]
        if kind in CHAINS:
            return self.chain(flags, keep and kind == PAIRLIST, depth)
        if kind == ALTREP:
            return self.compact_vector(keep, depth)
        if kind == ENVIRONMENT or kind in NAMED_ENVIRONMENTS:
            return self.pass_environment(kind, depth)
        content = self.content(kind, flags, keep, depth)
        attributes = self.value(keep, depth) if flags & HAS_ATTRIBUTES else None
        if kind == CHARACTERS:
            return content
        if not keep or content is None:
            return None
        return RValue(content, _as_attributes(attributes), kind == LOGICAL)

    def content(self, kind: int, flags: int, keep: bool, depth: int) -> Any:
        if kind == CHARACTERS:
            return self.text(flags, self.integer())
        if kind in NUMBERS:
            return self.numbers(np.dtype(NUMBERS[kind]), self.length(), keep)
        if kind == STRINGS:
            return self.texts(self.length())
        if kind in (LIST, EXPRESSIONS):
            return [self.value(keep, depth) for _ in range(self.length())]
        if kind in PRIMITIVES:
            self.characters(self.integer())
        elif kind == BYTECODE:
            self.integer()
            self.pass_bytecode(depth)
        elif kind in (POINTER, WEAK_REFERENCE):
            self.references.append(None)
            for _ in range(2 * (kind == POINTER)):
                self.value(False, depth)
        elif kind != S4:
            raise ModelFileError(f"it is damaged: R has no type {kind}")
        return None

    def chain(self, flags: int, keep: bool, depth: int) -> list[tuple[Any, Any]] | None:
        """A pairlist's (tag, value) pairs. Calls and functions have the same form."""
        pairs = []
        while flags & 0xFF in CHAINS:
            if flags & HAS_ATTRIBUTES:
                self.value(False, depth)
            tag = self.value(keep, depth) if flags & HAS_TAG else None
            pairs.append((tag, self.value(keep, depth)))
            flags = self.integer()
        pairs.append((None, self.value(keep, depth, flags)))
        return pairs if keep else None

    def compact_vector(self, keep: bool, depth: int) -> RValue | None:
        """One of R's compact forms: a sequence such as 1:10, or a wrapper around a vector."""
        form, state, attributes = (self.value(keep, depth) for _ in range(3))
        name = form[0][1] if isinstance(form, list) else None
        inner = state[0][1] if isinstance(state, list) else state
        if not isinstance(name, str) or not isinstance(inner, RValue):
            return None
        content = inner.content
        if name in ("compact_intseq", "compact_realseq"):
            if (
                not isinstance(content, np.ndarray)
                or content.shape != (3,)
                or content.dtype.kind != "f"
            ):
                raise ModelFileError("it is damaged: a sequence is malformed")
            if not (np.abs(content) < 2**53).all():
                raise ModelFileError("it is damaged: a sequence is endless")
            count, first, step = map(int, content)
            self.spend(16 * count)
            content = first + step * np.arange(count)
        elif name == "deferred_string" and isinstance(content, np.ndarray):
            self.spend(64 * len(content))
            content = [f"{x:.15g}" if x == x != NA_INTEGER else None for x in content.tolist()]
        elif name.startswith(("arrow::", "vroom_")) and state is inner:
            # These packages' columns are saved as plain vectors.
            return RValue(content, inner.attributes | _as_attributes(attributes), inner.logical)
        elif not name.startswith("wrap_"):
            return None
        elif (
            isinstance(content, list)
            and content
            and isinstance(content[0], RValue)
            and state is inner
        ):
            content = content[0].content
        return RValue(content, _as_attributes(attributes), name == "wrap_logical")

    def pass_environment(self, kind: int, depth: int) -> None:
        self.references.append(None)
        self.integer()
        for _ in range(4 if kind == ENVIRONMENT else self.length()):
            self.value(False, depth)

    def pass_bytecode(self, depth: int) -> None:
        _check_depth(depth)
        self.value(False, depth)
        for _ in range(self.length()):
            kind = self.integer()
            if kind == BYTECODE:
                self.pass_bytecode(depth + 1)
            else:
                self.pass_constant(kind, depth + 1)

    def pass_constant(self, kind: int, depth: int) -> None:
        """A constant of compiled code, whose calls have a format of their own."""
        _check_depth(depth)
        while kind in (PAIRLIST, CALL, SHARED_CALL, *CALLS_WITH_ATTRIBUTES):
            if kind == SHARED_CALL:
                self.integer()
                kind = self.integer()
            if kind in CALLS_WITH_ATTRIBUTES:
                self.value(False, depth)
            self.value(False, depth)
            self.pass_constant(self.integer(), depth + 1)
            kind = self.integer()
        if kind == SHARED_CALL_AGAIN:
            self.integer()
        else:
            self.value(False, depth)


class _AsciiReader(_Reader):
    """The same format with a value on each line, which `ascii=TRUE` and R's arrow package write."""

    def line(self) -> bytes:
        self.count(1 / TEXTS_PER_OBJECT)
        line = self.stream.readline(PIECE)
        if not line.endswith(b"\n"):
            raise ModelFileError("it is cut short")
        self.spend(len(line))
        return line.rstrip(b"\r\n")

    def integer(self) -> int:
        line = self.line()
        return NA_INTEGER if line == b"NA" else int(np.int32(line.decode()))

    def real(self) -> float:
        line = self.line().decode().replace("NA", "nan")
        return float.fromhex(line) if "x" in line else float(line)

    def characters(self, size: int) -> bytes:
        # C escapes a question mark, and Python does not.
        escaped = re.sub(rb"(\\\\)|\\(\?)", rb"\1\2", self.line())
        return escaped.decode("unicode_escape").encode("latin-1")

    def numbers(self, dtype: np.dtype[Any], length: int, keep: bool) -> Any:
        read: dict[str, Callable[[], Any]] = {
            "i": self.integer,
            "f": self.real,
            "c": lambda: complex(self.real(), self.real()),
            "u": lambda: int(self.line(), 16),
        }
        return np.array([read[dtype.kind]() for _ in range(length)], dtype)

    def texts(self, length: int) -> list[str | None]:
        return [self.text(self.integer(), self.integer()) for _ in range(length)]


def _check_depth(depth: int) -> None:
    if depth > MOST_DEPTH:
        raise ModelFileError("it is nested far more deeply than a fit or a table would be")


def _as_attributes(pairs: Any) -> dict[str, Any]:
    listed = pairs if isinstance(pairs, list) else []
    return {tag: entry for tag, entry in listed if isinstance(tag, str)}


def plain(value: Any) -> Any:
    """Named lists as dicts, other lists as lists, and numbers as arrays with their dimensions."""
    if not isinstance(value, RValue):
        return value if isinstance(value, str) else None
    names, shape = plain(value.attributes.get("names")), plain(value.attributes.get("dim"))
    if isinstance(value.content, np.ndarray):
        return value.content if shape is None else value.content.reshape(shape, order="F")
    entries = [plain(entry) for entry in value.content]
    if not isinstance(names, list):
        return entries
    named: dict[Any, Any] = {}
    for place, (name, entry) in enumerate(zip(names, entries, strict=True)):
        # R allows a name to be blank or repeated. Such an entry goes under its position.
        named[name if name and name not in named else place] = entry
    return named
