"""From flags to a study, and back to a command."""

from __future__ import annotations

import glob
import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from refine_py.base.files import Guard, resolved
from refine_py.base.ledger import settle
from refine_py.base.names import as_names, matches, select
from refine_py.cli.analysis import WITHHELD
from refine_py.cli.flags import RFlags, TableFlags, TotalFlags, given, named
from refine_py.cli.terminal import arguments, command_line
from refine_py.core.totals import Total
from refine_py.errors import InputError
from refine_py.inputs.studies import study_and_suspects
from refine_py.tables.arguments import ReadingArguments
from refine_py.tables.conditions import parsed
from refine_py.tables.study import Study


def sources(data: list[str]) -> str | list[str] | dict[str, str]:
    # Windows leaves a pattern such as week*.csv to the program.
    found = ([name] if os.path.exists(name) else sorted(glob.glob(name)) or [name] for name in data)
    data = list(itertools.chain(*found))
    if len(data) == 1:
        return data[0]
    labelled = ["=" in entry and not Path(entry).exists() for entry in data]
    return named(data, "DATA") if any(labelled) else data


def input_files(data: list[str], table: TableFlags) -> list[str]:
    """The files that a study is read from, without their labels."""
    found = sources(data)
    named_files = (
        [found]
        if isinstance(found, str)
        else [*(found.values() if isinstance(found, dict) else found)]
    )
    named_files += [
        vars(table).get(name) for name in ("covariates_file", "mapping", "codes", "codebook")
    ]
    return [str(file) for file in named_files if file and os.path.isfile(file)]


def reading(table: TableFlags, all_rows: bool = False) -> ReadingArguments:
    where = table.where or ([] if all_rows else None)
    return cast(ReadingArguments, given(table) | {"where": where})


def read_from(data: list[str], table: TableFlags, options: RFlags) -> tuple[Study, str]:
    """With the text on its suspects."""
    study, suspects = study_and_suspects(
        sources(data), reading(table), "keep" if options.na_action else "drop"
    )
    # Ids and visits are written as text, whatever their type was.
    return replace(study, records=replace(study.records, own_keys={})), suspects


def study_from(data: list[str], table: TableFlags, options: RFlags) -> Study:
    study, suspects = read_from(data, table, options)
    if suspects:
        raise InputError(suspects)
    return study


def totals_from(flags: TotalFlags, study: Study) -> dict[str, Total]:
    """Each --total, with those of the --reverse items that it sums."""
    if not flags.total and not flags.mean and (flags.reverse or flags.scale):
        raise InputError("--reverse and --scale describe a total; add --total 'NAME=ITEMS'")
    try:
        low, high = map(float, as_names(flags.scale or "0,0"))
    except ValueError as error:
        raise InputError(f"--scale is LOW,HIGH, such as 1,4, not {flags.scale!r}") from error
    reverse = select(as_names(flags.reverse), study.items, "--reverse", "the questionnaire")
    totals = {}
    means = named(flags.mean or [], "--mean")
    for name, wanted in named([*(flags.total or []), *(flags.mean or [])], "--total").items():
        items = select(as_names(wanted), study.items, "--total", "the questionnaire")
        flipped = [item for item in reverse if item in items]
        totals[name] = Total(items, flipped, (low, high) if flags.scale else None, name in means)
    return totals


def guarding(guard: Guard, data: list[str], table: TableFlags, model: Path | None = None) -> Guard:
    """With a command's inputs. A write that was killed beside one of them is settled first."""
    inputs = ([str(model)] if model else []) + input_files(data, table)
    for path in inputs:
        settle(resolved(path).parent)
    return replace(guard, inputs=inputs)


def without_listed_ids(condition: str, ids: Sequence[str]) -> str:
    column, relation, _ = parsed(condition)
    return f"{column}{relation}{WITHHELD}" if matches(column, ids[-1:]) else condition


def this_command(seed_given: bool, seed: int | None, ids: Sequence[str]) -> str:
    """For a page, which must not list the subjects that a condition on their `ids` picks."""
    given = arguments()
    for place, word in enumerate(given):
        is_joined = word.startswith("--where=")
        text = word.removeprefix("--where=")
        if (is_joined or given[place - 1] == "--where") and text:
            given[place] = ("--where=" if is_joined else "") + without_listed_ids(text, ids)
    return command_line([*given, *([] if seed_given else ["--seed", str(seed)])])
