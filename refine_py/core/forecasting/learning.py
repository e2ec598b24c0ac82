"""Learning each visit's predictive distribution from held-out forecasts."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.base.blas import one_blas_thread
from refine_py.base.progress import counting
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.forecasting.distribution import Distribution
from refine_py.core.forecasting.model import Model
from refine_py.core.forecasting.ordinal import fit_distribution, protected_distribution
from refine_py.core.forecasting.predictive import PredictiveDistribution, Update
from refine_py.core.forecasting.scales import Scales
from refine_py.core.forecasting.updating import LEAST_SUBJECTS, fit_update, noisy_update
from refine_py.core.missing.gaussian import Gaussian, learn_gaussian
from refine_py.core.privacy import published_distribution, published_gaussian
from refine_py.core.protecting import constant_items, top_coded
from refine_py.core.totals import TotalScore, with_totals

# A forecast is updated from no further back, or the pairs of visits would be too many.
MOST_VISITS_BACK = 12


def taught_answers(visit: Visit, totals: Sequence[TotalScore]) -> tuple[Floats, Bools]:
    """What a distribution is learned from, and which of those count.

    Real answers do. So does a plausible one for an absentee, and a total that is partly plausible:
    without them it would describe only the subjects seen, and those who skipped nothing.
    """
    answers = with_totals(visit.values if visit.drawn is None else visit.drawn, visit.items, totals)
    counted = ~np.isnan(with_totals(visit.real, visit.items, totals))
    if visit.drawn is not None:
        counted[~visit.came], counted[:, len(visit.items) :] = True, True
    return answers, counted


def learn_distribution(
    answers: Floats,
    forecasts: Floats,
    baselines: Floats,
    scale: Scales,
    counted: Bools,
    protected: bool,
) -> Distribution:
    if not protected:
        return fit_distribution(answers, forecasts, baselines, scale, counted)
    return protected_distribution(answers, forecasts, top_coded(baselines), scale, counted)


def _errors(errors: Floats, hidden: bool, protected: bool) -> Gaussian | None:
    if len(errors := errors[np.isfinite(errors).any(axis=1)]) < LEAST_SUBJECTS:
        return None
    found = learn_gaussian(errors)
    # A patient who is on course keeps the forecast.
    return replace(
        published_gaussian(found, errors, protected) if hidden else found, mean=0 * found.spread
    )


@one_blas_thread()
def learn_distributions(
    cohort: Cohort, model: Model, scales: Sequence[Scales], held_out: Sequence[Floats]
) -> list[PredictiveDistribution]:
    distributions, cohort = [], cohort.taught
    protected, hidden = cohort.is_protected, model.is_compact
    # By visit and subject; NaN for those who were not there.
    errors = [np.full((len(cohort.baseline), len(visit.items)), np.nan) for visit in cohort.visits]
    for number, scale in enumerate(counting("Learning the intervals", scales)):
        visit, items = cohort.visits[number], held_out[number]
        scored = functools.partial(with_totals, items=visit.items, totals=model.totals)
        (answers, counted), came = taught_answers(visit, model.totals), visit.came
        baselines = model.at_baseline(model.visits[number], cohort.baseline[visit.rows])
        own = visit.values - items
        if protected:
            own *= ~constant_items(visit)
        errors[number][visit.rows[came]] = own[came]
        # By the earlier visit, or -1: who counts, and their forecasts.
        taught, slopes = {-1: (np.ones(len(own), dtype=bool), items)}, {}
        for earlier in range(max(0, number - MOST_VISITS_BACK), number):
            before = errors[earlier][visit.rows]
            both = np.isfinite(before).all(axis=1) & np.isfinite(own).all(axis=1)
            if len(np.unique(visit.rows[both & came])) >= LEAST_SUBJECTS:
                same_item = np.equal.outer(cohort.visits[earlier].items, visit.items).astype(float)
                slopes[earlier], shifts = fit_update(before[both], own[both], same_item)
                if protected:
                    slopes[earlier] = noisy_update(slopes[earlier], before[both], own[both])
                taught[earlier] = both, items[both] + shifts
        found = {
            k: learn_distribution(
                answers[rows], scored(centres), baselines[rows], scale, counted[rows], protected
            )
            for k, (rows, centres) in taught.items()
        }
        if hidden:
            found = {
                k: published_distribution(distribution, scale) for k, distribution in found.items()
            }
        updates = {earlier: Update(slope, found[earlier]) for earlier, slope in slopes.items()}
        joint = _errors(visit.real - items, hidden, protected) if number + 1 < len(errors) else None
        slack = scale.slack(scored(visit.real))
        distributions.append(PredictiveDistribution(scale, found[-1], updates, slack, joint))
    return distributions
