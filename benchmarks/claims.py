"""The paper's evaluation on the public studies: `nox -s studies -- claims FOLDER OUT`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.markdown import print_table
from benchmarks.public_studies import STUDIES, load_study
from refine_py import evaluate
from refine_py.report import plot_evaluation

# With one seed, the slow methods' draws are the first of the quick methods' draws.
RUNS = {
    "quick": ("refine,refine-refit,refine-linear,refine-blend,ridge,carry-forward", 100),
    "slow": ("xgboost,gpboost,mgcv,aicnn", 5),
}
PICTURED = "pospsy_cesd"


def main(folder: str, out: str) -> None:
    rows = []
    for name in STUDIES:
        study = load_study(Path(folder), name)
        quick, slow = (
            evaluate(study, methods, resamples=resamples, seed=1, out=Path(out, name, label))
            for label, (methods, resamples) in RUNS.items()
        )
        both = replace(
            quick,
            results=pd.concat([quick.results, slow.results], ignore_index=True),
            failures=pd.concat([quick.failures, slow.failures], ignore_index=True),
        )
        means, lower, upper = map(both.overview, ("mean", "difference_lower", "difference_upper"))
        for method, values in means.iterrows():
            row = {"Study": name, "Method": method}
            for metric, value in values.drop("seconds").items():
                mark = (
                    "↑"
                    if lower.loc[method, metric] > 0
                    else "↓"
                    if upper.loc[method, metric] < 0
                    else ""
                )
                row[metric] = f"{value:z.2f} {mark}".strip()
            rows.append(row | {"Failed": both.failure_counts()[method]})
        if name == PICTURED:
            figure = Figure((11, 9.5), layout="constrained")
            plot_evaluation(both, figure=figure)
            figure.savefig(Path(out, "evaluation.png"), dpi=90)
    print_table(
        "Means over resamples and visits; arrows mark a paired difference from REFINE", rows
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
