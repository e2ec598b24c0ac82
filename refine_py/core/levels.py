"""Rare levels of a covariate. An effect that rests on a few subjects is just their own luck."""

from __future__ import annotations

import numpy as np

from refine_py.base.arrays import Bools, Floats, Ints
from refine_py.core.cohort import Cohort, Visit

LEAST_IN_LEVEL = 10


def indicators(values: Floats) -> tuple[Floats, Floats]:
    """Rows x levels, and each level's code. The first has no column in a text covariate.

    `values` are a text covariate's 0/1 columns, or one column of numbers that stand for groups.
    """
    codes = np.eye(values.shape[1] + 1)[:, 1:]
    if values.shape[1] == 1 and not np.isin(known := values[~np.isnan(values)], (0, 1)).all():
        codes = np.unique(known)[:, None]
    return (values[:, None] == codes).all(axis=2) * 1.0, codes


def _seen(cohort: Cohort, visit: Visit | None) -> Ints:
    return np.arange(len(cohort.baseline)) if visit is None else np.unique(visit.rows[visit.came])


def _rare(cohort: Cohort, columns: tuple[int, ...], rows: Ints) -> tuple[Bools, Floats]:
    """Who is in a level that few of these rows are in, and the code of the commonest."""
    members, codes = indicators(cohort.real_baseline[:, columns])
    sizes = members[rows].sum(axis=0)
    # A level that none of them is in has no effect to take away.
    is_rare = (sizes > 0) & (sizes < LEAST_IN_LEVEL) & (np.arange(len(sizes)) != sizes.argmax())
    return np.asarray(members[:, is_rare].any(axis=1)), codes[sizes.argmax()]


def pooled_baseline(cohort: Cohort, visit: Visit | None = None) -> Floats:
    """With each level that is rare at the visit, or else at baseline, taken for the commonest."""
    baseline = cohort.baseline
    for columns in cohort.factors:
        rare, commonest = _rare(cohort, columns, _seen(cohort, visit))
        if rare.any():
            baseline = baseline.copy()
            baseline[np.ix_(rare, np.array(columns))] = commonest
            # A blank that was filled in has a little of every level.
            real = baseline[~np.isnan(cohort.real_baseline[:, columns[0]])][:, columns]
            for column, own in zip(columns, real.T, strict=True):
                if not np.ptp(own):
                    baseline[~np.isnan(baseline[:, column]), column] = own[0]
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
        if any(_rare(cohort, columns, _seen(cohort, visit))[0].any() for visit in cohort.visits)
    ]
