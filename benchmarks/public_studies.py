"""The four public studies, read from a folder of tidy files that is not part of the project."""

from __future__ import annotations

from pathlib import Path

from refine_py import Study, read_study
from refine_py.errors import silenced

# By file name: the items and the covariates.
STUDIES = {
    "pospsy_cesd": ("cesd*", "intervention,sex,age,educ,income"),
    "etip_pgwbi": ("pgwbi*", "group,bmi"),
    "tereco": ("*", "group,center,male,age,severe"),
    "sai": ("*", "study"),
}


def load_study(folder: Path, name: str) -> Study:
    items, covariates = STUDIES[name]
    with silenced():
        return read_study(
            folder / f"{name}.csv", id="id", visit="visit", items=items, covariates=covariates
        )
