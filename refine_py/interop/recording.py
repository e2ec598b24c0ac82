"""R's side of a comparison, kept so that it can be made again where there is no R.

A recording is a folder with one NumPy archive. That has a JSON text, and each distinct array once.
It holds no code, and opening it runs none.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.base.files import Guard
from refine_py.base.outputs import Kind
from refine_py.errors import InputError
from refine_py.model_file.files import DAMAGE

FILE, FORMAT = "recording.npz", 1
_ARRAY = "(array)"
_OUT_OF_GIT = """\
# A recording holds participants' data, so git leaves it out.
# If its data are simulated, add it with: git add -f
*
"""
NOT_IN_GIT = (
    "It holds participants' data, so git leaves it out. Hand it to this machine as you do the "
    "data; or if those are simulated, commit it with git add -f"
)


def has_recording(folder: Path) -> bool:
    return (folder / FILE).is_file()


def check_room(folder: Path, guard: Guard) -> None:
    guard.check({folder / FILE: Kind.RECORDING})


def write_recording(folder: Path, made_by: str, content: dict[str, Any], guard: Guard) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        described = f"{array.dtype}{array.shape}".encode()
        name = hashlib.sha256(described + array.tobytes()).hexdigest()[:32]
        arrays[name] = array
        return {_ARRAY: name}

    whole = {"format": FORMAT, "made_by": made_by, "content": content}
    text = np.frombuffer(json.dumps(whole, default=set_aside).encode(), np.uint8)
    # A folder that has other things in it is the user's, and stays as it is.
    if not folder.exists() or not any(folder.iterdir()):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text(_OUT_OF_GIT, encoding="utf-8")
        # Some shared drives have no permissions to set.
        with contextlib.suppress(OSError):
            (folder / ".gitignore").chmod(0o600)
            folder.chmod(0o700)
    with guard.replacing(folder / FILE, Kind.RECORDING) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, json=text, **arrays)


def read_recording(folder: Path, made_by: str) -> dict[str, Any]:
    if not has_recording(folder):
        raise InputError(f"there is no recording in {folder}. {NOT_IN_GIT}")
    try:
        with (folder / FILE).open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        whole = json.loads(
            arrays["json"].tobytes(),
            object_hook=lambda node: arrays[node[_ARRAY]] if _ARRAY in node else node,
        )
        number, maker, content = whole["format"], whole["made_by"], dict(whole["content"])
    except PermissionError:
        raise
    except (*DAMAGE, KeyError) as error:
        raise InputError(
            f"{folder / FILE} is damaged, or is not a recording; record again"
        ) from error
    if number != FORMAT:
        raise InputError(f"{folder / FILE} is from a newer release than this; upgrade refine-py")
    if maker != made_by:
        raise InputError(f"{folder} was recorded by {maker}; give {made_by} a folder of its own")
    return content
