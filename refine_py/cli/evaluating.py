"""The command evaluate."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from refine_py import evaluation
from refine_py.base.files import Guard
from refine_py.base.outputs import Kind
from refine_py.base.wording import marked
from refine_py.cli.flags import FitFlags, TableFlags, TotalFlags, named
from refine_py.cli.inputs import guarding, study_from, this_command, totals_from
from refine_py.cli.outputs import classes_of, report_in
from refine_py.cli.terminal import show, working
from refine_py.errors import RefineError
from refine_py.evaluation.results import table_outputs
from refine_py.report.evaluation_page import evaluation_report


def evaluate(
    data: list[str],
    out: Path,
    table: TableFlags,
    options: FitFlags,
    totals: TotalFlags,
    methods: str | None,
    resamples: int,
    seed: int | None,
    n_jobs: int,
    scheduler: str | None,
    overwrite: bool,
) -> None:
    report = report_in(out, Kind.EVALUATION_REPORT)
    outputs = table_outputs(out) | {out / "progress.jsonl": Kind.JOURNAL}
    guard = guarding(Guard(overwrite), data, table)
    guard.check({report: Kind.EVALUATION_REPORT})
    # The evaluation itself knows whether these are its own.
    replace(guard, overwrite=True).check(outputs)
    with working():
        study = study_from(data, table, options)
        result = evaluation.evaluate(
            study,
            methods,
            resamples=resamples,
            seed=seed,
            out=out,
            n_jobs=n_jobs,
            scheduler=scheduler,
            overwrite=overwrite,
            totals=totals_from(totals, study),
            events=named(totals.event or [], "--event"),
            **options.options(),
        )
        page = evaluation_report(
            result, this_command(seed is not None, result.seed, study.recipe.spec.id)
        )
        with guard.replacing(report, Kind.EVALUATION_REPORT) as scratch:
            scratch.write_text(page, encoding="utf-8")
    show(f"{marked(result)}\n\nWrote these files in {out}")
    show(classes_of(outputs | {report: Kind.EVALUATION_REPORT}))
    if result.failures["error"].str.contains("MemoryError").any():
        raise RefineError(
            "some resamples ran out of memory. The same command tries them again; --n-jobs 1 "
            "needs the least"
        )
    if result.results.empty:
        raise RefineError("every resample failed; failures.csv gives the causes")
