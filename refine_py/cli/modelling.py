"""The commands check and fit."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from refine_py.api.functions import refine_fit
from refine_py.api.model import RefineModel
from refine_py.base.blas import one_blas_thread
from refine_py.base.files import Guard, Outputs
from refine_py.base.ledger import file_digest
from refine_py.base.outputs import Kind
from refine_py.base.progress import meanwhile
from refine_py.base.wording import counted, marked, option
from refine_py.cli.analysis import analysis_file, analysis_text
from refine_py.cli.flags import FitFlags, TableFlags, TotalFlags, named
from refine_py.cli.inputs import (
    guarding,
    input_files,
    read_from,
    sources,
    study_from,
    this_command,
    totals_from,
    without_listed_ids,
)
from refine_py.cli.outputs import (
    classes_of,
    report_in,
    warn_of_data_beside,
    warning_of_leftovers,
    write_table,
)
from refine_py.cli.overview import overview
from refine_py.cli.result_tables import FIT_TABLES, fit_table
from refine_py.cli.terminal import in_flags, show, working
from refine_py.core.diagnostics.uncertainty import checked_resamples
from refine_py.core.events import resolve_events
from refine_py.core.options import Options, fit_options
from refine_py.core.preparing import training_cohort
from refine_py.core.totals import resolve_totals
from refine_py.core.treatment import estimate_treatment, in_comparable_arms
from refine_py.errors import (
    CautionWarning,
    InputError,
    LongRunWarning,
    silenced,
)
from refine_py.inputs.studies import fittable
from refine_py.inputs.training import named_arms
from refine_py.model_file.files import check_room
from refine_py.report.model_page import model_page
from refine_py.results.description import ModelDescription
from refine_py.results.held_out_tables import group_members
from refine_py.results.sharing import shared_groups, shared_tables
from refine_py.results.summaries import groups_text
from refine_py.tables.files.csv_output import write_csv
from refine_py.tables.study import Study


def fit_outputs(out: Path, is_compact: bool = False) -> dict[Path, Kind]:
    """All that a fit may write. The model comes first, and the analysis and the report last."""
    return {
        out / "model.refine": Kind.COMPACT_MODEL if is_compact else Kind.MODEL,
        **{out / f"{name}.csv": kind for name, kind in FIT_TABLES.items()},
        analysis_file(out): Kind.ANALYSIS,
        report_in(out, Kind.MODEL_REPORT): Kind.MODEL_REPORT,
    }


def _planned(
    out: Path, study: Study, options: Options, has_events: bool, participant_files: bool
) -> dict[Path, Kind]:
    """Those that this fit will write."""
    cohort, is_compact = study.cohort, options.learner == "compact"
    if options.treatment is not None:
        with silenced():
            cohort = in_comparable_arms(cohort, options)
    has = {
        "site_accuracy": cohort.sites is not None,
        "report_events": has_events,
        "report_effects": options.treatment is not None,
        "report_dropout": any(
            len(np.unique(visit.rows)) < len(cohort.baseline) for visit in cohort.visits
        ),
        "report_equation": is_compact,
    }
    return {
        path: kind
        for path, kind in fit_outputs(out, is_compact).items()
        if has.get(path.stem, True) and (kind.is_shareable or participant_files or not is_compact)
    }


def _assess(model: RefineModel, resamples: int | None) -> None:
    """The bootstrap and the drivers use one core, so the forecasts are checked beside them."""

    def coefficients() -> None:
        if resamples is not None:
            model.uncertainty(resamples)
        model._diagnostics.drivers("items")

    # A long wait was announced before the fit.
    with warnings.catch_warnings(action="ignore", category=LongRunWarning), meanwhile(coefficients):
        model.accuracy()


def _write_fit(
    model: RefineModel, study: Study, outputs: Outputs, guard: Guard, command: str, by: str | None,
    analysis: str,
) -> ModelDescription:  # fmt: skip
    described, (file, *tables, saved, page) = model.describe(), outputs
    groups = None if by is None else shared_groups(model._diagnostics, by)
    # Where nobody got a held-out forecast, there is no calibration.
    if not any(np.isfinite(np.add(*pair)).any() for pair in described.held_out.values()):
        tables = [path for path in tables if path.stem != "report_calibration"]
    outputs = {path: outputs[path] for path in (file, *tables, saved, page)}
    stale = {path: kind for path, kind in fit_outputs(file.parent).items() if path not in outputs}
    with warning_of_leftovers([file], outputs), guard.replacing_all(outputs, stale) as scratch:

        def write_tables(are_long: bool) -> None:
            for path in (path for path in tables if (outputs[path] is Kind.HELD_OUT) == are_long):
                table = fit_table(path.stem, model, described, study, groups)
                write_table(table, scratch[path], outputs[path])

        # The two large files are written beside the rest, which keeps one core busy.
        with meanwhile(lambda: write_tables(are_long=True)):
            shared_tables(model._diagnostics)
            with meanwhile(lambda: model._write(scratch[file])):
                write_tables(are_long=False)
                scratch[saved].write_text(analysis, encoding="utf-8")
                text = model_page(described, command, in_flags, by, groups)
                scratch[page].write_text(text, encoding="utf-8")
    warn_of_data_beside(outputs, stale)
    return described


def _settings(data: list[str], *groups: Any) -> dict[str, Any]:
    """With the files that a pattern stands for."""
    found = sources(data)
    files = [f"{k}={name}" for k, name in found.items()] if isinstance(found, dict) else found
    flags = {name: value for group in groups for name, value in vars(group).items()}
    return {"data": [files] if isinstance(files, str) else files, **flags}


def check(
    data: list[str],
    table: TableFlags,
    options: FitFlags,
    totals: TotalFlags,
    draft: Path | None,
    overwrite: bool,
) -> None:
    guard = guarding(Guard(overwrite), data, table)
    guard.check({draft: Kind.CODEBOOK} if draft else {})
    with working():
        checked = fit_options(options.options())
        study, suspects = read_from(data, table, options)
        try:
            study = fittable(study, checked)
        except InputError as error:
            suspects = ".\n".join(filter(None, [suspects, marked(error)]))
        cohort, keys = study.cohort, study.recipe.spec.key_names
        resolved, codebook = resolve_totals(
            totals_from(totals, study), cohort, study.recipe.spec.codebook
        )
        # The draft gets a row for each total.
        wording = {total.name: total.name for total in resolved} | dict(study.records.other_wording)
        codebook = codebook.with_totals((total.name for total in resolved), wording)
        study = replace(study, recipe=study.recipe.with_spec(codebook=codebook))
        resolve_events(named(totals.event or [], "--event"), cohort, resolved, keys, codebook)
        if checked.treatment is not None:
            cohort = training_cohort(cohort, checked)
            named_arms(estimate_treatment(cohort, checked, resolved, False), study.recipe, cohort)
    show(overview(study))
    count = sum(notice.category.endswith("Warning") for notice in study.notices)
    given_warnings = f"See the {counted(count, 'warning')} above." if count else ""
    stops = f"Settle this before you fit, evaluate or validate:\n{suspects}." if suspects else ""
    show("\n" + ("\n".join(filter(None, [given_warnings, stops])) or "Nothing looks suspect."))
    if draft:
        with replace(guard, access=study.records.access).replacing(draft, Kind.CODEBOOK) as scratch:
            # Without the mark, Excel garbles accents.
            write_csv(study.codebook, scratch, encoding="utf-8-sig", float_format="%.15g")
        show(f"Wrote {draft}. Edit it in a spreadsheet, and pass {option('codebook', str(draft))}.")


@one_blas_thread()
def fit(
    data: list[str],
    out: Path,
    table: TableFlags,
    options: FitFlags,
    totals: TotalFlags,
    seed: int | None,
    resamples: int,
    n_jobs: int,
    guard: Guard,
    command: str | None = None,
    by: str | None = None,
    participant_files: bool = False,
) -> None:
    guard = guarding(guard, data, table)
    guard.check(dict([next(iter(fit_outputs(out).items()))]))
    digests = {name: file_digest(name) for name in input_files(data, table)}
    with working():
        given, checked = study_from(data, table, options), fit_options(options.options())
        # The fit itself says which visits it leaves out.
        with silenced():
            study = fittable(given, checked)
        asked = totals_from(totals, study)
        if by is not None:
            group_members(study.cohort, study.recipe, by)
        outputs = _planned(out, study, checked, bool(totals.event), participant_files)
        settings, saved = _settings(data, table, totals, options), analysis_file(out)
        unlisted = [without_listed_ids(own, study.recipe.spec.id) for own in table.where or ()]
        if unlisted != (table.where or []):
            if checked.learner == "compact" and not participant_files:
                settings["where"] = unlisted
            else:
                outputs[saved] = Kind.ANALYSIS_WITH_IDS
        guard.check(outputs)
        check_room(study.cohort, checked)
        if has_verdict := options.decoder != "refit":
            checked_resamples(resamples, study.cohort, checked.linear)
        model = refine_fit(
            given,
            seed=seed,
            n_jobs=n_jobs,
            totals=asked,
            events=named(totals.event or [], "--event"),
            **options.options(),
        )
        # The summary gives the cautions.
        warnings.simplefilter("ignore", CautionWarning)
        _assess(model, resamples if has_verdict else None)
        command = command or this_command(seed is not None, model.seed, study.recipe.spec.id)
        own = {"resamples": resamples, "by": by, "participant_files": participant_files}
        analysis = analysis_text(saved, settings | {"seed": model.seed}, own, digests)
        guard = replace(guard, access=study.records.access)
        described = _write_fit(model, study, outputs, guard, command, by, analysis)
    if len(study.left_out) or study.accounting["imputed"].any():
        show(f"{study}\n")
    show(f"{marked(model)}\n")
    if by is not None:
        show(f"{groups_text(model._diagnostics, by)}\n")
    written = {path: kind for path, kind in outputs.items() if path.exists()}
    show(f"Wrote these files in {out}\n{classes_of(written)}\n\nIn brief")
    for line in described.brief:
        show(f"- {marked(line).replace('R²', 'R2')}")
    show(f"- Open {list(outputs)[-1]} for the whole report.")
