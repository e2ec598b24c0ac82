"""The commands compare, convert, r-shim and doctor."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import typer

from refine_py import interop
from refine_py.base.files import replacing
from refine_py.cli.flags import RFlags, StudyFlags
from refine_py.cli.inputs import protect_inputs, study_from
from refine_py.cli.terminal import show, working
from refine_py.errors import RefineError
from refine_py.interop.comparison import BridgeError, diagnose
from refine_py.tables.files.csv_output import write_csv

DISAGREEMENT = 3


def compare(
    data: list[str],
    table: StudyFlags,
    options: RFlags,
    seed: int | None,
    out: Path | None,
    n_jobs: int,
) -> None:
    with working():
        study = study_from(data, table, options)
        try:
            result = interop.compare(study, seed=seed, n_jobs=n_jobs, **options.options())
        except BridgeError as error:
            raise RefineError(str(error)) from error
    show(result)
    if out is not None:
        protect_inputs([out / "comparison.csv"], data)
        with replacing(out / "comparison.csv") as scratch:
            write_csv(result.table.reset_index(), scratch)
    if not result.agrees:
        raise typer.Exit(DISAGREEMENT)


def convert(rds: Path, model: Path, names: str | None, visits: str | None) -> None:
    protect_inputs([model], [rds])
    with working():
        converted = interop.read_r_model(rds, names=names, visits=visits)
        converted.save(model)
    show(f"{converted}\n\nWrote {model}")


def write_shim(out: Path) -> None:
    with replacing(out) as scratch:
        scratch.write_bytes(interop.SHIM_PATH.read_bytes())
    # A JSON string is also a valid R string.
    python, path = (
        json.dumps(text, ensure_ascii=False) for text in (sys.executable, str(out.resolve()))
    )
    show(f"Wrote {out}. In your script, replace library(REFINE) with:\n")
    show(f"  Sys.setenv(RETICULATE_PYTHON = {python})\n  source({path})")


def doctor() -> None:
    findings = diagnose()
    for finding in findings:
        state = "missing" if not finding.found else "check" if finding.concern else "ok"
        show(f"{state:8}{finding.part}: {finding.detail}")
        if finding.concern:
            show(f"{'':8}{finding.concern}")
    if not findings[-1].found:
        show("\nOnly compare and the mgcv comparator need R. Everything else works without it.")
        raise typer.Exit(1)
    show("\nThe bridge is ready.")
