"""The commands that use a saved model: predict, validate, recalibrate and calculator."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd

from refine_py import report
from refine_py.api.explanations import by_term, explanation_table
from refine_py.api.forecasts import forecast_table
from refine_py.api.model import load_model
from refine_py.base.file_kinds import Kind
from refine_py.base.files import check_outputs, replacing, replacing_all
from refine_py.base.wording import counted
from refine_py.cli.flags import TableFlags
from refine_py.cli.inputs import input_files, reading, sources, this_command
from refine_py.cli.modelling import privacy_note
from refine_py.cli.outputs import warning_of_leftovers
from refine_py.cli.result_tables import VALIDATION_TABLES, validation_tables
from refine_py.cli.terminal import show, working
from refine_py.core.totals import with_totals
from refine_py.errors import InputError, silenced
from refine_py.tables.files.csv_output import write_csv

VALIDATION = {f"{it}.csv": Kind.TABLE for it in VALIDATION_TABLES}
VALIDATION["validation.html"] = Kind.VALIDATION_REPORT


def predict(
    model: Path,
    data: list[str],
    out: Path,
    table: TableFlags,
    all_rows: bool,
    interval: float | None = None,
    explain: Path | None = None,
    update: bool = False,
    arm: str | None = None,
    bounded: bool = False,
    n_jobs: int = -1,
) -> None:
    if explain and explain.resolve() == out.resolve():
        raise InputError("the forecasts and their explanation need a file each")
    outputs = dict.fromkeys(filter(None, [out, explain]), Kind.TABLE)
    check_outputs(outputs, [model, *input_files(data, table)])
    with working():
        loaded = load_model(model)
        patients = loaded._patients(sources(data), reading(table, all_rows), update, arm)
        known = loaded._fit, loaded._assessed, patients
        settings = update, n_jobs, bounded
        tables = [forecasts := forecast_table(*known, interval, *settings)]
        if explain:
            with silenced():
                tables.append(by_term(explanation_table(*known, *settings), loaded._fit, patients))
        with replacing_all(outputs) as scratch:
            for found, path in zip(tables, scratch, strict=True):
                write_csv(found, path)
    if out.is_file() and out.parent != Path("/dev"):
        rows = counted(len(forecasts) // len(loaded.visits), "course" if arm else "subject")
        show(f"Wrote {out}: {rows} at {counted(len(loaded.visits), 'visit')}")
        if explain:
            show(f"Wrote {explain}: the parts of each forecast")


def validate(
    model: Path, data: list[str], out: Path, table: TableFlags, all_rows: bool, **options: Any
) -> None:
    paths = {out / name: kind for name, kind in VALIDATION.items()}
    check_outputs(paths, [model, *input_files(data, table)])
    with working():
        found = load_model(model).validate(sources(data), **options, **reading(table, all_rows))
        with replacing_all(paths) as (*files, page):
            for own, path in zip(validation_tables(found), files, strict=True):
                write_csv(own, path)
            page.write_text(
                report.external_report(found, this_command(True, None)), encoding="utf-8"
            )
    show(f"{found}\n\nWrote {', '.join(VALIDATION)} in {out}")


def recalibrate(
    model: Path, data: list[str], out: Path, table: TableFlags, all_rows: bool, n_jobs: int
) -> None:
    check_outputs({out: Kind.MODEL}, [model, *input_files(data, table)])
    with working(), warning_of_leftovers([out]):
        before = load_model(model)
        after = before.recalibrate(sources(data), n_jobs=n_jobs, **reading(table, all_rows))
        after.save(out)
    shifts = {
        old.label: pd.Series(
            with_totals(new.stage.level[None], old.items, before.scores)[0]
            - with_totals(old.stage.level[None], old.items, before.scores)[0],
            before._fit.outputs(old),
        )
        for old, new in zip(before.fits, after.fits, strict=True)
    }
    added = pd.DataFrame(shifts).rename_axis(columns="visit")
    show(f"Added to each forecast\n{added.to_string(float_format='{:+z.3g}'.format, na_rep='-')}")
    show(f"\nWrote {out}: {after.describe_options()}{privacy_note(after, out.name)}")


def calculator(model: Path, out: Path, title: str, about: str | None) -> None:
    check_outputs({out: Kind.CALCULATOR}, [model])
    with working(), replacing(out, Kind.CALCULATOR) as scratch:
        loaded = load_model(model)
        scratch.write_text(report.calculator(loaded, title=title, about=about), encoding="utf-8")
    show(f"Wrote {out}. Open it in a browser; it needs no network.")
