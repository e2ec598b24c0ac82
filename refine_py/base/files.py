"""The one guard on output: a file replaces only its own kind, and a failure replaces nothing."""

from __future__ import annotations

import contextlib
import errno
import glob
import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import psutil

from refine_py.base.file_kinds import Kind, kind_of
from refine_py.base.locks import locked
from refine_py.errors import InputError

PathLike = str | os.PathLike[str]
# Files to write, each with the kind that it will be.
Outputs = Mapping[Path, Kind]

_DEVICES = Path("/dev"), Path("/dev/fd")


@contextlib.contextmanager
def replacing(path: PathLike, kind: Kind) -> Iterator[Path]:
    """Give a scratch path to write, which takes the place of `path` if all goes well."""
    with replacing_all({Path(path): kind}) as (scratch,):
        yield scratch


@contextlib.contextmanager
def replacing_all(outputs: Outputs) -> Iterator[list[Path]]:
    """The same for files of one folder that belong together: all are replaced, or none."""
    _check_replaceable(outputs)
    scratches = [_scratch_for(path) for path in outputs]
    moves = {it: path.resolve() for it, path in zip(scratches, outputs, strict=True) if it != path}
    try:
        with naming_failures(list(outputs), moves):
            for scratch, target in moves.items():
                _begin(scratch, target)
            yield scratches
            for scratch in moves:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            if moves:
                with turn_to_write(next(iter(moves)).parent):
                    # Someone else may have written there meanwhile.
                    _check_replaceable(outputs)
                    _move_in(moves)
    finally:
        for scratch in moves:
            scratch.unlink(missing_ok=True)


def turn_to_write(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Held while files are moved into a folder, so that two writers' files are never mixed."""
    return locked(folder / ".refine-py.lock", patience=30)


def check_outputs(outputs: Outputs, inputs: Iterable[PathLike] = ()) -> None:
    """Meet now what would stop these files from being written after long work."""
    read = [path for path in inputs if os.path.exists(path)]
    for path in outputs:
        if path.is_file() and any(map(path.samefile, read)):
            raise InputError(f"{path} is an input and would be overwritten; write elsewhere")
    _check_replaceable(outputs)
    for path in outputs:
        if (scratch := _scratch_for(path)) == path:
            continue
        # Folders that are yet to be made are left unmade.
        scratch = next(filter(Path.exists, scratch.parents)) / scratch.name
        with naming_failures([path], {scratch: path}):
            scratch.touch()
            scratch.unlink()
            # Windows keeps others out of a file that is open.
            if os.name == "nt" and path.exists():
                path.open("rb+").close()


def file_digest(path: PathLike) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_device(path: Path) -> bool:
    """A device or pipe, such as /dev/stdout, must be written and never replaced."""
    return path.parent in _DEVICES or (path.exists() and not (path.is_file() or path.is_dir()))


def _check_replaceable(outputs: Outputs) -> None:
    for path, kind in outputs.items():
        if _is_device(path) or not path.is_file():
            continue
        if (found := kind_of(path)) not in (None, kind):
            raise InputError(
                f"{path} is {found.described} and would be replaced by {kind.described}; "
                "write elsewhere, or move it first"
            )
        # Renaming over a file asks only the folder's permission, and root is always allowed.
        if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
            raise InputError(f"{path} is write-protected; write elsewhere, or lift the protection")


def _scratch_for(path: Path) -> Path:
    if _is_device(path):
        return path
    if (target := path.resolve()).is_dir():
        raise IsADirectoryError(errno.EISDIR, "that is a folder; name a file", str(path))
    if any(folder.is_file() for folder in target.parents):
        raise NotADirectoryError(errno.ENOTDIR, "a part of that path is a file", str(path))
    for left in target.parent.glob(f".{glob.escape(target.name)}.*.part"):
        # What a killed process left behind.
        writer = re.search(r"\.(\d{1,9})-\w+\.part$", left.name)
        if writer and not psutil.pid_exists(int(writer[1])):
            with contextlib.suppress(OSError):
                left.unlink()
    return target.with_name(f".{target.name}.{os.getpid()}-{secrets.token_hex(4)}.part")


def _begin(scratch: Path, target: Path) -> None:
    """Before it holds anything, the scratch file is closed to all whom the target is closed to."""
    scratch.parent.mkdir(parents=True, exist_ok=True)
    scratch.touch(0o600 if target.exists() else 0o666)
    if not target.exists():
        return
    status = target.stat()
    # A user may give a file to one of their groups; only root may give it to another user.
    for owner in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with contextlib.suppress(OSError):
            os.chown(scratch, *owner)
    # Some shared drives have no permissions to set.
    with contextlib.suppress(OSError):
        shutil.copystat(target, scratch)


def _move_in(moves: Mapping[Path, Path]) -> None:
    # One file is replaced in a single step. Several step aside first, so that they can come back.
    aside = {target: it.with_suffix(".old") for it, target in moves.items() if len(moves) > 1}
    try:
        for target in filter(Path.exists, aside):
            target.replace(aside[target])
        for scratch, target in moves.items():
            scratch.replace(target)
    except BaseException:
        for scratch, target in moves.items() if aside else ():
            if aside[target].exists():
                aside[target].replace(target)
            elif not scratch.exists():
                target.unlink(missing_ok=True)
        raise
    for old in aside.values():
        old.unlink(missing_ok=True)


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
