"""A model adapted to another site."""

from __future__ import annotations

from dataclasses import replace

from refine_py.api.forecasts import warn_off_scale
from refine_py.api.patients import Patients
from refine_py.api.sharing import shared_tables
from refine_py.base.arrays import Floats
from refine_py.core.assessment.cache import Assessments
from refine_py.core.assessment.recalibration import level_shifts, recalibrated_outlook
from refine_py.core.fit import Fit
from refine_py.core.linear.stage import LinearStage
from refine_py.core.predicting import predict
from refine_py.core.protecting import without_dominant
from refine_py.tables.layouts.rows import shown


def _raised(stage: LinearStage, shift: Floats) -> LinearStage:
    return replace(stage, level=stage.level + shift)


def recalibrated(
    fit: Fit, assessed: Assessments, patients: Patients, n_jobs: int | None
) -> tuple[Fit, Assessments]:
    """The training data stay behind, since nothing more may be worked out from them."""
    assessed.complete(fit)
    shared_tables(fit, assessed)
    warn_off_scale(fit, assessed.outlook(fit), patients.answers)
    theirs = patients.fit_for_them(fit, assessed)
    forecasts = predict(theirs, patients.baseline, n_jobs, ids=shown(patients.keys))
    answers = patients.answers
    if fit.is_shareable:
        answers = list(map(without_dominant, answers))
    errors = [given - it for given, it in zip(answers, forecasts, strict=True)]
    shifts, subjects = level_shifts(fit, errors)
    outlooks = [
        recalibrated_outlook(
            fit,
            k,
            it,
            shifts[k],
            forecasts[k],
            answers[k],
            theirs.filled(patients.baseline),
        )
        for k, it in enumerate(assessed.outlook(fit))
    ]
    visits = tuple(
        replace(
            it,
            stage=_raised(it.stage, shift),
            reconstruction=it.reconstruction and _raised(it.reconstruction, shift),
        )
        for it, shift in zip(fit.visits, shifts, strict=True)
    )
    codebook = assessed.codebook(fit)
    for visit, outlook in zip(fit.visits, outlooks, strict=False):
        codebook = codebook.widened(visit.items, outlook.scale.low, outlook.scale.high)
    adapted = replace(
        fit, visits=visits, codebook=codebook, recalibrations=(*fit.recalibrations, subjects)
    )
    return adapted, replace(
        assessed, training=None, outlooks=outlooks, _forecasts=None, _results=None, _covering=None
    )
