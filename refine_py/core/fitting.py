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
from refine_py.core import privacy
from refine_py.core.codebook import Codebook
from refine_py.core.cohort import Cohort, Visit
from refine_py.core.events import Event
from refine_py.core.fit import Fit, VisitModel, for_learners
from refine_py.core.learners.forest import engine_versions
from refine_py.core.learners.forest.sizes import SMALLER, total_size
from refine_py.core.learners.interface import TrainingSet, fit_learner
from refine_py.core.learners.task import make_task
from refine_py.core.linear.stage import LinearStage, fit_linear_stages
from refine_py.core.missing.blanks import learn_blanks
from refine_py.core.missing.leaving import warn_of_informed_leaving
from refine_py.core.options import Options
from refine_py.core.totals import TotalScore
from refine_py.core.treatment import arm_columns, estimate_treatment
from refine_py.errors import Notice, about_visit, collect_notices
from refine_py.version import __version__


def fit_cohort(
    cohort: Cohort,
    options: Options,
    seed: Seed,
    n_jobs: int | None,
    scores: tuple[TotalScore, ...] = (),
    earlier_notices: tuple[Notice, ...] = (),
    events: tuple[Event, ...] = (),
    with_errors: bool = True,
) -> Fit:
    """From a `training_cohort`."""
    threads = thread_count(n_jobs)
    versions = current_versions() | engine_versions(options.forest)
    check_memory(total_size(cohort.visits, options).in_memory, "the forests", SMALLER)
    stream, seed_number = resolve_seed(seed)
    treatment, hidden = None, privacy.is_publishable([options.learner])
    with collect_notices() as notices:
        if options.treatment is not None:
            treatment = estimate_treatment(cohort, options, scores, with_errors)
        if options.dropout == "ignore":
            warn_of_informed_leaving(cohort)
        cohort = for_learners(cohort, treatment)
        stages = fit_linear_stages(attendees := cohort.attendees, options.linear)
        for visit in attendees.visits if hidden else ():
            _warn_of_small_groups(cohort, visit)
        watcher().begin("Growing trees", len(stages) * options.forest.ntree)
        visits = tuple(
            fit_visit(cohort, visit, stage, options, options.forest.draw_seed(stream), threads)
            for visit, stage in zip(cohort.visits, stages, strict=True)
        )
    if hidden:
        means = (it.values.mean(axis=0) for it in attendees.visits)
        visits = tuple(map(privacy.published_visit, visits, means))
    arms = treatment.columns if treatment else ()
    return Fit(
        columns=cohort.columns,
        visits=visits,
        options=options,
        seed=seed_number,
        versions=versions,
        notices=(*earlier_notices, *notices),
        scores=scores,
        bounds=privacy.column_ranges(cohort.baseline, hidden),
        events=events,
        treatment=treatment,
        codebook=Codebook(),
        recalibrations=(),
        blanks=learn_blanks(attendees, arms, hidden) if cohort.uses_blanks else None,
    )


def _warn_of_small_groups(cohort: Cohort, visit: Visit) -> None:
    columns, rows = list(cohort.columns.z_idx), np.unique(visit.rows)
    covariates, names = cohort.real_baseline[rows][:, columns], np.array(cohort.columns.names)
    where = f"visit {visit.label}"
    with about_visit(visit.label):
        privacy.warn_of_small_groups(where, covariates, names[columns].tolist(), len(rows))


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
    features, targets = cohort.features_at(visit), stage.encode(visit.values)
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
    return VisitModel(visit.label, visit.items, int(visit.came.sum()), stage, learner)


def current_versions() -> dict[str, str]:
    return {
        "refine-py": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "numba": numba.__version__,
    }
