"""Intervals, events, updating and arms, measured: `nox -s studies -- clinic FOLDER`."""

from __future__ import annotations

import itertools
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from quantile_forest import RandomForestQuantileRegressor
from sklearn.linear_model import LogisticRegression

import refine_py as rp
from benchmarks.known_truth import trial
from benchmarks.markdown import print_table
from benchmarks.public_studies import AS_SEEN, STUDIES, TOTALS, load_study, split
from refine_py.core.forecasting.forecasts import forecast_visits
from refine_py.core.totals import with_totals
from refine_py.evaluation.metrics import mean_r2

SPLITS, TREES, LEVEL = 8, 300, 0.9
EVENTS = {
    "pospsy_cesd": {"low": "total < 26", "fall": "total <= 85%"},
    "etip_pgwbi": {"low": "total < 70", "fall": "total <= 85%"},
    "sai": {"low": "total < 32", "fall": "total <= 85%"},
}


def interval_score(answers: Any, lower: Any, upper: Any) -> Any:
    return (
        upper
        - lower
        + 2 / (1 - LEVEL) * (np.maximum(lower - answers, 0) + np.maximum(answers - upper, 0))
    )


def one_split(study: rp.Study, name: str, seed: int) -> tuple[list[Any], list[Any], list[float]]:
    """A row for each held-out answer, one for each held-out event, and each visit's gain in R2."""
    training, new, tests = split(study, seed)
    totals = {"total": TOTALS[name]} if name in TOTALS else None
    options = {"learner": "blend", "totals": totals, "events": EVENTS.get(name)} | AS_SEEN
    model = rp.refine_fit(training, seed=seed, ntree=TREES, **options)
    later = [np.full((len(new), len(test.items)), np.nan) for test in tests]
    for table, test in zip(later, tests, strict=True):
        table[test.rows] = test.values
    known = model._model, new, rp.refine_predict(model, new), LEVEL
    answers, events, gains = [], [], []
    visits = zip(
        tests,
        training.cohort.visits,
        forecast_visits(*known),
        forecast_visits(*known, later),
        strict=True,
    )
    for number, (test, seen, plain, updated) in enumerate(visits):
        rows, items = test.rows, len(test.items)
        truth, taught = (
            with_totals(it.values, it.items, model._model.totals) for it in (test, seen)
        )
        forest = RandomForestQuantileRegressor(
            TREES, min_samples_leaf=5, max_features="sqrt", max_samples_leaf=None, random_state=seed
        )
        X = training.cohort.baseline[seen.rows]
        # The items share a forest, as in REFINE, and a total has its own.
        theirs = np.hstack(
            [
                forest.fit(X, np.squeeze(part))
                .predict(new[rows], [0.05, 0.95])
                .reshape(len(rows), -1, 2)
                for part in np.hsplit(taught, [items])
                if part.size
            ]
        )
        size = taught.std(axis=0).clip(1e-9)
        columns = {
            "total": np.broadcast_to(np.arange(truth.shape[1]) >= items, truth.shape),
            "third": plain.forecast[rows].argsort(axis=0).argsort(axis=0) * 3 // len(rows),
            "score": interval_score(truth, plain.lower[rows], plain.upper[rows]) / size,
            "theirs": interval_score(truth, theirs[..., 0], theirs[..., 1]) / size,
            "was updated": np.broadcast_to(updated.source[rows, None] >= 0, truth.shape),
        }
        for label, it in (("covered", plain), ("covered after", updated)):
            columns[label] = (it.lower[rows] <= truth + 1e-9) & (truth - 1e-9 <= it.upper[rows])
        answers.append(pd.DataFrame({label: it.ravel() for label, it in columns.items()}))
        if (moved := updated.source[rows] >= 0).sum() >= 10:
            after, before = (
                mean_r2(test.values[moved], it.forecast[rows][moved, :items])
                for it in (updated, plain)
            )
            gains.append(after - before)
        start = model._model.at_baseline(model._model.visits[number], X)[:, -1]
        for event in model._model.events:
            taught_events = event.happened(taught[:, -1], start, 1e-9)
            logistic = np.full(len(rows), taught_events.mean())
            if taught_events.std():
                fitted = LogisticRegression(C=1e6, max_iter=1000).fit(start[:, None], taught_events)
                logistic = fitted.predict_proba(plain.baseline[rows, -1:])[:, 1]
            happened = event.happened(truth[:, -1], plain.baseline[rows, -1], 1e-9)
            found = {
                "happened": happened,
                "ours": plain.chances[event.name][rows],
                "logistic": logistic,
            }
            events.append(pd.DataFrame(found).assign(event=str(event)))
    return answers, events, gains


