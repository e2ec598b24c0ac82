"""One patient's answers and forecasts over the visits."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from refine_py.api.forecasts import forecast_patients
from refine_py.api.patients import Followed, read_patients
from refine_py.base.names import select
from refine_py.base.wording import quoted
from refine_py.core.assessment.cache import Assessments
from refine_py.core.fit import Fit
from refine_py.core.totals import by_name, with_totals
from refine_py.errors import InputError
from refine_py.tables.layouts.rows import shown
from refine_py.tables.recipe import Preprocessing


def course_table(
    fit: Fit, recipe: Preprocessing | None, assessed: Assessments, data: Followed, subject: object,
    item: str | None, level: float, update: bool,
) -> pd.DataFrame:  # fmt: skip
    """The baseline's row, and then each visit's."""
    patients = read_patients(data, fit, recipe, {}, later=True)
    ids = shown(patients.keys)
    if (subject is None and len(ids) != 1) or (subject is not None and str(subject) not in ids):
        raise InputError(f"say which patient to draw with id=; the data have {quoted(ids)}")
    row = [0 if subject is None else ids.index(str(subject))]
    answers = [it[row] for it in patients.answers]
    one = replace(
        patients, baseline=patients.baseline[row], keys=patients.keys[row], answers=answers
    )
    names = [*(it.name for it in fit.scores), *(name for it in fit.visits for name in it.items)]
    name = (
        names[0]
        if item is None
        else select([item], list(dict.fromkeys(names)), "item", "the model")[0]
    )
    update = (
        update and any(np.isfinite(it).any() for it in answers[:-1]) and bool(assessed.outlook(fit))
    )
    has_bands = assessed.training is not None or assessed.accuracies
    found, rows = forecast_patients(fit, assessed, one, level if has_bands else None, update, 1), []
    for visit, it, given in zip(fit.visits, found, answers, strict=True):
        real = fit.at_baseline(visit, one.baseline), with_totals(given, visit.items, fit.scores)
        parts = (
            it.forecast * np.nan if own is None else own
            for own in (*real, it.forecast, it.lower, it.upper)
        )
        rows.append(by_name(np.vstack(list(parts)), fit.outputs(visit), [name])[:, 0])
    starts, later = np.split(np.array(rows), [1], axis=1)
    values = np.vstack([[np.fmax.reduce(starts.ravel()), *[np.nan] * 3], later])
    return pd.DataFrame(
        values, columns=pd.Index(["observed", "forecast", "lower", "upper"], name=name)
    )
