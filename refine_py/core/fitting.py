"""The one fit, and the held-out forecasts by which it is judged."""

from __future__ import annotations

import functools
import platform
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numba
import numpy as np

from refine_py.base.arrays import Bools, Floats
from refine_py.base.progress import watcher
from refine_py.base.r_random import Seed, resolve_seed
from refine_py.base.threads import thread_count
from refine_py.core.assessment.accuracy import Accuracy, measure_accuracy
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.fit import Model, Options, VisitModel
from refine_py.core.folds import cross_fit
from refine_py.core.learners.forest.training import fit_forest
from refine_py.core.learners.others import Learner, fit_blend, fit_external, fit_least_squares
from refine_py.core.learners.task import make_task
from refine_py.core.linear.stage import LinearStage, fit_linear_stages
from refine_py.core.totals import resolve_totals, with_totals
from refine_py.errors import InputError, collect_notices
from refine_py.tables.study import Study
from refine_py.version import __version__


def fit(
    data: Cohort | Study,
    options: Options,
    seed: Seed,
    n_jobs: int | None,
    totals: Mapping[str, Any] | None = None,
) -> Model:
    cohort = data.cohort if isinstance(data, Study) else data
    threads, scores = thread_count(n_jobs), resolve_totals(totals, cohort)
    stream, seed_number = resolve_seed(seed)
    with collect_notices() as notices:
        stages = fit_linear_stages(cohort, options.linear)
        watcher().begin("Growing trees", len(stages) * options.forest.ntree)
        fits = tuple(
            fit_visit(cohort, visit, stage, options, options.forest.draw_seed(stream), threads)
            for visit, stage in zip(cohort.visits, stages, strict=True)
        )
    model = Model(
        columns=cohort.columns,
        fits=fits,
        options=options,
        seed=seed_number,
        versions=current_versions(),
        notices=tuple(notices),
        scores=scores,
        training=cohort,
    )
    if isinstance(data, Study):
        model.recipe, model.accounts = data.recipe, data.accounts
        model.notices = data.notices + model.notices
        model.bounds = np.array([np.fmin.reduce(cohort.baseline), np.fmax.reduce(cohort.baseline)])
    return model


def current_versions() -> dict[str, str]:
    return {
        "refine-py": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "numba": numba.__version__,
    }


def fit_visit(
    cohort: Cohort, visit: Visit, stage: LinearStage, options: Options, seed: int, threads: int
) -> VisitModel:
    names = [cohort.columns.names[index] for index in cohort.columns.learner_order]
    features, targets = cohort.features_at(visit), stage.encode(visit.values)
    where = f"visit {visit.label}"
    task = make_task(features, targets, visit.rows, options.forest.na_action, names, where)
    learner: Learner
    if not isinstance(options.learner, str):
        learner = fit_external(task, options.learner, seed)
    elif options.learner == "linear":
        learner = fit_least_squares(task)
    elif options.learner == "blend":
        positions = cohort.baseline_positions(visit)
        learner = fit_blend(task, visit.values, stage, positions, options.forest, seed, threads)
    else:
        learner = fit_forest(task, options.forest, seed, threads)
    if options.linear.decoder == "refit":
        stage = stage.refitted(learner.predict(features, threads), visit.values)
        # The refitted decoder has seen every row, so these are no longer held out.
        learner.held_out = None
    return VisitModel(visit.label, visit.items, len(visit.rows), stage, learner)


def training_data(model: Model, what: str) -> tuple[Cohort, Options]:
    if model.training is None or model.options is None:
        raise InputError(
            f"{what} needs the training data, which a saved or converted model does not hold; "
            "fit the model again"
        )
    return model.training, model.options


def held_out_forecasts(model: Model, number: int) -> Floats:
    """A visit's training rows, each forecast without it: out of bag, or else cross-fitted."""
    cohort, options = training_data(model, "held-out accuracy")
    fitted, visit = model.fits[number], cohort.visits[number]
    if fitted.learner.held_out is None or np.isnan(fitted.learner.held_out).all():
        # B only sets the learner's coordinates, so the folds share it.
        refit = functools.partial(_forecast_fold, cohort, visit, fitted.stage, options)
        return cross_fit(refit, visit.rows, len(visit.items), folds=10)
    return fitted.stage.decode(fitted.learner.held_out)


def _forecast_fold(
    cohort: Cohort, visit: Visit, stage: LinearStage, options: Options, held: Bools
) -> Floats:
    forest = replace(options.forest, ntree=min(options.forest.ntree, 200))
    fitted = fit_visit(cohort, visit.subset(~held), stage, replace(options, forest=forest), 1, 1)
    return fitted.stage.decode(fitted.learner.predict(cohort.features_at(visit.subset(held))))


def measure(model: Model) -> list[Accuracy]:
    cohort, _ = training_data(model, "held-out accuracy")
    accuracies = []
    for number, visit in enumerate(cohort.visits):
        scored = functools.partial(with_totals, items=visit.items, scores=model.scores)
        positions = cohort.baseline_positions(visit)
        carried = None if positions is None else scored(cohort.items_at(visit)[:, positions])
        held_out = scored(held_out_forecasts(model, number))
        accuracies.append(measure_accuracy(scored(visit.values), held_out, carried))
    return accuracies
