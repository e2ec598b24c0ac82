"""Running the user's script with its REFINE calls noted, and our R programs that read the notes."""

from __future__ import annotations

import json
import os
import re
import site
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refine_py.base.files import PathLike
from refine_py.base.rds import plain, read_r_file
from refine_py.errors import RefineError
from refine_py.interop.r_package import install, sources, write_sources
from refine_py.interop.r_program import NO_PROFILE, environment, program_path, run_program
from refine_py.interop.record import RUNNING
from refine_py.interop.verifying.keeping import OUTPUT
from refine_py.interop.verifying.processes import Ending, run_watched

R_CODE = Path(__file__).with_name("R")
DOCUMENTS = ".rmd", ".qmd", ".rmarkdown"
# It holds nothing of the author's. Their files are read when a script loads it.
_SPARE_ORIGINAL = {
    "DESCRIPTION": b"Package: REFINE\nVersion: 0.1.0\n",
    "NAMESPACE": b'exportPattern("^[A-Za-z]")\n',
    "R/load.R": b"""
.onLoad <- function(libname, pkgname) {
  for (file in strsplit(Sys.getenv("REFINE_VERIFY_ORIGINAL"), "\\n")[[1L]]) {
    eval(parse(file, encoding = "UTF-8", keep.source = FALSE), asNamespace(pkgname))
  }
}
.onAttach <- function(libname, pkgname) library("randomForestSRC")
""",
}


@dataclass(frozen=True)
class Run:
    trace: Path
    # What the script printed, and the files that are kept of it.
    kept: Path
    ending: Ending

    def notes(self, kind: str) -> list[Any]:
        return [plain(read_r_file(path)) for path in sorted(self.trace.glob(f"{kind}-*"))]

    @property
    def last_words(self) -> str:
        lines = (self.kept / OUTPUT).read_text("utf-8", "replace").splitlines()
        starts = [number for number, line in enumerate(lines) if line.startswith("Error")]
        return "\n".join(lines[starts[-1] if starts else -5 :][:8])


def start_run(
    command: Sequence[str], variables: Mapping[str, str], folder: Path, kept: Path, scratch: Path
) -> Run:
    trace = Path(tempfile.mkdtemp(dir=scratch))
    kept.mkdir(parents=True)
    variables = {**variables, "REFINE_VERIFY_TRACE": str(trace)}
    return Run(trace, kept, run_watched(command, variables, folder, kept / OUTPUT, trace))


def ask_r(program: str, scratch: Path, *arguments: PathLike, folder: Path | None = None) -> Any:
    """What one of our R programs finds. The user's start-up file does not run for it."""
    found = scratch / f"{program}.rds"
    command = "--no-init-file", R_CODE / program, found, R_CODE, *arguments
    done = run_program("Rscript", *command, cwd=folder or scratch)
    if done.returncode:
        raise RefineError(done.stderr.strip().removesuffix("Execution halted").strip())
    return plain(read_r_file(found))


def install_spares(scratch: Path, has_source: bool) -> Path:
    """A library with the refinepy that is tested, and the original for a script that lacks it."""
    running = f"running <- {json.dumps(RUNNING.as_posix(), ensure_ascii=False)}\n".encode()
    ours = dict(sources()) | {"R/zz.R": running + (R_CODE / "running.R").read_bytes()}
    # Only the script's own process may know where reticulate is.
    ours["DESCRIPTION"] = re.sub(rb"Imports: .*\n", b"", ours["DESCRIPTION"])
    packages = {"refinepy": ours} | ({"REFINE": _SPARE_ORIGINAL} if has_source else {})
    folders = [write_sources(scratch / name, files) for name, files in packages.items()]
    quick = "--no-docs", "--no-byte-compile", "--no-test-load", "--no-staged-install"
    install(folders, scratch / "refine-verify-spares", *quick, variables=NO_PROFILE)
    return scratch / "refine-verify-spares"


@dataclass(frozen=True)
class RScript:
    path: Path
    arguments: Sequence[str]
    # Where it was started from.
    folder: Path
    original: Sequence[Path]
    spares: Path
    scratch: Path
    # What both runs start from, if there may be two.
    seed: int | None

    def run(self, kept: Path, copy: Path | None = None, guarded: bool = False) -> Run:
        """Under the original in its folder, or under refinepy in a copy of that."""
        inside = self.path.is_relative_to(self.folder)
        script = self.path.relative_to(self.folder) if inside else self.path
        settings: dict[str, Sequence[object]] = {
            "MAIN": ["yes"],
            "SIDE": ["refinepy" if copy else "original"],
            "TWICE": [] if self.seed is None else [self.seed],
            "GUARDED": ["yes"] if guarded else [],
            "CODE": [R_CODE],
            "DOCUMENT": [script],
            "ORIGINAL": self.original,
            "SPARE": [self.spares],
            "FOLDER": [self.folder.as_posix()],
            "COPY": [copy.as_posix()] if copy else [],
        }
        variables = {
            f"REFINE_VERIFY_{k}": "\n".join(map(str, setting)) for k, setting in settings.items()
        }
        variables["R_TESTS"] = os.fspath(R_CODE / "start.R")
        program = R_CODE / "knit.R" if script.suffix.lower() in DOCUMENTS else script
        command = [str(program_path("Rscript")), str(program), *self.arguments]
        return start_run(command, environment(variables), copy or self.folder, kept, self.scratch)


def run_python(
    script: Path, arguments: Sequence[str], folder: Path, scratch: Path, kept: Path
) -> Run:
    """With this Python and this copy of refine-py."""
    installed = map(os.path.realpath, [*site.getsitepackages(), site.getusersitepackages()])
    ours = None if str(RUNNING.parent) in installed else RUNNING.parent
    paths = Path(__file__).with_name("python_start"), os.environ.get("PYTHONPATH"), ours
    variables = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
    variables = os.environ | variables | {"REFINE_VERIFY_PYTHON": "yes"}
    return start_run([sys.executable, str(script), *arguments], variables, folder, kept, scratch)
