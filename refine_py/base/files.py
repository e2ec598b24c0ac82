"""Writing files so that a failure leaves what was there before."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path to write, which takes the place of `path` if all goes well."""
    with replacing_all([path]) as (scratch,):
        yield scratch


@contextlib.contextmanager
def replacing_all(paths: Sequence[PathLike]) -> Iterator[list[Path]]:
    """The same for files that belong together: all are replaced, or none."""
    scratches = [_scratch_for(path) for path in paths]
    moves = {
        it: Path(path).resolve()
        for it, path in zip(scratches, paths, strict=True)
        if it != Path(path)
    }
    try:
        for scratch in moves:
            scratch.parent.mkdir(parents=True, exist_ok=True)
        yield scratches
        for scratch in moves:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        _move_in(moves)
    except OSError as error:
        raise _named(error, moves) from None
    finally:
        for scratch in moves:
            scratch.unlink(missing_ok=True)


def check_writable(paths: Sequence[PathLike]) -> None:
    """Meet now what would stop these files from being written after long work."""
    for path in map(Path, paths):
        if (scratch := _scratch_for(path)) == path:
            continue
        # Folders that are yet to be made are left unmade.
        scratch = next(filter(Path.exists, scratch.parents)) / scratch.name
        try:
            scratch.touch()
            scratch.unlink()
            # Windows keeps others out of a file that is open.
            if os.name == "nt" and path.exists():
                path.open("rb+").close()
        except OSError as error:
            raise _named(error, {scratch: path}) from None


def _scratch_for(path: PathLike) -> Path:
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    if target.exists() and not target.is_file():
        # A device or pipe, such as /dev/stdout, must be written and never replaced.
        return Path(path)
    if any(folder.is_file() for folder in target.parents):
        raise NotADirectoryError(f"{path} cannot be written: a part of that path is a file")
    for left in target.parent.glob(f".{glob.escape(target.name)}.*.part"):
        # What a killed process left behind.
        writer = re.search(r"\.(\d{1,9})-\w+\.part$", left.name)
        if writer and not psutil.pid_exists(int(writer[1])):
            with contextlib.suppress(OSError):
                left.unlink()
    return target.with_name(f".{target.name}.{os.getpid()}-{secrets.token_hex(4)}.part")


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


def _named(error: OSError, moves: Mapping[Path, Path]) -> OSError:
    """The error under the name of the user's file, and not of its scratch copy."""
    names = {
        str(name): str(target) for pair in moves.items() for name in pair for target in pair[1:]
    }
    if (name := names.get(str(error.filename))) is None:
        return error
    cause = error.strerror
    if isinstance(error, PermissionError):
        cause = f"{cause}. If it is open in Excel or another program, close it; or write elsewhere"
    return type(error)(error.errno, cause, name)
