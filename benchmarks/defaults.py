"""The default corrections and refusals, where the truth is known: `nox -s studies -- defaults`."""

from __future__ import annotations

import itertools
import warnings
from collections import Counter

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit

import refine_py as rp
from benchmarks.markdown import print_table
from benchmarks.simulations import course, long, ratings
from refine_py.core.forecasting.fingerprints import recognised
from refine_py.inputs.patients import read_patients
from refine_py.inputs.studies import study_and_suspects
from refine_py.tables.arguments import SUSPECTS

READING = {"id": "id", "visit": "visit", "items": "q*"}
# The log-odds of leaving, for each standard deviation of the last total.
DROPOUT = {"at random": 0.0, "mild": 0.4, "moderate": 0.8, "strong": 1.6}


def repeated(job, count, *arguments, n_jobs=-1):
    def quietly(seed):
        with warnings.catch_warnings(action="ignore", category=rp.RefineWarning):
            return job(np.random.default_rng(seed), *arguments)

    return Parallel(n_jobs)(delayed(quietly)(seed) for seed in range(count))


def thinned(rng, answers, strength, first=1):
    """The table of those seen. About a fifth leave after each visit from the `first` on."""
    totals = answers.sum(axis=2)
    risk = expit(-1.4 + strength * (totals - totals.mean()) / totals.std())
    gone = np.zeros(totals.shape, dtype=bool)
    gone[first + 1 :] = np.logical_or.accumulate(rng.random(risk.shape)[first:-1] < risk[first:-1])
    return long(*answers)[~gone.ravel()]


def dropout_bias(rng, subjects, strength, dropout="auto"):
    """The last total's bias among all who started, in SDs, and whether the fit was adjusted."""
    items, visits = rng.choice([3, 6, 12]), rng.choice([3, 4])
    answers = ratings(course(rng, subjects, items, visits, lasting=rng.uniform(0.6, 0.85)))
    table = thinned(rng, answers, strength, first=rng.integers(2))
    study = rp.read_study(table, **READING, accept="copies")
    model = rp.refine_fit(study, ntree=20, seed=1, n_jobs=1, dropout=dropout)
    forecasts, truth = rp.refine_predict(model, study)[-1].sum(axis=1), answers[-1].sum(axis=1)
    return (forecasts - truth).mean() / truth.std(), "adjust" in model.describe_options()


def after_dropout(studies=200):
    rows = []
    for subjects, (name, strength) in itertools.product((100, 300, 2000), DROPOUT.items()):
        auto, ignore = (
            np.mean(repeated(dropout_bias, studies, subjects, strength, way), axis=0)
            for way in ("auto", "ignore")
        )
        row = {"Subjects": f"{subjects:,}", "Dropout": name, "Adjusted": f"{auto[1]:.0%}"}
        rows.append(row | {"Bias (SD)": f"{auto[0]:+z.3f}", "As in R": f"{ignore[0]:+z.3f}"})
    print_table(f"The mean bias of the last total, over {studies} studies", rows)


def _items(rng, kind, scores):
    low = rng.integers(2)
    centres = rng.normal(0, 0.5, scores.shape[-1])
    match kind:
        case "ratings":
            top = rng.choice([2, 3, 4, 6, 10])
            return low + np.round(top * (0.4 + (scores + centres) / 4)).clip(0, top)
        case "rare symptoms":
            top = rng.choice([3, 4, 6, 10])
            return low + np.round(top * (scores + 2 * centres - 1) / 3).clip(0, top)
        case "yes or no":
            return (scores + 2 * centres > 0.5) * 1.0
        case "bipolar ratings":
            top = rng.choice([2, 3])
            return np.round(top * (scores + centres + rng.uniform(0, 0.7)) / 2).clip(-top, top)
        case "0 to 100":
            step = rng.choice([1, 5, 10])
            return (np.round((rng.uniform(10, 70) + 22 * scores) / step) * step).clip(0, 100)
        case "counts":
            return rng.poisson(np.exp(rng.uniform(-1, 2) + centres + 0.9 * scores)) * 1.0
        case "laboratory values":
            sizes = rng.uniform(0, 5, len(centres)) + rng.uniform(0.4, 1.5) * scores
            return np.exp(sizes).round(rng.integers(3))
    return (rng.uniform(0, 6) + rng.uniform(1, 8) * scores).round(rng.integers(3))


