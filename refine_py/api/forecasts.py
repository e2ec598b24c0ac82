"""Forecasts as labelled tables, with their totals and bounds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd

from refine_py.base.arrays import Floats
from refine_py.core.fit import Fit
from refine_py.core.predicting import predict
from refine_py.core.totals import check_column_names, with_totals
from refine_py.tables.layouts.rows import shown


def forecast_parts(
    fit: Fit,
    baseline: Floats,
    widths: list[Floats] | None,
    n_jobs: int | None,
    ids: list[str] | None = None,
) -> Iterator[dict[str, pd.DataFrame]]:
    """For each visit, the items' and totals' `forecast`, and with `widths` its bounds."""
    for number, values in enumerate(predict(fit, baseline, n_jobs, ids=ids)):
        visit = fit.visits[number]
        scored = with_totals(values, visit.items, fit.scores)
        centre = pd.DataFrame(scored, columns=fit.outputs(visit))
        parts = {"forecast": centre}
        if widths is not None:
            parts |= {"lower": centre - widths[number], "upper": centre + widths[number]}
        yield parts


def forecast_table(
    fit: Fit,
    baseline: Floats,
    keys: Any,
    key_names: list[str],
    widths: list[Floats] | None,
    n_jobs: int | None,
) -> pd.DataFrame:
    """A row for each visit and subject, led by the subject's key and the visit."""
    check_column_names(key_names, (), [score.name for score in fit.scores])
    tables, by_visit = [], forecast_parts(fit, baseline, widths, n_jobs, shown(keys))
    for visit, parts in zip(fit.visits, by_visit, strict=True):
        lead = pd.DataFrame(keys).assign(visit=visit.label).set_axis(key_names, axis=1)
        forecast = parts.pop("forecast")
        bounds = [bound.add_suffix(f"_{name}") for name, bound in parts.items()]
        tables.append(pd.concat([lead, forecast, *bounds], axis=1))
    return pd.concat(tables, ignore_index=True)
