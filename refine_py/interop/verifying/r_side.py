"""All of an R script's run that a rewrite is held against. It can be recorded, and replayed."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.base.files import Guard
from refine_py.base.rds import RValue, plain, read_r_file
from refine_py.core.options import ARGUMENTS, fit_options
from refine_py.errors import InputError
from refine_py.interop.recording import read_recording, write_recording
from refine_py.interop.verifying.file_gaps import is_text
from refine_py.interop.verifying.keeping import OUTPUT
from refine_py.interop.verifying.python_calls import Call, comparable_options
from refine_py.interop.verifying.runs import Run
from refine_py.interop.verifying.snapshots import kept_as

_COMMAND = "refine-py verify"


@dataclass(frozen=True)
class Input:
    # From the script's folder, and as the record names it.
    way: str
    name: str
    sha256: str
    # The same whichever line endings git has given it.
    content: str


@dataclass(frozen=True)
class RSide:
    # The first of its inputs is the script.
    inputs: list[Input]
    arguments: list[str]
    date: str
    seeds: list[int]
    versions: dict[str, str]
    # The SHA-256 of the author's code.
    original: dict[str, str]
    calls: list[Call] = field(default_factory=list)
    # Those that stopped with an error.
    stopped: list[str] = field(default_factory=list)
    # Each file that it wrote, by its way from the folder, with its size beforehand.
    files: dict[str, int] = field(default_factory=dict)
    ignore: list[str] = field(default_factory=list)

    @property
    def may_lose_level(self) -> bool:
        """Whether any fit's B is rank-deficient, so that B beta projects onto fewer dimensions."""
        fits = (call.result for call in self.calls if call.name == "refine_fit")
        pairs = (pair for fit in fits for pair in zip(fit["B_list"], fit["beta_list"], strict=True))
        return any(np.trace(B @ beta) < len(B) - 0.5 for B, beta in pairs)


def content_digest(path: Path) -> str:
    found, text = hashlib.sha256(), is_text(path)
    with path.open("rb") as file:
        for piece in file if text else iter(lambda: file.read(1 << 20), b""):
            found.update(piece.replace(b"\r\n", b"\n") if text else piece)
    return found.hexdigest()


def _unlabelled(value: Any) -> Any:
    """What `comparable` in values.R made, with its names and dimensions back in place."""
    if not isinstance(value, RValue):
        return plain(value)
    labels = plain(value.attributes.get("labels")) or {}
    if isinstance(content := value.content, np.ndarray):
        return content.reshape(labels.get("dim", -1), order="F")
    entries = [_unlabelled(entry) for entry in content]
    names = labels.get("names") or plain(value.attributes.get("names"))
    return dict(zip(names, entries, strict=True)) if names else entries


def _r_options(arguments: dict[str, Any]) -> dict[str, Any]:
    def value_of(held: Any) -> Any:
        if isinstance(held, dict):
            return {name: value_of(entry) for name, entry in held.items()}
        return held if held is None or np.size(held) != 1 else np.ravel(held).tolist()[0]

    named = {name.replace(".", "_"): value_of(argument) for name, argument in arguments.items()}
    given = {name: value for name, value in named.items() if name in ARGUMENTS}
    try:
        options = fit_options(given | {"rf_params": given.get("rf_params") or {}, "engine": "r"})
    except InputError:
        return {}
    return comparable_options({k: value for k, value in options.by_name().items() if k != "engine"})


def with_calls(side: RSide, run: Run) -> tuple[RSide, set[str]]:
    """And the copies of the author's code that answered them."""
    calls, stopped, origins = [], [], set()
    for path in sorted(run.trace.glob("call-*")):
        note = plain(whole := read_r_file(path))
        origins.add(note["origin"][0])
        name, data = note["name"][0], dict(note["arguments"] or {})
        if not note["finished"][0]:
            stopped.append(name)
            continue
        if "followups" in data:
            data["z_idx"] = np.unique([] if data.get("z_idx") is None else data["z_idx"])
        options = _r_options(data) if name.startswith("refine_fit") else {}
        result = _unlabelled(whole.content[list(note).index("value")])
        in_worker, seconds = bool(note["in_worker"][0]), float(note["seconds"][0])
        call = Call(name, data, options, result, note["start"], None, in_worker, seconds)
        calls.append(replace(call, shown="".join(note.get("options") or ())))
    return replace(side, calls=calls, stopped=stopped), origins


def record(side: RSide, kept: Path, folder: Path, guard: Guard) -> None:
    """`kept` has what the script printed, and copies of its files."""
    content = vars(side) | {
        name: list(map(vars, getattr(side, name))) for name in ("inputs", "calls")
    }
    copies = {name: (kept / "files" / kept_as(name)).read_bytes() for name in side.files}
    printed = (kept / OUTPUT).read_bytes()
    write_recording(folder, _COMMAND, content | {"copies": copies, "printed": printed}, guard)


def replayed(folder: Path, kept: Path) -> RSide:
    """It fills `kept` as the run did."""
    content = read_recording(folder, _COMMAND)
    kept.mkdir()
    (kept / OUTPUT).write_bytes(content.pop("printed").tobytes())
    for name, values in content.pop("copies").items():
        (copy := kept / "files" / kept_as(name)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(values.tobytes())
    content["inputs"] = [Input(**fields) for fields in content["inputs"]]
    content["calls"] = [Call(**fields) for fields in content["calls"]]
    return RSide(**content)


def since_recorded(side: RSide, folder: Path) -> tuple[list[Input], list[Input]]:
    """The inputs that have changed, and those that are not there."""
    changed, absent = [], []
    for entry in side.inputs:
        path = next(filter(os.path.isfile, (folder / entry.way, folder / entry.name)), None)
        if path is None:
            absent.append(entry)
        elif content_digest(path) != entry.content:
            changed.append(entry)
    return changed, absent


def accounted_for(entry: Input, side: RSide, read: Collection[Path]) -> bool:
    """Whether a file that is not in its place was the author's, or was read from another."""
    same = (path for path in read if path.name == Path(entry.way).name)
    return entry.content in (*side.original.values(), *map(content_digest, same))
