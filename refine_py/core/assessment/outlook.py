"""All that surrounds a visit's point forecasts: their distributions, updates and events."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refine_py.base.arrays import Floats
from refine_py.base.blas import one_blas_thread
from refine_py.core.assessment.distribution import Distribution, fit_distribution
from refine_py.core.assessment.scales import Scale, visit_scales
from refine_py.core.assessment.updating import LEAST_SUBJECTS, fit_update
from refine_py.core.codebook import Codebook
from refine_py.core.cohort import Cohort
from refine_py.core.events import Event
from refine_py.core.fit import Fit, VisitModel
from refine_py.core.privacy import published_distribution
from refine_py.core.totals import with_totals

# A forecast is updated from no further back, or the pairs of visits would be too many.
MOST_VISITS_BACK = 12


@dataclass(frozen=True)
class Update:
    # From the earlier visit's errors to this one's, by item.
    slopes: Floats
    distribution: Distribution


@dataclass(frozen=True)
class EventCheck:
    """How an event's probabilities did on held-out subjects."""

    scores: Floats  # those of EVENT_SCORES, and then of FURTHER_EVENT_SCORES
    calibration: Floats


@dataclass(frozen=True)
class Outlook:
    scale: Scale
    from_baseline: Distribution
    # By the earlier visit's number.
    updates: dict[int, Update]
    # By name, for the events whose item or total is asked at this visit.
    events: dict[str, EventCheck]
    # See `Scale.slack`. Earlier releases had none.
    slack: Floats | None = None

    def interval(
        self, distribution: Distribution, forecasts: Floats, baselines: Floats, level: float
    ) -> tuple[Floats, Floats]:
        lower, upper = distribution.interval(self.scale, forecasts, baselines, level)
        slack = 0 if self.slack is None else self.slack
        return np.maximum(lower - slack, self.scale.low), np.minimum(upper + slack, self.scale.high)

    def chance(
        self,
        event: Event,
        output: int,
        distribution: Distribution,
        forecasts: Floats,
        baselines: Floats,
    ) -> Floats:
        own = forecasts[:, output], baselines[:, output]
        ends = event.ends(own[1], self.scale.hair[output])
        below, up_to = (distribution.chance_up_to(output, self.scale, *own, it) for it in ends)
        return up_to - below


def events_at(fit: Fit, visit: VisitModel) -> list[tuple[Event, int]]:
    """Each with its output's place."""
    outputs = fit.outputs(visit)
    return [(event, outputs.index(event.output)) for event in fit.events if event.output in outputs]


@one_blas_thread()
def learn_outlooks(
    cohort: Cohort, fit: Fit, codebook: Codebook, held_out: Sequence[Floats], hidden: bool
) -> list[Outlook]:
    """Their events are yet to be checked."""
    outlooks = []
    # By visit and subject; NaN for those who were not there.
    errors = [np.full((len(cohort.baseline), len(visit.items)), np.nan) for visit in cohort.visits]
    for number, scale in enumerate(visit_scales(cohort.visits, codebook, fit.scores)):
        visit, items = cohort.visits[number], held_out[number]
        scored = functools.partial(with_totals, items=visit.items, scores=fit.scores)
        answers, real = scored(visit.values), scored(visit.real)
        baselines = fit.at_baseline(fit.visits[number], cohort.baseline[visit.rows])
        errors[number][visit.rows] = own = visit.values - items
        # By the earlier visit, or -1: who counts, and their forecasts.
        taught, slopes = {-1: (np.ones(len(own), dtype=bool), items)}, {}
        for earlier in range(max(0, number - MOST_VISITS_BACK), number):
            before = errors[earlier][visit.rows]
            both = np.isfinite(before).all(axis=1) & np.isfinite(own).all(axis=1)
            if len(np.unique(visit.rows[both])) >= LEAST_SUBJECTS:
                same_item = np.equal.outer(cohort.visits[earlier].items, visit.items).astype(float)
                slopes[earlier], shifts = fit_update(before[both], own[both], same_item)
                taught[earlier] = both, items[both] + shifts
        found = {
            k: fit_distribution(
                answers[rows], scored(it), baselines[rows], scale, ~np.isnan(real[rows])
            )
            for k, (rows, it) in taught.items()
        }
        if hidden:
            found = {k: published_distribution(it, scale) for k, it in found.items()}
        updates = {earlier: Update(it, found[earlier]) for earlier, it in slopes.items()}
        outlooks.append(Outlook(scale, found[-1], updates, {}, scale.slack(real)))
    return outlooks
