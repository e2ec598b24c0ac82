"""Running the script in R, through the recorder, under one side's code."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from r_reference import author, pin
from r_reference.errors import BridgeUnavailableError
from refine_py.base.files import file_digest
from refine_py.base.rds import plain, read_r_file
from refine_py.errors import MissingExtraError, RefineError
from refine_py.interop.r_package import install
from refine_py.interop.r_program import run_code, run_program
from refine_py.interop.reticulate import R_SOURCES
from refine_py.interop.verifying.sandbox import named_files, place_for_copy, put_back, working_copy
from refine_py.version import __version__

HERE = Path(__file__).parent
Side = Literal["original", "refinepy"]
FUNCTIONS = (
    "generate_synthetic_data, pinv_svd, refine_fit, refine_fit_B, refine_fit_h_rf, refine_predict, "
    "refine_predict_h_rf, refine_split_baseline, refine_load, refine_save"
)
_FIND = """
version <- function(it) if (nzchar(system.file(package = it))) format(packageVersion(it)) else ""
packages <- c("reticulate", "randomForestSRC", "REFINE")
writeLines(c(format(getRversion()), vapply(packages, version, ""), system.file(package = "REFINE")))
"""


@dataclass(frozen=True)
class Run:
    trace: Path
    seconds: float
    failed: bool
    # What the script printed and wrote.
    kept: Path

    @property
    def last_words(self) -> str:
        lines = (self.kept / "output.txt").read_text("utf-8", "replace").splitlines()
        starts = [number for number, line in enumerate(lines) if line.startswith("Error")]
        return "\n".join(lines[starts[-1] if starts else -5 :][:8])


def find_original() -> tuple[list[Path], dict[str, str]]:
    """The user's copy of the author's code, as files or as a package's folder; and R's versions."""
    r_version, reticulate, forests, installed, folder = run_code(_FIND)
    for package, version in (("reticulate", reticulate), ("randomForestSRC", forests)):
        if not version:
            raise MissingExtraError(
                f'the R package {package} is missing; in R, run install.packages("{package}")'
            )
    try:
        files = [path.resolve() for path in author.source_files(author.source_folder())]
    except BridgeUnavailableError as error:
        raise MissingExtraError(str(error)) from error
    if not files and not installed:
        raise MissingExtraError(f"The author's R code was not found. {author.HOW_TO_GET}")
    origin = pin.UPSTREAM_COMMIT[:7] if author.are_pinned(files) else "not the pinned commit"
    versions = {"R": r_version, "reticulate": reticulate, "randomForestSRC": forests}
    return files or [Path(folder)], versions | {
        "REFINE": origin if files else f"package {installed}"
    }


def _install_recorder(folder: Path) -> Path:
    """A library of two throwaway packages, which answer to the names that scripts load."""
    packages = {
        "REFINE": ((HERE / "recorder.R").read_text(encoding="utf-8"), "", ""),
        "refinepy": ("", "Imports: REFINE\n", "import(REFINE)\n"),
    }
    for name, (code, needs, imports) in packages.items():
        (folder / name / "R").mkdir(parents=True)
        (folder / name / "R" / "code.R").write_text(code, encoding="utf-8")
        (folder / name / "NAMESPACE").write_text(f"{imports}export({FUNCTIONS})\n")
        (folder / name / "DESCRIPTION").write_text(
            f"Package: {name}\nVersion: {__version__}\nDepends: randomForestSRC\n{needs}"
        )
    quick = "--no-docs", "--no-byte-compile", "--no-test-load"
    install([folder / name for name in packages], folder / "library", *quick)
    return folder / "library"


@dataclass(frozen=True)
class Runner:
    script: Path
    arguments: Sequence[str]
    original: Sequence[Path]
    folder: Path
    # Every run has the same path to work in, so that the paths in their results are equal.
    copy: Path
    scratch: Path
    library: Path
    out: Path

    def run(self, side: Side, repeat: bool = False) -> Run:
        kept = self.scratch / "repeat" if repeat else self.out / side
        trace = Path(tempfile.mkdtemp(dir=self.scratch))
        settings: dict[str, Sequence[object]] = {
            "MAIN": ["yes"],
            "SIDE": [side],
            "REPEAT": ["yes"] if repeat else [],
            "ORIGINAL": self.original,
            "REFINEPY": R_SOURCES,
            "PYTHON": [sys.executable],
            "LIBRARY": [self.library],
            "PROFILE": [os.environ.get("R_PROFILE_USER", "")],
            "TRACE": [trace],
            "COPY": [self.copy.as_posix()],
            "OWN": [
                self.scratch,
                sys.prefix,
                HERE.parents[1],
                *{it.parent for it in self.original},
            ],
        }
        variables = {f"REFINE_VERIFY_{k}": "\n".join(map(str, it)) for k, it in settings.items()}
        variables |= {
            "R_PROFILE_USER": str(HERE / "profile.R"),
            "R_LIBS": os.pathsep.join(filter(None, [str(self.library), os.environ.get("R_LIBS")])),
        }
        inside = self.script.is_relative_to(self.folder)
        script = self.script.relative_to(self.folder) if inside else self.script
        left_out = [self.scratch, *(self.out / name for name in get_args(Side))]
        kept.mkdir(parents=True)
        with (
            working_copy(self.folder, self.copy, left_out, kept / "files"),
            (kept / "output.txt").open("w") as output,
        ):
            start = time.perf_counter()
            try:
                done = run_program(
                    "Rscript", script, *self.arguments,
                    variables=variables, cwd=self.copy, stdout=output, stderr=output,
                )  # fmt: skip
                seconds = time.perf_counter() - start
            finally:
                put_back(trace, kept / "elsewhere")
        return Run(trace, seconds, done.returncode != 0, kept)

    def differences(self, first: Run, second: Run) -> dict[str, Any]:
        found = self.scratch / "differences.rds"
        done = run_program("Rscript", HERE / "differences.R", found, first.trace, second.trace)
        if done.returncode:
            raise RefineError(f"R could not compare the runs: {done.stderr.strip()}")
        return dict(plain(read_r_file(found)))

    def inputs(self, run: Run) -> dict[str, str]:
        """The script and the files that it read, each with its hash."""
        paths = [self.script]
        for note in named_files(run.trace):
            path = Path(note["path"])
            inside = path.is_relative_to(self.copy)
            tail = path.relative_to(self.copy if inside else path.anchor)
            written = (run.kept / ("files" if inside else "elsewhere") / tail).exists()
            if note["existed"] and (note["reading"] or not written):
                paths.append(self.folder / tail if inside else path)
        return {
            (it.relative_to(self.folder) if it.is_relative_to(self.folder) else it).as_posix(): (
                file_digest(it)
            )
            for it in paths
            if it.is_file()
        }


@contextlib.contextmanager
def runner_for(
    script: Path, arguments: Sequence[str], original: Sequence[Path], out: Path
) -> Iterator[Runner]:
    folder = Path.cwd().resolve()
    with tempfile.TemporaryDirectory() as name, place_for_copy(folder) as copy:
        scratch = Path(name).resolve()
        library = _install_recorder(scratch)
        yield Runner(script, arguments, original, folder, copy, scratch, library, out)
