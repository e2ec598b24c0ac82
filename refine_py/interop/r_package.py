"""Our R package refinepy and its alias REFINE: their sources, and installing them."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import re
import sys
import tarfile
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from refine_py.base.files import resolved
from refine_py.base.wording import flag
from refine_py.errors import InputError, MissingExtraError, RefineError
from refine_py.interop.r_program import run_code, run_program
from refine_py.version import __version__

HERE = Path(__file__).parent
# The alias has this field in its DESCRIPTION, and the author's package does not.
ALIAS_MARK = "Config/refinepy/alias"
# A package's files, by their paths within it.
Sources = Mapping[str, bytes]
_LIBRARIES = """
cat(nzchar(system.file(package = "reticulate")), sep = "\\n")
cat(path.expand(strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1]), sep = "\\n")
cat(.libPaths(), sep = "\\n")
"""
_LOADING = """
Sys.unsetenv("RETICULATE_PYTHON")
start_python()
invisible(reticulate::import("refine_py"))
"""


@dataclass(frozen=True)
class Installation:
    library: Path
    # Whether R looks there by itself.
    is_searched: bool
    # The author's package in another library, and whether R finds it before the alias.
    original: Path | None
    original_wins: bool


def files_of(folder: str) -> dict[str, bytes]:
    paths = sorted(path for path in (HERE / folder).rglob("*") if path.is_file())
    return {path.relative_to(HERE / folder).as_posix(): path.read_bytes() for path in paths}


def code_digest() -> str:
    """Tells an installed refinepy from this one, even where their versions are equal."""
    code = [text for name, text in files_of("refinepy").items() if name.startswith("R/")]
    return hashlib.sha256(b"".join(code)).hexdigest()[:16]


def sources(folder: str = "refinepy", installed_here: bool = True) -> Sources:
    """A package as R installs it, which notes this Python and this version."""
    files, numbers = files_of(folder), ".".join(re.findall(r"\d+", __version__))
    description = re.sub("Version: .*", f"Version: {numbers}", files["DESCRIPTION"].decode())
    # renv records only a package whose origin it knows, and restores it from there.
    fields = {"Config/refinepy/code": code_digest(), "RemoteType": "local"}
    fields |= {"RemoteUrl": (HERE / folder).as_posix()} if installed_here else {}
    description += "".join(f"{name}: {value}\n" for name, value in fields.items())
    python = f"{sys.executable}\n".encode()
    return files | {"DESCRIPTION": description.encode(), "inst/python.txt": python}


def write_sources(folder: Path, files: Sources) -> Path:
    # Written anew, since copies of a read-only installation could not be removed on Windows.
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_tarball(path: Path) -> None:
    with (
        path.open("wb") as file,
        gzip.GzipFile("refinepy.tar", "wb", fileobj=file) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive,
    ):
        for name, content in sources(installed_here=False).items():
            member = tarfile.TarInfo(f"refinepy/{name}")
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, io.BytesIO(content))


def install(
    packages: Sequence[Path], library: Path, *flags: str, variables: Mapping[str, str] = {}
) -> None:
    library.mkdir(parents=True, exist_ok=True)
    command = ["CMD", "INSTALL", f"--library={library}", *flags, *map(str, packages)]
    if (done := run_program("R", *command, variables=variables)).returncode:
        raise RefineError(f"R could not install into {library}: {done.stderr.strip()}")


def _r_libraries() -> tuple[Path, list[Path]]:
    """The user's own library, and those that R searches. reticulate must be in one."""
    is_there, own, *searched = run_code(_LIBRARIES)
    if is_there != "TRUE":
        raise MissingExtraError(
            'the R package reticulate is missing; in R, run install.packages("reticulate")'
        )
    found = [Path(folder).resolve() for folder in searched]
    mine = found[0] if own in ("NA", "NULL") else Path(own).resolve()
    # R passes over the user's library until it exists, and then puts it before its own.
    return mine, found if mine in found else [*found[:-1], mine, found[-1]]


def loading_fault() -> str:
    """Why R cannot start this Python and import refine-py, or "" if it can."""
    code = Path(HERE, "refinepy", "R", "python.R").read_text(encoding="utf-8")
    python = json.dumps(sys.executable, ensure_ascii=False)
    try:
        run_code(f"{code}\nsourced_from <- {python}\n{_LOADING}")
    except RefineError as error:
        return (
            f"R's package reticulate cannot load this Python, {sys.executable}. It needs one with "
            "a shared library (libpython), as those from python.org and conda-forge have. Install "
            f"refine-py in such a Python, and run this again from there. {error}"
        )
    return ""


def has_reticulate() -> bool:
    return run_code(_LIBRARIES)[0] == "TRUE"


def _has_original(library: Path) -> bool:
    """Anything of that name but our alias counts, since installing would remove it."""
    description = library / "REFINE" / "DESCRIPTION"
    is_alias = description.is_file() and ALIAS_MARK.encode() in description.read_bytes()
    return description.parent.exists() and not is_alias


def install_package(library: Path | None, alias: bool = False) -> Installation:
    own, searched = _r_libraries()
    target = resolved(library or own)
    if alias and _has_original(target):
        raise InputError(
            f"{target} holds the author's package REFINE, which the alias would overwrite. Name "
            f"another library with {flag('library')}, and put that one first in R_LIBS"
        )
    # R would take a folder of sources for an old installation, and delete it.
    if (old := target / "refinepy").exists() and not (old / "Meta" / "package.rds").exists():
        raise InputError(
            f"{old} is not an installed package and would be overwritten; move it first"
        )
    if fault := loading_fault():
        raise RefineError(fault)
    with tempfile.TemporaryDirectory() as folder:
        names = ["refinepy", "alias"] if alias else ["refinepy"]
        install([write_sources(Path(folder, name), sources(name)) for name in names], target)
    original = next(filter(_has_original, searched), None)
    earlier = searched[: searched.index(target)] if target in searched else searched
    return Installation(target, target in searched, original, original in earlier)
