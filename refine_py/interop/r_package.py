"""Running R as a program, and installing our R package in it."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from r_reference import BridgeUnavailableError
from r_reference.session import find_r
from refine_py.base.files import PathLike
from refine_py.errors import MissingExtraError, RefineError
from refine_py.version import __version__

SOURCE = Path(__file__).with_name("refinepy")
_LIBRARIES = """
cat(nzchar(system.file(package = "reticulate")), sep = "\\n")
cat(path.expand(strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1]), sep = "\\n")
cat(.libPaths(), sep = "\\n")
"""


def run_program(
    program: str, *arguments: PathLike, variables: Mapping[str, str] = {}, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run R or Rscript. Its output is captured, unless `options` send it elsewhere."""
    try:
        path = Path(find_r(), "bin", program)
    except BridgeUnavailableError as error:
        raise MissingExtraError(str(error)) from error
    # rpy2 marks this process as one in which R is running, which the new R must not believe.
    inherited = {name: it for name, it in os.environ.items() if "SESSION_INITIALIZED" not in name}
    settings: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(
        [path, *arguments],
        env=inherited | dict(variables),
        stdin=subprocess.DEVNULL,
        encoding="utf-8",
        errors="replace",
        **settings,
    )


def run_code(code: str, *arguments: PathLike) -> list[str]:
    """The lines that some R code prints, without those of the user's start-up files."""
    with tempfile.TemporaryDirectory() as folder:
        script, printed = Path(folder, "code.R"), Path(folder, "printed")
        script.write_text(f'sink(file(commandArgs(TRUE)[1], "w", encoding = "UTF-8"))\n{code}')
        done = run_program("Rscript", script, printed, *arguments)
        if done.returncode:
            raise RefineError(f"R stopped: {done.stderr.strip()}")
        return printed.read_text(encoding="utf-8").splitlines()


def r_libraries() -> tuple[Path, list[Path]]:
    """The user's own library, and those that R searches now. reticulate must be in one."""
    has_reticulate, own, *searched = run_code(_LIBRARIES)
    if has_reticulate != "TRUE":
        raise MissingExtraError(
            'the R package reticulate is missing; in R, run install.packages("reticulate")'
        )
    return Path(searched[0] if own in ("NA", "NULL") else own), list(map(Path, searched))


def write_sources(folder: Path) -> Path:
    """The package as R installs it, which notes this Python and this version."""
    package = Path(shutil.copytree(SOURCE, folder / SOURCE.name, copy_function=shutil.copyfile))
    (package / "inst").mkdir()
    (package / "inst" / "python.txt").write_text(f"{sys.executable}\n", encoding="utf-8")
    description = (package / "DESCRIPTION").read_text(encoding="utf-8")
    numbers = ".".join(re.findall(r"\d+", __version__))
    (package / "DESCRIPTION").write_text(re.sub("Version: .*", f"Version: {numbers}", description))
    return package


def install(sources: Sequence[Path], library: Path, *flags: str) -> None:
    library.mkdir(parents=True, exist_ok=True)
    done = run_program("R", "CMD", "INSTALL", f"--library={library}", *flags, *sources)
    if done.returncode:
        raise RefineError(f"R could not install into {library}: {done.stderr.strip()}")


def install_package(library: Path | None) -> tuple[Path, bool]:
    """Install refinepy, and return where, and whether R looks there by itself."""
    own, searched = r_libraries()
    target = (library or own).resolve()
    with tempfile.TemporaryDirectory() as folder:
        install([write_sources(Path(folder))], target)
    return target, target in [path.resolve() for path in (own, *searched)]
