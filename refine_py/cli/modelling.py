"""The commands check and fit."""

from __future__ import annotations

import filecmp
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd

from refine_py import report
from refine_py.api.driver_tables import driver_tables
from refine_py.api.functions import named_arms, refine_fit
from refine_py.api.held_out_tables import group_members
from refine_py.api.model import RefineModel
from refine_py.base.file_kinds import Kind, kind_of
from refine_py.base.files import Outputs, check_outputs, replacing, replacing_all
from refine_py.base.wording import counted, marked, option
from refine_py.cli.flags import FitFlags, TableFlags, TotalFlags, named
from refine_py.cli.inputs import input_files, study_from, this_command, totals_from
from refine_py.cli.outputs import report_in, warning_of_leftovers
from refine_py.cli.overview import overview
from refine_py.cli.terminal import in_flags, show, working
from refine_py.core.assessment.uncertainty import checked_resamples
from refine_py.core.events import resolve_events
from refine_py.core.learners.registry import WITH_FORESTS
from refine_py.core.options import fit_options
from refine_py.core.preparing import training_cohort
from refine_py.core.totals import resolve_totals
from refine_py.core.treatment import estimate_treatment
from refine_py.errors import CautionWarning, InputError, LongRunWarning
from refine_py.model_file.writing import check_room
from refine_py.tables.files.csv_output import write_csv
from refine_py.tables.study import Study


def fit_outputs(out: Path, with_sites: bool = False) -> dict[Path, Kind]:
    return {
        out / "model.refine": Kind.MODEL,
        out / "coefficients.csv": Kind.TABLE,
        out / "left_out.csv": Kind.TABLE,
        out / "accuracy.csv": Kind.TABLE,
        out / "held_out.csv": Kind.TABLE,
        out / "drivers.csv": Kind.TABLE,
        **({out / "site_accuracy.csv": Kind.TABLE} if with_sites else {}),
        report_in(out, Kind.MODEL_REPORT): Kind.MODEL_REPORT,
    }


def _assess(model: RefineModel, resamples: int) -> None:
    """The bootstrap uses one core, so the distributions are learned beside it."""
    model._assessed.forecasts(model._fit)
    # A long wait was announced before the fit.
    with (
        warnings.catch_warnings(action="ignore", category=LongRunWarning),
        ThreadPoolExecutor(1) as beside,
    ):
        learned = beside.submit(model._assessed.accuracy, model._fit)
        model.uncertainty(resamples)
        learned.result()


def _write_fit(
    model: RefineModel, study: Study, outputs: Outputs, command: str, by: str | None
) -> None:
    model.assess()
    with (
        warning_of_leftovers(list(outputs)[:1], outputs),
        replacing_all(outputs) as scratch,
        ThreadPoolExecutor(1) as beside,
    ):
        saved = beside.submit(model._write, scratch[0])
        write_csv(model.coefficients(), scratch[1])
        write_csv(study.left_out, scratch[2])
        write_csv(model.accuracy(by).reset_index(), scratch[3])
        write_csv(model.held_out().reset_index(), scratch[4])
        drivers = pd.concat(driver_tables(model._fit, model._assessed), names=["between"])
        write_csv(drivers.drop(columns="own").reset_index(), scratch[5])
        if study.cohort.sites is not None:
            write_csv(model.site_accuracy().reset_index(), scratch[6])
        scratch[-1].write_text(report.model_report(model, command, in_flags), encoding="utf-8")
        saved.result()


def privacy_note(model: RefineModel, file: object) -> str:
    if not any(learner.tag in WITH_FORESTS for learner in model.h_models_list):
        return ""
    return (
        f"\n{file} is participants' data: its forests hold their follow-up answers. Share it only "
        "with those who may see the study's own file. "
        f"A model that can be shared comes from {option('learner', 'compact')}."
    )


def _write_draft(study: Study, path: Path) -> None:
    with replacing(path, Kind.TABLE) as scratch:
        # Without the mark, Excel garbles accents.
        write_csv(study.codebook, scratch, encoding="utf-8-sig", float_format="%.15g")
        if kind_of(path) and not filecmp.cmp(path, scratch, shallow=False):
            raise InputError(
                f"{path} exists, and may hold your edits; remove it, or name another file"
            )


def check(
    data: list[str], table: TableFlags, options: FitFlags, totals: TotalFlags, draft: Path | None
) -> None:
    check_outputs({draft: Kind.TABLE} if draft else {}, input_files(data, table))
    with working():
        checked = fit_options(options.options())
        study = study_from(data, table, options)
        cohort, keys = study.cohort, study.recipe.layout.key_names
        scores, codebook = resolve_totals(
            totals_from(totals, study), cohort, study.recipe.layout.codebook
        )
        layout = replace(study.recipe.layout, codebook=codebook)
        study = replace(study, recipe=replace(study.recipe, layout=layout))
        resolve_events(named(totals.event or [], "--event"), cohort, scores, keys)
        if checked.treatment is not None:
            treatment = estimate_treatment(training_cohort(cohort, checked), checked, scores, False)
            named_arms(treatment, study.recipe, cohort)
    show(overview(study))
    given_warnings = f"See the {counted(len(study.notices), 'warning')} above."
    show(f"\n{given_warnings if study.notices else 'Nothing looks suspect.'}")
    if draft:
        _write_draft(study, draft)
        show(f"Wrote {draft}. Edit it in a spreadsheet, and pass {option('codebook', str(draft))}.")


def fit(
    data: list[str],
    out: Path,
    table: TableFlags,
    options: FitFlags,
    totals: TotalFlags,
    seed: int | None,
    resamples: int,
    n_jobs: int,
    command: str | None = None,
    by: str | None = None,
) -> None:
    check_outputs(outputs := fit_outputs(out, bool(table.site)), input_files(data, table))
    with working():
        study = study_from(data, table, options)
        scores = totals_from(totals, study)
        if by is not None:
            group_members(study.cohort, study.recipe, by)
        checked = fit_options(options.options())
        check_room(study.cohort, checked)
        if has_verdict := options.decoder != "refit":
            checked_resamples(resamples, study.cohort, checked.linear)
        model = refine_fit(
            study,
            seed=seed,
            n_jobs=n_jobs,
            totals=scores,
            events=named(totals.event or [], "--event"),
            **options.options(),
        )
        if study.cohort.sites is None:
            outputs.pop(out / "site_accuracy.csv", None)
        # The summary gives the cautions.
        warnings.simplefilter("ignore", CautionWarning)
        if has_verdict:
            _assess(model, resamples)
        _write_fit(model, study, outputs, command or this_command(seed is not None, model.seed), by)
    if len(study.left_out) or study.accounting["imputed"].any():
        show(f"{study}\n")
    names = [path.name for path in outputs]
    show(f"{marked(model)}\n\nWrote {', '.join(names)} in {out}")
    show(f"held_out.csv has participants' ids and answers.{privacy_note(model, names[0])}")
