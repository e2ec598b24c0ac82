"""From the cohort as it was read to the one that a fit learns from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.core import privacy
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.missing.blanks import learn_filling, signs
from refine_py.core.missing.completing import complete_visits
from refine_py.core.options import Options
from refine_py.core.protecting import protected
from refine_py.core.treatment import Treatment, arm_columns, arm_numbers, in_comparable_arms

# As a share of an item's size.
ROUNDING = 1e-12


def training_cohort(cohort: Cohort, options: Options, threads: int = 1) -> Cohort:
    """With nothing to fill in or to protect, it is the same cohort."""
    arms = arm_columns(cohort.columns, options.treatment)[1]
    if arms:
        factors = tuple(columns for columns in cohort.factors if columns != arms)
        cohort = in_comparable_arms(replace(cohort, factors=factors), options)
    if not privacy.is_compact([options.learner]):
        return _completed(cohort, options, threads)
    real, safe = (_completed(own, options, threads) for own in (cohort, protected(cohort, arms)))
    return replace(real, protected=safe)


def _completed(cohort: Cohort, options: Options, threads: int) -> Cohort:
    blank = np.isnan(cohort.baseline)
    if cohort.keeps_covariates:
        blank[:, cohort.columns.z_idx] = False
    has_blanks = cohort.uses_blanks and (
        blank.any() or any(np.isnan(visit.values).any() for visit in cohort.visits)
    )
    if has_blanks:
        arms = arm_columns(cohort.columns, options.treatment)[1]
        filling = learn_filling(cohort, arms, cohort.is_protected)
        filled = filling.filled(cohort.baseline, cohort.columns.x_idx)
        cohort = replace(cohort, baseline=np.where(blank, filled, cohort.baseline), imputed=blank)
    if has_blanks or (cohort.has_absentees and options.dropout == "adjust"):
        cohort = complete_visits(cohort, options, arm_numbers(cohort, options), threads=threads)
    return cohort


def added_after(cohort: Cohort, visit: Visit, number: int, arms: Treatment | None) -> Floats:
    """What the arm and the blanks of a visit's rows add, which a learner would shrink."""
    found = np.zeros(visit.values.shape)
    if arms is not None:
        found += arms.shift(number, cohort.baseline[visit.rows], len(visit.items))
    if visit.shifts is not None:
        found += signs(np.isnan(cohort.real_baseline[visit.rows]), cohort.columns) @ visit.shifts
    return found


def less_shift(visit: Visit, shift: Floats) -> Visit:
    """An item that only rounding error keeps from being constant is made so.

    In standard scores that error would pass for an answer, and swamp the other items in B.
    """
    values = visit.values - shift
    is_flat = np.ptp(values, axis=0) <= ROUNDING * np.abs(visit.values).max(axis=0)
    return replace(visit, values=np.where(is_flat, np.median(values, axis=0), values))


def for_learners(cohort: Cohort, arms: Treatment | None) -> Cohort:
    """The answers as they would have been in the reference arm, and with no blank at baseline."""
    if arms is None and not cohort.is_completed:
        return cohort
    visits = (
        less_shift(visit, added_after(cohort, visit, number, arms))
        for number, visit in enumerate(cohort.visits)
    )
    return replace(cohort, visits=tuple(visits))
