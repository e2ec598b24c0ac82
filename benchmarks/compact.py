"""The compact learner's accuracy, and what it reveals: `nox -s studies -- compact FOLDER`."""

from __future__ import annotations

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import refine_py as rp
from benchmarks import differencing
from benchmarks.known_truth import nonlinear_cohort
from benchmarks.markdown import print_table
from benchmarks.privacy import share_read_back
from benchmarks.public_studies import AS_SEEN, STUDIES, load_study, split
from refine_py.evaluation.metrics import mean_r2

SPLITS, TREES = 10, 300
LEARNERS = ("forest", "blend", "compact")


def one_split(study: rp.Study, seed: int, learner: str) -> tuple[float, float]:
    """Held-out R2, and the AUC of telling participants from others by their mean squared error."""
    training, new, tests = split(study, seed)
    forecasts = rp.refine_predict(
        rp.refine_fit(training, learner=learner, ntree=TREES, seed=seed, **AS_SEEN), new
    )
    errors: Any = np.full((len(tests), len(new)), np.nan)
    for row, test, seen, forecast in zip(
        errors, tests, training.cohort.visits, forecasts, strict=True
    ):
        for rows, values in ((test.rows, test.values), (training.subjects[seen.rows], seen.values)):
            row[rows] = (
                ((values - forecast[rows]) / seen.values.std(axis=0).clip(1e-9)) ** 2
            ).mean(axis=1)
    followed = np.flatnonzero(~np.isnan(errors).all(axis=0))
    auc = roc_auc_score(
        np.isin(followed, training.subjects), -np.nanmean(errors[:, followed], axis=0)
    )
    return float(
        np.mean([mean_r2(it.values, f[it.rows]) for it, f in zip(tests, forecasts, strict=True)])
    ), auc


def read_back(study: rp.Study, learner: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        rp.refine_fit(study, learner=learner, ntree=20, seed=1).save(Path(folder, "model"))
        return share_read_back(Path(folder, "model"), study)


def main(folder: Path) -> None:
    rows = []
    for name in STUDIES:
        study = load_study(folder, name)
        found = {
            it: np.mean([one_split(study, k, it) for k in range(SPLITS)], axis=0) for it in LEARNERS
        }
        rows.append(
            {"Study": name}
            | {
                f"R², less the {it}'s": f"{found['compact'][0] - found[it][0]:+.3f}"
                for it in LEARNERS[:2]
            }
            | {f"AUC, {it}": f"{found[it][1]:.3f}" for it in LEARNERS[::2]}
            | {f"Read back, {it}": f"{read_back(study, it):.0%}" for it in LEARNERS[::2]}
        )
    print_table(f"Over {SPLITS} splits", rows)
    sources = {
        "Shareable files": differencing.published,
        "Exact table of means": differencing.exact,
    }
    attacks = {name: differencing.attack(120, 40, TREES, files) for name, files in sources.items()}
    print_table(
        "The best correlation with one more person's answers",
        [
            {"Person": kind} | {name: f"{it[kind][0]:.2f}" for name, it in attacks.items()}
            for kind in differencing.PEOPLE
        ],
    )
    scores: dict[str, list[float]] = {"linear": [], "forest": [], "compact": []}
    for seed in range(SPLITS):
        rng = np.random.default_rng(seed)
        (X, Y), (new, truth) = nonlinear_cohort(rng, 600), nonlinear_cohort(rng, 2000)
        for learner, results in scores.items():
            model = rp.refine_fit(
                X, [{"Yt": Y, "idx0": np.arange(600)}], learner=learner, seed=seed
            )
            results.append(mean_r2(truth, rp.refine_predict(model, new)[0]))
    print_table(
        "Held-out R2 on a strongly nonlinear course",
        [{k: f"{np.mean(it):.3f}" for k, it in scores.items()}],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", rp.RefineWarning)
    main(Path(sys.argv[1]))
