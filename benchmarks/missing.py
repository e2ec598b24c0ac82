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
from benchmarks.public_studies import AS_SEEN, STUDIES, load_study
from benchmarks.simulations import course, fit, leaky_trial, long, on_fresh, ratings, with_blanks

REMOVALS, TRIALS, SHARE = 4, 200, 0.1
WAYS = "drop", "impute", "use"


def _repeated(job, count, *arguments):
    def quietly(seed):
        with warnings.catch_warnings(action="ignore", category=rp.RefineWarning):
            return job(np.random.default_rng(seed), *arguments)

    return np.array(Parallel(-1)(delayed(quietly)(seed) for seed in range(count)), dtype=float)


def over_real_answers(table, reading, folds):
    """The items' mean R² on fresh subjects, and as stated. With no forecast, the mean stands in."""
    errors, stated, items = [], [], reading["items"]
    for fold in set(folds):
        training, fresh = table[folds != fold], table[folds == fold]
        study = rp.read_study(training, **reading, accept="rare-levels,small-visits,few-subjects")
        model = rp.refine_fit(study, ntree=300, seed=1, n_jobs=1, **AS_SEEN)
        given = fresh.set_index(["visit", "id"])[items]
        forecasts = model.predict(fresh).set_index(["visit", "id"])[items].reindex(given.index)
        means = training.groupby("visit")[items].mean().reindex(given.index, level=0)
        is_forecast = given.index.get_level_values("visit").astype(str).isin(model.visits)
        errors.append(((given - forecasts.fillna(means)) ** 2)[is_forecast])
        stated += [model.accuracy()["r2"].mean()] if study.cohort.uses_blanks else []
    variances = table.groupby("visit")[items].var()
    return 1 - (pd.concat(errors).groupby("visit").mean() / variances).mean(axis=None), stated


def _one_removal(rng, table, reading, share, worst):
    table, ids = (
        with_blanks(rng, table, reading["items"], share, worst),
        pd.factorize(table["id"])[0],
    )
    folds, found = (rng.permutation(ids.max() + 1) % 4)[ids], []
    for way in WAYS:
        try:
            fresh, stated = over_real_answers(table, reading | {"incomplete": way}, folds)
        except rp.InputError:
            fresh = np.nan
        found.append(fresh)
    return [*found, np.mean(stated)]


def on_public_studies(folder: Path) -> None:
    rows = []
    for name in STUDIES:
        layout, table = load_study(folder, name).recipe.spec, pd.read_csv(folder / f"{name}.csv")
        reading = {"id": "id", "visit": "visit", "items": list(layout.items)}
        reading["covariates"] = list(layout.covariates)
        for share, worst in ((0.1, False), (0.2, True)):
            found = pd.DataFrame(_repeated(_one_removal, REMOVALS, table, reading, share, worst))
            cells = (f"{it:.3f}".replace("nan", "no fit") for it in found.mean())
            row = {
                "Study": name,
                "Removed": f"{share:.0%}, {'worst off' if worst else 'at random'}",
            }
            rows.append(row | dict(zip([*WAYS, "use, as stated"], cells, strict=True)))
    print_table("R² over all real answers of fresh subjects", rows)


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
    options = {"treatment": "arm", "dropout": dropout, "n_jobs": 1}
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
