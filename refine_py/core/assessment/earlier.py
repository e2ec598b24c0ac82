"""The figures of a model that an earlier release pickled before it had worked them out.

It keeps them, and its summary says which of them flatter it.
"""

from __future__ import annotations

from dataclasses import replace

from refine_py.base.arrays import Floats
from refine_py.core.assessment.held_out import HeldOut, held_out_forecasts
from refine_py.core.assessment.outlook import EventCheck, VisitDistributions, events_at
from refine_py.core.assessment.scores import EVENT_SCORES
from refine_py.core.assessment.scoring import score_event
from refine_py.core.cohort import Cohort
from refine_py.core.fit import Fit, VisitModel
from refine_py.core.options import Options
from refine_py.core.privacy import unrounded


def forecasts(cohort: Cohort, options: Options, fit: Fit, threads: int) -> list[Floats]:
    """With the arms' effects of all subjects."""
    with unrounded():
        found = held_out_forecasts(
            fit.untreated(cohort),
            options,
            replace(fit, treatment=None),
            None,
            threads,
            roughly=False,
        )
    rows = (cohort.baseline[visit.rows] for visit in cohort.visits)
    return list(map(fit.treated, range(len(found)), found, rows))


def event_checks(
    fit: Fit, visit: VisitModel, outlook: VisitDistributions, found: HeldOut
) -> dict[str, EventCheck]:
    """With the distribution of all subjects."""
    checks = {}
    for event, output in events_at(fit, visit):
        chances = outlook.chance(
            event, output, outlook.from_baseline, found.forecasts, found.baselines
        )
        check = score_event(found.events[event.name][0], chances)
        checks[event.name] = replace(check, scores=check.scores[: len(EVENT_SCORES)])
    return checks
