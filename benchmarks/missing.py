"""Blank answers and dropout: `nox -s studies -- missing FOLDER`."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import refine_py as rp
from benchmarks.markdown import print_table
from benchmarks.public_studies import load_study
from benchmarks.simulations import course, fit, leaky_trial, long, on_fresh, ratings, with_blanks

SPLITS, TRIALS, SHARE = 10, 200, 0.1
WAYS = "drop", "impute", "use"


def _repeated(job, count, *arguments):
    def quietly(seed):
        with warnings.catch_warnings(action="ignore", category=rp.RefineWarning):
            return job(np.random.default_rng(seed), *arguments)

    return np.array(Parallel(-1)(delayed(quietly)(seed) for seed in range(count)), dtype=float)


def over_real_answers(model, training, fresh):
    """The mean R² of the items. Whoever gets no forecast is given the training mean."""
    given = fresh.astype({"id": str, "visit": str}).set_index(["visit", "id"])[model.items]
    forecasts = model.predict(fresh).set_index(["visit", "id"])[model.items].reindex(given.index)
    means, scores = training.groupby(training["visit"].astype(str))[model.items].mean(), []
    for visit in model.visits:
        errors = given.loc[visit] - forecasts.loc[visit].fillna(means.loc[visit])
        scores.append(1 - (errors**2).mean() / given.loc[visit].var(ddof=0))
    return np.nanmean(scores)


def _one_split(rng, table, reading, worst):
    table = with_blanks(rng, table, reading["items"], SHARE, worst)
    ids = rng.permutation(table["id"].unique())
    held, found = table["id"].isin(ids[: len(ids) // 4]), []
    for way in WAYS:
        try:
            study = rp.read_study(table[~held], incomplete=way, **reading)
            model = rp.refine_fit(study, ntree=300, seed=1, n_jobs=1, intercept="restore")
            found.append(over_real_answers(model, table[~held], table[held]))
        except rp.InputError:
            found.append(np.nan)
    return [*found, model.accuracy()["r2"].mean()]


def on_public_studies(folder: Path) -> None:
    rows = []
    for name in ("pospsy_cesd", "etip_pgwbi", "tereco", "sai"):
        layout, table = load_study(folder, name).recipe.layout, pd.read_csv(folder / f"{name}.csv")
        reading = {"id": "id", "visit": "visit", "items": list(layout.items)}
        reading["covariates"] = list(layout.covariates)
        for worst in (False, True):
            found = np.nanmean(_repeated(_one_split, SPLITS, table, reading, worst), axis=0)
            cells = dict(zip([*WAYS, "use, as stated"], map("{:.2f}".format, found), strict=True))
            rows.append({"Study": name, "Blanks": "Worst off" if worst else "Random"} | cells)
    print_table(f"R² over all real answers of fresh subjects, {SHARE:.0%} removed", rows)


def _one_cohort(rng, subjects):
    def cohort(count):
        return long(*ratings(course(rng, count, items=8, visits=3, lasting=0.8)))

    items = [f"q{it}" for it in range(8)]
    model = fit(with_blanks(rng, cohort(subjects), items, SHARE), incomplete="use", learner="blend")
    fresh, found = cohort(2000), [model.accuracy()["r2"]["2"][items].mean()]
    found.append(on_fresh(model, with_blanks(rng, fresh, items, SHARE))["r2"][items].mean())
    for visit, count in ((0, 0), (0, 2), (0, 4), (0, 7), (1, 0), (1, 4), (1, 7)):
        table = fresh.copy()
        table.loc[table["visit"] == visit, items[:count]] = np.nan
        found += list(on_fresh(model, table, update=visit > 0).loc["sum", ["r2", "coverage"]])
    return found


def with_more_blanks() -> None:
    rows = []
    for subjects in (100, 500):
        found = _repeated(_one_cohort, 20, subjects).mean(axis=0)
        cells = [f"{found[0]:.2f} / {found[1]:.2f}"]
        cells += ["{:.2f}, {:.0%}".format(*it) for it in found[2:].reshape(-1, 2)]
        names = ["Stated / fresh", *(f"{it} blank" for it in (0, 2, 4, 7))]
        names += [f"Update, {it} blank" for it in (0, 4, 7)]
        rows.append({"Subjects": subjects} | dict(zip(names, cells, strict=True)))
    print_table("The total's R², and the coverage of its 90% intervals, with 8 items", rows)


def one_trial(rng, subjects, leaving, bent, dropout):
    """At the last visit: the total's bias in SDs, R² and coverage; and the same of the effect."""
    came, _ = leaky_trial(rng, subjects, leaving, bent)
    options = {"treatment": "arm", "dropout": dropout, "learner": "blend", "n_jobs": 1}
    model, fresh = fit(came, "arm", **options), leaky_trial(rng, 1000, leaving, bent)[1]
    scores, effect = on_fresh(model, fresh).loc["sum"], model.treatment_effects().iloc[-1]
    spread = fresh[fresh["visit"] == 3].filter(regex="^q").sum(axis=1).std()
    of_effect = effect["effect"] / -3, effect["lower"] < -3 < effect["upper"]
    return scores["bias"] / spread, scores["r2"], scores["coverage"], *of_effect


def after_dropout(trials: int = TRIALS) -> None:
    rows, forms = [], ("{:+.2f}", "{:.2f}", "{:.0%}", "{:.0%}", "{:.0%}")
    names = "Bias (SD)", "R²", "90% coverage", "Effect found", "Its 95% coverage"
    for case in (
        (100, "worst", False),
        (400, "worst", False),
        (400, "random", False),
        (400, "random", True),
    ):
        for dropout in ("ignore", "adjust"):
            found = _repeated(one_trial, trials, *case, dropout).mean(axis=0)
            row = {
                "Subjects": case[0],
                "Who leaves": case[1] + ", nonlinear" * case[2],
                "dropout": dropout,
            }
            rows.append(row | dict(zip(names, map(str.format, forms, found), strict=True)))
    print_table(f"For all who started, over {trials} trials", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rp.RefineWarning)
    on_public_studies(Path(sys.argv[1]))
    with_more_blanks()
    after_dropout()
