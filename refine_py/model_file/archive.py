"""The container: named arrays and one JSON text in a ZIP, read without trusting its sizes."""

from __future__ import annotations

import io
import math
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from refine_py.base import limits
from refine_py.base.wording import option
from refine_py.errors import ModelFileError

MANIFEST = "model.json"
MANIFEST_BYTES = 16 << 20
# Arrays are stored uncompressed, so a true model never nears this.
MOST_EXPANSION = 50


def write_archive(stream: IO[bytes], manifest: str, arrays: Mapping[str, Any]) -> None:
    size = sum(np.asarray(array).nbytes + 1024 for array in arrays.values()) + len(
        manifest.encode()
    )
    if size > limits.MODEL_BYTES or len(manifest.encode()) > MANIFEST_BYTES:
        raise ModelFileError(
            f"the model takes {size:,} bytes, beyond the limit of {limits.MODEL_BYTES:,}; "
            f"lower {option('ntree')} or raise {option('nodesize')}"
        )
    with zipfile.ZipFile(stream, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            with archive.open(member, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(array, order="C"), (1, 0), False)


class Archive:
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

    def array(self, name: str, kind: str, *shape: int | None, finite: bool = True) -> Any:
        """An array of floats ("f"), integers ("i") or booleans ("b"). None is any length.

        With "iu", integers stay as narrow as they were stored.
        """
        content = self._read(f"{name}.npy", limits.MODEL_BYTES)
        header = io.BytesIO(content)
        np.lib.format.read_magic(header)
        found, fortran, dtype = np.lib.format.read_array_header_1_0(header)
        right_shape = len(found) == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, found, strict=True)
        )
        if dtype.kind not in kind or fortran or not right_shape:
            raise ModelFileError(f"{name} has the wrong shape or type: {found}, {dtype}")
        if math.prod(found) * dtype.itemsize != len(content) - header.tell():
            raise ModelFileError(f"{name} is not as long as it claims")
        array = np.frombuffer(content, dtype, offset=header.tell()).reshape(found)
        if finite and not np.isfinite(array).all():
            raise ModelFileError(f"{name} holds values that are not finite")
        return array.astype({"f": np.float64, "i": np.int64, "b": np.bool_}.get(kind, dtype))
