"""A model adapted to another site, with the figures of its own study."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from refine_py.base.access import OWNER
from refine_py.core.diagnostics.diagnostics import Diagnostics
from refine_py.core.forecasting.predicting import predict
from refine_py.core.forecasting.recalibration import recalibrated
from refine_py.core.privacy import without_ids
from refine_py.inputs.patients import Patients
from refine_py.results.forecasts import warn_off_scale
from refine_py.results.sharing import shared_tables
from refine_py.tables.layouts.rows import shown


def adapted_to(
    patients: Patients, diagnostics: Diagnostics, where: Any, n_jobs: int | None
) -> Diagnostics:
    """`where` is the filter that the new model remembers."""
    shared_tables(diagnostics)
    figures, model = diagnostics.complete(), diagnostics.model
    warn_off_scale(model, model.distributions, patients.answers)
    theirs = model.using_blanks(patients.uses_blanks)
    forecasts = predict(theirs, patients.baseline, n_jobs, ids=shown(patients.keys))
    baseline = theirs.filled(patients.baseline)
    model = recalibrated(model, baseline, forecasts, patients.answers, patients.hashes)
    if (recipe := model.recipe) is not None:
        where = recipe.reading({"where": where}).where
        recipe = recipe.with_spec(where=where, codebook=model.codebook)
        recipe = replace(recipe, spec=without_ids(recipe.spec)) if model.is_compact else recipe
    access = model.access & (patients.records.access if patients.records else OWNER)
    return Diagnostics(replace(model, recipe=recipe, access=access), **figures)
