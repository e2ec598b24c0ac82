"""This code beside the earlier releases, which are taken from the git history."""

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
from benchmarks.shapes import PAPER
from benchmarks.timing import CORES, run_once
from refine_py import simulate_study

RELEASES = "731b3b1", "5be1ad7"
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


def ratios(name: str, rounds: list[list[float]], unit: str, form: str = ".2f") -> dict[str, str]:
    """Each round has ours, and then the latest releases'. A ratio is the median within rounds."""
    row = {"Measure": name, "Now": f"{statistics.median(it[0] for it in rounds):{form}} {unit}"}
    for place, commit in enumerate(reversed(RELEASES), 1):
        found = [it[0] / it[place] for it in rounds if len(it) > place]
        row[f"Now / {commit}"] = f"{statistics.median(found):.2f}" if found else ""
    return row


def unpacked(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "refine_py"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(code := folder / commit, filter="data")
    (code / "benchmarks").symlink_to(ROOT / "benchmarks")
    return code


def release(rounds: Any) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        codes = [ROOT, *(unpacked(it, folder) for it in reversed(RELEASES))]
        simulate_study(*vars(PAPER["STAR*D"]).values()).to_csv(
            data := folder / "data.csv", index=False
        )

        def fit(place: int, *flags: str) -> float:
            return command(codes[place], "fit", data, *FLAGS, *flags, "--out", folder / str(place))[
                0
            ]

        # The first round compiles.
        times = [list(map(fit, range(len(codes)))) for _ in range(rounds.slow + 1)][1:]
        sizes = [
            (folder / str(it) / "model.refine").stat().st_size / 1e6 for it in range(len(codes))
        ]
        rows += [
            ratios("`refine-py fit`, STAR*D", times, "s"),
            ratios("Its model file", [sizes], "MB", ".0f"),
        ]
        # The first release had no compact learner.
        times = [[fit(it, "--learner", "compact") for it in (0, 1)] for _ in range(rounds.slow)]
        rows.append(ratios("The same with `--learner compact`", times, "s"))
        print_table("The command, on all cores", rows)
        for threads in (1, CORES):
            rows = []
            for shape, size in PAPER.items():
                cohort = size.study().cohort
                runs = [
                    [run_once(cohort, "port", threads, it) for it in codes]
                    for _ in range(rounds.quick)
                ]
                for key, (label, unit, form) in MEASURES.items():
                    rows.append(
                        ratios(
                            f"{label}, {shape}",
                            [[it[key] for it in own] for own in runs],
                            unit,
                            form,
                        )
                    )
            print_table(f"Threads: {threads}", rows)


MEASURES = {
    "fit": ("Fit", "s", ".2f"),
    "predict": ("Predict", "s", ".3f"),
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
