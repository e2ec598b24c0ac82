"""From `refine_fit`'s data to a fitted model with its training data."""

from __future__ import annotations

import functools
import os
from dataclasses import replace

import numpy as np

from refine_py.base.arrays import Ints, Matrix, is_frame
from refine_py.base.r_random import Seed
from refine_py.base.threads import thread_count
from refine_py.core.cohort import Cohort
from refine_py.core.diagnostics.training import TrainingData
from refine_py.core.events import Events, resolve_events
from refine_py.core.fitting import fit_cohort
from refine_py.core.forecasting.fingerprints import hashes_of
from refine_py.core.forecasting.model import Model
from refine_py.core.levels import with_rare_levels
from refine_py.core.missing.leaving import warn_of_informed_leaving, with_dropout_settled
from refine_py.core.options import Options
from refine_py.core.preparing import training_cohort
from refine_py.core.privacy import published_imputer, without_ids
from refine_py.core.publishing import warn_of_small_arms
from refine_py.core.totals import Totals, resolve_totals
from refine_py.core.treatment import Treatment, warn_of_empty_arms
from refine_py.errors import CautionWarning, InputError, collect_notices
from refine_py.inputs.matrices import ColumnChoice, Followups, make_cohort
from refine_py.inputs.studies import fittable
from refine_py.tables.imputation import learn_imputer
from refine_py.tables.layouts.rows import row_keys, shown
from refine_py.tables.participants import tallied
from refine_py.tables.recipe import Preprocessing, recipe_for
from refine_py.tables.study import Study
from refine_py.tables.suspects.copies import as_repeats


def given_cohort(
    Y0: Study | Matrix, followups: Followups | None, z_idx: ColumnChoice, index_base: int
) -> Cohort:
    if isinstance(Y0, Study):
        if followups is not None or z_idx is not None:
            raise InputError("a study holds its own followups and z_idx; pass the study alone")
        return Y0.cohort
    if followups is None and (is_frame(Y0) or isinstance(Y0, str | os.PathLike)):
        raise InputError(
            "a table does not say which columns are its ids, visits and items; name them in "
            "read_study and pass the study, or give followups"
        )
    return make_cohort(Y0, followups, z_idx, index_base)


def named_arms(treatment: Treatment, recipe: Preprocessing | None, cohort: Cohort) -> Treatment:
    """Under the table's own names, in which it also warns of any that a visit lacks."""
    if recipe is not None:
        treatment = replace(treatment, arms=recipe.group_names(treatment.name, treatment.arms))
    warn_of_empty_arms(treatment, cohort.labels, CautionWarning)
    if cohort.protected is not None:
        warn_of_small_arms(cohort, treatment)
    return treatment


def trained(
    cohort: Cohort, study: Study | None, options: Options, totals: Totals | None,
    events: Events | None, seed: Seed, n_jobs: int | None,
) -> TrainingData:  # fmt: skip
    labels = cohort.labels
    cohort = (study := fittable(study, options)).cohort if study else _with_repeats(cohort)
    spec = (study.recipe if study else recipe_for(cohort.columns)).spec
    resolved, codebook = resolve_totals(totals, cohort, spec.codebook)
    codebook = codebook.with_totals(totals or (), study.records.other_wording if study else {})
    named_events = resolve_events(events, cohort, resolved, spec.key_names, codebook)
    hashes = functools.partial(_hashes, cohort)
    asked, options = options, with_dropout_settled(options, cohort, study is not None)
    with collect_notices() as more:
        # A study in which "auto" finds no bias needs no second look.
        if options.dropout == "ignore" and not (study and asked.dropout == "auto"):
            warn_of_informed_leaving(cohort)
        cohort = training_cohort(cohort, options, thread_count(n_jobs))
    notices = *(study.notices if study else ()), *more
    model = fit_cohort(cohort, options, seed, n_jobs, resolved, notices, named_events)
    model = replace(model, codebook=codebook, corrections=_corrections(model, cohort, labels))
    if study is not None:
        model = _with_study(model, study, cohort)
    if model.treatment is not None:
        with collect_notices() as more:
            arms = named_arms(model.treatment, model.recipe, cohort)
        model = replace(model, treatment=arms, notices=(*model.notices, *more))
    records = study.records if study else None
    return TrainingData(cohort, model, records, thread_count(n_jobs), hashes)


def _with_repeats(cohort: Cohort) -> Cohort:
    """Rows of Y0 that were drawn again, as in a bootstrap, are one subject. No tree changes."""
    baseline, columns = cohort.baseline, cohort.columns
    covariates = baseline[:, list(columns.z_idx)].T
    kept, visits = as_repeats(baseline[:, columns.x_idx], covariates, cohort.visits)
    if kept.all():
        return cohort
    return replace(cohort, baseline=baseline[kept], visits=visits, ids=row_keys(len(kept))[kept])


def _hashes(cohort: Cohort) -> Ints:
    count = len(cohort.baseline)
    answers = [np.full((count, len(visit.items)), np.nan) for visit in cohort.visits]
    for visit, own in zip(cohort.visits, answers, strict=True):
        own[visit.rows] = visit.real
    ids = shown(row_keys(count) if cohort.ids is None else cohort.ids)
    return hashes_of(ids, cohort.baseline, answers)


def _corrections(model: Model, cohort: Cohort, labels: list[str]) -> tuple[str, ...]:
    """`labels` are the visits before any was left out."""
    visits = cohort.attendees.visits
    filled = cohort.imputed, *(visit.imputed for visit in visits)
    made = {
        "blanks": any(own is not None and own.any() for own in filled),
        "dropout": not all(visit.came.all() for visit in cohort.visits),
        "level": any(visit.stage.level.any() for visit in model.visits)
        and bool(model.options and model.options.linear.decoder == "inverse"),
        "rare-levels": bool(with_rare_levels(cohort)),
        # R draws a seed for each visit in turn.
        "small-visits": cohort.labels != labels[: len(visits)],
    }
    return tuple(name for name, is_made in made.items() if is_made)


def _with_study(model: Model, study: Study, cohort: Cohort) -> Model:
    recipe, records = study.recipe.with_spec(codebook=model.codebook), study.records
    if model.is_shareable and model.bounds is not None:
        items = cohort.columns.x_idx
        answers = cohort.taught.real_baseline[:, items]
        imputer = published_imputer(learn_imputer(answers), answers, model.bounds[:, items])
        recipe = replace(recipe, imputer=imputer, spec=without_ids(recipe.spec))
    return replace(
        model,
        recipe=recipe,
        accounts=study.accounts,
        source="" if model.is_shareable else records.source,
        passed_over=tallied(records.passed_over),
        access=records.access,
    )
