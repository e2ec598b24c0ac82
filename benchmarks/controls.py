"""Stated figures beside the truth, and sites: `nox -s studies -- controls FOLDER`."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import refine_py as rp
from benchmarks.markdown import print_table
from benchmarks.simulations import clinic_trial, course, fit, long, on_fresh, ratings
from refine_py.results.held_out_tables import ALL_ITEMS

STUDIES, FRESH = 200, 3000


def stated_and_true() -> None:
    rows, rng = [], np.random.default_rng(0)
    for name, subjects, lasting, arms in (
        ("Noise", 45, 0.0, 0),
        ("Noise, 8 idle arms", 56, 0.0, 8),
        ("Weak", 150, 0.3, 0),
        ("Strong", 45, 0.7, 0),
        ("Strong", 150, 0.7, 0),
    ):
        found = []
        for _ in range(STUDIES):
            taught, new = (
                long(*ratings(course(rng, it, lasting=lasting)), arm=np.arange(it) % max(arms, 1))
                for it in (subjects, FRESH)
            )
            options: dict[str, Any] = {"covariates": "arm", "treatment": "arm"} if arms else {}
            model = fit(taught, events={"low": "sum < 8"}, ntree=100, **options)
            own, fresh = model.accuracy().iloc[-1], on_fresh(model, new)
            auc, r2 = model.event_accuracy()["auc"].item(), fresh.r2["sum"]
            covered = own.r2_lower <= r2 <= own.r2_upper
            found.append(
                [own.r2, r2, auc, fresh.auc["low"], own.coverage, fresh.coverage["sum"], covered]
            )
        means = np.nanmean(found, axis=0)
        rows.append(
            {
                "Course": name,
                "Subjects": subjects,
                "R²": "{:z.2f} / {:z.2f}".format(*means[:2]),
                "AUC": "{:.2f} / {:.2f}".format(*means[2:4]),
                "Coverage": "{:.0%} / {:.0%}".format(*means[4:6]),
                "R²'s interval holds": f"{means[6]:.0%}",
            }
        )
    print_table(f"Stated / on fresh subjects, over {STUDIES} studies", rows)


def idle_clinics() -> None:
    rows, rng = [], np.random.default_rng(0)
    for sizes in ([20] * 10, [5, 8, 12, 20, 20, 30, 45, 9, 14, 60, 7, 25]):
        alarms = []
        for _ in range(2000):
            table = clinic_trial(rng, sizes)
            models = (
                fit(table, "arm", it, treatment="arm", learner="linear") for it in (None, "clinic")
            )
            effects = (it.treatment_effects().iloc[-1] for it in models)
            alarms.append([it.lower > 0 or it.upper < 0 for it in effects])
        plain, clustered = np.mean(alarms, axis=0)
        clinics = f"{len(sizes)}, of {'20' if len(set(sizes)) == 1 else '5 to 60'} patients"
        rows.append(
            {"Clinics": clinics, "Without site": f"{plain:.1%}", "With site": f"{clustered:.1%}"}
        )
    print_table("Trials that find an idle treatment of whole clinics, of 2,000", rows)


def hospitals(folder: Path) -> None:
    table, rng = pd.read_csv(folder / "tereco.csv"), np.random.default_rng(0)
    reading: dict[str, Any] = {"id": "id", "visit": "visit", "covariates": "male,age"}
    reading["items"] = "*,!group,!center,!severe"
    model = rp.refine_fit(rp.read_study(table, site="center", **reading), learner="blend", seed=1)
    print(model.summary()[["r2", "site_r2"]].round(2), "\n")
    rows = []
    for hospital in (2, 3):
        here = table["center"] == hospital
        model, found = (
            rp.refine_fit(rp.read_study(table[~here], **reading), learner="blend", seed=1),
            [],
        )
        for _ in range(30):
            local = table["id"].isin(rng.permutation(table["id"][here].unique())[:20])
            both = model, model.recalibrate(table[local])
            scores = (it.validate(table[here & ~local], resamples=20).table for it in both)
            found.append([it["r2"][it["item"] == ALL_ITEMS].mean() for it in scores])
        before, after = np.mean(found, axis=0)
        rows.append(
            {"Hospital": hospital, "R² before": f"{before:.2f}", "R² after": f"{after:.2f}"}
        )
    print_table("tereco: recalibrated on 20 patients, and scored on the hospital's others", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rp.RefineWarning)
    hospitals(Path(sys.argv[1]))
    stated_and_true()
    idle_clinics()
