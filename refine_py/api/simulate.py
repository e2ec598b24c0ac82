"""Simulated data: the R package's generator, and a questionnaire study with dropout."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from refine_py.api.docstrings import with_shared_parameters
from refine_py.base.arrays import Floats
from refine_py.base.checks import as_count
from refine_py.base.r_random import Seed, resolve_seed

if TYPE_CHECKING:
    import pandas as pd


@with_shared_parameters
def generate_synthetic_data(N: int, d: int, q: int, T: int, *, seed: Seed = None) -> dict[str, Any]:
    """Simulate the R package's example cohort, with R's values for the same seed.

    Parameters
    ----------
    N : int
        Subjects.
    d : int
        Items.
    q : int
        Covariates.
    T : int
        Later visits, at which 80% down to 60% of the subjects are seen.

    Returns
    -------
    dict
        "Y0", "followups" and "z_idx", as `refine_fit` takes them. Indices count from 0.

    Examples
    --------
    >>> import refine_py as rp
    >>> rp.generate_synthetic_data(N=200, d=10, q=2, T=3, seed=42)["Y0"].shape
    (200, 12)
    """
    N, d, q, T = as_count(N, "N", 1), as_count(d, "d", 1), as_count(q, "q", 0), as_count(T, "T", 1)
    stream = resolve_seed(seed)[0]

    def normals(rows: int, columns: int) -> Floats:
        return stream.rnorm(rows * columns).reshape((rows, columns), order="F")

    items = normals(N, 2) @ normals(2, d) + 0.3 * normals(N, d)
    baseline = np.hstack([items, normals(N, q)])
    drifts = [0.8 ** (t + 1) * np.eye(d) + 0.05 * normals(d, d) for t in range(T)]
    courses = [items @ drift + 0.3 * normals(N, d) for drift in drifts]
    followups = []
    for course, share in zip(courses, np.linspace(0.8, 0.6, T), strict=True):
        rows = stream.sample(N, round(share * N))
        followups.append({"Yt": course[rows], "idx0": rows})
    return {"Y0": baseline, "followups": followups, "z_idx": np.arange(d, d + q)}


def simulate_study(
    subjects: int = 600, items: int = 8, visits: int = 3, top_score: int | None = 3, seed: int = 0
) -> pd.DataFrame:
    """Simulate a questionnaire study with dropout, as a table to try things on.

    Each item mixes a shared severity with a trait of its own. Moderate cases improve the most and
    severe ones stay ill, more so if older; the severe and the young drop out more often.

    Parameters
    ----------
    subjects : int, default 600
        How many start the study.
    items : int, default 8
        The questionnaire's length.
    visits : int, default 3
        Visits after the baseline, four weeks apart.
    top_score : int or None, default 3
        Answers run from 0 to this. None makes them continuous.
    seed : int, default 0
        The same seed gives the same table.

    Returns
    -------
    DataFrame
        A row for each subject and visit.

    Examples
    --------
    >>> import refine_py as rp
    >>> list(rp.simulate_study(items=2))
    ['id', 'week', 'age', 'sex', 'item01', 'item02']
    """
    import pandas as pd

    generator = np.random.default_rng(seed)
    age = generator.integers(18, 76, subjects)
    sex = generator.choice(["female", "male"], subjects)
    severity = generator.normal(size=subjects)
    traits = generator.normal(size=(subjects, items))
    loadings = generator.uniform(0.5, 0.8, items)
    persistence = generator.uniform(0.75, 0.95, items)
    relief = np.exp(-(severity**2)) * np.where(age < 50, 1.2, 0.6) + 0.2 * (sex == "female")
    leaving = 1 / (1 + np.exp(2.4 - 0.4 * severity + (age - 45) / 60))
    names = [f"item{number + 1:02}" for number in range(items)]

    tables = []
    enrolled = np.ones(subjects, dtype=bool)
    for visit in range(visits + 1):
        state = severity - (1 - 0.5**visit) * relief
        scores = np.outer(state, loadings) + 0.7 * traits
        scores += generator.normal(scale=0.35, size=scores.shape)
        if top_score is not None:
            scores = np.clip(np.rint(top_score * (0.5 + scores / 3.3)), 0, top_score).astype(int)
        ids = [f"P{number + 1:04}" for number in range(subjects)]
        table = pd.DataFrame({"id": ids, "week": 4 * visit, "age": age, "sex": sex})
        tables.append(table.join(pd.DataFrame(scores, columns=names))[enrolled])
        traits = traits * persistence
        traits += np.sqrt(1 - persistence**2) * generator.normal(size=traits.shape)
        enrolled = enrolled & (generator.random(subjects) > leaving)
    return pd.concat(tables, ignore_index=True)
