"""The commands that use a saved model: predict, validate, recalibrate and calculator."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from refine_py import report
from refine_py.api.model import load_model
from refine_py.base.access import OWNER
from refine_py.base.files import Guard, resolved
from refine_py.base.names import as_names
from refine_py.base.outputs import Kind
from refine_py.base.wording import counted
from refine_py.cli.flags import TableFlags
from refine_py.cli.inputs import guarding, reading, sources, this_command
from refine_py.cli.outputs import classes_of, warning_of_leftovers, write_table
from refine_py.cli.result_tables import VALIDATION_TABLES, validation_tables
from refine_py.cli.terminal import show, working
from refine_py.core.totals import with_totals
from refine_py.errors import InputError, silenced
from refine_py.model_file.files import kind_of_model
from refine_py.results.explanations import by_term, explanation_table
from refine_py.results.forecasts import forecast_table

VALIDATION = {f"{table}.csv": Kind.VALIDATION_TABLE for table in VALIDATION_TABLES}
VALIDATION["validation.html"] = Kind.VALIDATION_REPORT


def predict(
    model: Path,
    data: list[str],
    out: Path,
    table: TableFlags,
    all_rows: bool,
    guard: Guard,
    interval: float | None = None,
    explain: Path | None = None,
    update: bool = False,
    arm: str | None = None,
    bounded: bool = True,
    n_jobs: int = -1,
) -> None:
    if explain and resolved(explain) == resolved(out):
        raise InputError("the forecasts and their explanation need a file each")
    outputs = {out: Kind.FORECASTS} | ({explain: Kind.EXPLANATION} if explain else {})
    (guard := guarding(guard, data, table, model)).check(outputs)
    with working():
        loaded = load_model(model)
        patients = loaded._patients(sources(data), reading(table, all_rows), update, arm)
        known = loaded._model, patients
        tables = [forecasts := forecast_table(*known, interval, update, n_jobs, bounded)]
        if explain:
            with silenced():
                parts = explanation_table(*known, update, n_jobs, bounded)
                tables.append(by_term(parts, *known))
        access = loaded._model.access & (patients.records.access if patients.records else OWNER)
        with replace(guard, access=access).replacing_all(outputs) as scratch:
            for found, path in zip(tables, outputs, strict=True):
                write_table(found, scratch[path], outputs[path])
    if out.is_file() and out.parent != Path("/dev"):
        rows = counted(len(forecasts) // len(loaded.visits), "course" if arm else "subject")
        show(f"Wrote {out}: {rows} at {counted(len(loaded.visits), 'visit')}")
        if explain:
            show(f"Wrote {explain}: the parts of each forecast")


def validate(
    model: Path,
    data: list[str],
    out: Path,
    table: TableFlags,
    all_rows: bool,
    overwrite: bool,
    **options: Any,
) -> None:
    paths = {out / name: kind for name, kind in VALIDATION.items()}
    (guard := guarding(Guard(overwrite), data, table, model)).check(paths)
    with working():
        loaded = load_model(model)
        found = loaded.validate(sources(data), **options, **reading(table, all_rows))
        ids = as_names(table.id) or (
            recipe.spec.id if (recipe := loaded._model.recipe) else ("id",)
        )
        with guard.replacing_all(paths) as scratch:
            *files, page = paths
            for own, path in zip(validation_tables(found), files, strict=True):
                assert own is not None
                write_table(own, scratch[path], paths[path])
            text = report.external_report(found, this_command(True, None, ids))
            scratch[page].write_text(text, encoding="utf-8")
    show(f"{found}\n\nWrote these files in {out}\n{classes_of(paths)}")


def recalibrate(
    model: Path,
    data: list[str],
    out: Path,
    table: TableFlags,
    all_rows: bool,
    n_jobs: int,
    overwrite: bool,
) -> None:
    guarding(Guard(overwrite), data, table, model).check({out: Kind.MODEL})
    with working(), warning_of_leftovers([out]):
        before = load_model(model)
        after = before.recalibrate(sources(data), n_jobs=n_jobs, **reading(table, all_rows))
        after.save(out, overwrite=overwrite)
    shifts = {
        old.label: pd.Series(
            with_totals(new.stage.level[None], old.items, before._model.totals)[0]
            - with_totals(old.stage.level[None], old.items, before._model.totals)[0],
            before._model.outputs(old),
        )
        for old, new in zip(before._model.visits, after._model.visits, strict=True)
    }
    added = pd.DataFrame(shifts).rename_axis(columns="visit")
    show(f"Added to each forecast\n{added.to_string(float_format='{:+z.3g}'.format, na_rep='-')}")
    kind = classes_of({out: kind_of_model(after._model)})
    show(f"\nWrote {out}: {after.describe_options()}\n{kind}")


def calculator(model: Path, out: Path, title: str, about: str | None, overwrite: bool) -> None:
    with working(), Guard(overwrite, [model]).replacing(out, Kind.CALCULATOR) as scratch:
        loaded = load_model(model)
        scratch.write_text(report.calculator(loaded, title=title, about=about), encoding="utf-8")
    show(f"Wrote {out}. Open it in a browser; it needs no network.")
