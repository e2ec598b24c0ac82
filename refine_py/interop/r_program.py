"""Running R as a program."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from r_reference import BridgeUnavailableError, finding
from refine_py.base.files import PathLike
from refine_py.errors import MissingExtraError, RefineError

# For work of our own. The user's start-up file may do anything, such as write to a log.
NO_PROFILE = {"R_PROFILE_USER": os.devnull, "R_ENVIRON_USER": os.devnull}


def r_home() -> str:
    try:
        return finding.find_r()
    except BridgeUnavailableError as error:
        raise MissingExtraError(str(error)) from error


def program_path(program: str) -> Path:
    return Path(r_home(), "bin", program)


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    return finding.environment(r_home()) | dict(variables)


def run_program(
    program: str, *arguments: PathLike, variables: Mapping[str, str] = {}, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run R or Rscript, and capture its output."""
    return subprocess.run(
        [program_path(program), *arguments],
        env=environment(variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        **options,
    )


def run_code(code: str, *flags: str) -> list[str]:
    """The lines that some R code prints, without those of the user's start-up files."""
    with tempfile.TemporaryDirectory() as folder:
        script, printed = Path(folder, "code.R"), Path(folder, "printed")
        script.write_text(f'sink(file(commandArgs(TRUE)[1], "w", encoding = "UTF-8"))\n{code}')
        done = run_program("Rscript", *flags, script, printed)
        if done.returncode:
            raise RefineError(f"R stopped: {done.stderr.strip()}")
        return printed.read_text(encoding="utf-8").splitlines()
