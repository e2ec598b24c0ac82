"""Forecasting from a baseline that has blanks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.base.blas import one_blas_thread
from refine_py.base.stored import shareable
from refine_py.core import privacy
from refine_py.core.codebook import Codebook
from refine_py.core.cohort import Cohort, Columns, Visit
from refine_py.core.disclosure import LEAST
from refine_py.core.levels import pooled_baseline
from refine_py.core.missing.gaussian import (
    Gaussian,
    leading_component,
    learn_gaussian,
    standardize_known,
)
from refine_py.core.missing.regression import Block, regress
from refine_py.core.noise import coefficient_noise, generator_for
from refine_py.core.protecting import constant_items, safe_features

# This many blank items count half as much as any number of them.
HALF_COUNT = 2


@dataclass(frozen=True)
class Blanks:
    columns: Annotated[Gaussian, shareable(width="columns")]
    # The lowest value, the highest and the step. NaN for a column that is never
    # filled, as the arm is not.
    scale: Annotated[Floats, shareable(3, "columns", finite=False)]
    # A linear stand-in for the model.
    slopes: Annotated[tuple[Floats, ...], shareable("visits", "columns", "items")]
    # For each of the `signs`, what it says about a patient that they left something blank.
    shifts: Annotated[tuple[Floats, ...], shareable("visits", "1 + columns", "items")]

    def known(self, baseline: Floats) -> Floats:
        """What the blanks are inferred from. One typing error must not run away with them."""
        inside = np.clip(baseline, self.scale[0], self.scale[1])
        return np.where(np.isnan(self.scale[0]), self.columns.mean, inside)

    def filled(self, baseline: Floats, items: Sequence[int]) -> Floats:
        """With each blank's expected value. A row with no item at all stays as it is."""
        blank = np.isnan(baseline) & ~np.isnan(baseline[:, items]).all(axis=1, keepdims=True)
        if not blank.any():
            return baseline
        expected = np.clip(self.columns.filled(self.known(baseline)), *self.scale[:2])
        return np.where(blank, expected, baseline)

    def on_steps(self, baseline: Floats, filled: Floats) -> Floats:
        """A tree splits at an answer that was given, and so would take 0.1 for 1."""
        low, _, step = self.scale
        rounded = low + np.round((filled - low) / np.where(step > 0, step, 1)) * step
        return np.where(np.isnan(baseline) & (step > 0), rounded, filled)

    def correction(self, number: int, rounding: Floats, signs: Floats) -> Floats:
        """For a forecast that was made `on_steps`."""
        parts = (np.nan_to_num(rounding), self.slopes[number]), (signs, self.shifts[number])
        return np.asarray(sum(np.einsum("ri,ij->rj", *part) for part in parts))


def signs(blank: Bools, columns: Columns) -> Floats:
    """How many items are blank, from 0 to 1, and then whether each column is."""
    count = blank[:, columns.x_idx].sum(axis=1)
    return np.column_stack([count / (count + HALF_COUNT), blank])


def baseline_blocks(cohort: Cohort, visit: Visit) -> list[Block]:
    scores = np.nan_to_num(standardize_known(pooled_baseline(cohort, visit)).values)
    items, others = scores[:, cohort.columns.x_idx], scores[:, list(cohort.columns.z_idx)]
    return [Block(items, cohort.columns.items), Block(others)]


def _beyond_luck(values: Floats, noise: Floats, tests: Floats | int) -> Floats:
    """Shrunk, and 0 unless they are larger than the largest of as many chance results."""
    needed = (2 * np.log(tests) + 4) * noise
    return values * np.maximum(1 - needed / np.maximum(values**2, 1e-300), 0)


def _clear_effects(
    centred: Floats, known: Floats, errors: Floats, factor: Floats, tests: Floats, signs: int
) -> Floats:
    """Signs x items: what stands out from its robust error, along the items' factor and beside it.

    A subject's influence on a slope is centred * (errors - centred * slope) / size. Its sums are
    written out, so that all signs take one pass over the subjects.
    """
    squares = centred**2
    size = np.maximum(squares.T @ known, 1e-9)
    slopes = centred.T @ errors / size
    weights = factor / size
    of_shared = centred * (errors @ weights.T) - squares * (known @ (weights * slopes).T)
    shared, shared_noise = slopes @ factor, (of_shared**2).sum(axis=0)
    own = squares.T @ errors**2 - 2 * slopes * ((squares * centred).T @ errors)
    own += slopes**2 * ((squares**2).T @ known)
    crossed = (centred * of_shared).T @ errors - slopes * ((squares * of_shared).T @ known)
    noise = own / size**2 - 2 * factor * crossed / size + np.outer(shared_noise, factor**2)
    beside = _beyond_luck(slopes - np.outer(shared, factor), noise.clip(0), signs * len(factor))
    return np.outer(_beyond_luck(shared, shared_noise, tests), factor) + beside


