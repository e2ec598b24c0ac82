"""The container: named arrays and one JSON text in a ZIP, read without trusting its sizes."""

from __future__ import annotations

import io
import math
import re
import zipfile
from collections.abc import Mapping
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from refine_py.base import limits
from refine_py.base.arrays import Array
from refine_py.base.wording import in_bytes
from refine_py.core.learners.forest.sizes import SMALLER
from refine_py.errors import ModelFileError

MANIFEST = "model.json"
DEFLATED_BYTES, DEFLATED_TABLE_BYTES = 8192, 1 << 19
MANIFEST_BYTES = 16 << 20
# Only small arrays are compressed, so a true model never nears this.
MOST_EXPANSION = 50
_TYPES = {"f": np.float64, "i": np.int64, "b": np.bool_}


def check_model_size(size: int, of_trees: int) -> None:
    if size > limits.MODEL_BYTES:
        remedy = "Use fewer items or visits" if size - of_trees > limits.MODEL_BYTES else SMALLER
        raise ModelFileError(
            f"the model's file would take {in_bytes(size)}, beyond the limit of "
            f"{in_bytes(limits.MODEL_BYTES)}. {remedy}"
        )


def write_archive(stream: IO[bytes], manifest: str, arrays: Mapping[str, ArrayLike]) -> None:
    sizes = {name: np.asarray(it).nbytes for name, it in arrays.items()}
    of_trees = sum(it for name, it in sizes.items() if re.search("/(leaf|split)_", name))
    of_manifest = len(manifest.encode())
    check_model_size(sum(sizes.values()) + 1024 * len(sizes) + of_manifest, of_trees)
    if of_manifest > MANIFEST_BYTES:
        raise ModelFileError(
            f"the model's names, labels and warnings take over {in_bytes(MANIFEST_BYTES)}; "
            "use fewer or shorter ones"
        )
    with zipfile.ZipFile(stream, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            # The trees would take long to deflate, and gain little.
            if sizes[name] <= (
                DEFLATED_TABLE_BYTES if name.startswith("shared/") else DEFLATED_BYTES
            ):
                member.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(member, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(array, order="C"), (1, 0), False)


class Arrays:
    """Named arrays, of which each is checked as it is taken."""

    def has(self, name: str) -> bool:
        raise NotImplementedError

    def _stored(self, name: str) -> Array:
        raise NotImplementedError

    def array(self, name: str, kind: str, *shape: int | None, finite: bool = True) -> Array:
        """An array of floats ("f"), integers ("i") or booleans ("b"). None is any length.

        With "iu", integers stay as narrow as they were stored.
        """
        array = self._stored(name)
        right_shape = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if array.dtype.kind not in kind or not right_shape:
            raise ModelFileError(
                f"{name} has the wrong shape or type: {array.shape}, {array.dtype}"
            )
        if finite and kind == "f" and not np.isfinite(array).all():
            raise ModelFileError(f"{name} holds values that are not finite")
        return array if kind == "iu" else array.astype(_TYPES[kind])


class Unwritten(Arrays):
    def __init__(self, arrays: Mapping[str, ArrayLike]) -> None:
        self._arrays = arrays

    def has(self, name: str) -> bool:
        return name in self._arrays

    def _stored(self, name: str) -> Array:
        return np.asarray(self._arrays[name])


class Archive(Arrays):
    def __init__(self, stream: IO[bytes]) -> None:
        size = stream.seek(0, io.SEEK_END)
        self._zip = zipfile.ZipFile(stream)
        unpacked = sum(member.file_size for member in self._zip.infolist())
        if unpacked > min(limits.MODEL_BYTES, MANIFEST_BYTES + MOST_EXPANSION * size):
            raise ModelFileError(f"it is too large: it would unpack to {unpacked:,} bytes")

    def _read(self, name: str, most: int) -> bytes:
        if name not in self._zip.NameToInfo:
            raise ModelFileError(f"it lacks {name}")
        member = self._zip.getinfo(name)
        if member.file_size > most:
            raise ModelFileError(f"{name} is too large")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ModelFileError(f"{name} is compressed in a way that no release writes")
        with self._zip.open(member) as file:
            return file.read(member.file_size)

    def has(self, name: str) -> bool:
        return f"{name}.npy" in self._zip.NameToInfo

    def manifest(self) -> bytes:
        return self._read(MANIFEST, MANIFEST_BYTES)

    def _stored(self, name: str) -> Array:
        content = self._read(f"{name}.npy", limits.MODEL_BYTES)
        header = io.BytesIO(content)
        np.lib.format.read_magic(header)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(header)
        if dtype.kind not in "fiub" or fortran:
            raise ModelFileError(f"{name} has the wrong shape or type: {shape}, {dtype}")
        if math.prod(shape) * dtype.itemsize != len(content) - header.tell():
            raise ModelFileError(f"{name} is not as long as it claims")
        return np.frombuffer(content, dtype, offset=header.tell()).reshape(shape)
