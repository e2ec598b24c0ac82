"""The four public studies, read from a folder of tidy files that is not part of the project."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from refine_py import Study, Total, read_study
from refine_py.errors import silenced
from refine_py.tables.study import prepare

# By file name: the items and the covariates.
STUDIES = {
    "pospsy_cesd": ("cesd*", "intervention,sex,age,educ,income"),
    "etip_pgwbi": ("pgwbi*", "group,bmi"),
    "tereco": ("*", "group,center,male,age,severe"),
    "sai": ("*", "study"),
}
TOTALS = {"pospsy_cesd": Total("cesd*", "cesd04,cesd08,cesd12,cesd16"), "sai": Total(
    "*", "calm,secure,at.ease,rested,comfortable,confident,relaxed,content,joyful,pleasant"
), "etip_pgwbi": Total()}  # fmt: skip
HELD_OUT = 0.25
# Only the subjects seen can be scored, so the fits are of those.
AS_SEEN = {"dropout": "ignore"}


def load_study(folder: Path, name: str) -> Study:
    """As R can fit it."""
    items, covariates = STUDIES[name]
    layout = {"id": "id", "visit": "visit", "items": items, "covariates": covariates}
    with silenced():
        return read_study(folder / f"{name}.csv", **layout, incomplete="drop", accept="rare-levels")


def split(study: Study, seed: int) -> tuple[Study, Any, list[Any]]:
    """A training study, everyone's baseline in its coding, and each visit of those held out."""
    order = np.random.default_rng(seed).permutation(study.subjects)
    held, drawn = np.split(order, [round(HELD_OUT * len(order))])
    training = prepare(study.records, "drop", "drop", drawn)
    new = training.recipe.encode(study.records, impute=False)
    usable = np.isin(np.arange(len(new)), held) & ~np.isnan(new).any(axis=1)
    tests = [
        it.subset(usable[it.rows] & ~np.isnan(it.values).any(axis=1)) for it in study.records.visits
    ]
    return training, np.nan_to_num(new), tests
