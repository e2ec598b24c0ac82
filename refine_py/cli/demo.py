"""The command demo, which replaces no file that it did not write itself."""

from __future__ import annotations

import json
import warnings
from pathlib import Path

from refine_py import report
from refine_py.api.functions import refine_fit
from refine_py.api.simulate import simulate_study
from refine_py.base.file_kinds import Kind, kind_of
from refine_py.base.files import check_outputs, file_digest, replacing
from refine_py.base.locks import locked
from refine_py.base.wording import listing
from refine_py.cli.applying import predict
from refine_py.cli.flags import FitFlags, TableFlags, TotalFlags, given
from refine_py.cli.inputs import study_from
from refine_py.cli.modelling import fit, fit_outputs
from refine_py.cli.terminal import command_line, show, working
from refine_py.errors import CautionWarning, InputError
from refine_py.tables.files.csv_output import write_csv

ABOUT = "This is a demonstration, and its patients are simulated."
TABLE = TableFlags(id="id", visit="week", items="item*", covariates="age,sex")
_LIST, _KEY = ".refine-demo.json", "written by refine-py demo"


def _foreign(files: list[Path], out: Path) -> list[Path]:
    """Those that hold something other than what a demo left in them."""
    present = [path for path in files if kind_of(path) is not None]
    if kind_of(out / _LIST) is Kind.DEMO_LIST:
        listed = json.loads((out / _LIST).read_text(encoding="utf-8"))[_KEY]
        return [path for path in present if listed.get(path.name) != file_digest(path)]
    # Release 0.1.0 kept no list. Its demo began with the study, and ended within minutes.
    simulated = simulate_study().to_csv(index=False, lineterminator="\n").encode()
    if files[0] not in present or files[0].read_bytes() != simulated:
        return present
    ends = [it.stat().st_mtime for it in files[-2:] if it in present]
    start = files[0].stat().st_mtime
    end = min(max(ends, default=start), start + 600)
    return [it for it in present if not start <= it.stat().st_mtime <= end]


def demo(out: Path, seed: int | None, n_jobs: int) -> None:
    data, forecasts, page = (out / it for it in ("study.csv", "predictions.csv", "calculator.html"))
    outputs = {data: Kind.TABLE, **fit_outputs(out), forecasts: Kind.TABLE, page: Kind.CALCULATOR}
    if foreign := _foreign(list(outputs), out):
        raise InputError(
            f"the demo would replace {listing(foreign)}, which it did not write or which changed "
            "since; name a new folder with --out"
        )
    check_outputs(outputs | {out / _LIST: Kind.DEMO_LIST})
    out.mkdir(parents=True, exist_ok=True)
    with locked(out / f"{_LIST}.lock", patience=0):
        try:
            # These would outlive their model if the demo were stopped.
            forecasts.unlink(missing_ok=True)
            page.unlink(missing_ok=True)
            _run(data, forecasts, page, seed, n_jobs)
        finally:
            digests = {path.name: file_digest(path) for path in outputs if path.is_file()}
            with replacing(out / _LIST, Kind.DEMO_LIST) as scratch:
                scratch.write_text(json.dumps({_KEY: digests}, indent=1), encoding="utf-8")
    show(f"Open {list(fit_outputs(out))[-1]} and {page} in a browser.")


def _run(data: Path, forecasts: Path, page: Path, seed: int | None, n_jobs: int) -> None:
    out = data.parent
    with replacing(data, Kind.TABLE) as scratch:
        write_csv(simulate_study(), scratch)
    flags = [part for name, value in given(TABLE).items() for part in (f"--{name}", value)]
    command = command_line(["fit", str(data), *flags, "--seed", str(seed), "--out", str(out)])
    show(f"Simulated a questionnaire study with dropout in {data}, and running:\n\n  {command}\n")
    fit([str(data)], out, TABLE, FitFlags(), TotalFlags(), seed, 500, n_jobs, command)
    predict(
        out / "model.refine", [str(data)], forecasts, TableFlags(), all_rows=False, n_jobs=n_jobs
    )
    with working(), replacing(page, Kind.CALCULATOR) as scratch:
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
