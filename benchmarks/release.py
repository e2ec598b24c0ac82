"""This code beside the last release, which is taken from the git history."""

from __future__ import annotations

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.markdown import print_table
from benchmarks.shapes import PAPER
from benchmarks.timing import run_once
from refine_py import simulate_study

RELEASE = "26f76e6"
ROOT = Path(__file__).parents[1]
FLAGS = ["--id=id", "--visit=week", "--items=item*", "--covariates=age,sex", "--seed=1"]
# It prints the peak of its own memory and of its workers', in megabytes.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
)


def command(code: Path, *arguments: Any, **variables: str) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    line = [sys.executable, "-c", MEASURED, sys.executable, "-m", "refine_py", *map(str, arguments)]
    env, start = os.environ | {"PYTHONPATH": ""} | variables, time.perf_counter()
    done = subprocess.run(line, cwd=code, check=True, capture_output=True, env=env)
    return time.perf_counter() - start, float(done.stdout.split()[-1])


def ratio(rounds: list[list[float]]) -> float:
    """Each round has ours, and then the release's. This is the median within rounds."""
    return statistics.median(ours / theirs for ours, theirs in rounds)


def by_shape(name: str, rounds: dict[str, list[list[float]]], unit: str) -> dict[str, str]:
    row = {"Measure": name} | dict.fromkeys(PAPER, "")
    for shape, own in rounds.items():
        row[shape] = f"{ratio(own):.2f} ({statistics.median(pair[0] for pair in own):.3g} {unit})"
    return row | {"Geometric mean": f"{statistics.geometric_mean(map(ratio, rounds.values())):.2f}"}


def with_blanks() -> pd.DataFrame:
    table = simulate_study(3000, 16, 5)
    items = table.filter(like="item")
    return table.assign(**items.mask(np.random.default_rng(0).random(items.shape) < 0.02))


def unpacked(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "refine_py"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(code := folder / commit, filter="data")
    (code / "benchmarks").symlink_to(ROOT / "benchmarks")
    return code


def release(rounds: Any) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        codes = [ROOT, unpacked(RELEASE, folder)]

        def fits(table: pd.DataFrame, *flags: str, count: int = rounds.slow) -> list[list[float]]:
            table.to_csv(data := folder / "data.csv", index=False)

            def fit(code: Path) -> float:
                with tempfile.TemporaryDirectory() as out:
                    return command(code, "fit", data, *FLAGS, *flags, "--out", out)[0]

            return [list(map(fit, codes)) for _ in range(count)]

        def first_fit(code: Path) -> float:
            with tempfile.TemporaryDirectory() as new:
                line = "fit", folder / "data.csv", *FLAGS, "--out", new
                return command(code, *line, NUMBA_CACHE_DIR=new)[0]

        # This one compiles.
        fits(PAPER["NAPLS-3"].complete(), count=1)
        first = [list(map(first_fit, codes)) for _ in range(rounds.slow)]
        runs = {}
        for shape, size in PAPER.items():
            cohort = size.study().cohort
            runs[shape] = [
                [run_once(cohort, "port", 1, code) for code in codes] for _ in range(rounds.quick)
            ]
        rows = [
            by_shape(
                label, {k: [[a[key], b[key]] for a, b in own] for k, own in runs.items()}, unit
            )
            for key, (label, unit) in MEASURES.items()
        ]
        complete = {k: fits(size.complete(), count=rounds.quick) for k, size in PAPER.items()}
        dropout = {k: fits(simulate_study(*vars(size).values())) for k, size in PAPER.items()}
        blanks = fits(with_blanks(), "--incomplete", "use", "--dropout", "adjust")
        rows += [
            by_shape("`refine-py fit`, complete data", complete, "s"),
            by_shape("The same with dropout, which is now allowed for", dropout, "s"),
            by_shape(
                "3,000 subjects with 2% blanks, both allowing for them", {"STAR*D": blanks}, "s"
            ),
            by_shape("A first `refine-py fit`, which compiles", {"NAPLS-3": first}, "s"),
        ]
        print_table(f"As a share of {RELEASE}'s", rows)


MEASURES = {
    "fit": ("`refine_fit`", "s"),
    "predict": ("`refine_predict`", "s"),
    "one": ("One patient", "ms"),
    "added": ("Memory added", "MB"),
}


def many_items(rounds: Any) -> None:
    with tempfile.TemporaryDirectory() as name:
        simulate_study(3697, 200, 5).to_csv(data := Path(name, "data.csv"), index=False)
        methods = "refine,refine-linear,ridge,carry-forward"
        flags = ["--methods", methods, "--resamples", 1, "--n-jobs", 1, "--ntree", 100]
        peak = command(ROOT, "evaluate", data, *FLAGS, *flags, "--out", name)[1]
    print_table("`evaluate` with 200 items", [{"Peak memory": f"{peak:,.0f} MB"}])
