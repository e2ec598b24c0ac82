"""This code beside the first release, which is taken from the git history."""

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

from benchmarks.markdown import print_table
from benchmarks.shapes import PAPER, SHAPES
from benchmarks.timing import CORES, run_once
from refine_py import simulate_study

RELEASE = "731b3b1"
ROOT = Path(__file__).parents[1]
FLAGS = [
    "--id",
    "id",
    "--visit",
    "week",
    "--items",
    "item*",
    "--covariates",
    "age,sex",
    "--seed",
    "1",
]
# It prints the peak of its own memory and of its workers', in megabytes.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
)


def command(code: Path, *arguments: Any) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    line = [sys.executable, "-c", MEASURED, sys.executable, "-m", "refine_py", *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(
        line, cwd=code, check=True, capture_output=True, env=os.environ | {"PYTHONPATH": ""}
    )
    return time.perf_counter() - start, float(done.stdout.split()[-1])


def ratio(name: str, pairs: list[Any], unit: str, form: str = ".2f") -> dict[str, str]:
    """The median of the ratios within each round."""
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    middle = statistics.median(new / old for new, old in pairs)
    return {
        "Measure": name,
        "Now / first release": f"**{middle:.2f}** ({ours:{form}} / {theirs:{form}} {unit})",
    }


def release(rounds: Any) -> None:
    archive = subprocess.check_output(["git", "archive", RELEASE, "refine_py"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as name, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(old := Path(name, "old"), filter="data")
        (old / "benchmarks").symlink_to(ROOT / "benchmarks")
        simulate_study(*vars(PAPER["STAR*D"]).values()).to_csv(
            data := Path(name, "data.csv"), index=False
        )
        outs = {ROOT: Path(name, "now"), old: Path(name, "then")}
        times = [
            [command(code, "fit", data, *FLAGS, "--out", out)[0] for code, out in outs.items()]
            for _ in range(rounds.quick + 1)
        ]
        sizes = [(out / "model.refine").stat().st_size / 1e6 for out in outs.values()]
        # The first round compiles.
        rows = [
            ratio("`refine-py fit`, STAR*D", times[1:], "s"),
            ratio("Its model file", [sizes], "MB", ".0f"),
        ]
        for shape in (*PAPER, "STAR*D x10"):
            cohort = SHAPES[shape].study().cohort
            count = rounds.quick if shape in PAPER else min(rounds.quick, 3)
            runs = [[run_once(cohort, "port", CORES, code) for code in outs] for _ in range(count)]
            for key, (label, unit, form) in MEASURES.items():
                pairs = [[run[key] for run in pair] for pair in runs]
                rows.append(ratio(f"{label}, {shape}", pairs, unit, form))
    print_table("Beside the first release, on all cores", rows)


MEASURES = {
    "fit": ("Fit", "s", ".2f"),
    "predict": ("Predict", "s", ".2f"),
    "one": ("One patient", "ms", ".1f"),
    "added": ("Memory added", "MB", ",.0f"),
}


def many_items(rounds: Any) -> None:
    with tempfile.TemporaryDirectory() as name:
        simulate_study(3697, 200, 5).to_csv(data := Path(name, "data.csv"), index=False)
        methods = "refine,refine-linear,ridge,carry-forward"
        flags = ["--methods", methods, "--resamples", 1, "--n-jobs", 1, "--ntree", 100]
        peak = command(ROOT, "evaluate", data, *FLAGS, *flags, "--out", name)[1]
    print_table("`evaluate` with 200 items", [{"Peak memory": f"{peak:,.0f} MB"}])
