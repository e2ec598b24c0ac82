"""The container: a model's content as one JSON text and its arrays in a ZIP.

The JSON has null in an array's place, and the array's member is named by the path to that place.
No size in a file is trusted.
"""

from __future__ import annotations

import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any
from urllib.parse import quote

import numpy as np

from refine_py.base import limits
from refine_py.base.arrays import Array
from refine_py.base.stored import require
from refine_py.base.wording import in_bytes
from refine_py.core.learners.forest.sizes import SMALLER
from refine_py.errors import ModelFileError

MANIFEST = "model.json"
DEFLATED_BYTES, DEFLATED_TABLE_BYTES = 8192, 1 << 19
MANIFEST_BYTES = 16 << 20
# Only small arrays are compressed, so a true model never nears this.
MOST_EXPANSION = 50


def check_model_size(size: int, of_trees: int) -> None:
    if size > limits.MODEL_BYTES:
        remedy = "Use fewer items or visits" if size - of_trees > limits.MODEL_BYTES else SMALLER
        raise ModelFileError(
            f"the model's file would take {in_bytes(size)}, beyond the limit of "
            f"{in_bytes(limits.MODEL_BYTES)}. {remedy}"
        )


def _with_leaves(node: Any, change: Callable[[str, Any], Any], path: str = "") -> Any:
    if isinstance(node, dict):
        return {
            key: _with_leaves(part, change, f"{path}{quote(key, safe='')}/")
            for key, part in node.items()
        }
    if isinstance(node, list):
        return [_with_leaves(part, change, f"{path}{place}/") for place, part in enumerate(node)]
    return change(path[:-1], node)


def with_arrays(manifest: Any, arrays: Mapping[str, Array]) -> Any:
    return _with_leaves(manifest, lambda path, leaf: arrays.get(path) if leaf is None else leaf)


def write_archive(stream: IO[bytes], content: dict[str, Any]) -> None:
    arrays: dict[str, Array] = {}

    def set_aside(path: str, leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            return leaf
        arrays[path] = leaf
        return None

    manifest = json.dumps(_with_leaves(content, set_aside), indent=1, ensure_ascii=False).encode()
    of_trees = sum(
        array.nbytes for path, array in arrays.items() if re.search("/(leaf|split)_", path)
    )
    size = sum(array.nbytes + 1024 for array in arrays.values())
    check_model_size(size + len(manifest), of_trees)
    if len(manifest) > MANIFEST_BYTES:
        raise ModelFileError(
            f"the model's names, labels and warnings take over {in_bytes(MANIFEST_BYTES)}; "
            "use fewer or shorter ones"
        )
    with zipfile.ZipFile(stream, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
        for path, array in arrays.items():
            member = zipfile.ZipInfo(f"{path}.npy")
            # The trees would take long to deflate, and gain little.
            if array.nbytes <= (DEFLATED_TABLE_BYTES if "/tables/" in path else DEFLATED_BYTES):
                member.compress_type = zipfile.ZIP_DEFLATED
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
        require(name in self._zip.NameToInfo, f"it lacks {name}")
        member = self._zip.getinfo(name)
        require(member.file_size <= most, f"{name} is too large")
        is_known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        require(is_known, f"{name} is compressed in a way that no release writes")
        with self._zip.open(member) as file:
            return file.read(member.file_size)

    def manifest(self) -> Any:
        return json.loads(self._read(MANIFEST, MANIFEST_BYTES))

    def arrays(self) -> dict[str, Array]:
        paths = (name[:-4] for name in self._zip.NameToInfo if name.endswith(".npy"))
        return {path: self._array(path) for path in paths}

    def _array(self, path: str) -> Array:
        content = self._read(f"{path}.npy", limits.MODEL_BYTES)
        header = io.BytesIO(content)
        np.lib.format.read_magic(header)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(header)
        if dtype.kind not in "fiub" or fortran:
            raise ModelFileError(f"{path} has the wrong shape or type: {shape}, {dtype}")
        size = math.prod(shape) * dtype.itemsize
        require(size == len(content) - header.tell(), f"{path} is not as long as it claims")
        return np.frombuffer(content, dtype, offset=header.tell()).reshape(shape)
