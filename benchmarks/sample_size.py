"""How many subjects a study needs: `nox -s studies -- sample_size`."""

from __future__ import annotations

import warnings

import numpy as np
from joblib import Parallel, delayed

import refine_py as rp
from benchmarks.markdown import print_table
from benchmarks.simulations import course, fit, long, on_fresh, ratings

STUDIES, ITEMS = 30, 10


def one_study(seed: int, subjects: int) -> list[float]:
    rng = np.random.default_rng(seed)
    table, fresh = (long(*ratings(course(rng, it, ITEMS, lasting=0.7))) for it in (subjects, 2000))
    with warnings.catch_warnings(action="ignore", category=rp.RefineWarning):
        forest, blend = (fit(table, learner=it, ntree=200, n_jobs=1) for it in ("forest", "blend"))
        stated = blend.accuracy().loc["1", "sum"]
        return [
            *(on_fresh(it, fresh)["r2"]["sum"] for it in (forest, blend)),
            (stated["r2_upper"] - stated["r2_lower"]) / 2,
            blend.drivers()["detectable"].median(),
        ]


if __name__ == "__main__":
    rows, names = [], ("R², forest", "R², blend", "Stated R² is known to ±", "Smallest driver (SD)")
    for size in (30, 60, 120, 250, 500, 2000):
        found = np.mean(Parallel(-1)(delayed(one_study)(it, size) for it in range(STUDIES)), axis=0)
        rows.append(
            {"Subjects": f"{size:,}"} | dict(zip(names, map("{:.2f}".format, found), strict=True))
        )
    print_table(f"The total of {ITEMS} ratings, over {STUDIES} studies", rows)
