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


def training_cohort(cohort: Cohort, options: Options) -> Cohort:
    """With nothing to fill in or to protect, it is the same cohort."""
    if options.treatment is not None:
        cohort = in_comparable_arms(cohort, options)
    if not privacy.is_compact([options.learner]):
        return _completed(cohort, options)
    safe = protected(cohort, arm_columns(cohort.columns, options.treatment)[1])
    return replace(_completed(cohort, options), protected=_completed(safe, options))


def _completed(cohort: Cohort, options: Options) -> Cohort:
    tables = cohort.baseline, *(visit.values for visit in cohort.visits)
    has_blanks = cohort.uses_blanks and any(np.isnan(table).any() for table in tables)
    has_absentees = any(
        len(np.unique(visit.rows)) < len(cohort.baseline) for visit in cohort.visits
    )
    if has_blanks:
        arms = arm_columns(cohort.columns, options.treatment)[1]
        filling = learn_filling(cohort, arms, cohort.is_protected)
        filled = filling.filled(cohort.baseline, cohort.columns.x_idx)
        cohort = replace(cohort, baseline=filled, imputed=np.isnan(cohort.baseline))
    if has_blanks or (has_absentees and options.dropout == "adjust"):
        cohort = complete_visits(cohort, options, arm_numbers(cohort, options))
    return cohort


def added_after(cohort: Cohort, visit: Visit, number: int, arms: Treatment | None) -> Floats:
    """What the arm and the blanks of a visit's rows add, which a learner would shrink."""
    found = np.zeros(visit.values.shape)
    if arms is not None:
        found += arms.shift(number, cohort.baseline[visit.rows], len(visit.items))
    if visit.shifts is not None:
        found += signs(np.isnan(cohort.real_baseline[visit.rows]), cohort.columns) @ visit.shifts
    return found


def for_learners(cohort: Cohort, arms: Treatment | None) -> Cohort:
    """The answers as they would have been in the reference arm, and with no blank at baseline."""
    if arms is None and not cohort.is_completed:
        return cohort
    visits = (
        replace(visit, values=visit.values - added_after(cohort, visit, number, arms))
        for number, visit in enumerate(cohort.visits)
    )
    return replace(cohort, visits=tuple(visits))
