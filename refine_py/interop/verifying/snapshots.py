"""A copy of the script's folder from before it ran. Nothing here writes in the folder itself."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from refine_py.base.ledger import LEDGER

# Past these, files are linked instead of copied.
MOST_BYTES = 1 << 30
MOST_FILES = 5_000

# By path within the folder.
Stamps = dict[Path, tuple[int, ...]]


class Snapshot:
    """It keeps what the script overwrites, and a second run can start from it."""

    def __init__(self, folder: Path, copy: Path, is_left_out: Callable[[Path], bool]) -> None:
        self.folder, self.copy = folder, copy
        # Whether a path from the copy leads where it does from the folder, ../data included.
        self.is_faithful = copy.parent == folder.parent
        self._passed_over: set[Path] = set()
        self._fill(lambda path: path == copy or is_left_out(path))

    def _fill(self, is_left_out: Callable[[Path], bool]) -> None:
        """Level by level, so that what lies nearest the script is what gets copied."""
        folders, bytes_left, files_left = [self.folder], MOST_BYTES, MOST_FILES
        for folder in folders:
            for path in sorted(folder.iterdir()):
                within = path.relative_to(self.folder)
                if is_left_out(path):
                    self._passed_over.add(within)
                    continue
                twin, files_left = self.copy / within, files_left - 1
                copyable = files_left >= 0 and not path.is_symlink() and os.access(path, os.R_OK)
                try:
                    if copyable and path.is_dir() and not path.name.startswith("."):
                        twin.mkdir()
                        folders.append(path)
                    elif copyable and path.is_file() and path.stat().st_size <= bytes_left:
                        bytes_left -= path.stat().st_size
                        shutil.copy2(path, twin)
                    else:
                        self._passed_over.add(within)
                        self._link(path, twin)
                except OSError:
                    # Such as a file that another program has locked, or a link on Windows.
                    self.is_faithful = False
                    with contextlib.suppress(OSError):
                        twin.unlink()

    def _link(self, path: Path, twin: Path) -> None:
        target = Path(os.path.realpath(path))
        if path.is_symlink() and target.is_relative_to(self.folder):
            target = self.copy / target.relative_to(self.folder)
        twin.symlink_to(target, path.is_dir())

    def stamps(self, root: Path) -> Stamps:
        """Of the files in the folder or in the copy, by which a change to one shows."""
        found: Stamps = {}
        for parent, folders, names in os.walk(root):
            within = Path(parent).relative_to(root)
            folders[:] = [folder for folder in folders if within / folder not in self._passed_over]
            for name in names:
                if (
                    name != LEDGER
                    and not (path := Path(parent, name)).is_symlink()
                    and path.is_file()
                ):
                    status = path.stat()
                    found[within / name] = status.st_size, status.st_mtime_ns, status.st_ino
        return found

    def keep_replaced(self, changed: Iterable[Path], kept: Path) -> list[Path]:
        """Keep the earlier content of each file that the script overwrote or removed."""

        def is_lost(name: Path) -> bool:
            old, new = self.copy / name, self.folder / name
            if name in self._passed_over or not old.is_file():
                return False
            return not (new.is_file() and filecmp.cmp(old, new, shallow=False))

        lost = list(filter(is_lost, changed))
        copy_files(lost, self.copy, kept)
        return lost


def changes(before: Stamps, after: Stamps) -> list[Path]:
    """The files that were made, written or removed."""
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def kept_as(way: str | Path) -> Path:
    """Where a file's copy lies within a run's folder, even if the file lay outside the script's."""
    path = Path(way)
    return Path(*("(outside)" if part in ("..", path.anchor) else part for part in path.parts))


def copy_files(names: Iterable[Path], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).is_file():
            (copy := target / kept_as(name)).parent.mkdir(parents=True, exist_ok=True)
            # Without its permissions: Windows could not remove a read-only copy.
            shutil.copyfile(source / name, copy)


@contextlib.contextmanager
def snapshot_of(
    folder: Path, is_left_out: Callable[[Path], bool], to_run_in: bool
) -> Iterator[Snapshot]:
    """One to run in lies beside the folder if it can, so that ../data still leads there."""
    beside = to_run_in and folder != folder.parent and os.access(folder.parent, os.W_OK)
    # It removes read-only copies too.
    with tempfile.TemporaryDirectory(
        prefix=".refine-verify-", dir=folder.parent if beside else None, ignore_cleanup_errors=True
    ) as place:
        yield Snapshot(folder, Path(place).resolve(), is_left_out)
