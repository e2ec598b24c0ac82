"""The commands compare, verify, convert, r-package, r-shim, r-setup and doctor."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

import typer

from refine_py import interop
from refine_py.api.functions import load_kernels
from refine_py.base.access import access_of
from refine_py.base.files import Guard, resolved
from refine_py.base.ledger import file_digest
from refine_py.base.outputs import Kind
from refine_py.base.wording import listing, marked
from refine_py.cli.flags import RFlags, TableFlags, given
from refine_py.cli.inputs import guarding, input_files, study_from
from refine_py.cli.outputs import classes_of, warning_of_leftovers
from refine_py.cli.terminal import show, working
from refine_py.errors import InputError, RefineError
from refine_py.interop.comparison import HOW_TO_GET, BridgeError, diagnose
from refine_py.interop.r_package import (
    has_reticulate,
    install_package,
    loading_fault,
    write_tarball,
)
from refine_py.interop.r_program import r_home
from refine_py.interop.r_setup import set_up
from refine_py.interop.verifying.keeping import RECORDS, staging
from refine_py.interop.verifying.request import Request
from refine_py.interop.verifying.runs import DOCUMENTS
from refine_py.interop.verifying.verification import verify
from refine_py.model_file.files import kind_of_model
from refine_py.tables.conditions import parsed
from refine_py.tables.files.csv_output import write_csv

DISAGREEMENT = 3


def compare(
    data: list[str],
    table: TableFlags,
    options: RFlags,
    seed: int | None,
    out: Path | None,
    n_jobs: int,
    overwrite: bool,
) -> None:
    files = input_files(data, table)
    outputs = (
        {out / f"comparison.{ending}": Kind.RECORD for ending in ("csv", "json", "html")}
        if out
        else {}
    )
    (guard := guarding(Guard(overwrite), data, table)).check(outputs)
    with working():
        study = study_from(data, table, options)
        try:
            result = interop.compare(study, seed=seed, n_jobs=n_jobs, **options.options())
        except BridgeError as error:
            raise RefineError(str(error)) from error
    show(result)
    if out is not None:
        assert result.record is not None
        read = {path: file_digest(path) for path in files}
        record = result.record | {
            "input_sha256": read | result.record["input_sha256"],
            "options": result.record["options"] | _reading(table),
        }
        with guard.replacing_all(outputs) as scratches:
            scores, *records = scratches.values()
            write_csv(result.table.reset_index(), scores)
            _write_record(record, *records)
        show(f"\nWrote comparison.csv, comparison.json and comparison.html in {out}")
    if not result.agrees:
        raise typer.Exit(DISAGREEMENT)


def _reading(table: TableFlags) -> dict[str, str]:
    # A condition may pick subjects by id, so only its column is recorded.
    columns = [parsed(entry)[0] for entry in table.where or ()]
    flags = given(table) | ({"where": listing(columns)} if columns else {})
    return {name: str(value) for name, value in flags.items()}


def _write_record(record: dict[str, Any], file: Path, page: Path) -> None:
    # Imported here because convert needs no plotting.
    from refine_py.report import validation_report

    file.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    page.write_text(validation_report(record), encoding="utf-8")


def verify_script(
    words: list[str],
    out: Path,
    twice: bool,
    against: Path | None,
    ignore: list[str],
    record: Path | None,
    replay: Path | None,
    overwrite: bool,
) -> None:
    """`words` are the script and its arguments. A replay knows its script."""
    if twice and against:
        raise InputError("--twice runs refinepy and --against runs Python; give one at a time")
    if replay and (record or not against):
        raise InputError("--replay checks a rewrite: give --against SCRIPT.py, and not --record")
    if not replay and not words:
        raise InputError("name the R script to verify, or a recording of it with --replay")
    has_script = not replay or (words and Path(words[0]).suffix.lower() in (".r", *DOCUMENTS))
    script = Path(words.pop(0)) if has_script else None
    for path in filter(None, (script, against)):
        if not path.is_file():
            raise InputError(f"there is no file {str(path)!r}")
    # A script that is a link still runs from where the link is.
    script, against = (path and path.parent.resolve() / path.name for path in (script, against))
    folders = (path and resolved(path) for path in (record, replay))
    request = Request(script, words, resolved(out), twice, against, ignore, *folders)
    guard = Guard(overwrite, request.scripts)
    with working(), staging(request.out, guard) as staged:
        result = verify(request, staged, guard)
        _write_record(result.record, *(staged / name for name in RECORDS))
    show(result.record["verdict"])
    if result.detail:
        show(f"\n{result.detail}")
    times = ", ".join(
        f"{side} {seconds:.1f} s" for side, seconds in result.record["seconds"].items()
    )
    show(f"\nTime in these calls: {times}." if times else "")
    show(f"Wrote {' and '.join(RECORDS)} in {out}, which are shareable.")
    show("The folder of each run beside them is participants' data.")
    if result.is_recorded:
        show(
            f"Recorded R's results in {record}. That is participants' data too, so keep it private."
        )
    elif record:
        show(f"Nothing was recorded in {record}, since the R script was not recorded whole.")
    if result.outcome != "agree":
        raise typer.Exit(DISAGREEMENT if result.outcome == "differ" else 1)


def convert(
    rds: Path, model: Path, names: str | None, visits: str | None, fit: str | None, overwrite: bool
) -> None:
    with working():
        if fit is None:
            fits = interop.read_r_models(rds, names=names, visits=visits)
        else:
            fits = {fit: interop.read_r_model(rds, names=names, visits=visits, fit=fit)}
        numbered = [model.with_stem(f"{model.stem}-{k + 1}") for k in range(len(fits))]
        files = numbered if len(fits) > 1 else [model]
        outputs = {
            file: kind_of_model(fit._model) for file, fit in zip(files, fits.values(), strict=True)
        }
        guard = Guard(overwrite, [rds], access_of([rds]))
        with warning_of_leftovers(files), guard.replacing_all(outputs) as scratches:
            for converted, file in zip(fits.values(), files, strict=True):
                converted._write(scratches[file])
    show(f"{marked(next(iter(fits.values())))}\n")
    for place, file in zip(fits, files, strict=True):
        show(f"Wrote {file}" + (f" from {place}" if place else ""))
    show(classes_of(outputs))


def _r_text(text: object) -> str:
    # A JSON string is also a valid R string.
    return json.dumps(str(text), ensure_ascii=False)


def r_package(library: Path | None, alias: bool, tarball: Path | None, overwrite: bool) -> None:
    if tarball is not None:
        with Guard(overwrite).replacing(tarball, Kind.R_PACKAGE) as scratch:
            write_tarball(scratch)
        show(f"Wrote {tarball}. With reticulate and refine-py installed, run this in R:\n")
        show(f'  install.packages({_r_text(tarball)}, repos = NULL, type = "source")')
        if library is None and not alias:
            return
    found = install_package(library, alias)
    # Here the wait can be explained, as it could not be in the first script.
    load_kernels()
    installed = f"Installed refinepy in {found.library}"
    if not alias:
        place = "" if found.is_searched else f", lib.loc = {_r_text(found.library)}"
        show(f"{installed}. In your script, replace library(REFINE) with:\n")
        show(f"  library(refinepy{place})")
        return
    show(f"{installed}, under the name REFINE too.")
    if found.is_searched and not found.original_wins:
        kept = f" The author's package stays in {found.original}." if found.original else ""
        show(f"Your scripts now run on it unchanged.{kept}")
    else:
        wins = f"R still finds the author's package in {found.original}" if found.original else None
        show(f"{wins or 'R does not look there yet'}. Put this line in your .Renviron:\n")
        show(f"  R_LIBS={_r_text(found.library.as_posix() + os.pathsep + '${R_LIBS}')}")


def write_shim(out: Path, overwrite: bool) -> None:
    with Guard(overwrite).replacing(out, Kind.R_FILE) as scratch:
        scratch.write_bytes(interop.SHIM_PATH.read_bytes())
    python, path = _r_text(sys.executable), _r_text(out.resolve())
    show(f"Wrote {out}. In your script, replace library(REFINE) with:\n")
    show(f"  Sys.setenv(RETICULATE_PYTHON = {python})\n  source({path})")


def r_setup(prefix: Path | None) -> None:
    prefix, versions = set_up(prefix, show)
    found = ", ".join(f"{'R' if name == 'base' else name} {own}" for name, own in versions.items())
    show(f"\n{found} are ready in {prefix}.")
    if Path(used := r_home()).is_relative_to(prefix):
        show("Every command now uses this R. To use another, set R_HOME or delete that folder.")
    else:
        show(f"The R in {used} still comes first. For this one, set R_HOME to {prefix}/lib/R.")
    show("Next, run refine-py doctor. It says how to get the author's code, if you lack it.")


def doctor() -> None:
    findings = diagnose()
    for finding in findings:
        state = "missing" if not finding.found else "check" if finding.concern else "ok"
        show(f"{state:8}{finding.part}: {finding.detail}")
        if finding.concern:
            show(f"{'':8}{finding.concern}")
    if findings[0].found:
        fault = loading_fault() if has_reticulate() else 'In R, run install.packages("reticulate")'
        state, detail = ("check", fault) if fault else ("ok", "it loads this Python")
        show(f"{state:8}reticulate, for the R package and verify: {detail}")
    if not findings[-1].found:
        if findings[-1].part != "REFINE":
            show(f"\nThe author's code is needed too. {HOW_TO_GET}")
        show(
            "\nOnly compare, verify, --engine r and the mgcv comparator need R. Everything else "
            "works without it, and so does verify --replay."
        )
        raise typer.Exit(1)
    show("\nThe bridge is ready.")
