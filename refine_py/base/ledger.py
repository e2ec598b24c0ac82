"""A folder's list of the files that refine-py wrote there, and the replacing of several at once.

A replacement is noted before its first move, and each old file keeps a second name until the last.
So a failure or a kill at any step leaves every file whole, and `settle` completes it or undoes it.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from refine_py.base.locks import UNSIGNED_FOR, locked
from refine_py.base.outputs import Kind
from refine_py.base.scratch import is_scratch, new_scratch, sweep
from refine_py.errors import InputError

LEDGER, PENDING, _LOCK = ".refine-py.json", ".refine-py.pending", ".refine-py.lock"


class Entry(NamedTuple):
    # The name of its `Kind`.
    kind: str
    sha256: str
    # The demo replaces only its own files.
    by_demo: bool = False


class Move(NamedTuple):
    name: str
    scratch: str
    entry: Entry
    is_new: bool

    @property
    def backup(self) -> str:
        return self.scratch.removesuffix("part") + "old"


def file_digest(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _holds(path: Path, entry: Entry | None) -> bool:
    return entry is not None and path.is_file() and file_digest(path) == entry.sha256


def read_ledger(folder: Path) -> dict[str, Entry]:
    """One that is missing or damaged vouches for nothing."""
    try:
        listed = json.loads((folder / LEDGER).read_bytes())
        entries = {name: Entry(**fields) for name, fields in listed.items()}
        return {name: entry for name, entry in entries.items() if entry.kind in Kind.__members__}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def unchanged(path: Path) -> Entry | None:
    """A file's entry, if refine-py wrote it and nobody has changed it since."""
    entry = read_ledger(path.parent).get(path.name)
    return entry if _holds(path, entry) else None


def _write_json(path: Path, content: object) -> None:
    scratch = new_scratch(path.parent)
    try:
        with scratch.open("w", encoding="utf-8") as file:
            json.dump(content, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def record(folder: Path, entries: Mapping[str, Entry]) -> None:
    listed = sorted((read_ledger(folder) | dict(entries)).items())
    # In a folder such as /tmp, it may be another user's. The files then count as unknown.
    with contextlib.suppress(PermissionError):
        _write_json(
            folder / LEDGER,
            {name: entry._asdict() for name, entry in listed if (folder / name).exists()},
        )


def _pending(folder: Path) -> tuple[list[Move], list[str]]:
    """The folder may have come from anyone, so the note can name nothing outside it."""
    try:
        moves, stale = json.loads((folder / PENDING).read_bytes())
        moves = [Move(name, scratch, Entry(*entry), new) for name, scratch, entry, new in moves]
        names = [*stale, *(move.name for move in moves)]
        if all(Path(name).name == name for name in names) and all(
            is_scratch(move.scratch) for move in moves
        ):
            return moves, stale
    except (ValueError, TypeError):
        pass
    return [], []


def _settle(folder: Path, undo: bool = False) -> None:
    """It can itself be killed and run again."""
    if not (folder / PENDING).exists():
        return
    moves, stale = _pending(folder)
    entries = {move.name: move.entry for move in moves}
    # A file that someone has changed since is not among these, and so stays as it is.
    moved = [move for move in moves if _holds(folder / move.name, move.entry)]
    if not undo and (moved == moves or entries.items() <= read_ledger(folder).items()):
        record(folder, entries)
        for name in stale:
            if unchanged(folder / name):
                (folder / name).unlink()
    else:
        for move in moved:
            if (folder / move.backup).exists():
                (folder / move.backup).replace(folder / move.name)
            elif move.is_new:
                (folder / move.name).unlink()
    (folder / PENDING).unlink()
    for move in moves:
        (folder / move.backup).unlink(missing_ok=True)
        (folder / move.scratch).unlink(missing_ok=True)


@contextlib.contextmanager
def turn_to_write(folder: Path, patience: float = 30) -> Iterator[None]:
    """Held while files are moved into a folder, so that two writers' files are never mixed."""
    with locked(folder / _LOCK, patience, longest=600):
        _settle(folder)
        sweep(folder)
        yield


def claim(path: Path, kind: Kind, content: bytes) -> None:
    """List a file as ours if it holds just what we would have written."""
    if path.is_file() and not unchanged(path) and path.read_bytes() == content:
        with turn_to_write(path.parent):
            record(path.parent, {path.name: Entry(kind.name, file_digest(path))})


def settle(folder: Path) -> None:
    """Clear up after a writer that was killed. A folder that is not ours to change stays so."""
    with contextlib.suppress(OSError, InputError):
        if (folder / PENDING).exists() or (folder / _LOCK).exists():
            with turn_to_write(folder, patience=UNSIGNED_FOR + 1):
                pass
        elif folder.is_dir():
            sweep(folder)


@contextlib.contextmanager
def moving_in(folder: Path, moves: Sequence[Move], stale: Sequence[str]) -> Iterator[None]:
    """During one's turn. The moves are undone if this or the block fails."""
    try:
        for move in moves:
            if not move.is_new:
                _keep(folder / move.name, folder / move.backup)
        _write_json(folder / PENDING, [moves, stale])
        for move in moves:
            (folder / move.scratch).replace(folder / move.name)
        yield
    except BaseException:
        _settle(folder, undo=True)
        for move in moves:
            (folder / move.backup).unlink(missing_ok=True)
        raise
    _settle(folder)


def _keep(path: Path, backup: Path) -> None:
    try:
        os.link(path, backup)
    except OSError:
        # Some drives have no links. The copy is never open to more people than the file is.
        backup.touch(0o600)
        shutil.copy2(path, backup)