KINDS = (
    "ratings", "rare symptoms", "yes or no", "bipolar ratings", "0 to 100", "counts",
    "laboratory values", "normal measures",
)  # fmt: skip


def clean_study(rng, kind):
    """Of any size, with people who improve, leave and skip questions."""
    subjects = int(np.exp(rng.uniform(np.log(60), np.log(2000))))
    items, visits = rng.choice([1, 2, 3, 5, 9, 14, 21]), rng.integers(2, 5)
    scores = course(rng, subjects, items, visits, lasting=rng.uniform(0.4, 0.9))
    scores[1:] -= rng.uniform(0, 1.5)
    answers = _items(rng, kind, scores)
    answers[rng.random(answers.shape) < rng.choice([0, 0, 0.02, 0.1])] = np.nan
    covariates = {
        "age": rng.normal(rng.uniform(30, 75), 12, subjects).clip(18, 102).round(),
        "crp": np.exp(rng.normal(1.5, 1.3, subjects)).round(rng.integers(2)),
        "episodes": rng.negative_binomial(1, 0.35, subjects),
        "sex": rng.choice(["f", "m"], subjects),
    }
    chosen = [name for name in covariates if rng.random() < 0.6]
    table = long(*answers, **covariates)
    stays = (rng.random(len(table)) > 0.15) | (table["visit"] == 0)
    return table[stays], READING | {"covariates": chosen}


def suspects_in(table, reading):
    """The names that the error would ask the user to accept."""
    text = study_and_suspects(table, reading, "drop")[1]
    return [name for name in SUSPECTS if f'accept="{name}"' in text]


def false_alarms(rng, kind):
    return suspects_in(*clean_study(rng, kind))


def planted_code(rng, kind):
    """Whether a code in 1 to 5 cells of one item is found."""
    table, reading = clean_study(rng, kind)
    low, high = np.nanmin(table.filter(like="q")), np.nanmax(table.filter(like="q"))
    codes = [code for code in (9, 99, 999, 9999, 99999) if code > 2 * high][:1]
    code = rng.choice([*codes, -99 if low > -40 else -999])
    table.loc[rng.choice(table.index, rng.integers(1, 6), replace=False), "q0"] = code
    return "far-values" in suspects_in(table, reading)


def refusals(studies=1000):
    rows = []
    for kind in KINDS:
        alarms = repeated(false_alarms, studies, kind)
        causes = Counter(itertools.chain(*alarms))
        rows.append(
            {
                "Items": kind,
                "Falsely refused": f"{np.mean([bool(found) for found in alarms]):.1%}",
                "For": ", ".join(f"{name} ({count})" for name, count in causes.most_common()),
                "Codes found": f"{np.mean(repeated(planted_code, studies // 4, kind)):.0%}",
            }
        )
    print_table(f"Refusals of {studies:,} clean studies of each kind", rows)


def recognition(rng, items, shared):
    """The shares that are left out: of `shared` training subjects, and of strangers."""
    answers = ratings(course(rng, 400, items, visits=3))
    model = rp.refine_fit(rp.read_study(long(*answers[:, :200]), **READING), ntree=2, n_jobs=1)
    # Both studies number their subjects from 0.
    answers[:, 200 : 200 + shared] = answers[:, :shared]
    patients = read_patients(long(*answers[:, 200:]), model._model, {}, later=True)
    found = recognised(model._model.extras.fingerprints, patients.hashes)
    return found[:shared].mean() if shared else np.nan, found[shared:].mean()


def own_subjects(studies=100):
    rows = []
    for items, shared in itertools.product((2, 4, 9), (0, 3, 100)):
        own, others = np.mean(repeated(recognition, studies, items, shared), axis=0)
        row = {"Items": items, "Of 200, in training": shared}
        rows.append(
            row
            | {
                "Of those, left out": f"{own:.1%}".replace("nan%", ""),
                "Of the others": f"{others:.2%}",
            }
        )
    print_table(f"Whom validate leaves out, over {studies} pairs of studies that reuse ids", rows)


if __name__ == "__main__":
    after_dropout()
    refusals()
    own_subjects()
