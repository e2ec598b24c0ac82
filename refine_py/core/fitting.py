"""The one fit."""

from __future__ import annotations

import platform
from collections.abc import Mapping
from dataclasses import replace

import numba
import numpy as np

from refine_py.base.arrays import check_memory
from refine_py.base.progress import watcher
from refine_py.base.r_random import Seed, resolve_seed
from refine_py.base.threads import thread_count
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.events import Event
from refine_py.core.forecasting.model import Model, VisitModel
from refine_py.core.learners.forest import engine_versions
from refine_py.core.learners.forest.sizes import SMALLER, total_size
from refine_py.core.learners.interface import TrainingSet, fit_learner
from refine_py.core.learners.task import make_task
from refine_py.core.levels import pooled_features
from refine_py.core.linear.stage import LinearStage, fit_linear_stages
from refine_py.core.missing.blanks import learn_blanks
from refine_py.core.options import Options
from refine_py.core.preparing import for_learners
from refine_py.core.protecting import column_ranges, safe_features, warn_of_limits
from refine_py.core.publishing import (
    protected_stages,
    protected_treatment,
    protected_visit,
    teaching_stage,
)
from refine_py.core.totals import TotalScore
from refine_py.core.treatment import arm_columns, estimate_treatment
from refine_py.errors import Notice, about_visit, collect_notices
from refine_py.version import __version__


def fit_cohort(
    cohort: Cohort,
    options: Options,
    seed: Seed,
    n_jobs: int | None,
    totals: tuple[TotalScore, ...] = (),
    earlier_notices: tuple[Notice, ...] = (),
    events: tuple[Event, ...] = (),
    with_errors: bool = True,
) -> Model:
    """From a `training_cohort`."""
    threads = thread_count(n_jobs)
    versions = current_versions() | engine_versions(options.forest)
    check_memory(total_size(cohort.visits, options).in_memory, "the forests", SMALLER)
    stream, seed_number = resolve_seed(seed)
    exact, cohort, treatment = cohort, cohort.taught, None
    arms = arm_columns(cohort.columns, options.treatment)[1]
    with collect_notices() as notices:
        if options.treatment is not None:
            treatment = estimate_treatment(exact, options, totals, with_errors)
        if not cohort.is_protected:
            stages = fit_linear_stages(for_learners(cohort, treatment).attendees, options.linear)
        else:
            warn_of_limits(cohort, arms)
            plain, treatment = (
                protected_treatment(cohort, treatment, totals, options)
                if treatment
                else (None, None)
            )
            stages = protected_stages(
                for_learners(cohort, plain).attendees, cohort.attendees, options.linear
            )
        cohort = for_learners(cohort, treatment)
        watcher().begin("Growing trees", len(stages) * options.forest.ntree)
        visits = tuple(
            fit_visit(cohort, visit, stage, options, options.forest.draw_seed(stream), threads)
            for visit, stage in zip(cohort.visits, stages, strict=True)
        )
    return Model(
        columns=cohort.columns,
        visits=visits,
        options=options,
        seed=seed_number,
        versions=versions,
        notices=(*earlier_notices, *notices),
        totals=totals,
        bounds=column_ranges(cohort),
        events=events,
        treatment=treatment,
        blanks=learn_blanks(cohort.attendees, arms, cohort.is_protected)
        if cohort.uses_blanks
        else None,
    )


def fit_visit(
    cohort: Cohort,
    visit: Visit,
    stage: LinearStage,
    options: Options,
    seed: int,
    threads: int,
    is_refit: bool = False,
    tuning: Mapping[str, float] | None = None,
) -> VisitModel:
    names = [cohort.columns.names[index] for index in cohort.columns.learner_order]
    features, reconstruction = pooled_features(cohort, visit), stage
    if cohort.is_protected:
        features, stage = safe_features(cohort, visit), teaching_stage(stage, visit)
    targets = stage.encode(visit.values)
    where = f"visit {visit.label}"
    with about_visit(visit.label):
        task = make_task(features, targets, visit.rows, options.forest.na_action, names, where)
    arms = np.isin(cohort.columns.learner_order, arm_columns(cohort.columns, options.treatment)[1])
    if arms.any():
        task = replace(task, X=np.where(arms, np.nan, features), usable=task.usable & ~arms)
    positions = cohort.baseline_positions(visit)
    with about_visit(visit.label):
        learner = fit_learner(
            TrainingSet(
                task, visit.values, stage, positions, options, seed, threads, is_refit, tuning
            )
        )
    if options.linear.decoder == "refit":
        stage = stage.refitted(learner.predict(features, threads), visit.values)
    fitted = VisitModel(visit.label, visit.items, int(visit.came.sum()), stage, learner)
    if not cohort.is_protected:
        return fitted
    kept = stage if options.linear.decoder == "refit" else reconstruction
    ranges = column_ranges(cohort)[:, cohort.columns.learner_order]
    return protected_visit(fitted, task, visit, kept, ranges)


def current_versions() -> dict[str, str]:
    return {
        "refine-py": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "numba": numba.__version__,
    }