def learn_shifts(cohort: Cohort, visit: Visit, errors: Floats, hidden: bool) -> Floats:
    """Each sign's effect in turn, on the `errors` that the baseline's answers leave."""
    own = signs(np.isnan(cohort.real_baseline[visit.rows]), cohort.columns)
    shifts, marked = np.zeros((own.shape[1], len(visit.items))), (own > 0).sum(axis=0)
    common = waiting = np.flatnonzero((marked >= LEAST) & privacy.rest_on_many(own))
    spread = standardize_known(errors).spread
    known, errors = 1.0 * ~np.isnan(errors), np.nan_to_num(errors / spread)
    factor, centred, people = leading_component(errors), own - own.mean(axis=0), (own > 0).T @ known
    allowed = people >= privacy.CROWD
    if cohort.is_protected:
        allowed = (people >= LEAST) & ~constant_items(visit)
    while len(waiting):
        # The count is one chance to find something, and the columns are many.
        tests = np.where(waiting, len(common), 1)
        kept = _clear_effects(centred[:, waiting], known, errors, factor, tests, len(common))
        kept *= allowed[waiting]
        if not kept.any():
            break
        sign = waiting[first := kept.any(axis=1).argmax()]
        errors -= centred[:, [sign]] * known * kept[first]
        shifts[sign], waiting = kept[first] * spread, waiting[first + 1 :]
    return privacy.coarse_figures(shifts, 1) if hidden else shifts


@one_blas_thread()
def learn_filling(cohort: Cohort, arm_columns: Sequence[int], hidden: bool) -> Blanks:
    """For the baseline alone."""
    values = np.where(np.isnan(cohort.real_baseline), np.nan, pooled_baseline(cohort))
    values[:, list(arm_columns)] = np.nan
    gaussian, codebook = learn_gaussian(values), Codebook()
    scales = (
        codebook[""].given(own, hidden, safe=cohort.seen(name)).scale or (np.nan,) * 3
        for name, own in zip(cohort.columns.names, values.T, strict=True)
    )
    if hidden:
        gaussian = privacy.published_gaussian(gaussian, values, cohort.is_protected)
    return Blanks(gaussian, np.array(list(scales)).T.copy(), (), ())


def _protected_slopes(cohort: Cohort, visit: Visit, slopes: Floats) -> Floats:
    """They only mend the rounding of a filled-in answer, so they can bear much noise."""
    scores = np.nan_to_num(standardize_known(safe_features(cohort, visit)).values)
    errors = visit.values - scores @ np.nan_to_num(slopes)
    generator = generator_for(scores, visit.values)
    noisy = slopes + coefficient_noise(generator, scores, errors - np.nanmean(errors, axis=0), 0.25)
    return np.where(np.outer(scores.any(axis=0), ~constant_items(visit)), noisy, 0)


@one_blas_thread()
def learn_blanks(cohort: Cohort, arm_columns: Sequence[int], hidden: bool) -> Blanks:
    """From a cohort without its absentees."""
    filling = learn_filling(cohort, arm_columns, hidden)
    cohort = replace(cohort, baseline=filling.filled(cohort.baseline, cohort.columns.x_idx))
    everyone, slopes, shifts = np.ones((len(cohort.baseline), 1)), [], []
    for visit in cohort.visits:
        blocks = baseline_blocks(cohort, visit)
        spread = standardize_known(pooled_baseline(cohort, visit)).spread
        found = regress(visit.values, visit.items, visit.rows, everyone, blocks).slopes
        if cohort.is_protected:
            found = _protected_slopes(cohort, visit, found)
        found = np.nan_to_num(found[np.argsort(cohort.columns.learner_order)] / spread[:, None])
        if hidden:
            shown = privacy.rest_on_many(cohort.real_baseline[visit.rows])
            found = privacy.coarse_figures(found) * shown[:, None]
        slopes.append(found)
        none = np.zeros((1 + len(found), len(visit.items)))
        shifts.append(none if visit.shifts is None else visit.shifts)
    return replace(filling, slopes=tuple(slopes), shifts=tuple(shifts))
