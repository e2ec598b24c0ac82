"""The commands check and fit."""

from __future__ import annotations

import filecmp
import warnings
from dataclasses import replace
from pathlib import Path

from refine_py.api.functions import named_arms, refine_fit
from refine_py.api.held_out_tables import group_members
from refine_py.api.model import RefineModel
from refine_py.base.file_kinds import Kind, kind_of
from refine_py.base.files import check_outputs, replacing, replacing_all
from refine_py.base.progress import meanwhile
from refine_py.base.wording import counted, marked, option
from refine_py.cli.flags import FitFlags, TableFlags, TotalFlags, named
from refine_py.cli.inputs import input_files, study_from, this_command, totals_from
from refine_py.cli.outputs import report_in, warning_of_leftovers
from refine_py.cli.overview import overview
from refine_py.cli.result_tables import FIT_TABLES, fit_tables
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
from refine_py.report.model_page import model_page
from refine_py.tables.files.csv_output import write_csv
from refine_py.tables.study import Study


def fit_outputs(out: Path) -> dict[Path, Kind]:
    """All that a fit may write. The model comes first and the report last."""
    tables = dict.fromkeys((out / f"{name}.csv" for name in FIT_TABLES), Kind.TABLE)
    return {
        out / "model.refine": Kind.MODEL,
        **tables,
        report_in(out, Kind.MODEL_REPORT): Kind.MODEL_REPORT,
    }


def _assess(model: RefineModel, resamples: int) -> None:
    """The bootstrap uses one core, so the distributions are learned beside it."""
    # A long wait was announced before the fit.
    with (
        warnings.catch_warnings(action="ignore", category=LongRunWarning),
        meanwhile(lambda: model.uncertainty(resamples)),
    ):
        model.accuracy()


def _write_fit(
    model: RefineModel, study: Study, out: Path, command: str, by: str | None
) -> list[Path]:
    model.assess()
    described, outputs = model.describe(), fit_outputs(out)
    tables = {
        out / f"{name}.csv": it for name, it in fit_tables(model, described, study, by).items()
    }
    outputs = {
        path: kind for path, kind in outputs.items() if kind is not Kind.TABLE or path in tables
    }
    with (
        warning_of_leftovers(list(outputs)[:1], outputs),
        replacing_all(outputs) as scratch,
        meanwhile(lambda: model._write(scratch[0])),
    ):
        for path, own in zip(list(outputs)[1:-1], scratch[1:-1], strict=True):
            write_csv(tables[path], own)
        scratch[-1].write_text(model_page(described, command, in_flags), encoding="utf-8")
    return list(outputs)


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
    check_outputs(fit_outputs(out), input_files(data, table))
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
        # The summary gives the cautions.
        warnings.simplefilter("ignore", CautionWarning)
        if has_verdict:
            _assess(model, resamples)
        written = _write_fit(
            model, study, out, command or this_command(seed is not None, model.seed), by
        )
    if len(study.left_out) or study.accounting["imputed"].any():
        show(f"{study}\n")
    names = [path.name for path in written]
    show(f"{marked(model)}\n\nWrote {', '.join(names)} in {out}")
    show(f"held_out.csv has participants' ids and answers.{privacy_note(model, names[0])}")
