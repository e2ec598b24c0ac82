"""Speed and memory beside R and scikit-learn: `nox -s benchmark`. It needs Linux."""

from __future__ import annotations

import argparse
import functools
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import r_reference
import refine_py
from benchmarks.floor import floor
from benchmarks.markdown import print_table
from benchmarks.r_package import r_package
from benchmarks.reading import reading
from benchmarks.release import many_items, release
from benchmarks.shapes import PAPER, SHAPES
from benchmarks.timing import CORES, run_once
from refine_py.interop.comparison import difference
from refine_py.interop.record import TOLERANCE

Entry = tuple[str, str, int]  # shape, contender, threads


class Rounds(NamedTuple):
    quick: int
    slow: int  # for R, scikit-learn and the largest cohorts


def race(entries: Sequence[Entry], rounds: Rounds) -> dict[Entry, dict[str, Any]]:
    """Medians. The entries take turns, so that a drift in the machine's speed touches all."""
    runs: dict[Entry, list[dict[str, Any]]] = {entry: [] for entry in entries}
    cohorts = {shape: SHAPES[shape].study().cohort for shape, _, _ in entries}
    for turn in range(max(rounds)):
        for (shape, contender, threads), results in runs.items():
            slow = contender != "port" or shape.endswith("x10")
            # The slow entries' few rounds are spread evenly among the others.
            due = round((turn + 1) * (rounds.slow if slow else rounds.quick) / max(rounds))
            if len(results) >= due:
                continue
            results.append(run_once(cohorts[shape], contender, threads))
    measures = ("fit", "predict", "peak", "added")
    return {
        entry: results[0]
        | {name: statistics.median(it[name] for it in results) for name in measures}
        for entry, results in runs.items()
    }


def versus(slow: dict[str, Any], fast: dict[str, Any], measure: str) -> str:
    return f"**{slow[measure] / fast[measure]:.1f}** ({slow[measure]:.2f} / {fast[measure]:.2f} s)"


def shapes(rounds: Rounds) -> None:
    against_r, all_cores, ratios = [], [], []
    for shape in PAPER:
        entries = [
            (shape, "port", 1),
            (shape, "port", CORES),
            (shape, "R", 1),
            (shape, "scikit-learn", CORES),
        ]
        one, every, r, sklearn = map(race(entries, rounds).__getitem__, entries)
        gap = max(map(difference, one["answers"], r["answers"]))
        if gap > TOLERANCE or not all(map(np.array_equal, one["answers"], every["answers"])):
            raise SystemExit(f"{shape}: the answers differ from R's ({gap:.1e}) or between threads")
        ratios.append([r[step] / one[step] for step in ("fit", "predict")])
        against_r.append(
            {
                "Shape": shape,
                "Fit, R / port": versus(r, one, "fit"),
                "Predict, R / port": versus(r, one, "predict"),
                "Peak memory, port / R": f"**{one['peak'] / r['peak']:.2f}** "
                f"({one['peak']:,.0f} / {r['peak']:,.0f} MB)",
                "Difference from R": f"{gap:.0e}",
            }
        )
        all_cores.append(
            {
                "Shape": shape,
                "Fit, scikit-learn / port": versus(sklearn, every, "fit"),
                "Predict, scikit-learn / port": versus(sklearn, every, "predict"),
            }
        )
    print_table("One thread against one", against_r)
    fit, predict = np.exp(np.log(ratios).mean(axis=0))
    print(f"\nGeometric means: fit {fit:.1f}, predict {predict:.1f}")
    print_table(f"On {CORES} cores", all_cores)


def two_threads(rounds: Rounds) -> None:
    """Ratios within a round, beside what the machine gives two fits that share nothing."""
    rows = []
    for shape, size in PAPER.items():
        port = functools.partial(run_once, size.study().cohort, "port")
        ratios = []
        for _ in range(2 * rounds.quick):
            two, one = port(2), port(1)
            with ThreadPoolExecutor(2) as pool:
                apart = statistics.mean(it["fit"] for it in pool.map(port, (1, 1)))
            fit, predict = (one[step] / two[step] for step in ("fit", "predict"))
            ratios.append([fit, two["busy"], 2 * one["fit"] / apart, predict])
        names = ("Fit", "Cores busy", "Two separate fits", "Predict")
        quartiles = np.quantile(ratios, [0.5, 0.25, 0.75], axis=0).T
        cells = ["**{:.2f}** ({:.2f} to {:.2f})".format(*it) for it in quartiles]
        rows.append({"Shape": shape, **dict(zip(names, cells, strict=True))})
    print_table("Two threads against one", rows)


