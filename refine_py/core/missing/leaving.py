"""Whether the dropouts differ from the subjects seen, so that a model of those is biased.

Each visit is regressed on the baseline and the visits before. That gives every subject an expected
answer, and the bias is how far its mean among all who started lies from that among those seen.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from refine_py.base.arrays import Floats
from refine_py.base.blas import one_blas_thread
from refine_py.base.wording import beyond_r, listing, option
from refine_py.core.cohort import Cohort
from refine_py.core.linear.ridge import standardize
from refine_py.core.missing.blanks import baseline_blocks
from refine_py.core.missing.completing import VISITS_BACK
from refine_py.core.missing.gaussian import leading_component, standardize_known
from refine_py.core.missing.regression import Block, regress
from refine_py.core.options import Options
from refine_py.errors import CautionWarning, warn

# A forest shrinks toward the subjects seen, and so keeps about this share of a bias that the
# baseline could explain.
KEPT_BY_FOREST = 1 / 3
# In standard deviations: a shift that is adjusted for whatever the evidence, and one that never is.
LARGE_SHIFT, NEGLIGIBLE_SHIFT = 0.15, 0.015
# The significance levels in a whole study: for the overall state at all visits together, for any
# one item at any visit, and for a warning.
OVERALL_LEVEL, ITEM_LEVEL, WARNING_LEVEL = 0.1, 0.03, 0.01
CLEAR_SHIFT, SCREENING_LEVEL = 0.05, 0.5
# With fewer dropouts or fewer subjects seen, no test holds its level.
LEAST_GROUP = 4


def _shifts(cohort: Cohort, kept: float) -> Iterator[tuple[str, Floats, Floats]]:
    """By visit: the shift of the overall state and of each item, and each subject's influence.

    `kept` is the share of the baseline's part that counts.
    """
    count, past = len(cohort.baseline), list[Block]()
    everyone, directions = np.ones((count, 1)), dict[str, float]()
    for visit in cohort.visits:
        visit = visit.subset(np.unique(visit.rows, return_index=True)[1])
        # Blanks take their item's mean, which is near enough here and much quicker.
        scores = np.nan_to_num(standardize_known(visit.values).values)
        blocks = baseline_blocks(cohort, visit)
        alone = regress(scores, visit.items, visit.rows, everyone, blocks)
        expected = from_baseline = alone.expected(everyone, blocks)
        if past:
            blocks += past[-VISITS_BACK:]
            found = regress(scores, visit.items, visit.rows, everyone, blocks)
            expected = found.expected(everyone, blocks)
        parts = expected - (1 - kept) * from_baseline
        expected = expected.copy()
        expected[visit.rows] = scores
        past.append(Block(standardize(expected).values, visit.items))
        factor = leading_component(scores)
        if factor @ [directions.get(item, 1.0) for item in visit.items] < 0:
            factor = -factor
        directions |= dict(zip(visit.items, factor, strict=True))
        if len(visit.rows) < count:
            parts = np.column_stack([parts @ factor / ((scores @ factor).std() or 1), parts])
            weights = np.full(count, 1 / count)
            weights[visit.rows] -= 1 / len(visit.rows)
            influence = weights[:, None] * (parts - parts.mean(axis=0))
            is_testable = min(len(visit.rows), count - len(visit.rows)) >= LEAST_GROUP
            yield visit.label, influence.sum(axis=0), influence * (1 if is_testable else np.nan)


def _p_values(shifts: Floats, influence: Floats, least: float) -> Floats:
    """1 for a shift that is under `least`, or cannot be tested."""
    errors = np.sqrt((influence**2).sum(axis=0))
    counts = (np.abs(shifts) >= least) & (errors > 0)
    return np.where(counts, 2 * ndtr(-np.abs(shifts) / np.where(counts, errors, 1)), 1)


@one_blas_thread()
def _is_biased(cohort: Cohort) -> bool:
    found = [(shifts, influence) for _, shifts, influence in _shifts(cohort, KEPT_BY_FOREST)]
    if any(abs(shifts[0]) >= LARGE_SHIFT for shifts, _ in found):
        return True
    each = np.concatenate([_p_values(*parts, NEGLIGIBLE_SHIFT) for parts in found])
    # One test of all the visits finds a mild tendency that they share.
    together = sum(np.nan_to_num(influence[:, :1]) for _, influence in found) / len(found)
    overall = _p_values(np.sum(together, axis=0), np.asarray(together), NEGLIGIBLE_SHIFT)
    return bool(overall[0] < OVERALL_LEVEL or each.min() * len(each) < ITEM_LEVEL)


def with_dropout_settled(options: Options, cohort: Cohort, is_study: bool) -> Options:
    """With "adjust" or "ignore" in place of "auto"."""
    if options.dropout != "auto":
        return options
    adjusts = (
        is_study and cohort.has_absentees and (options.treatment is not None or _is_biased(cohort))
    )
    return replace(options, dropout="adjust" if adjusts else "ignore")


def _may_be_informed(cohort: Cohort) -> bool:
    """A quick screen, which spares most fits the regressions: does an answer go with returning?"""
    scores = []
    for earlier, later in itertools.pairwise(cohort.visits):
        returned = standardize(np.isin(earlier.rows, later.rows)[:, None].astype(float)).values
        answers = np.nan_to_num(standardize_known(earlier.values).values)
        answers = np.hstack([answers, standardize(answers.sum(axis=1, keepdims=True)).values])
        scores.append(returned[:, 0] @ answers / np.sqrt(len(answers)))
    found = np.abs(np.concatenate(scores))
    return bool(2 * ndtr(-found.max()) * len(found) < SCREENING_LEVEL)


@one_blas_thread()
def warn_of_informed_leaving(cohort: Cohort) -> None:
    """For a fit of the subjects seen. Only what an earlier follow-up foretells counts here."""
    has_repeats = any(len(np.unique(visit.rows)) < len(visit.rows) for visit in cohort.visits)
    if len(cohort.visits) < 2 or has_repeats or not cohort.has_absentees:
        return
    if not _may_be_informed(cohort):
        return
    tests = {
        label: _p_values(shifts, influence, CLEAR_SHIFT)
        for label, shifts, influence in _shifts(cohort, 0)
    }
    count = sum(map(len, tests.values()))
    if clear := [label for label, p in tests.items() if p.min() * count < WARNING_LEVEL]:
        warn(
            CautionWarning,
            f"who misses visit {listing(clear)} clearly depends on their answers at an earlier "
            "follow-up. The forecasts and any arm's effect there describe the subjects seen, and "
            "are biased for all who started"
            + beyond_r(f"; allow for that with {option('dropout', 'adjust')}"),
        )
