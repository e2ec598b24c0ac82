"""What the opt-in remedies gain: `nox -s studies -- options FOLDER`."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.known_truth import linear_cohort, nonlinear_cohort, true_reconstruction
from benchmarks.markdown import print_table
from benchmarks.public_studies import STUDIES, load_study
from refine_py import RefineWarning, Study, Total, refine_fit, refine_fit_B, refine_predict
from refine_py.core.totals import with_totals
from refine_py.evaluation import Draw
from refine_py.evaluation.metrics import mean_r2
from refine_py.evaluation.own_methods import carry_forward, ridge_regression
from refine_py.tables.study import prepare

SPLITS, HELD_OUT = 30, 0.25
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
TOTALS = {"pospsy_cesd": Total("cesd*", "cesd04,cesd08,cesd12,cesd16"), "sai": Total(
    "*", "calm,secure,at.ease,rested,comfortable,confident,relaxed,content,joyful,pleasant"
), "etip_pgwbi": Total()}  # fmt: skip


def within_intervals(model: Any, tests: list[Any], forecasts: list[Any]) -> Any:
    covered = []
    for test, forecast, width in zip(
        tests, forecasts, model.interval_half_widths(0.9), strict=True
    ):
        truth, guess = (
            with_totals(it, test.items, model.scores) for it in (test.values, forecast[test.rows])
        )
        covered.append(np.abs(truth - guess) <= width)
    return np.vstack(covered)


def one_split(study: Study, name: str, seed: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Mean held-out R2 by method, and whether each held-out answer fell in its 90% interval."""
    order = np.random.default_rng(seed).permutation(study.subjects)
    held, drawn = np.split(order, [round(HELD_OUT * len(order))])
    training = prepare(study.records, "drop", "drop", drawn)
    new = training.recipe.encode(study.records, impute=False)
    usable = np.isin(np.arange(len(new)), held) & ~np.isnan(new).any(axis=1)
    tests = [
        it.subset(usable[it.rows] & ~np.isnan(it.values).any(axis=1)) for it in study.records.visits
    ]
    new = np.nan_to_num(new)

    def score(forecasts: list[Any]) -> float:
        return float(
            np.mean(
                [mean_r2(it.values, f[it.rows]) for it, f in zip(tests, forecasts, strict=True)]
            )
        )

    draw, scores, covered = Draw(training.cohort, new, seed), {}, {}
    for label, method in (("carry-forward", carry_forward), ("ridge", ridge_regression)):
        scores[label] = score([forecast.prediction for forecast in method(draw)])
    totals = {"total": TOTALS[name]} if name in TOTALS else None
    for label, options in VARIANTS.items():
        model = refine_fit(training, seed=seed, totals=totals, **options)
        forecasts = refine_predict(model, new)
        scores[label] = score(forecasts)
        if label in ("reference", "blend"):
            covered[label] = within_intervals(model, tests, forecasts)
    return scores, covered


def forecasts(studies: dict[str, Study]) -> None:
    accuracy, coverage = {}, []
    for name, study in studies.items():
        scores, covered = zip(
            *(one_split(study, name, seed) for seed in range(SPLITS)), strict=True
        )
        accuracy[name] = {label: np.mean([it[label] for it in scores]) for label in scores[0]}
        row = {"Study": name}
        for label in covered[0]:
            shares = np.vstack([it[label] for it in covered]).mean(axis=0)
            row[f"Items, {label}"] = f"{shares[: len(study.items)].mean():.1%}"
            row[f"Total, {label}"] = f"{shares[-1]:.1%}" if name in TOTALS else "-"
        coverage.append(row)

    def gain(label: str) -> float:
        return float(np.mean([it[label] - it["reference"] for it in accuracy.values()]))

    rows = [
        {"Method": label}
        | {name: f"{scores[label]:.3f}" for name, scores in accuracy.items()}
        | {"Mean gain": f"{gain(label):+z.3f}"}
        for label in next(iter(accuracy.values()))
    ]
    print_table(f"Held-out R2 over {SPLITS} splits", rows)
    print_table("Held-out coverage of 90% intervals", coverage)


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
