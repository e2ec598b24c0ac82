"""Which effects are found, and how many are false: `nox -s studies -- drivers FOLDER`."""

from __future__ import annotations

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV

import refine_py as rp
from benchmarks.markdown import print_table
from benchmarks.public_studies import load_study
from benchmarks.simulations import course, fit, long, named_drivers, ratings, sparse_course
from refine_py.tables.study import prepare

STUDIES, SHUFFLES, SPLITS = 50, 1000, 50


def found_and_false() -> None:
    rows, rng = [], np.random.default_rng(0)
    for bent, subjects in (
        (False, 100),
        (False, 200),
        (False, 450),
        (False, 2000),
        (True, 450),
        (True, 2000),
    ):
        scores = []
        for _ in range(STUDIES):
            before, after, truth = sparse_course(rng, subjects, bent=bent)
            model, others = fit(long(before, after), learner="linear"), ~np.eye(10, dtype=bool)
            lasso = [LassoCV(cv=5).fit(before, it).coef_ != 0 for it in after.T]
            beta = model.uncertainty(200)["1"].supported
            named = named_drivers(model), beta & others, np.transpose(lasso) & others
            scores.append(
                [[it[truth != 0].mean(), it[truth == 0].sum() / max(it.sum(), 1)] for it in named]
            )
        cells = ("{:.0%} / {:.0%}".format(*it) for it in np.mean(scores, axis=0))
        row = {"Course": "Nonlinear" if bent else "Linear", "Subjects": f"{subjects:,}"}
        rows.append(row | dict(zip(("Drivers", "Beta", "Lasso"), cells, strict=True)))
    print_table(f"Found / false, over {STUDIES} studies", rows)


def in_noise() -> None:
    rows, rng = [], np.random.default_rng(0)
    kinds = {"Measures": lambda it: it, "Ratings, nine tenths 0": lambda it: ratings(it - 2.3)}
    for name, answered in kinds.items():
        row = {"Answers": name}
        for subjects in (60, 450):
            tables = (long(*answered(course(rng, subjects, 10, 3, 0))) for _ in range(SHUFFLES))
            alarms = [fit(it, learner="linear").drivers()["supported"].any() for it in tables]
            row[f"{subjects} subjects"] = f"{np.mean(alarms):.1%}"
        rows.append(row)
    print_table(f"Studies of pure noise that name anything, of {SHUFFLES}", rows)


def signs_kept(study: rp.Study, splits: int) -> pd.Series:
    """For each effect found in a random half, whether the other half gives it the same sign."""
    rng, same = np.random.default_rng(0), []
    for _ in range(splits):
        parts = np.array_split(rng.permutation(study.subjects), 2)
        studies = (prepare(study.records, "drop", "drop", it) for it in parts)
        first, second = (rp.refine_fit(it, learner="linear").drivers() for it in studies)
        source, target = (first.index.get_level_values(it) for it in ("source", "target"))
        found = first["effect"][first["supported"] & (source != target) & source.isin(study.items)]
        same.append((found * second["effect"].reindex(found.index)).dropna() > 0)
    return pd.concat(same)


def halves(folder: Path) -> None:
    kept = signs_kept(load_study(folder, "sai"), SPLITS)
    print(f"\nsai: {len(kept) / SPLITS:.1f} effects in a half; {kept.mean():.1%} keep their sign")


def explaining() -> None:
    table = rp.simulate_study(3697, 16, 5)
    study = rp.read_study(table, id="id", visit="week", items="item*", covariates="age,sex")
    model, times = rp.refine_fit(study, seed=1), []
    model.explain(study.Y0[:1])
    for step, data in (
        (model.predict, study),
        (model.explain, study),
        (model.explain, study.Y0[:1]),
    ):
        start = time.perf_counter()
        step(data)
        times.append(time.perf_counter() - start)
    print(f"\nExplaining a cohort: {times[1] / times[0]:.0f} times predict ({times[1]:.1f} s)")
    print(f"One patient: {times[2]:.2f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rp.RefineWarning)
    explaining()
    halves(Path(sys.argv[1]))
    in_noise()
    found_and_false()
