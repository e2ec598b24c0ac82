"""Giving each run of a script the same files, and keeping apart what each one writes."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from refine_py.base.rds import plain, read_r_file

# Past these, files are linked instead of copied. The recorder then guards them in place.
MOST_BYTES = 1 << 30
MOST_FILES = 5_000


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _plain_files(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (path for name in names if not (path := Path(parent, name)).is_symlink())


def _copy_folder(source: Path, target: Path, left_out: Collection[Path]) -> None:
    """Level by level, so that what lies nearest the script is what gets copied."""
    folders, bytes_left, files_left = [source], MOST_BYTES, MOST_FILES
    for folder in folders:
        for path in sorted(set(folder.iterdir()) - set(left_out)):
            twin, files_left = target / path.relative_to(source), files_left - 1
            copyable = files_left >= 0 and not path.is_symlink() and os.access(path, os.R_OK)
            if copyable and path.is_dir() and not path.name.startswith("."):
                twin.mkdir()
                folders.append(path)
            elif copyable and path.is_file() and path.stat().st_size <= bytes_left:
                bytes_left -= path.stat().st_size
                shutil.copy2(path, twin)
            else:
                # Windows may refuse. A script that needs the file then fails, and says so.
                with contextlib.suppress(OSError):
                    twin.symlink_to(os.path.realpath(path), path.is_dir())


@contextlib.contextmanager
def place_for_copy(folder: Path) -> Iterator[Path]:
    """Beside the folder if possible, so that a path such as ../data still leads there."""
    beside = (
        folder.parent if folder != folder.parent and os.access(folder.parent, os.W_OK) else None
    )
    with tempfile.TemporaryDirectory(prefix=".refine-verify-", dir=beside) as place:
        yield Path(place).resolve()


@contextlib.contextmanager
def working_copy(
    folder: Path, copy: Path, left_out: Collection[Path], kept: Path
) -> Iterator[None]:
    """Make `copy` like `folder`. Afterwards, what was written there is moved to `kept`."""
    shutil.rmtree(copy)
    copy.mkdir(mode=0o700)
    _copy_folder(folder, copy, {*left_out, copy})
    before = {path: _stamp(path) for path in _plain_files(copy)}
    try:
        yield
    finally:
        for path in list(_plain_files(copy)):
            if before.get(path) != _stamp(path):
                _move(path, kept / path.relative_to(copy))


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)


def named_files(trace: Path) -> list[dict[str, Any]]:
    """The recorder's notes on the files that the script named, earliest first."""
    notes = [plain(read_r_file(path)) for path in trace.glob("file-*.rds")]
    notes = [{name: values[0] for name, values in note.items()} for note in notes]
    return sorted(notes, key=lambda note: note["time"])


def put_back(trace: Path, kept: Path) -> None:
    """Move what the script wrote outside its working copy to `kept`, and restore what was there."""
    earliest = {Path(it["path"]): it for it in reversed(named_files(trace)) if it["guarded"]}
    # Files before their folders.
    for path in sorted(earliest, reverse=True):
        backup = earliest[path].get("backup")
        if path.is_dir():
            with contextlib.suppress(OSError):
                path.rmdir()
        elif path.is_file() and not (backup and _untouched(path, Path(backup))):
            target = kept / path.relative_to(path.anchor)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, target)
            if backup:
                shutil.copy2(backup, path)
            else:
                path.unlink()
        elif backup and not path.exists():
            _move(Path(backup), path)


def _untouched(path: Path, backup: Path) -> bool:
    # R copies a file's time through a double, which loses its last digits.
    same_time = abs(path.stat().st_mtime - backup.stat().st_mtime) < 1e-3
    return same_time and filecmp.cmp(path, backup, shallow=False)
