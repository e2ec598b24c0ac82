"""The one guard on output: what a file may replace, and who may read it."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from refine_py.base.access import OWNER, Access
from refine_py.base.ledger import (
    Entry,
    Move,
    file_digest,
    moving_in,
    read_ledger,
    settle,
    turn_to_write,
    unchanged,
)
from refine_py.base.outputs import Kind
from refine_py.base.scratch import new_scratch
from refine_py.base.wording import listing, option
from refine_py.errors import InputError

PathLike = str | os.PathLike[str]
# Files to write, each with the kind that it will be.
Outputs = Mapping[Path, Kind]

_DEVICES = Path("/dev"), Path("/dev/fd")
_MODEL_START = re.compile(rb"PK\x03\x04.{26}model\.json", re.DOTALL)


@dataclass(frozen=True)
class Guard:
    """A file replaces only one of its own kind, which refine-py wrote and nobody has changed."""

    # Lifts that rule, except for the inputs.
    overwrite: bool = False
    inputs: Sequence[PathLike] = ()
    # For files of participants' data.
    access: Access = OWNER
    by_demo: bool = False

    def check(self, outputs: Outputs) -> None:
        """Meet now what would stop these files from being written after long work."""
        targets = {path: _target(path) for path in outputs if not _is_device(path)}
        for folder in {target.parent for target in targets.values()}:
            settle(folder)
        self._check_replaceable(outputs)
        for path, target in targets.items():
            # Folders that are yet to be made are left unmade.
            scratch = new_scratch(next(filter(Path.exists, target.parents)))
            with naming_failures([path], {scratch: path}):
                scratch.touch()
                scratch.unlink()
                # Windows keeps others out of a file that is open.
                if os.name == "nt" and path.exists():
                    path.open("rb+").close()

    @contextlib.contextmanager
    def replacing(self, path: PathLike, kind: Kind) -> Iterator[Path]:
        """Give a scratch path to write, which takes the place of `path` if all goes well."""
        with self.replacing_all({Path(path): kind}) as scratches:
            yield scratches[Path(path)]

    @contextlib.contextmanager
    def replacing_all(
        self, outputs: Outputs, stale: Outputs | None = None
    ) -> Iterator[dict[Path, Path]]:
        """The same for files that belong together: all are replaced, or none.

        The `stale` ones are removed with that, as far as this guard could replace them unasked.
        """
        self.check(outputs)
        stale = stale or {}
        targets = {path: _target(path) for path in outputs if not _is_device(path)}
        scratches = {path: new_scratch(target.parent) for path, target in targets.items()}
        try:
            with naming_failures(
                list(outputs), {scratches[target]: targets[target] for target in targets}
            ):
                for path, scratch in scratches.items():
                    self._begin(scratch, targets[path], outputs[path])
                yield {path: scratches.get(path, path) for path in outputs}
                moves: dict[Path, list[tuple[Path, Path, Entry]]] = {}
                for path, scratch in scratches.items():
                    with scratch.open("rb+") as written:
                        os.fsync(written.fileno())
                    entry = Entry(outputs[path].name, file_digest(scratch), self.by_demo)
                    moves.setdefault(scratch.parent, []).append((targets[path], scratch, entry))
                with contextlib.ExitStack() as stack:
                    for folder in sorted(moves):
                        stack.enter_context(turn_to_write(folder))
                    # Someone else may have written there meanwhile.
                    self._check_replaceable(outputs)
                    gone = [
                        old
                        for old in stale
                        if old.is_file() and not self._objection(old, stale[old])
                    ]
                    for folder, own in moves.items():
                        steps = [
                            Move(to.name, new.name, entry, not to.exists())
                            for to, new, entry in own
                        ]
                        names = [
                            old.name
                            for old in gone
                            if _target(old).parent == folder and not old.is_symlink()
                        ]
                        stack.enter_context(moving_in(folder, steps, names))
        finally:
            for scratch in scratches.values():
                scratch.unlink(missing_ok=True)

    def _is_input(self, path: Path) -> bool:
        return any(path.samefile(source) for source in self.inputs if os.path.exists(source))

    def _objection(self, path: Path, kind: Kind) -> str:
        """Why a file may not go unasked, if there is a reason."""
        if self._is_input(path):
            return "it is an input"
        entry = unchanged(target := _target(path))
        if entry is None and target.name in read_ledger(target.parent):
            return "changed since refine-py wrote it"
        if self.by_demo and not (entry and entry.by_demo):
            return "not written by the demo"
        found = Kind[entry.kind] if entry else _kind_of_unlisted(target)
        if found is None:
            return "not known to be refine-py's"
        return "" if kind.may_replace(found) else f"{found.described}, not {kind.described}"

    def _check_replaceable(self, outputs: Outputs) -> None:
        refused: dict[str, list[Path]] = {}
        for path, kind in outputs.items():
            if _is_device(path) or not path.is_file():
                continue
            if self._is_input(path):
                raise InputError(f"{path} is an input and would be overwritten; write elsewhere")
            # Renaming over a file asks only the folder's permission, and root is always allowed.
            if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
                raise InputError(
                    f"{path} is write-protected; write elsewhere, or lift the protection"
                )
            # An empty file has nothing to lose.
            if path.stat().st_size and not self.overwrite and (why := self._objection(path, kind)):
                refused.setdefault(why, []).append(path)
        if refused:
            files = "; ".join(f"{listing(paths, 3)} ({why})" for why, paths in refused.items())
            raise InputError(
                f"this would replace {files}. Write elsewhere, move what you want to keep, or pass "
                f"{option('overwrite', True)}"
            )

    def _begin(self, scratch: Path, target: Path, kind: Kind) -> None:
        """Before it holds anything, it is closed to all whom its sources or its target are."""
        scratch.parent.mkdir(parents=True, exist_ok=True)
        mode = 0o666
        if target.exists():
            mode = 0o600
        elif not kind.is_shareable:
            mode = self.access.mode
        scratch.touch(mode)
        if target.exists():
            status = target.stat()
            # A user may give a file to one of their groups; only root may give it to another user.
            for owner in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
                with contextlib.suppress(OSError):
                    os.chown(scratch, *owner)
            # Some shared drives have no permissions to set.
            with contextlib.suppress(OSError):
                shutil.copystat(target, scratch)
                os.utime(scratch)
        if not kind.is_shareable:
            self.access.restrict(scratch)


def _kind_of_unlisted(path: Path) -> Kind | None:
    """A model file says itself that it is ours, wherever it was copied from."""
    with path.open("rb") as file:
        return Kind.MODEL if _MODEL_START.match(file.read(64)) else None


def written_kind(path: Path) -> Kind | None:
    """What refine-py wrote under this name, if that is still there."""
    entry = read_ledger(path.parent).get(path.name)
    return Kind[entry.kind] if entry and path.is_file() else None


def _is_device(path: Path) -> bool:
    """A device or pipe, such as /dev/stdout, must be written and never replaced."""
    return path.parent in _DEVICES or (path.exists() and not (path.is_file() or path.is_dir()))


def resolved(path: PathLike) -> Path:
    """With links followed. A loop of them is an OSError, in every version of Python."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        os.stat(path)
    return Path(os.path.realpath(path))


def _target(path: Path) -> Path:
    if (target := resolved(path)).is_dir():
        raise IsADirectoryError(errno.EISDIR, "that is a folder; name a file", str(path))
    if any(folder.is_file() for folder in target.parents):
        raise NotADirectoryError(errno.ENOTDIR, "a part of that path is a file", str(path))
    return target


@contextlib.contextmanager
def naming_failures(paths: list[Path], moves: Mapping[Path, Path] = {}) -> Iterator[None]:
    """Raise a failed write under the name of the user's file, and not of its scratch copy."""
    try:
        yield
    except OSError as error:
        names = {str(name): str(pair[1]) for pair in moves.items() for name in pair}
        # A full disk does not say which file met it.
        name = names.get(str(error.filename)) if error.filename else ", ".join(map(str, paths))
        if name is None:
            raise
        cause = error.strerror or str(error)
        if isinstance(error, PermissionError):
            cause += ". If it is open in Excel or another program, close it; or write elsewhere"
        raise type(error)(error.errno, cause, name) from None
