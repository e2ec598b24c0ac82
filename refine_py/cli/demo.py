"""The command demo, which replaces no file that it did not write itself."""

from __future__ import annotations

import warnings
from pathlib import Path

from refine_py import report
from refine_py.api.functions import refine_fit
from refine_py.api.simulate import simulate_study
from refine_py.base.files import Guard
from refine_py.base.locks import locked
from refine_py.base.outputs import Kind
from refine_py.cli.applying import predict
from refine_py.cli.flags import FitFlags, TableFlags, TotalFlags, given
from refine_py.cli.inputs import study_from
from refine_py.cli.modelling import fit, fit_outputs
from refine_py.cli.terminal import command_line, show, working
from refine_py.errors import CautionWarning
from refine_py.tables.files.csv_output import write_csv

ABOUT = "This is a demonstration, and its patients are simulated."
TABLE = TableFlags(id="id", visit="week", items="item*", covariates="age,sex")


def demo(out: Path, seed: int | None, n_jobs: int, overwrite: bool) -> None:
    data, forecasts, page = (
        out / name for name in ("study.csv", "predictions.csv", "calculator.html")
    )
    of_the_model = {forecasts: Kind.FORECASTS, page: Kind.CALCULATOR}
    guard = Guard(overwrite, by_demo=True)
    guard.check({data: Kind.SIMULATED_STUDY} | fit_outputs(out) | of_the_model)
    out.mkdir(parents=True, exist_ok=True)
    with locked(out / ".refine-demo.lock", patience=0, longest=600):
        # These would outlive their model if the demo were stopped.
        with guard.replacing_all({data: Kind.SIMULATED_STUDY}, stale=of_the_model) as scratch:
            write_csv(simulate_study(), scratch[data])
        _run(data, forecasts, page, seed, n_jobs, guard)
    show(f"Open {list(fit_outputs(out))[-1]} and {page} in a browser.")


def _run(
    data: Path, forecasts: Path, page: Path, seed: int | None, n_jobs: int, guard: Guard
) -> None:
    out = data.parent
    flags = [part for name, value in given(TABLE).items() for part in (f"--{name}", value)]
    command = command_line(["fit", str(data), *flags, "--seed", str(seed), "--out", str(out)])
    show(f"Simulated a questionnaire study with dropout in {data}, and running:\n\n  {command}\n")
    fit([str(data)], out, TABLE, FitFlags(), TotalFlags(), seed, 500, n_jobs, guard, command)
    predict(
        out / "model.refine",
        [str(data)],
        forecasts,
        TableFlags(),
        all_rows=False,
        guard=guard,
        n_jobs=n_jobs,
    )
    with working(), guard.replacing(page, Kind.CALCULATOR) as scratch:
        # The page gives the cautions.
        warnings.simplefilter("ignore", CautionWarning)
        model = refine_fit(
            study_from([str(data)], TABLE, FitFlags()),
            seed=seed,
            n_jobs=n_jobs,
            learner="compact",
            ntree=50,
            totals={"severity": "item*"},
            events={"halved": "severity <= 50%"},
        )
        scratch.write_text(report.calculator(model, about=ABOUT), encoding="utf-8")
