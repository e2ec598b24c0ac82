"""From flags to a study, and back to a command."""

from __future__ import annotations

import glob
import itertools
import os
from pathlib import Path
from typing import Any

from refine_py.cli.flags import RFlags, RowFlags, StudyFlags, given, named
from refine_py.cli.terminal import arguments, command_line
from refine_py.errors import InputError
from refine_py.tables.study import Study, read_study


def sources(data: list[str]) -> Any:
    # Windows leaves a pattern such as week*.csv to the program.
    found = ([it] if os.path.exists(it) else sorted(glob.glob(it)) or [it] for it in data)
    data = list(itertools.chain(*found))
    if len(data) == 1:
        return data[0]
    labelled = ["=" in entry and not Path(entry).exists() for entry in data]
    return named(data, "DATA") if any(labelled) else data


def input_files(data: list[str], table: RowFlags) -> list[str]:
    """The files that a study is read from, without their labels."""
    found = sources(data)
    named_files = (
        [found]
        if isinstance(found, str)
        else [*(found.values() if isinstance(found, dict) else found)]
    )
    named_files += [vars(table).get(name) for name in ("covariates_file", "mapping", "codes")]
    return [str(it) for it in named_files if it and os.path.isfile(it)]


def study_from(data: list[str], table: StudyFlags, options: RFlags) -> Study:
    reading: dict[str, Any] = given(table) | {"where": _conditions(table.where or [])}
    return read_study(
        sources(data), missing_covariates="keep" if options.na_action else "drop", **reading
    )


def _conditions(entries: list[str]) -> dict[str, list[str]]:
    """A column that is named again is allowed a further value."""
    found: dict[str, list[str]] = {}
    for entry in entries:
        column, equals, value = entry.partition("=")
        if not equals or not column.strip():
            raise InputError(f"--where takes NAME=VALUE, such as ANL01FL=Y, not {entry!r}")
        found.setdefault(column.strip(), []).append(value)
    return found


def this_command(seed_given: bool, seed: int | None) -> str:
    return command_line([*arguments(), *([] if seed_given else ["--seed", str(seed)])])
