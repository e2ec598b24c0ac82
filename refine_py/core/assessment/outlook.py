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
from refine_py.core.assessment.scores import calibration, event_scores
from refine_py.core.assessment.updating import LEAST_SUBJECTS, fit_update
from refine_py.core.cohort import Cohort
from refine_py.core.events import Event
from refine_py.core.fit import Fit, VisitModel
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

    scores: Floats  # those of EVENT_SCORES
    calibration: Floats


@dataclass(frozen=True)
class Outlook:
    scale: Scale
    from_baseline: Distribution
    # By the earlier visit's number.
    updates: dict[int, Update]
    # By name, for the events whose item or total is asked at this visit.
    events: dict[str, EventCheck]


def events_at(fit: Fit, visit: VisitModel) -> list[tuple[Event, int]]:
    """Each with its output's place."""
    outputs = fit.outputs(visit)
    return [(event, outputs.index(event.output)) for event in fit.events if event.output in outputs]


def chance_of(
    event: Event,
    output: int,
    distribution: Distribution,
    scale: Scale,
    forecasts: Floats,
    baselines: Floats,
) -> Floats:
    below, up_to = (
        distribution.chance_up_to(output, scale, forecasts[:, output], baselines[:, output], end)
        for end in event.ends(baselines[:, output])
    )
    return up_to - below


@one_blas_thread()
def learn_outlooks(cohort: Cohort, fit: Fit, held_out: Sequence[Floats]) -> list[Outlook]:
    outlooks = []
    # By visit and subject; NaN for those who were not there.
    errors = [np.full((len(cohort.baseline), len(visit.items)), np.nan) for visit in cohort.visits]
    codebook = fit.codebook.filled(cohort, fit.publishable, covering=True)
    for number, scale in enumerate(visit_scales(cohort.visits, codebook, fit.scores)):
        visit, items = cohort.visits[number], held_out[number]
        scored = functools.partial(with_totals, items=visit.items, scores=fit.scores)
        answers, forecasts = scored(visit.values), scored(items)
        baselines = fit.at_baseline(fit.visits[number], cohort.baseline[visit.rows])
        errors[number][visit.rows] = own = visit.values - items
        plain = fit_distribution(answers, forecasts, baselines, scale)
        updates, checks = {}, {}
        for earlier in range(max(0, number - MOST_VISITS_BACK), number):
            before = errors[earlier][visit.rows]
            both = np.isfinite(before).all(axis=1) & np.isfinite(own).all(axis=1)
            if len(np.unique(visit.rows[both])) >= LEAST_SUBJECTS:
                same_item = np.equal.outer(cohort.visits[earlier].items, visit.items).astype(float)
                slopes, shifts = fit_update(before[both], own[both], same_item)
                updated = scored(items[both] + shifts)
                updates[earlier] = Update(
                    slopes, fit_distribution(answers[both], updated, baselines[both], scale)
                )
        for event, output in events_at(fit, fit.visits[number]):
            happened = event.happened(answers[:, output], baselines[:, output])
            chances = chance_of(event, output, plain, scale, forecasts, baselines)
            scores = event_scores(np.ones((1, len(chances))), happened, chances)
            checks[event.name] = EventCheck(
                np.concatenate(list(scores.values())), calibration(happened, chances)
            )
        outlooks.append(Outlook(scale, plain, updates, checks))
    return outlooks
