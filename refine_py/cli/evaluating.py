"""The command evaluate."""

from __future__ import annotations

from pathlib import Path

from refine_py import evaluation
from refine_py.base.file_kinds import Kind
from refine_py.base.files import check_outputs, replacing
from refine_py.base.wording import marked
from refine_py.cli.flags import FitFlags, TableFlags, TotalFlags, named
from refine_py.cli.inputs import input_files, study_from, this_command, totals_from
from refine_py.cli.outputs import report_in
from refine_py.cli.terminal import show, working
from refine_py.errors import RefineError
from refine_py.report.evaluation_page import evaluation_report

TABLES = ("results.csv", "summary.csv", "failures.csv")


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
) -> None:
    report = report_in(out, Kind.EVALUATION_REPORT)
    outputs = {out / name: Kind.TABLE for name in TABLES} | {report: Kind.EVALUATION_REPORT}
    check_outputs(outputs | {out / "progress.jsonl": Kind.JOURNAL}, input_files(data, table))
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
            totals=totals_from(totals, study),
            events=named(totals.event or [], "--event"),
            **options.options(),
        )
        page = evaluation_report(result, this_command(seed is not None, result.seed))
        with replacing(report, Kind.EVALUATION_REPORT) as scratch:
            scratch.write_text(page, encoding="utf-8")
    show(f"{marked(result)}\n\nWrote {', '.join(TABLES)}, {report.name} in {out}")
    if result.failures["error"].str.contains("MemoryError").any():
        raise RefineError(
            "some resamples ran out of memory. The same command tries them again; --n-jobs 1 "
            "needs the least"
        )
    if result.results.empty:
        raise RefineError("every resample failed; failures.csv gives the causes")
