"""What the opt-in remedies gain: `nox -s studies -- options FOLDER`."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.known_truth import linear_cohort, nonlinear_cohort, true_reconstruction
from benchmarks.markdown import print_table
from benchmarks.public_studies import AS_SEEN, STUDIES, load_study, split
from refine_py import RefineWarning, Study, refine_fit, refine_fit_B, refine_predict
from refine_py.evaluation import Draw
from refine_py.evaluation.metrics import mean_r2
from refine_py.evaluation.own_methods import carry_forward, ridge_regression

SPLITS = 30
RECONSTRUCTIONS = ("ols", "ridge", "aligned", "pooled")
VARIANTS: dict[str, dict[str, str]] = {
    "reference": {},
    "refit": {"decoder": "refit"},
    "linear": {"learner": "linear"},
    "aligned": {"reconstruction": "aligned"},
    "pooled": {"reconstruction": "pooled"},
    "blend": {"learner": "blend"},
    "blend + aligned": {"learner": "blend", "reconstruction": "aligned"},
}


def one_split(study: Study, seed: int) -> dict[str, float]:
    """Mean held-out R2 by method."""
    training, new, tests = split(study, seed)

    def score(forecasts: list[Any]) -> float:
        return float(
            np.mean(
                [mean_r2(it.values, f[it.rows]) for it, f in zip(tests, forecasts, strict=True)]
            )
        )

    draw, scores = Draw(training.cohort, new, seed), {}
    for label, method in (("carry-forward", carry_forward), ("ridge", ridge_regression)):
        scores[label] = score([forecast.prediction for forecast in method(draw)])
    for label, options in VARIANTS.items():
        scores[label] = score(
            refine_predict(refine_fit(training, seed=seed, **AS_SEEN | options), new)
        )
    return scores


def forecasts(studies: dict[str, Study]) -> None:
    accuracy = {}
    for name, study in studies.items():
        scores = [one_split(study, seed) for seed in range(SPLITS)]
        accuracy[name] = {label: np.mean([it[label] for it in scores]) for label in scores[0]}

    def gain(label: str) -> float:
        return float(np.mean([it[label] - it["reference"] for it in accuracy.values()]))

    rows = [
        {"Method": label}
        | {name: f"{scores[label]:.3f}" for name, scores in accuracy.items()}
        | {"Mean gain": f"{gain(label):+z.3f}"}
        for label in next(iter(accuracy.values()))
    ]
    print_table(f"Held-out R2 over {SPLITS} splits", rows)


def agreement(studies: dict[str, Study]) -> None:
    def span(values: Any, form: str) -> str:
        return f"{values.min():{form}} to {values.max():{form}}"

    rows = []
    for name, study in studies.items():
        row = {"Study": name}
        for method in RECONSTRUCTIONS:
            summary = refine_fit(study, learner="linear", reconstruction=method).summary()
            row[method] = span(summary["split_half"], "z.2f")
            if method in ("aligned", "pooled"):
                row[method] += f" (prior {span(summary['prior_share'], '.0%')})"
        rows.append(row)
    print_table("Split-half agreement, least to most over the visits", rows)


def recovery() -> None:
    items, rng = 8, np.random.default_rng(0)
    truth = np.linalg.inv(true_reconstruction(items))
    effects = np.abs(truth - np.diag(np.diagonal(truth))) > 0.3
    rows = []
    for subjects in (60, 150, 500, 2000, 10000):
        cohorts = [linear_cohort(rng, subjects, items, visits=3) for _ in range(60)]
        row: dict[str, object] = {"Subjects": f"{subjects:,}"}
        for method in RECONSTRUCTIONS:
            betas = np.array(
                [refine_fit_B(*it, reconstruction=method).beta_list[0] for it in cohorts]
            )
            error = np.median(np.linalg.norm(betas - truth, axis=(1, 2))) / np.linalg.norm(truth)
            row[method] = f"{error:.2f} ({np.median(betas[:, effects] / truth[effects]):.0%})"
        rows.append(row)
    print_table("Relative error of beta (and the share of the cross-item effects recovered)", rows)


def verdicts() -> None:
    rng, rows = np.random.default_rng(0), []
    truth = np.linalg.inv(true_reconstruction(6))
    found: dict[tuple[str, str], list[float]] = {}
    for method in ("ols", "aligned"):
        for subjects in [60, 150, 400, 1500] * 25:
            Y0, followups = linear_cohort(rng, subjects, 6)
            for shuffled in (False, True):
                if shuffled:
                    followups[0]["idx0"] = rng.permutation(subjects)
                model = refine_fit(Y0, followups, learner="linear", reconstruction=method)
                it = model.uncertainty(200)["1"]
                key = f"{method}, shuffled" if shuffled else method, it.verdict
                found.setdefault(key, []).append(np.mean((it.lower <= truth) & (truth <= it.upper)))
    for (label, verdict), shares in sorted(found.items()):
        coverage = "-" if "shuffled" in label else f"{np.mean(shares):.1%}"
        rows.append(
            {"Fit": label, "Verdict": verdict, "Cohorts": len(shares), "Coverage": coverage}
        )
    print_table("Verdicts, and how often 95% intervals hold the true beta", rows)


def nonlinearity() -> None:
    scores: dict[str, list[float]] = {"forest": [], "blend": [], "linear": []}
    for seed in range(10):
        rng = np.random.default_rng(seed)
        (X, Y), (new, truth) = nonlinear_cohort(rng, 600), nonlinear_cohort(rng, 2000)
        for learner, results in scores.items():
            model = refine_fit(X, [{"Yt": Y, "idx0": np.arange(600)}], learner=learner, seed=seed)
            results.append(mean_r2(truth, refine_predict(model, new)[0]))
    row = {learner: f"{np.mean(results):.3f}" for learner, results in scores.items()}
    print_table("Held-out R2 on a strongly nonlinear course", [row])


def main(folder: str) -> None:
    warnings.simplefilter("ignore", RefineWarning)
    studies = {name: load_study(Path(folder), name) for name in STUDIES}
    agreement(studies)
    recovery()
    nonlinearity()
    verdicts()
    forecasts(studies)


if __name__ == "__main__":
    main(*sys.argv[1:])
