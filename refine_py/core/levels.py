"""Rare levels of a covariate. An effect that rests on a few subjects is just their own luck."""

from __future__ import annotations

import numpy as np

from refine_py.base.arrays import Floats, Ints
from refine_py.core.cohort import Cohort, Visit

LEAST_IN_LEVEL = 10


def indicators(values: Floats) -> Floats:
    """Rows x levels. The first has no column in a text covariate.

    `values` are a text covariate's 0/1 columns, or one column of numbers that stand for groups.
    """
    codes = np.eye(values.shape[1] + 1)[:, 1:]
    if values.shape[1] == 1 and not np.isin(known := values[~np.isnan(values)], (0, 1)).all():
        codes = np.unique(known)[:, None]
    return np.asarray((values[:, None] == codes).all(axis=2) * 1.0)


def _seen(cohort: Cohort, visit: Visit | None) -> Ints:
    return np.arange(len(cohort.baseline)) if visit is None else np.unique(visit.rows[visit.came])


def _idle_columns(cohort: Cohort, columns: tuple[int, ...], rows: Ints) -> list[int]:
    """Those of a covariate that the learner must not see, if any level is rare in these rows.

    A level whose column is hidden counts as the first. If that is rare itself, the commonest
    takes its place.
    """
    sizes = indicators(cohort.real_baseline[:, columns])[rows].sum(axis=0)
    is_rare = sizes < LEAST_IN_LEVEL
    # A level that none of them is in has no effect to take away.
    if np.count_nonzero(sizes) < 2 or not sizes[is_rare].any():
        return []
    is_rare[sizes.argmax()] |= is_rare[0]
    return [column for column, is_idle in zip(columns, is_rare[1:], strict=True) if is_idle]


def pooled_baseline(cohort: Cohort, visit: Visit | None = None) -> Floats:
    """With no trace of the levels that are rare at the visit, or else at baseline."""
    rows = _seen(cohort, visit)
    idle = [column for own in cohort.factors for column in _idle_columns(cohort, own, rows)]
    if not idle:
        return cohort.baseline
    baseline = cohort.baseline.copy()
    baseline[:, idle] = np.where(np.isnan(baseline[:, idle]), np.nan, 0)
    return baseline


def pooled_features(cohort: Cohort, visit: Visit) -> Floats:
    """As `Cohort.features_at`."""
    return pooled_baseline(cohort, visit)[visit.rows[:, None], cohort.columns.learner_order]


def with_rare_levels(cohort: Cohort) -> list[str]:
    """The covariates that have one at any visit."""
    terms = cohort.terms or cohort.columns.names
    return [
        terms[columns[0]]
        for columns in cohort.factors
        if any(_idle_columns(cohort, columns, _seen(cohort, visit)) for visit in cohort.visits)
    ]
