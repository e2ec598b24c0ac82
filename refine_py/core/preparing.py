"""From the cohort as it was read to the one that a fit learns from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from refine_py.core import privacy
from refine_py.core.cohort import Cohort
from refine_py.core.missing.blanks import learn_filling
from refine_py.core.missing.completing import complete_visits
from refine_py.core.options import Options
from refine_py.core.protecting import protected
from refine_py.core.treatment import arm_columns, arm_numbers, in_comparable_arms


def training_cohort(cohort: Cohort, options: Options) -> Cohort:
    """With nothing to fill in or to protect, it is the same cohort."""
    if options.treatment is not None:
        cohort = in_comparable_arms(cohort, options)
    if not privacy.is_compact([options.learner]):
        return _completed(cohort, options)
    safe = protected(cohort, arm_columns(cohort.columns, options.treatment)[1])
    return replace(_completed(cohort, options), protected=_completed(safe, options))


def _completed(cohort: Cohort, options: Options) -> Cohort:
    tables = cohort.baseline, *(it.values for it in cohort.visits)
    has_blanks = cohort.uses_blanks and any(np.isnan(it).any() for it in tables)
    has_absentees = any(len(np.unique(it.rows)) < len(cohort.baseline) for it in cohort.visits)
    if has_blanks:
        arms = arm_columns(cohort.columns, options.treatment)[1]
        filling = learn_filling(cohort, arms, cohort.is_protected)
        filled = filling.filled(cohort.baseline, cohort.columns.x_idx)
        cohort = replace(cohort, baseline=filled, imputed=np.isnan(cohort.baseline))
    if has_blanks or (has_absentees and options.dropout == "adjust"):
        cohort = complete_visits(cohort, options, arm_numbers(cohort, options))
    return cohort
