"""Whether an earlier follow-up foretells who misses a later one."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtr

from refine_py.base.arrays import Floats
from refine_py.base.blas import one_blas_thread
from refine_py.base.wording import beyond_r, listing, option
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.missing.gaussian import leading_component, standardize_known
from refine_py.errors import CautionWarning, warn

# The chance of a false alarm in a whole study, and the least gap that matters, in SDs.
FALSE_ALARMS, CLEAR_GAP = 0.01, 0.2
LEAST_GROUP, SUBJECTS_PER_COLUMN = 10, 3


def _surprises(cohort: Cohort, visit: Visit) -> tuple[Floats, int]:
    """What the baseline did not foretell, overall and of each item; and its degrees of freedom."""
    start, answers = (
        np.nan_to_num(standardize_known(values).values)
        for values in (cohort.features_at(visit), visit.values)
    )
    kept = min(start.shape[1], len(start) // SUBJECTS_PER_COLUMN)
    scores = start @ np.linalg.eigh(start.T @ start)[1][:, -kept:]
    errors = answers - scores @ (np.linalg.pinv(scores.T @ scores, 1e-9) @ (scores.T @ answers))
    errors = np.column_stack([errors @ leading_component(errors), errors])
    spread = errors.std(axis=0)
    return errors / np.where(spread > 1e-6, spread, np.inf), len(errors) - kept - 2


@one_blas_thread()
def warn_of_informed_leaving(cohort: Cohort) -> None:
    """Leaving that the baseline explains does no harm, since the model knows the baseline."""
    missed = np.ones((len(cohort.visits), len(cohort.baseline)))
    for number, visit in enumerate(cohort.visits):
        missed[number, visit.rows] = 0
    tests: list[tuple[int, float]] = []
    for number, visit in enumerate(cohort.visits):
        left = missed[:, visit.rows].sum(axis=1)
        stayed = len(visit.rows) - left
        later = np.flatnonzero(np.minimum(left, stayed) >= LEAST_GROUP)
        if not len(later := later[later > number]) or len(np.unique(visit.rows)) < len(visit.rows):
            continue
        (errors, degrees_of_freedom), gone = _surprises(cohort, visit), missed[later][:, visit.rows]
        centred = gone - gone.mean(axis=1, keepdims=True)
        size, sums = (centred**2).sum(axis=1, keepdims=True), centred @ errors
        # The variance is the larger of the usual one and one that allows for unequal spreads.
        variance = np.maximum(size, centred**2 @ errors**2) * len(errors) / degrees_of_freedom
        p = 2 * stdtr(degrees_of_freedom, -np.abs(sums) / np.sqrt(variance))
        # Half of the false alarms are allowed to the overall state, and half to the items.
        p *= 2 * np.append(1, np.full(len(visit.items), len(visit.items)))
        least = np.where(np.abs(sums) > CLEAR_GAP * size, p, np.inf).min(axis=1)
        tests += zip(later.tolist(), least.tolist(), strict=True)
    if clear := sorted({number for number, p in tests if p * len(tests) < FALSE_ALARMS}):
        warn(
            CautionWarning,
            f"who misses visit {listing(cohort.visits[k].label for k in clear)} clearly depends "
            "on their answers at an earlier follow-up. The forecasts and any arm's effect there "
            "describe the subjects seen, and are biased for all who started"
            + beyond_r(f"; allow for that with {option('dropout', 'adjust')}"),
        )
