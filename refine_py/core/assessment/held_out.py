"""Each training row forecast without its subject, and the accuracy of those forecasts."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.base.progress import watcher
from refine_py.core.assessment.accuracy import Accuracy, measure_accuracy
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.fit import Fit, VisitModel
from refine_py.core.fitting import fit_visit
from refine_py.core.folds import cross_fit
from refine_py.core.linear.stage import LinearStage
from refine_py.core.options import Options
from refine_py.core.totals import with_totals


def held_out_forecasts(cohort: Cohort, options: Options, fit: Fit) -> list[Floats]:
    """For each visit, its training rows."""
    untreated = fit.untreated(cohort)
    watcher().begin("Checking the forecasts", len(fit.visits))
    found = []
    for number, (visit, fitted) in enumerate(zip(untreated.visits, fit.visits, strict=True)):
        forecasts = _held_out(untreated, options, visit, fitted)
        found.append(fit.treated(number, forecasts, cohort.baseline[visit.rows]))
        watcher().advance(1)
    return found


def _held_out(cohort: Cohort, options: Options, visit: Visit, fitted: VisitModel) -> Floats:
    """From the learner's own held-out values, or else cross-fitted."""
    own = fitted.learner.held_out
    # A refitted decoder has seen every row, so nothing that it decodes is held out.
    if own is None or np.isnan(own).all() or options.linear.decoder == "refit":
        # B only sets the learner's coordinates, so the folds share it.
        refit = functools.partial(_forecast_fold, cohort, visit, fitted.stage, options)
        return cross_fit(refit, visit.rows, len(visit.items), folds=10)
    return fitted.stage.decode(own)


def _forecast_fold(
    cohort: Cohort, visit: Visit, stage: LinearStage, options: Options, held: Bools
) -> Floats:
    forest = replace(options.forest, ntree=min(options.forest.ntree, 200))
    fitted = fit_visit(cohort, visit.subset(~held), stage, replace(options, forest=forest), 1, 1)
    return fitted.stage.decode(fitted.learner.predict(cohort.features_at(visit.subset(held))))


def held_out_accuracy(cohort: Cohort, fit: Fit, forecasts: Sequence[Floats]) -> list[Accuracy]:
    accuracies = []
    for visit, held_out in zip(cohort.visits, forecasts, strict=True):
        scored = functools.partial(with_totals, items=visit.items, scores=fit.scores)
        positions = cohort.baseline_positions(visit)
        carried = None if positions is None else scored(cohort.items_at(visit)[:, positions])
        accuracies.append(measure_accuracy(scored(visit.values), scored(held_out), carried))
    return accuracies