def on_studies(folder: Path) -> None:
    intervals, chances, updates = [], [], []
    for name in STUDIES:
        study = load_study(folder, name)
        answers, events, gains = (
            list(itertools.chain(*it))
            for it in zip(*(one_split(study, name, k) for k in range(SPLITS)), strict=True)
        )
        table = pd.concat(answers)
        for is_total, rows in table.groupby("total"):
            thirds = " / ".join(f"{it:.1%}" for it in rows.groupby("third")["covered"].mean())
            ratio = rows["score"].mean() / rows["theirs"].mean()
            of = "total" if is_total else "items"
            intervals.append(
                {
                    "Study": name,
                    "Of": of,
                    "Coverage by third": thirds,
                    "Score / quantile-forest's": f"{ratio:.2f}",
                }
            )
        coverage = table[table["was updated"]].groupby("total")["covered after"].mean()
        updates.append(
            {
                "Study": name,
                "Gain in R²": f"{np.mean(gains):+.3f}",
                "Coverage, items / total": " / ".join(map("{:.1%}".format, coverage)),
            }
        )
        for event, rows in pd.concat(events).groupby("event") if events else ():
            ours, logistic = (
                np.mean((rows[it] - rows["happened"]) ** 2) for it in ("ours", "logistic")
            )
            chances.append(
                {
                    "Study": name,
                    "Event": event,
                    "Observed": f"{rows['happened'].mean():.1%}",
                    "Mean probability": f"{rows['ours'].mean():.1%}",
                    "Brier": f"{ours:.4f}",
                    "Logistic's": f"{logistic:.4f}",
                }
            )
    print_table("90% intervals", intervals)
    print_table("Events", chances)
    print_table("Updating", updates)


def arms() -> None:
    rows, rng = [], np.random.default_rng(0)
    for subjects, shares in ((300, [0.5, 0.5]), (60, [0.5, 0.5]), (300, [0.6, 0.3, 0.1])):
        found = []
        for _ in range(1000):
            data, truth = trial(rng, subjects, shares)
            model = rp.refine_fit(**data, learner="linear", treatment="arm", totals={"total": "q*"})
            effect = model.treatment_effects().query("item == 'total'").iloc[-1]
            Y0, total = data["Y0"], data["followups"][0]["Yt"].sum(axis=1)
            design = np.column_stack(
                [
                    np.ones(subjects),
                    Y0.filter(like="q").sum(axis=1),
                    np.eye(len(shares))[Y0["arm"], 1:],
                ]
            )
            ancova = np.linalg.lstsq(design, total)[0][-1]
            found.append([effect["effect"], ancova, effect["lower"] <= truth <= effect["upper"]])
        ours, ancova, covered = np.mean(found, axis=0)
        rows.append(
            {
                "Subjects": subjects,
                "Arms": len(shares),
                "True effect": f"{truth:.2f}",
                "Ours": f"{ours:.2f}",
                "ANCOVA's": f"{ancova:.2f}",
                "Coverage": f"{covered:.1%}",
            }
        )
    print_table("The last arm's effect on a total, over 1,000 trials", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rp.RefineWarning)
    on_studies(Path(sys.argv[1]))
    arms()
