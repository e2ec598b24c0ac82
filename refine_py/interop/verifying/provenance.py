"""What a run's result depends on, and what it wrote: the user's own files, and no library's."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.metadata
import importlib.util
import json
import os
import sysconfig
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from r_reference import author, pin
from refine_py.base.ledger import LEDGER, file_digest
from refine_py.base.wording import listing
from refine_py.interop.record import RUNNING
from refine_py.interop.verifying.runs import Run

# What a folder has in it if it is an installed R package, or an environment.
_INSTALLED = "Meta/package.rds", "pyvenv.cfg", "conda-meta"
_SYSTEM = "/dev", "/proc", "/sys", "/etc", "/usr/share", "/usr/lib", "/var/cache", "/Library"
_CACHES = ".cache", ".config", ".matplotlib", "Library/Caches", "AppData/Local/refine-py"


class Opened(NamedTuple):
    path: Path
    # As for a connection. It ends in "?" if the name was only looked up.
    mode: str
    # When the file had last changed, if it was there.
    changed: float | None

    @property
    def is_unchanged(self) -> bool:
        return self.changed is not None and abs(self.path.stat().st_mtime - self.changed) < 1e-4


def opened(run: Run) -> list[Opened]:
    """In the order in which each process named them. A compiled module stands for its source."""
    found = [
        Opened(Path(note["path"][0]), note["mode"][0], float(note["changed"][0]))
        for note in run.notes("file")
    ]
    for notes in sorted(run.trace.glob("opened-*")):
        for name, mode, changed in map(json.loads, notes.read_text("ascii").splitlines()):
            if "__pycache__" in Path(name).parts:
                with contextlib.suppress(ValueError, OSError):
                    name = importlib.util.source_from_cache(name)
                    mode, changed = "r", os.path.getmtime(name)
            found.append(Opened(Path(os.path.realpath(name)), mode, changed))
    return found


@dataclass(frozen=True)
class Project:
    """The folder that the scripts are run from."""

    folder: Path
    # Those of the verification itself, and of the author's code.
    others: tuple[Path, ...]

    @functools.cache  # noqa: B019
    def _is_library(self, folder: Path) -> bool:
        if self.folder.is_relative_to(folder) or folder == folder.parent:
            return False
        is_installed = any(os.path.exists(folder / mark) for mark in _INSTALLED)
        return is_installed or folder in self._libraries or self._is_library(folder.parent)

    @functools.cached_property
    def _libraries(self) -> set[Path]:
        python = map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))
        caches = [os.path.expanduser(f"~/{name}") for name in _CACHES]
        caches += filter(None, map(os.environ.get, ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")))
        ours = RUNNING, RUNNING.with_name("r_reference")
        everything = [*_SYSTEM, *python, *caches, *map(str, (*ours, *self.others))]
        return {Path(os.path.realpath(folder)) for folder in everything}

    def is_own(self, path: Path) -> bool:
        is_made = path.name == LEDGER or {"__pycache__", "site-packages"} & set(path.parts)
        return not is_made and not self._is_library(path.parent) and os.path.isfile(path)

    def own_files(self, run: Run) -> list[Opened]:
        """Each as the run first named it."""
        first: dict[Path, Opened] = {}
        for entry in opened(run):
            first.setdefault(entry.path, entry)
        return [entry for entry in first.values() if self.is_own(entry.path)]

    def name(self, path: Path) -> str:
        """As the record gives it."""
        inside = path.is_relative_to(self.folder)
        return (path.relative_to(self.folder) if inside else path).as_posix()

    def way_to(self, path: Path) -> str:
        """From the folder, so that it holds on another machine."""
        with contextlib.suppress(ValueError):
            return Path(os.path.relpath(path, self.folder)).as_posix()
        return path.as_posix()

    def named_in(self, modules: Iterable[Path]) -> list[Path]:
        """The files whose names stand in Python code. Compiled libraries open theirs unseen."""
        texts = set()
        for module in modules:
            with contextlib.suppress(SyntaxError, ValueError):
                nodes = ast.walk(ast.parse(module.read_bytes()))
                texts |= {node.value for node in nodes if isinstance(node, ast.Constant)}
        paths = (self.folder / text for text in texts if isinstance(text, str))
        return sorted(filter(self.is_own, (p.resolve() for p in paths if os.path.isfile(p))))


def describe_original(origins: Iterable[str], source: Sequence[Path]) -> tuple[str, dict[str, str]]:
    """Which copies of the author's code answered the calls, and the SHA-256 of their files."""
    names, digests = set[str](), dict[str, str]()
    for origin in sorted(set(origins)):
        if origin.startswith("package "):
            _, version, folder = origin.split(" ", 2)
            names.add(f"package {version}")
            digests |= package_digest(Path(folder))
            continue
        files = [Path(origin.removeprefix("file "))] if origin.startswith("file ") else source
        own = author.digests_of(list(filter(Path.is_file, files)))
        is_pinned = own and set(own.values()) <= set(pin.SOURCE_SHA256.values())
        names.add(pin.UPSTREAM_COMMIT[:7] if is_pinned else "not the pinned commit")
        digests |= {f"REFINE {name}": digest for name, digest in own.items()}
    return ", ".join(sorted(names)), digests


def package_digest(folder: Path) -> dict[str, str]:
    """Of an installed R package's code."""
    code = folder / "R" / f"{folder.name}.rdb"
    return {f"{folder.name} R/{code.name}": file_digest(code)} if code.is_file() else {}


def r_packages(run: Run) -> dict[str, str]:
    """The versions of those that it loaded, other than R's own and ours."""
    notes = (note["packages"] or {} for note in run.notes("setting"))
    found = {name: version[0] for own in notes for name, version in own.items()}
    return {name: found[name] for name in sorted(found.keys() - {"refinepy"})}


def python_packages(run: Run) -> str:
    parts = (entry.path.parts for entry in opened(run) if entry.path.suffix == ".py")
    tops = {own[own.index("site-packages") + 1] for own in parts if "site-packages" in own}
    known = importlib.metadata.packages_distributions()
    names = sorted({name for top in tops for name in known.get(top.removesuffix(".py"), ())})
    return listing((f"{name} {importlib.metadata.version(name)}" for name in names), len(names))
