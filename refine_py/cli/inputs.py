"""From flags to a study, and back to a command."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from refine_py.cli.flags import RFlags, StudyFlags, given, named
from refine_py.errors import InputError
from refine_py.tables.study import Study, read_study


def sources(data: list[str]) -> Any:
    if len(data) == 1:
        return data[0]
    labelled = ["=" in entry and not Path(entry).exists() for entry in data]
    return named(data, "DATA") if any(labelled) else data


def data_files(data: list[str]) -> list[str]:
    """The files among DATA, without their labels."""
    found = sources(data)
    return list(found.values()) if isinstance(found, dict) else data


def study_from(data: list[str], table: StudyFlags, options: RFlags) -> Study:
    return read_study(
        sources(data), missing_covariates="keep" if options.na_action else "drop", **given(table)
    )


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path | str | None]) -> None:
    read = [Path(path) for path in inputs if path and Path(path).exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(path) for path in read):
            raise InputError(f"{output} is an input and would be overwritten; write elsewhere")


def this_command(seed_given: bool, seed: int | None) -> str:
    return shlex.join(["refine-py", *sys.argv[1:], *([] if seed_given else ["--seed", str(seed)])])
