"""One patient's answers and forecasts over the visits."""

from __future__ import annotations

import numpy as np
import pandas as pd

from refine_py.base.names import select
from refine_py.base.wording import quoted
from refine_py.core.forecasting.model import Model
from refine_py.core.totals import by_name, with_totals
from refine_py.errors import InputError
from refine_py.inputs.patients import Followed, read_patients
from refine_py.results.forecasts import forecast_patients
from refine_py.tables.layouts.rows import shown


def course_table(
    model: Model, data: Followed, subject: object,
    item: str | None, level: float, update: bool,
) -> pd.DataFrame:  # fmt: skip
    """The baseline's row, and then each visit's."""
    patients = read_patients(data, model, {}, later=True)
    ids = shown(patients.keys)
    if (subject is None and len(ids) != 1) or (subject is not None and str(subject) not in ids):
        raise InputError(f"say which patient to draw with id=; the data have {quoted(ids)}")
    row = [0 if subject is None else ids.index(str(subject))]
    answers = (one := patients.take(np.array(row))).answers
    names = [*model.total_names, *(name for visit in model.visits for name in visit.items)]
    name = (
        names[0]
        if item is None
        else select([item], list(dict.fromkeys(names)), "item", "the model")[0]
    )
    update = (
        update
        and any(np.isfinite(values).any() for values in answers[:-1])
        and bool(model.distributions)
    )
    found = forecast_patients(model, one, level if model.has_intervals else None, update, 1)
    rows = []
    for visit, forecast, given in zip(model.visits, found, answers, strict=True):
        real = model.at_baseline(visit, one.baseline), with_totals(given, visit.items, model.totals)
        parts = (
            forecast.forecast * np.nan if own is None else own
            for own in (*real, forecast.forecast, forecast.lower, forecast.upper)
        )
        rows.append(by_name(np.vstack(list(parts)), model.outputs(visit), [name])[:, 0])
    starts, later = np.split(np.array(rows), [1], axis=1)
    values = np.vstack([[np.fmax.reduce(starts.ravel()), *[np.nan] * 3], later])
    return pd.DataFrame(
        values, columns=pd.Index(["observed", "forecast", "lower", "upper"], name=name)
    )