def growth(rounds: Rounds) -> None:
    rows = []
    for shape in ("STAR*D", "continuous"):
        entries = [(shape, "port", CORES), (f"{shape} x10", "port", CORES)]
        small, large = map(race(entries, rounds).__getitem__, entries)
        more, less = large["added"], small["added"]
        memory = f"**{more / less:.1f}** ({more:,.0f} / {less:,.0f} MB)"
        rows.append({"Items": shape, "Fit": versus(large, small, "fit"), "Memory added": memory})
    print_table("Ten times the subjects", rows)


def seconds(call: Any, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def scoring(rounds: Rounds) -> None:
    rows = []
    for shape, size in PAPER.items():
        study = size.study()
        with tempfile.TemporaryDirectory() as folder:
            refine_py.refine_fit(study, seed=1).save(Path(folder, "model"))
            model = refine_py.load_model(Path(folder, "model"))
        patients = iter(study.cohort.baseline[:, None])
        latency = seconds(lambda m=model, p=patients: refine_py.refine_predict(m, next(p)), 101)
        rows.append({"Measure": f"One patient, {shape}", "Result": f"{1000 * latency:.1f} ms"})
    many = study.cohort.baseline[np.arange(1_000_000) % len(study.ids)]
    tracemalloc.start()
    result = sum(values.nbytes for values in refine_py.refine_predict(model, many))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    memory = f"{peak / result:.2f} ({peak / 1e6:.0f} / {result / 1e6:.0f} MB)"
    rows.append({"Measure": f"A million rows, {shape}: peak / result", "Result": memory})
    print_table("Scoring from a loaded model", rows)


def interrupt_delay() -> float:
    code = (
        "from refine_py import refine_fit; from benchmarks.shapes import SHAPES;"
        "study = SHAPES['continuous x10'].study(); print(flush=True); refine_fit(study)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # A shell that runs this in the background would otherwise have it ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        time.sleep(4)
        process.send_signal(signal.SIGINT)
        return seconds(process.wait, 1)


def startup(rounds: Rounds) -> None:
    def python(*arguments: str, **env: str) -> Any:
        command = [sys.executable, *arguments]
        return subprocess.run(command, check=True, capture_output=True, env=os.environ | env)

    def compile_afresh() -> None:
        with tempfile.TemporaryDirectory() as cache:
            python(
                "-c",
                "from refine_py.api.functions import load_kernels; load_kernels()",
                NUMBA_CACHE_DIR=cache,
            )

    with tempfile.TemporaryDirectory() as out:
        times = {
            "`--help`": seconds(lambda: python("-m", "refine_py", "--help"), rounds.quick),
            "The demo, once compiled": seconds(
                lambda: python("-m", "refine_py", "demo", "--out", out), rounds.quick
            ),
            "First compilation, with imports": seconds(compile_afresh, rounds.quick),
            "Ctrl-C to exit, 37,000 subjects": statistics.median(
                interrupt_delay() for _ in range(rounds.quick)
            ),
        }
    print_table(
        "Start-up", [{"Measure": name, "Seconds": f"{it:.2f}"} for name, it in times.items()]
    )


def main() -> None:
    measures = (
        shapes,
        release,
        floor,
        two_threads,
        growth,
        many_items,
        scoring,
        startup,
        reading,
        r_package,
    )
    parts = {part.__name__: part for part in measures}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--slow-rounds", type=int, default=3)
    arguments = parser.parse_args()
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    print(*processor, f"{CORES} cores;", r_reference.versions())
    for name in arguments.parts or parts:
        parts[name](Rounds(arguments.rounds, arguments.slow_rounds))


if __name__ == "__main__":
    main()
